import { Command } from 'commander';
import { getPackageVersion } from '../../util/package-path.ts';
import { addAgreementCommand } from './agreement.ts';
import { addAlignCommand } from './align.ts';
import { addAskCommands } from './ask.ts';
import { addAuditCommand } from './audit.ts';
import { addBackupCommands } from './backup.ts';
import { addDatasetsCommand, addExportCommand, addRunsCommand } from './datasets.ts';
import { addImportCommand } from './import.ts';
import { addJobsCommand, addTraceCommand } from './jobs.ts';
import { addLabelCommand } from './label.ts';
import { addLabelsCommand } from './labels.ts';
import { type AddCommand, formatExamples } from './options.ts';
import { addCompareCommand, addReportCommand } from './report.ts';
import { addRunCommand } from './run.ts';
import { addServeCommand, addWorkerCommand } from './serve.ts';
import { addPredictionsCommand, addSweepCommand } from './sweep.ts';
import { addTaxonomyCommand } from './taxonomy.ts';
import { addTokenCommand } from './token.ts';

const allCommands: AddCommand[] = [
  // In the order of `--help`.
  addImportCommand,
  addLabelCommand,
  addAskCommands,
  addJobsCommand,
  addTraceCommand,
  addTaxonomyCommand,
  addLabelsCommand,
  addAuditCommand,
  addAgreementCommand,
  addAlignCommand,
  addReportCommand,
  addCompareCommand,
  addRunCommand,
  addSweepCommand,
  addPredictionsCommand,
  addRunsCommand,
  addDatasetsCommand,
  addExportCommand,
  addServeCommand,
  addWorkerCommand,
  addTokenCommand,
  addBackupCommands,
];

export function createProgram(): Command {
  const program = new Command('turnmark')
    .description('Labels what coding agents did, step by step, and says how far to trust the labels.')
    .version(getPackageVersion())
    .showHelpAfterError('Add --help for usage and examples.')
    .addHelpText(
      'after',
      formatExamples(
        'turnmark label runs/ --dataset study',
        'turnmark labels import spot-checks.csv --dataset study',
        'turnmark agreement --dataset study --by tier',
      ),
    );
  for (const addCommand of allCommands) addCommand(program);
  return program;
}
