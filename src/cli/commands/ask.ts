import { Option } from 'commander';
import { answerTypes } from '../../taxonomies/taxonomy.ts';
import { addJobLimitOptions } from './job-limits.ts';
import { addJobOptions, addModelOptions, createOutputFormatOption } from './label.ts';
import {
  type AddCommand,
  collectValues,
  createClientAction,
  createDatasetOption,
  createJsonOption,
  createTokenCountParser,
  createWhereOption,
  formatExamples,
  parseAmount,
  parseInteger,
} from './options.ts';

const loadActions = () => import('../actions/ask.ts');

export const addAskCommands: AddCommand = (program) => {
  const ask = program
    .command('ask')
    .description('have a model answer a question about each run, with checked quotations')
    .argument('<question>', 'in your own words; or a question file; or an id from "turnmark questions"')
    .addOption(createDatasetOption())
    .addOption(createWhereOption())
    .addOption(new Option('--answer <type>', 'required for a new question').choices(answerTypes))
    .option('--choices <a,b,...>', 'for --answer choice; may repeat', collectValues)
    .option('--id <id>', 'save the question under this id; a saved id gets a new version')
    .option('--with-gold-patch', 'also show the model the gold patch')
    .option('--with-outcome', 'also tell the model whether the run was resolved')
    .option('--unresolved-only', 'the question applies only to unresolved runs')
    .addOption(createOutputFormatOption());
  addJobLimitOptions(addJobOptions(ask, { isModelRequired: true }))
    .addHelpText(
      'after',
      formatExamples(
        'turnmark ask "Did the agent edit tests?" --answer boolean --dataset study --model gpt-5.4-mini --sample 20',
        'turnmark ask "When did it first see the bug?" --answer step --id first-seen --dataset study --model gpt-5.4-mini',
        'turnmark ask false-success --dataset study --model gpt-5.4-mini --dry-run',
      ),
    )
    .action(createClientAction(async () => (await loadActions()).runAskCommand));

  program
    .command('questions')
    .description('list the saved and the ready questions')
    .addOption(createJsonOption())
    .addHelpText('after', formatExamples('turnmark questions'))
    .action(createClientAction(async () => (await loadActions()).printQuestionList));

  program
    .command('answers')
    .description('print stored answers or diagnoses, with their evidence')
    .argument('<question>', 'the id of a question, or failure-stage or terminal-diagnosis')
    .addOption(createDatasetOption())
    .addOption(createWhereOption())
    .option('--rater <name>', 'required if several models have answered')
    .option('--label <label>', 'only runs with this answer')
    .option('--limit <n>', 'the number of runs to print (default: 50)', parseInteger)
    .option('--offset <n>', 'the number of runs to skip', parseInteger)
    .addOption(createJsonOption())
    .addHelpText('after', formatExamples('turnmark answers false-success --dataset study --label yes'))
    .action(createClientAction(async () => (await loadActions()).printAnswerList));

  const categories = program
    .command('categories')
    .description('have a model propose categories for text answers or causes, as a taxonomy file')
    .argument('[question]', 'the id of a text question, or failure-stage or terminal-diagnosis', 'failure-stage')
    .addOption(createDatasetOption())
    .addOption(createWhereOption())
    .option('--rater <name>', 'whose answers to read; required if several models have answered')
    .option('--count <n>', 'the maximum number of categories, besides "other" (default: 8)', parseInteger)
    .option('--id <id>', 'of the new taxonomy (default: cause-category, or QUESTION-category)')
    .option('--out <file>', 'write this new file (default: print it)')
    .option('--seed <n>', 'selects the answers that the model reads', parseInteger);
  addModelOptions(categories, { isModelRequired: true })
    .option('--budget <usd>', 'the maximum cost (default: 5)', parseAmount)
    .option('--budget-tokens <n>', 'the cap for a model with no price (default: 5m)', createTokenCountParser(1000))
    .option('--window <tokens>', "the model's context (default: as listed, or else 32k)", createTokenCountParser(1024))
    .addHelpText('after', formatExamples('turnmark categories --dataset study --model gpt-5.4-mini --out causes.yaml'))
    .action(createClientAction(async () => (await loadActions()).writeCategoryFile));
};
