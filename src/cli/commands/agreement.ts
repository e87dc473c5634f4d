import {
  type AddCommand,
  collectValues,
  createClientAction,
  createDatasetOption,
  createJsonOption,
  createWhereOption,
  formatExamples,
  parseFraction,
} from './options.ts';

export const addAgreementCommand: AddCommand = (program) => {
  program
    .command('agreement')
    .description("measure how far judges and people agree: Cohen's κ with its interval, pooled and by setting")
    .addOption(createDatasetOption())
    .option(
      '--by <key>',
      'also for each value of this setting key, or "setting" for all keys; may repeat',
      collectValues,
    )
    .addOption(createWhereOption())
    .option('--taxonomy <id>', 'only this taxonomy')
    .option('--rater <name>', 'only pairs with this rater; if it repeats, only pairs among them', collectValues)
    .option('--audit <name>', "of people's labels, only those from this audit; may repeat", collectValues)
    .option('--details', 'add confusion matrices, with precision, recall and F1 for each label')
    .option('--disagreements', "list the units on which raters differ, with each step and the raters' reasons")
    .option(
      '--min-kappa <value>',
      'exit with 1 unless every κ in the result is defined and at least this',
      parseFraction,
    )
    .addOption(createJsonOption())
    .addHelpText(
      'after',
      formatExamples(
        'turnmark agreement --dataset study --by tier --by window',
        'turnmark agreement --dataset study --rater rules --audit audit-1 --details',
        'turnmark agreement --dataset study --disagreements',
        'turnmark agreement --dataset study --rater rules --min-kappa 0.8',
      ),
    )
    .action(createClientAction(async () => (await import('../actions/agreement.ts')).printAgreement));
};
