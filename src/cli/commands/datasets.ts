import { Option } from 'commander';
import {
  type AddCommand,
  collectValues,
  createClientAction,
  createDatasetOption,
  createJsonOption,
  createShowCredentialsOption,
  createTokenCountParser,
  createWhereOption,
  formatExamples,
  parseAmount,
  parseInteger,
} from './options.ts';

const loadActions = () => import('../actions/datasets.ts');

const createDeleteLabelsOption = (): Option =>
  new Option('--delete-labels', 'confirm that human labels are deleted too');

export const addDatasetsCommand: AddCommand = (program) => {
  const datasets = program
    .command('datasets')
    .description('list and delete datasets, and label their arrivals')
    .addHelpText('after', formatExamples('turnmark datasets list', 'turnmark datasets delete pilot'));
  datasets
    .command('list', { isDefault: true })
    .description('list datasets with their numbers of runs')
    .addOption(createJsonOption())
    .addHelpText('after', formatExamples('turnmark datasets list'))
    .action(createClientAction(async () => (await loadActions()).printDatasets));
  datasets
    .command('auto-label')
    .description('label each run that an import adds or changes: with rules, or with a model under a total budget')
    .argument('<name>', 'the dataset, which is created if it is new')
    .option('--taxonomy <id>', "default: by each run's kind")
    .addOption(
      new Option('--judge <judge>', 'default: rules, or llm with --model').choices(['rules', 'llm', 'cascade']),
    )
    .addOption(createWhereOption())
    .option('--model <name>', "the judge's model, at OPENAI_BASE_URL")
    .option('--budget <usd>', 'the total for all automatic jobs; a model needs this or --budget-tokens', parseAmount)
    .option('--budget-tokens <n>', 'the total for a model with no price', createTokenCountParser(1000))
    .option('--price <in,out>', 'dollars per million tokens (default: the list price)')
    .addOption(new Option('--off', 'stop labelling arrivals').conflicts('status'))
    .option('--status', 'only show the configuration, and the runs that wait')
    .addOption(createJsonOption())
    .addHelpText(
      'after',
      formatExamples(
        'turnmark datasets auto-label study',
        'turnmark datasets auto-label study --model gpt-5.4-mini --budget 20',
      ),
    )
    .action(createClientAction(async () => (await loadActions()).configureAutoLabel));
  datasets
    .command('delete')
    .description('delete a dataset with all that is in it')
    .argument('<name>', 'the dataset')
    .addOption(createDeleteLabelsOption())
    .addHelpText('after', formatExamples('turnmark datasets delete pilot'))
    .action(createClientAction(async () => (await loadActions()).deleteNamedDataset));
};

export const addRunsCommand: AddCommand = (program) => {
  const listExample = 'turnmark runs list --dataset study --where outcome=unknown';
  const setExample = 'turnmark runs set window=64k --dataset study --where window=32k';
  const deleteExample = 'turnmark runs delete --dataset study --where model=draft';
  const runs = program
    .command('runs')
    .description('list, correct, merge and delete stored runs')
    .addHelpText('after', formatExamples(listExample, setExample, deleteExample));
  runs
    .command('list', { isDefault: true })
    .description('list runs in the order of import')
    .addOption(createDatasetOption())
    .addOption(createWhereOption())
    .option('--limit <count>', 'at most this many', parseInteger)
    .addOption(createJsonOption())
    .addHelpText('after', formatExamples(listExample))
    .action(createClientAction(async () => (await loadActions()).printRuns));
  runs
    .command('credentials')
    .description('list the runs that contain API keys or passwords, which are masked by default')
    .addOption(createDatasetOption())
    .addOption(createWhereOption())
    .addOption(createJsonOption())
    .addHelpText('after', formatExamples('turnmark runs credentials --dataset study'))
    .action(createClientAction(async () => (await import('../actions/credentials.ts')).printCredentials));
  runs
    .command('set')
    .description('correct the setting, task, trial, kind or outcome of runs; ids, steps and labels stay')
    .argument('[key=value...]', 'the new values')
    .addOption(createDatasetOption())
    .addOption(createWhereOption())
    .option('--all', 'every run of the dataset')
    .option('--unset <key>', 'make a value unknown; may repeat', collectValues)
    .option('--pattern <pattern>', "take values from the paths that the runs came from: '**/{model}/{tier}/*'")
    .addHelpText(
      'after',
      formatExamples(setExample, "turnmark runs set --dataset study --all --pattern '**/{model}/{tier}-{window}/*'"),
    )
    .action(createClientAction(async () => (await loadActions()).correctSelectedRuns));
  runs
    .command('duplicates')
    .description('list stored runs that are one execution, or merge them; no label is lost')
    .addOption(createDatasetOption())
    .addOption(createWhereOption())
    .option('--merge', 'merge each group into its first run, with the longest steps and all labels')
    .option('--overwrite', 'with --merge: also merge the groups that have a conflict')
    .addOption(createJsonOption())
    .addHelpText(
      'after',
      formatExamples('turnmark runs duplicates --dataset study', 'turnmark runs duplicates --dataset study --merge'),
    )
    .action(createClientAction(async () => (await loadActions()).handleDuplicates));
  runs
    .command('delete')
    .description('delete runs with their subagents and labels')
    .addOption(createDatasetOption())
    .addOption(createWhereOption().makeOptionMandatory())
    .addOption(createDeleteLabelsOption())
    .addHelpText('after', formatExamples(deleteExample))
    .action(createClientAction(async () => (await loadActions()).deleteSelectedRuns));
};

export const addExportCommand: AddCommand = (program) =>
  program
    .command('export')
    .description('print runs as JSON Lines of ATIF, their labels, or a flat table')
    .addOption(createDatasetOption())
    .addOption(createWhereOption())
    .addOption(new Option('--labels [format]', 'print the labels instead').choices(['csv', 'jsonl']).preset('csv'))
    .option('--rater <name>', "only this rater's labels; may repeat", collectValues)
    .addOption(
      new Option('--table <table>', 'print one flat row per run or per action instead')
        .choices(['runs', 'steps'])
        .conflicts('labels'),
    )
    .addOption(new Option('--format <format>', 'of --table (default: csv)').choices(['csv', 'jsonl', 'parquet']))
    .addOption(
      new Option(
        '--out <path>',
        'write runs.jsonl and labels.jsonl in this directory, or --table to this file',
      ).conflicts('labels'),
    )
    .addOption(createShowCredentialsOption())
    .addHelpText(
      'after',
      formatExamples(
        'turnmark export --dataset study --where tier=T4 > runs.jsonl',
        'turnmark export --dataset study --labels csv > labels.csv',
        'turnmark export --dataset study --out release',
        'turnmark export --dataset study --table steps --format parquet > steps.parquet',
      ),
    )
    .action(createClientAction(async () => (await import('../actions/export.ts')).exportDataset));
