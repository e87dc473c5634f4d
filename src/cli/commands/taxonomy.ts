import { type AddCommand, createClientAction, createJsonOption, formatExamples, parseInteger } from './options.ts';

const loadActions = () => import('../actions/taxonomy.ts');

export const addTaxonomyCommand: AddCommand = (program) => {
  const taxonomy = program
    .command('taxonomy')
    .description('list label sets, and add your own')
    .addHelpText('after', formatExamples('turnmark taxonomy list', 'turnmark taxonomy add risk.yaml'));
  taxonomy
    .command('list', { isDefault: true })
    .description('list the built-in taxonomies and your own')
    .addOption(createJsonOption())
    .addHelpText('after', formatExamples('turnmark taxonomy list'))
    .action(createClientAction(async () => (await loadActions()).printTaxonomyList));
  taxonomy
    .command('show')
    .description('print a taxonomy as YAML, ready to be edited and added')
    .argument('<id>', "the taxonomy's id")
    .argument('[version]', 'default: the latest', parseInteger)
    .addOption(createJsonOption())
    .addHelpText('after', formatExamples('turnmark taxonomy show turn-phase'))
    .action(createClientAction(async () => (await loadActions()).printTaxonomy));
  taxonomy
    .command('add')
    .description('add a taxonomy, or a new version of one')
    .argument('<file>', 'YAML or JSON')
    .addOption(createJsonOption())
    .addHelpText('after', formatExamples('turnmark taxonomy add risk.yaml'))
    .action(createClientAction(async () => (await loadActions()).addTaxonomyFile));
};
