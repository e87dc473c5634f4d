import { type Command, Option } from 'commander';
import { createAbsentOption, createPatternOption } from './import.ts';
import { addJobLimitOptions } from './job-limits.ts';
import {
  type AddCommand,
  collectValues,
  createApiOption,
  createClientAction,
  createWhereOption,
  formatExamples,
  parseAmount,
  parseFraction,
  parseInteger,
} from './options.ts';

export const createOutputFormatOption = (description = 'default: table'): Option =>
  new Option('--format <format>', description).choices(['table', 'jsonl', 'csv']);

/** The model and its parameters. They start a group of options. */
export const addModelOptions = (command: Command, { isModelRequired = false } = {}): Command =>
  command
    .optionsGroup(isModelRequired ? 'Model:' : 'With a model:')
    .addOption(new Option('--model <name>', "the judge's model").makeOptionMandatory(isModelRequired))
    .option('--price <in,out>', 'dollars per million tokens (default: the list price)')
    .option('--temperature <t>', 'sent only if given', parseAmount)
    .option('--top-p <p>', 'sent only if given', parseAmount)
    .option('--reasoning-effort <effort>', 'such as none, low or high; sent only if given')
    .addOption(createApiOption());

/** The options that `label` and `ask` share, besides the limits. */
export function addJobOptions(command: Command, modelOptions?: { isModelRequired: boolean }): Command {
  command
    .option('--sample <n>', 'only this many of the selected runs; a later job reuses their labels', parseInteger)
    .option('--seed <n>', 'selects the sample, and the units that a cascade checks (default: 1)', parseInteger)
    .option('--dry-run', 'print requests, tokens and a price range, and call no model');
  return addModelOptions(command, modelOptions)
    .option('--prompt <file>', 'rules for the model; this makes a new rater')
    .addOption(
      new Option('--prompt-mode <mode>', "what --prompt does to the taxonomy's guidance (default: replace)").choices([
        'replace',
        'append',
      ]),
    )
    .option('--rater <name>', 'a name for the rater, if this configuration is new')
    .option('--batch', "use the provider's Batch API");
}

export const addLabelCommand: AddCommand = (program) => {
  const label = program
    .command('label')
    .description('label runs with a judge, and print the labels')
    .argument('[paths...]', 'import these first, and label only their runs')
    .option('-d, --dataset <name>', 'the dataset', 'default')
    .option('--set <key=value>', 'a harness setting of the imported runs; may repeat', collectValues)
    .addOption(createPatternOption())
    .addOption(createAbsentOption())
    .addOption(createWhereOption())
    .option(
      '--taxonomy <id|file>',
      "turn-phase, terminal-action, failure-stage or your own (default: by each run's kind)",
    )
    .addOption(
      new Option('--judge <judge>', 'default: rules, or llm with --model').choices(['rules', 'llm', 'cascade']),
    )
    .addOption(createOutputFormatOption('default: table, or a summary of many runs at a terminal'));
  addJobOptions(label)
    .addOption(new Option('--preset <name>', "the paper's model, parameters and inputs").choices(['paper']))
    .option('--rationales', 'ask for a short reason with each label')
    .option(
      '--min-agreement <share>',
      "a cascade's agreement with the model, at 95% confidence (default: 95%)",
      parseFraction,
    )
    .option(
      '--check-share <share>',
      'share of certified rule labels that a cascade also checks with the model (default: 0)',
      parseFraction,
    );
  addJobLimitOptions(label)
    .addHelpText(
      'after',
      formatExamples(
        'turnmark label run.json',
        'turnmark label --dataset study --where tier=T4 --format csv',
        'turnmark label --dataset study --model gpt-5.4-mini --dry-run',
        'turnmark label --dataset study --judge cascade --model gpt-5.4-mini --budget 20',
      ),
    )
    .action(createClientAction(async () => (await import('../actions/label.ts')).runLabelCommand));
};
