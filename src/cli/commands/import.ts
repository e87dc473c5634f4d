import { Option } from 'commander';
import type { ImportCommandOptions } from '../actions/import.ts';
import {
  type AddCommand,
  collectValues,
  createClientAction,
  createDatasetOption,
  createJsonOption,
  formatExamples,
} from './options.ts';

export const createPatternOption = (): Option =>
  new Option('--pattern <pattern>', "take settings from paths below the named directory: '{model}/{tier}-{window}/**'");

export const createAbsentOption = (): Option =>
  new Option('--absent <outcome>', 'the outcome of tasks that a file of results does not list').choices([
    'unresolved',
    'unknown',
  ]);

export const addImportCommand: AddCommand = (program) =>
  program
    .command('import')
    .description("store agents' runs in a dataset, with their results")
    .argument('<paths...>', 'files, directories, globs or archives (.gz, .zip, .tar.gz); - reads stdin')
    .addOption(createDatasetOption())
    .option(
      '--set <key=value>',
      'a harness setting of these runs, or their task, trial, kind or outcome; may repeat',
      collectValues,
    )
    .addOption(createPatternOption())
    .option(
      '--where <key=value>',
      'the runs that results are about, if not those of their directory; may repeat',
      collectValues,
    )
    .addOption(createAbsentOption())
    .option('--overwrite', 'settle conflicts with stored runs, such as a changed outcome, in favour of the files')
    .option('--watch', 'keep running, and import files as they appear and grow')
    .addOption(createJsonOption())
    .addHelpText(
      'after',
      formatExamples(
        'turnmark import jobs/nightly --dataset study --set tier=T4',
        "turnmark import results --dataset study --pattern '{model}/{tier}-{window}/**'",
        'turnmark import results --dataset study --watch',
        'turnmark import resolved.json --dataset study --where tier=T4 --absent unresolved',
      ),
    )
    .action(async (paths: string[], options: ImportCommandOptions & { watch?: true }) => {
      if (options.watch) return (await import('../actions/watch.ts')).watchPaths(paths, options);
      return createClientAction(async () => (await import('../actions/import.ts')).importRuns)(paths, options);
    });
