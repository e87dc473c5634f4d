import {
  type AddCommand,
  createClientAction,
  createDatasetOption,
  createJsonOption,
  createLazyAction,
  createShowCredentialsOption,
  createTokenCountParser,
  createWhereOption,
  formatExamples,
  parseAmount,
  parseInteger,
} from './options.ts';

export const addSweepCommand: AddCommand = (program) =>
  program
    .command('sweep')
    .description('run the harness on models x settings x tasks, then label, report and compare')
    .argument('<study>', 'a YAML file; run the same command again to resume')
    .addOption(createDatasetOption())
    .option('--dry-run', 'print the run count and cost bound, and call no model')
    .option('--budget <usd>', "maximum total cost of the dataset's sweep (default: the study's, or $5)", parseAmount)
    .option('--budget-tokens <number>', 'the cap when a model has no price (default: 5m)', createTokenCountParser(1000))
    .option('--price <input,output>', 'dollars per million tokens, for models that the study gives no price')
    .option('--concurrency <number>', "concurrent runs in this command (default: the study's, or 4)", parseInteger)
    .option('--sandbox <name>', "bwrap, docker or none (default: the study's, or docker, else bwrap)")
    .option('--out <dir>', "write the report's tables and figures here")
    .addOption(createJsonOption())
    .addHelpText(
      'after',
      formatExamples(
        'turnmark sweep study.yaml --dataset ablation --dry-run',
        'turnmark sweep study.yaml --dataset ablation --budget 200 --out report/',
      ),
    )
    .action(createLazyAction(async () => (await import('../actions/sweep.ts')).runSweepCommand));

export const addPredictionsCommand: AddCommand = (program) =>
  program
    .command('predictions')
    .description("print one setting's patches as SWE-bench predictions")
    .addOption(createShowCredentialsOption())
    .addOption(createDatasetOption())
    .addOption(createWhereOption())
    .addHelpText(
      'after',
      formatExamples(
        'turnmark predictions -d ablation --where model=nemotron-3-30b --where tier=T0 --where window=32k > preds.jsonl',
      ),
    )
    .action(createClientAction(async () => (await import('../actions/export.ts')).printPredictions));
