import { type AddCommand, createClientAction, formatExamples } from './options.ts';

const loadActions = () => import('../actions/backup.ts');
const helpExamples = formatExamples(
  'turnmark backup study.backup',
  'TURNMARK_DATABASE_URL=postgres://db/turnmark turnmark restore study.backup',
);

export const addBackupCommands: AddCommand = (program) => {
  program
    .command('backup')
    .description('write the whole store to one file')
    .argument('<file>', 'where to write; replaced only once the new backup is complete')
    .addHelpText('after', helpExamples)
    .action(createClientAction(async () => (await loadActions()).saveBackupFile));
  program
    .command('restore')
    .description('fill an empty store, embedded or PostgreSQL, from a backup')
    .argument('<file>', 'a file from "turnmark backup"')
    .addHelpText('after', helpExamples)
    .action(createClientAction(async () => (await loadActions()).restoreBackupFile));
};
