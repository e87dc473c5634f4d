import { Option } from 'commander';
import { type AddCommand, createLazyAction, formatExamples, parseInteger } from './options.ts';

const loadActions = () => import('../actions/serve.ts');
const hostHelp = ['--host <address>', 'the address to listen on', '127.0.0.1'] as const;
const createRunAgentsOption = (): Option =>
  new Option('--run-agents [number]', "make sweeps' runs on this machine, so many at once")
    .preset('4')
    .argParser(parseInteger);

export const addServeCommand: AddCommand = (program) =>
  program
    .command('serve')
    .description('serve the web app and the HTTP API, and work through the queue')
    .option('--port <number>', 'the port; 0 takes a free one', parseInteger, 7420)
    .option(...hostHelp)
    .addOption(createRunAgentsOption())
    .addHelpText(
      'after',
      formatExamples('turnmark serve', 'TURNMARK_DATABASE_URL=postgres://db/turnmark turnmark serve --port 8080'),
    )
    .action(createLazyAction(async () => (await loadActions()).startServer));

export const addWorkerCommand: AddCommand = (program) =>
  program
    .command('worker')
    .description("add a process that works through a PostgreSQL store's queue")
    .option('--port <number>', 'answer /healthz, /readyz and /metrics on this port', parseInteger)
    .option(...hostHelp)
    .addOption(createRunAgentsOption())
    .addHelpText('after', formatExamples('TURNMARK_DATABASE_URL=postgres://db/turnmark turnmark worker'))
    .action(createLazyAction(async () => (await loadActions()).startWorker));
