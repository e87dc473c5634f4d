import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseCodeModeCalls } from '../../src/trajectory/effects/code-mode.ts';
import { parsePowerShellCommands } from '../../src/trajectory/effects/powershell.ts';
import { parseSimpleCommands } from '../../src/trajectory/shell.ts';

const options = { seed: 1, numRuns: 300 };
const syntax = fc.constantFrom(...'a b | && ; & > << ( ) { } ` \' " # * = @ , $( é'.split(' '), ' ', '\n');
const argument = fc.string({ unit: syntax, maxLength: 12 });
const commands = fc.array(
  fc.tuple(fc.constantFrom('go', 'git', 'pytest'), fc.array(argument, { maxLength: 4 })).map((parts) => parts.flat()),
  { minLength: 1, maxLength: 5 },
);
const separator = fc.constantFrom('; ', ' && ', ' || ', ' | ', '\n');

test('quoted shell arguments are parsed back unchanged, in any compound command', async () => {
  const wrapper = fc.constantFrom(['', ''], ['( ', ' )'], ['{ ', '\n}'], ['for i in 1; do ', '\ndone']);
  const property = fc.property(commands, separator, wrapper, (expected, joiner, [prefix, suffix]) => {
    const quote = (word: string) => `'${word.replaceAll("'", "'\\''")}'`;
    const script = expected.map((words) => words.map(quote).join(' ')).join(joiner);
    expect(parseSimpleCommands(prefix + script + suffix).map(({ words }) => words)).toEqual(expected);
  });
  await fc.assert(property, options);
});

test('the body of a quoted heredoc is input, never a command', async () => {
  const property = fc.property(argument, (body) => {
    const parsed = parseSimpleCommands(`cat > a.txt <<'EOF'\n${body}\nEOF\nls`);
    expect(parsed).toMatchObject([
      { words: ['cat'], input: `${body}\n`, output: { path: 'a.txt' } },
      { words: ['ls'] },
    ]);
  });
  await fc.assert(property, options);
});

test('quoted PowerShell arguments are parsed back unchanged', async () => {
  const property = fc.property(commands, separator, (expected, joiner) => {
    const quote = (word: string) => `'${word.replaceAll("'", "''")}'`;
    const script = expected.map(([name, ...args]) => [name, ...args.map(quote)].join(' ')).join(joiner);
    expect(parsePowerShellCommands(script).map(({ words }) => words)).toEqual(expected);
  });
  await fc.assert(property, options);
});

test('code-mode arguments are parsed back unchanged', async () => {
  const property = fc.property(fc.array(argument, { minLength: 1 }), (inputs) => {
    const source = `for (const cmd of ${JSON.stringify(inputs)}) await tools.exec_command({ cmd })`;
    expect(parseCodeModeCalls(source)).toEqual(inputs.map((cmd) => ({ tool: 'exec_command', args: { cmd } })));
  });
  await fc.assert(property, options);
});

test('code mode bounds exponential strings and nested loops', () => {
  const doubling = `var a = "x"; ${'var a = a + a;'.repeat(100)} tools.run(a)`;
  expect(parseCodeModeCalls(doubling)).toHaveLength(1);
  const loops = `const a = [1, 2, 3, 4]; ${'for (const b of a) '.repeat(40)} f(b)`;
  expect(parseCodeModeCalls(loops)).toEqual([]);
});
