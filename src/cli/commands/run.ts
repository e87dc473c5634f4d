import { Option } from 'commander';
import {
  type AddCommand,
  collectValues,
  createApiOption,
  createLazyAction,
  createTokenCountParser,
  formatExamples,
  parseAmount,
  parseInteger,
} from './options.ts';

export const addRunCommand: AddCommand = (program) =>
  program
    .command('run')
    .description('run the harness on one task, and save the run as ATIF')
    .argument('[task_dir]', 'a Harbor task directory')
    .option('--repo <dir>', 'instead of a task: work on a copy of this directory')
    .option('--prompt <text>', 'the instruction for --repo')
    .requiredOption('--model <name>', "the agent's model, at OPENAI_BASE_URL")
    .requiredOption('--out <file>', 'the ATIF file, updated during the run')
    .optionsGroup('Components:')
    .option('--tier <tier>', 'context management, T0 to T4', 'T4')
    .option('--window <tokens>', "the budget for a request's input (default: 128k)")
    .option('--system-prompt <file>', "replace the action space's system prompt")
    .option('--no-planning', 'disable the plan, its tool and its reminders')
    .option('--action-space <space>', 'tools or bash', 'tools')
    .option('--max-steps <number>', 'the same as --limit max_steps=', parseInteger)
    .option('--limit <key=value>', 'change a limit, such as temperature=none; may repeat', collectValues)
    .option('--set <key=value>', 'another key of the setting, such as benchmark; may repeat', collectValues)
    .optionsGroup('Model:')
    .option('--budget <usd>', 'maximum cost (default: $5, or 5 million tokens with no known price)', parseAmount)
    .option('--budget-tokens <number>', 'the cap for a model with no price', createTokenCountParser(1000))
    .option('--price <input,output>', 'dollars per million tokens, if the model has no listed price')
    .option('--reasoning-effort <effort>', 'such as low or high')
    .addOption(createApiOption())
    .optionsGroup('Sandbox:')
    .option(
      '--sandbox <name>',
      'docker, bwrap, podman or none (default: the first of these three that can run the task)',
    )
    .option('--copy-ignored <path>', 'also copy this git-ignored path of --repo; may repeat', collectValues)
    .addOption(new Option('--harbor-relay', 'exchange commands with the Harbor adapter on stdio').hideHelp())
    .option('--image <image>', 'the container image for --repo')
    .addOption(
      new Option('--network <mode>', "replace the agent's network mode").choices(['public', 'no-network', 'allowlist']),
    )
    .option('--skip-installs', 'without a container: skip each RUN line that installs packages')
    .option('--allow-host <host>', 'let web_fetch reach this private or loopback host; may repeat', collectValues)
    .option('--deny <rule>', 'refuse calls that match TOOL or TOOL:PATTERN; may repeat', collectValues)
    .option(
      '--ask <rule>',
      'ask at the terminal before such calls, and refuse them elsewhere; may repeat',
      collectValues,
    )
    .optionsGroup('More output:')
    .option('--patch <file>', "write a repair run's patch")
    .option('--predictions <file>', 'append the patch to a SWE-bench predictions file, .jsonl or .json')
    .option('--events <file>', 'write the event log as JSON Lines')
    .addHelpText(
      'after',
      formatExamples(
        'turnmark run examples/tasks/slug-dashes --model qwen3 --tier T2 --window 32k --out run.json',
        'turnmark run examples/tasks/slug-dashes --model gpt-5.4-mini --api responses --limit temperature=none --limit top_p=none --out run.json',
        'turnmark run --repo . --prompt "Fix the failing test" --model qwen3 --out run.json --patch fix.diff',
      ),
    )
    .action(createLazyAction(async () => (await import('../actions/run.ts')).runHarnessCommand));
