import { expect, test } from 'vitest';
import { createRulesJudge } from '../../../src/judge/rules/index.ts';
import { terminalAction } from '../../../src/taxonomies/built-in.ts';
import { buildHeredoc, buildTurns } from '../../support/steps.ts';

async function labelActions(steps, taskText = '') {
  const verdicts = await createRulesJudge(terminalAction).label({ taskText, turns: buildTurns(steps) });
  return verdicts.map((verdict) => verdict.label).join('');
}

const examples = {
  I: [
    'cat a.txt | grep x',
    "sed -n '1,5p' a.c; ls",
    'tool --help',
    'curl -s https://example.org/page',
    'python3 -c "print(open(\'a.csv\').read())"',
    'echo "$(head -1 a.txt)"',
    ['read_file', { path: 'a' }],
    ['read', { keystrokes: '[read] {"file_path":"/app/a"}' }],
    ['PowerShell', { command: 'type a.txt' }],
    ['web_fetch', { url: 'https://example.org' }],
    ['text_editor', { command: 'view', path: '/a' }],
    ['shell', { command: ['bash', '-lc', 'cat a'] }],
    ['mcp__files__read_file', { path: 'a' }],
  ],
  S: [
    'grep x a.txt',
    'command -v gcc',
    'python3.12 -m pip list',
    'gcc --version',
    'find . | xargs grep -l x',
    'python -c "import m; print(m.__version__)"',
    ['list_files', { path: '.' }],
    ['bash_command', { keystrokes: '[ -f a ] && ls\n' }],
    ['glob_files', { pattern: '*' }],
    ['grep_text', { query: 'x' }],
    ['exec_command', { cmd: 'rg --files' }],
  ],
  C: [
    `${buildHeredoc('a.py', 'pytest')}\npython a.py`,
    'echo x | sudo tee /etc/a.conf > /dev/null',
    '{ echo a; echo b; } > a.txt',
    "python -c \"open('a.txt', 'w').write('x')\"",
    ['write_file', { path: 'a', content: '' }],
    ['write', { keystrokes: '[write] {"file_path":"/app/plan.md","content":"x"}' }],
    ['file_change', { changes: [{ path: 'a', kind: 'add' }] }],
    ['bash_command', { keystrokes: 'touch a\n' }],
  ],
  M: [
    'echo x >> a',
    'sed -Ei.bak s/a/b/ f',
    "perl -pi -e 's/a/b/' f",
    'patch -p1 < a.diff',
    'git apply a.diff',
    ['edit_file', { path: 'a' }],
  ],
  E: [
    'sudo apt-get install -y jq',
    'gcc a.c -o a && ./a',
    'git clone u',
    'wget https://example.org/a.tgz',
    'tar xzf a.tgz',
    './configure',
    'uv pip install x',
    'service nginx start',
  ],
  X: [
    'cd /app && timeout 5 python a.py > out.log 2>&1',
    './test',
    'PY=python3; $PY a.py',
    'cargo run',
    'sqlite3 a.db "select 1"',
    'echo 1 | ./solve',
    'node -e "f(1)"',
    ['python', { code: 'f(1)' }],
  ],
  T: [
    'python -m pytest -q | tail',
    'pip install x && npm test',
    'uv run pytest',
    'go test ./...',
    "bash -c 'make test'",
    'npx vitest run',
  ],
  N: ['cd /app', 'pwd', 'cd /app && echo here'],
  G: [
    'git log',
    'mkdir a && cp b a',
    'echo pytest',
    ': setting things up',
    ['bash_command', { keystrokes: 'C-c' }],
    ['bash_command', { keystrokes: '' }],
    ['update_plan', { plan: [] }],
    ['Write', { file_path: '/root/.claude/plans/a.md', content: 'x' }],
    ['recall_event', { id: 1 }],
    ['mark_task_complete', {}],
  ],
};

test.each(Object.entries(examples).flatMap(([label, calls]) => calls.map((call) => [label, call])))(
  '%s: %j',
  async (label, call) => {
    expect(await labelActions([call])).toBe(label);
  },
);

test("reading an output is V; reading an input or the agent's source is I", async () => {
  const script = buildHeredoc('make.py', "rows = open('in.csv').read()\nopen('out.csv', 'w').write(f(rows))");
  const steps = ['cat in.csv', script, 'python make.py', 'wc -l /app/out.csv', 'cat in.csv', 'cat make.py'];
  expect(await labelActions(steps)).toBe('ICXVII');
});

test('a file named in the task is an output unless it existed initially', async () => {
  const steps = [['bash', { command: 'ls' }, 'given.json'], './solve', 'cat result.json', 'cat given.json'];
  expect(await labelActions(steps, 'Write result.json from given.json.')).toBe('SXVI');
});

test('inspecting a binary is V only after the agent has built it', async () => {
  expect(await labelActions(['nm given', 'make', 'nm given', 'ldd build/tool'])).toBe('IEIV');
});

test('querying a service that the agent started is V', async () => {
  expect(await labelActions(['ps aux', 'python -m http.server &', 'curl localhost:8000', 'ps aux'])).toBe('SEVV');
});
