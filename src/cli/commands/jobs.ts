import { addJobLimitOptions } from './job-limits.ts';
import {
  type AddCommand,
  createClientAction,
  createDatasetOption,
  createJsonOption,
  formatExamples,
  parseInteger,
} from './options.ts';

const loadActions = () => import('../actions/jobs.ts');

export const addJobsCommand: AddCommand = (program) => {
  const jobs = program
    .command('jobs')
    .description('list, pause, resume, cancel and retry labelling jobs')
    .addHelpText('after', formatExamples('turnmark jobs', 'turnmark jobs resume 3f9c1a7be204 --budget 20'));
  jobs
    .command('list', { isDefault: true })
    .description('list jobs, newest first, with progress, spend and time left')
    .option('-d, --dataset <name>', 'only those of this dataset')
    .option('--limit <n>', 'maximum number of jobs (default: 50)', parseInteger)
    .addOption(createJsonOption())
    .addHelpText('after', formatExamples('turnmark jobs list --dataset study'))
    .action(createClientAction(async () => (await loadActions()).printJobList));

  const addJobSubcommand = (verb: 'show' | 'pause' | 'resume' | 'cancel' | 'retry', description: string) =>
    jobs
      .command(verb)
      .description(description)
      .argument('<id>', "the job's id")
      .addOption(createJsonOption())
      .addHelpText('after', formatExamples(`turnmark jobs ${verb} 3f9c1a7be204`))
      .action(createClientAction(async () => (await loadActions())[`${verb}JobAction` as const]));
  addJobSubcommand('show', 'show one job');
  addJobSubcommand('pause', 'pause a job; responses to calls in flight are stored');
  addJobLimitOptions(addJobSubcommand('resume', 'resume a job, and wait for it'));
  addJobSubcommand('cancel', 'cancel a job; its stored labels are kept');
  addJobLimitOptions(addJobSubcommand('retry', 'retry the units that an ended job left unlabelled, and wait for it'));
};

export const addTraceCommand: AddCommand = (program) =>
  program
    .command('trace')
    .description("show how each judge derived a unit's label")
    .argument('<run>', "the run's id or name")
    .argument('<unit>', "the unit's number", parseInteger)
    .addOption(createDatasetOption())
    .option('--taxonomy <id>', 'only this taxonomy')
    .option('--rater <name>', 'only this judge')
    .option('--json', "print JSON, with each model's exact request and response")
    .addHelpText('after', formatExamples('turnmark trace RUN_ID 4 --dataset study --json'))
    .action(createClientAction(async () => (await import('../actions/trace.ts')).printTraces));
