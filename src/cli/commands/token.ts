import { Option } from 'commander';
import { type AddCommand, createClientAction, createJsonOption, formatExamples, parseInteger } from './options.ts';

const loadActions = () => import('../actions/token.ts');

export const addTokenCommand: AddCommand = (program) => {
  const token = program
    .command('token')
    .description('make, list and revoke access tokens')
    .addHelpText(
      'after',
      formatExamples('turnmark token create ci --role admin', 'turnmark token list', 'turnmark token revoke 2'),
    );
  token
    .command('create')
    .description('make a token and print it; it cannot be shown again')
    .argument('<name>', "who it is for; an annotator's labels are stored under this name")
    .addOption(new Option('--role <role>', 'what it may do').choices(['admin', 'annotator']).default('annotator'))
    .addOption(createJsonOption())
    .addHelpText('after', formatExamples('turnmark token create annotator-1', 'turnmark token create ci --role admin'))
    .action(createClientAction(async () => (await loadActions()).printNewToken));
  token
    .command('list')
    .description('list tokens, without their secrets')
    .addOption(createJsonOption())
    .addHelpText('after', formatExamples('turnmark token list'))
    .action(createClientAction(async () => (await loadActions()).printTokenList));
  token
    .command('revoke')
    .description('end a token at once; labels given with it stay')
    .argument('<id>', 'its id in the list', parseInteger)
    .addHelpText('after', formatExamples('turnmark token revoke 2'))
    .action(createClientAction(async () => (await loadActions()).revokeTokenById));
};
