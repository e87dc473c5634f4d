import { type Command, Option } from 'commander';
import {
  type AddCommand,
  collectValues,
  createClientAction,
  createDatasetOption,
  createJsonOption,
  createWhereOption,
  formatExamples,
} from './options.ts';

function addStudyOptions(command: Command): Command {
  const trials = new Option(
    '--trials <rule>',
    "in comparisons, a repeated task's mean or its first trial (default: mean)",
  );
  return command
    .addOption(createWhereOption())
    .option(
      '--rater <name>',
      'whose labels to use; if it repeats, each taxonomy takes the first that has any',
      collectValues,
    )
    .option(
      '--ignore <key>',
      'a key that need not match, as it changes with the compared one; may repeat',
      collectValues,
    )
    .addOption(trials.choices(['mean', 'first']))
    .option(
      '--price <model=in,out>',
      'cost this model at dollars per million tokens, not as logged; may repeat',
      collectValues,
    )
    .addOption(createJsonOption());
}

export const addReportCommand: AddCommand = (program) => {
  const command = program
    .command('report')
    .description('give success, cost and behaviour for each setting, as tables and figures')
    .addOption(createDatasetOption())
    .option(
      '--by <key>',
      'a row for each value of this key, as in --where; may repeat (default: settings that differ)',
      collectValues,
    )
    .option('--out <dir>', 'write report.html, SVG figures, and tables as CSV, Markdown and LaTeX')
    .option(
      '--compare <key=baseline>',
      'compare with this, not with tier=T0, planning=on, action_space=tools; may repeat',
      collectValues,
    );
  addStudyOptions(command)
    .addHelpText(
      'after',
      formatExamples(
        'turnmark report --dataset study',
        'turnmark report --dataset study --by model --by tier --where window=32k --out figures',
      ),
    )
    .action(createClientAction(async () => (await import('../actions/report.ts')).printReport));
};

export const addCompareCommand: AddCommand = (program) => {
  const command = program
    .command('compare')
    .description('test groups of runs against a baseline, task by task, and explain the difference')
    .addOption(createDatasetOption())
    .option('--by <key>', 'the key that differs')
    .option('--baseline <value>', 'its value on the baseline side')
    .addOption(
      new Option('--preset <name>', 'instead: tier=T0, planning=on and action_space=tools').choices(['paper']),
    );
  addStudyOptions(command)
    .addHelpText(
      'after',
      formatExamples(
        'turnmark compare --dataset study --by tier --baseline T0',
        'turnmark compare --dataset study --preset paper --json',
      ),
    )
    .action(createClientAction(async () => (await import('../actions/compare.ts')).printComparisons));
};
