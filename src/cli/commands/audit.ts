import { Argument, Option } from 'commander';
import { createConflictOption } from './labels.ts';
import {
  type AddCommand,
  collectValues,
  createClientAction,
  createConnectionAction,
  createDatasetOption,
  createJsonOption,
  createWhereOption,
  formatExamples,
  parseFraction,
  parseInteger,
} from './options.ts';

const loadActions = () => import('../actions/audit.ts');

const collectNames = (text: string, previous: string[] = []): string[] => [...previous, ...text.split(',')];
const createAuditArgument = () => new Argument('[audit]', "its name or id; the dataset's latest if absent");

export const addAuditCommand: AddCommand = (program) => {
  const example = {
    create: 'turnmark audit create --dataset study --people first,second,third --size 600',
    status: 'turnmark audit status --dataset study --margin 0.03',
    sheet: 'turnmark audit sheet --dataset study --person first > first.csv',
    import: 'turnmark audit import first.csv',
    link: 'turnmark audit link --dataset study --person first',
    adjudicate: 'turnmark audit adjudicate RUN_ID 12 F --dataset study --taxonomy turn-phase',
    delete: 'turnmark audit delete audit-2 --dataset study',
  };
  const audit = program
    .command('audit')
    .description('have people label a random sample blind, to check a judge')
    .addHelpText('after', formatExamples(...Object.values(example)));
  const addSubcommand = (name: keyof typeof example, description: string, ...extraExamples: string[]) =>
    audit
      .command(name)
      .description(description)
      .addHelpText('after', formatExamples(example[name], ...extraExamples));

  addSubcommand(
    'create',
    'draw a sample from every setting, assign it to people, and print a sign-in link for each',
    'turnmark audit create --dataset study --people first,second,third --design runs --size 200 --overlap 0',
  )
    .addOption(createDatasetOption())
    .requiredOption('--people <names>', 'who labels, with commas between; may repeat', collectNames)
    .option('--name <name>', 'a name for the audit, which annotators never see')
    .option('--taxonomy <id>', 'needed unless judges have labelled steps in just one')
    .addOption(
      new Option('--design <design>', 'scattered units or whole runs').choices(['units', 'runs']).default('units'),
    )
    .option('--size <count>', 'how many to draw (default: 300 units or 30 runs)', parseInteger)
    .option('--overlap <share>', 'the share that everybody labels (default: 20%)', parseFraction)
    .addOption(
      new Option('--allocation <how>', 'how to split the sample between settings')
        .choices(['equal', 'proportional'])
        .default('equal'),
    )
    .option('--by <key>', 'stratify by this setting key, and not by all; may repeat', collectValues)
    .addOption(createWhereOption())
    .option('--seed <number>', 'the same seed draws the same sample (default: a random one)', parseInteger)
    .addOption(createJsonOption())
    .action(createConnectionAction(async () => (await loadActions()).createAndPrintAudit));

  addSubcommand('status', 'show progress, and how many more labels the target margin requires')
    .argument('[audit]', "its name or id; all of the dataset's if absent")
    .addOption(createDatasetOption())
    .option('--margin <share>', 'target half-width of the κ interval (default: 0.05)', parseFraction)
    .addOption(createJsonOption())
    .action(createClientAction(async () => (await loadActions()).printAuditStatus));

  addSubcommand('sheet', "print one person's items as a blind CSV sheet")
    .addArgument(createAuditArgument())
    .addOption(createDatasetOption())
    .requiredOption('--person <name>', 'whose items')
    .action(createClientAction(async () => (await loadActions()).printAuditSheet));

  addSubcommand('import', 'store a filled-in sheet: all of it, or none if a row is wrong')
    .argument('<file>', 'the sheet, saved as CSV or .xlsx; - reads stdin')
    .addOption(createDatasetOption().makeOptionMandatory(false).hideHelp())
    .addOption(createConflictOption())
    .addOption(createJsonOption())
    .action(createClientAction(async () => (await loadActions()).uploadAuditSheet));

  addSubcommand('link', 'print a new sign-in link for one of the people')
    .addArgument(createAuditArgument())
    .addOption(createDatasetOption())
    .requiredOption('--person <name>', 'who it is for')
    .action(createConnectionAction(async () => (await loadActions()).printSignInLink));

  addSubcommand('adjudicate', "set one unit's final label; the raters' own labels are unchanged")
    .argument('<run>', 'its id or name, as `turnmark agreement --disagreements` lists it')
    .argument('<unit>', 'its number in the run', parseInteger)
    .argument('<label>', 'a symbol or a name; - withdraws the adjudication')
    .addOption(createDatasetOption())
    .requiredOption('--taxonomy <id>', "the label's taxonomy")
    .option('--note <text>', 'why')
    .action(createClientAction(async () => (await loadActions()).submitAdjudication));

  addSubcommand('delete', 'delete an audit in which nobody has answered yet')
    .argument('<audit>', 'its name or id')
    .addOption(createDatasetOption())
    .option('--force', 'delete it although a sheet was downloaded')
    .action(createClientAction(async () => (await loadActions()).removeAudit));
};
