import { Option } from 'commander';
import { addJobLimitOptions } from './job-limits.ts';
import { addModelOptions } from './label.ts';
import {
  type AddCommand,
  collectValues,
  createClientAction,
  createDatasetOption,
  createJsonOption,
  createWhereOption,
  formatExamples,
  parseInteger,
} from './options.ts';

export const addAlignCommand: AddCommand = (program) => {
  const align = program
    .command('align')
    .description("improve a model judge's prompt from reference labels, and test the gain on held-out tasks")
    .addOption(createDatasetOption())
    .requiredOption('--taxonomy <id>', 'a taxonomy or a question')
    .option('--reference <rater>', "whose labels are correct (default: people's, with adjudications)")
    .option('--audit <name>', "of people's labels, only those from this audit; may repeat", collectValues)
    .addOption(createWhereOption())
    .option('--seed <n>', 'splits the tasks that no earlier alignment has assigned (default: 1)', parseInteger)
    .option('--out <file>', 'where to write the prompt file (default: TAXONOMY-aligned-ID.md)')
    .option('--rater <name>', 'a name for the new judge')
    .option('--dry-run', 'print requests, tokens and a price range, and call no model')
    .addOption(createJsonOption())
    .optionsGroup('The judge to start from:')
    .option('--prompt <file>', 'its rules, as for `label`')
    .addOption(new Option('--prompt-mode <mode>', 'as for `label` (default: replace)').choices(['replace', 'append']))
    .option('--rationales', 'ask for a short reason with each label');
  addJobLimitOptions(addModelOptions(align, { isModelRequired: true }))
    .addHelpText(
      'after',
      formatExamples(
        'turnmark align --dataset study --taxonomy turn-phase --model gpt-5.4-mini --dry-run',
        'turnmark align --dataset study --taxonomy turn-phase --model gpt-5.4-mini --out rules.md',
      ),
    )
    .action(createClientAction(async () => (await import('../actions/align.ts')).runAlignCommand));
};
