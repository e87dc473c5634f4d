import { readdirSync, readFileSync } from 'node:fs';
import type { Command } from 'commander';
import { forEachChild, parse } from 'unbash';
import { expect, test } from 'vitest';
import { createProgram } from '../../src/cli/commands/index.ts';

const flattenCommands = (command: Command): Command[] => [command, ...command.commands.flatMap(flattenCommands)];

function renderHelp(command: Command) {
  let text = '';
  command.configureOutput({ writeOut: (part) => (text += part) }).outputHelp();
  return text;
}

const helpTexts = flattenCommands(createProgram()).map(renderHelp);
const pages = ['README.md', ...readdirSync('docs').map((name) => `docs/${name}`)].filter((path) =>
  path.endsWith('.md'),
);
const manual = [...pages.map((path) => readFileSync(path, 'utf8')), ...helpTexts].join('\n').replaceAll('\\\n', '');

const findMatches = (pattern: RegExp) => [...new Set([...manual.matchAll(pattern)].map(([, line]) => line))];
const examples = findMatches(/^ *(?:\$ )?((?:\w+=\S+ )*turnmark .*)/gm);
const mentions = findMatches(/`(turnmark\s[^`]*)`/g).map((text) => text.replace(/\s+/g, ' '));

/** The arguments of each `turnmark` in a line, as a shell would pass them. */
function findInvocations(node): string[][] {
  const calls = node.type === 'Command' && node.name?.value === 'turnmark' ? [node.args.map(({ value }) => value)] : [];
  forEachChild(node, (child) => void calls.push(...findInvocations(child)));
  return calls;
}

/** A sentence may leave out what is required, and have a placeholder for a value. Its names must still exist. */
function disableValueValidation(command: Command) {
  for (const option of command.options) Object.assign(option, { mandatory: false, parseArg: undefined });
  for (const argument of command.registeredArguments) Object.assign(argument, { required: false, parseArg: undefined });
}

/** Why the parser refuses a line, if it does. No action is run. */
function findParseErrors(line: string, adjust?: typeof disableValueValidation) {
  const accepted = new Error();
  const calls = findInvocations(parse(line));
  if (calls.length === 0) return [`${line}: no command`];
  return calls.flatMap((args) => {
    const program = createProgram().hook('preAction', () => {
      throw accepted;
    });
    for (const command of flattenCommands(program)) {
      command.exitOverride().configureOutput({ writeOut() {}, writeErr() {} });
      adjust?.(command);
    }
    try {
      program.parse(args, { from: 'user' });
    } catch (error) {
      if (error !== accepted && error.exitCode !== 0) return [`${line}: ${error.message}`];
    }
    return [];
  });
}

test('every example in the README, the docs and --help is accepted', () => {
  expect(examples.length).toBeGreaterThan(50);
  expect(examples.flatMap((line) => findParseErrors(line))).toEqual([]);
});

test('every command and option that a sentence names exists', () => {
  expect(mentions.length).toBeGreaterThan(10);
  expect(mentions.flatMap((line) => findParseErrors(line, disableValueValidation))).toEqual([]);
});

test('every --help has an example', () => {
  expect(helpTexts.filter((text) => !/\$ .*turnmark /.test(text))).toEqual([]);
});

test.each([
  'turnmark lable --dataset study',
  'turnmark report --dataset study --output paper',
  'turnmark audit create --dataset study',
  'turnmark label --judge model',
  'turnmark export --dataset study | turnmark import -',
])('a wrong example is caught: %s', (line) => {
  expect(findParseErrors(line)).toHaveLength(1);
});
