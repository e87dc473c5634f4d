import { Option } from 'commander';
import {
  type AddCommand,
  collectValues,
  createClientAction,
  createDatasetOption,
  createJsonOption,
  createWhereOption,
  formatExamples,
} from './options.ts';

const loadActions = () => import('../actions/labels.ts');

export const createConflictOption = (): Option =>
  new Option('--on-conflict <action>', 'if an edited row was also changed in Turnmark after the sheet was exported')
    .choices(['fail', 'keep', 'overwrite'])
    .default('fail');

export const addLabelsCommand: AddCommand = (program) => {
  const importExample = 'turnmark labels import spot-checks.csv --dataset study';
  const exportExample = 'turnmark labels export --dataset study --rater rules --format csv > labels.csv';
  const labels = program
    .command('labels')
    .description("import people's labels, and export anybody's")
    .addHelpText('after', formatExamples(importExample, exportExample));
  labels
    .command('import')
    .description('store the labels in a CSV, .xlsx, Parquet or JSON Lines file: all of them, or none if a row is wrong')
    .argument('<file>', 'rows of trajectory, taxonomy, unit, label, rater and optionally rater_kind; - reads stdin')
    .addOption(createDatasetOption())
    .addOption(createConflictOption())
    .addOption(createJsonOption())
    .addHelpText('after', formatExamples(importExample))
    .action(createClientAction(async () => (await loadActions()).uploadLabelSheet));
  labels
    .command('export')
    .description('print stored labels')
    .addOption(createDatasetOption())
    .addOption(createWhereOption())
    .option('--taxonomy <id>', 'only this taxonomy')
    .option('--rater <name>', 'only this rater; may repeat', collectValues)
    .option('--audit <name>', "of people's labels, only those from this audit; may repeat", collectValues)
    .option('--reasons', "add the columns by, sure and reason to judges' rows")
    .addOption(new Option('--format <format>', 'how to print').choices(['csv', 'jsonl', 'table']).default('csv'))
    .addHelpText('after', formatExamples(exportExample))
    .action(createClientAction(async () => (await loadActions()).printLabelExport));
};
