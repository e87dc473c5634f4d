import { expect, test } from 'vitest';
import { createRulesJudge, indexRunStates } from '../../../src/judge/rules/index.ts';
import { turnPhase } from '../../../src/taxonomies/built-in.ts';
import { InputError } from '../../../src/util/input-error.ts';
import { buildHeredoc, buildTurn, buildTurns } from '../../support/steps.ts';

const judgeSteps = (steps) => createRulesJudge(turnPhase).label({ taskText: '', turns: buildTurns(steps) });
const fix = "sed -i 's/a/b/' pkg/core.py";
const patcher = "s = open('pkg/core.py').read()\nopen('pkg/core.py', 'w').write(s.replace('a', 'b'))";
const buildEditCall = (path, old_text, new_text) => ['edit_file', { path, old_text, new_text }];

test.each([
  ['reading is L, also after a fix', 'LFLL', ['grep -rn parse .', fix, 'cat pkg/core.py', 'git blame pkg/core.py']],
  ['text inside quotes is not a command', 'L', ['grep -n "sed -i x > y; pytest" pkg/core.py']],
  ['a turn without an action is O', 'O', [buildTurn('Done.')]],
  ['the first of F, V, R, L, O wins', 'VF', [buildTurn('', 'ls', 'pytest'), `cat pkg/core.py && ${fix} && pytest`]],
  [
    'a script reproduces, then verifies',
    'RRFV',
    [buildHeredoc('show.py', 'f()'), 'python show.py', fix, 'python /repo/show.py'],
  ],
  [
    "its own test reproduces; the project's verify",
    'RRV',
    [buildHeredoc('test_it.py', 'f()'), 'pytest test_it.py::test_a', 'pytest tests'],
  ],
  [
    'changing a test is no fix',
    'RFV',
    [buildEditCall('tests/test_a.py', 'a', 'b'), fix, buildEditCall('tests/test_a.py', 'b', 'c')],
  ],
  ["a package's own test helpers are source", 'F', [buildEditCall('/repo/pkg/test/client.py', 'a', 'b')]],
  [
    'a script that patches the source is F, written and run',
    'FF',
    [buildHeredoc('change.py', patcher), 'python change.py'],
  ],
  [
    'so is a snippet, a shell script or a patch',
    'FFF',
    [`python - <<'PY'\n${patcher}\nPY`, buildHeredoc('go.sh', fix), 'git apply x.patch'],
  ],
  ['replacing a file that was read is F', 'LF', ['cat main.go', buildHeredoc('main.go', 'package main')]],
  ['a new module is F', 'F', [['write_file', { path: 'src/util/retry.ts', content: 'export {}' }]]],
  [
    'a backup is O, and undoing is F',
    'OFFF',
    ['cp pkg/core.py pkg/core.py.bak', fix, 'mv pkg/core.py.bak pkg/core.py', 'git checkout -- pkg'],
  ],
  [
    'debug prints, in and out, are R',
    'RRR',
    [
      buildEditCall('pkg/core.py', 'x = 1', 'x = 1\nprint(x)'),
      'python -c "f()"',
      buildEditCall('pkg/core.py', 'x = 1\nprint(x)', 'x = 1'),
    ],
  ],
  ['a print marked as debugging is R', 'R', ['sed -i \'9i print("DEBUG", x)\' pkg/core.py']],
  ['copying its own script is no fix', 'RO', [buildHeredoc('/tmp/a.py', 'f()'), 'cp /tmp/a.py /repo/a.py']],
  [
    "early OpenHands' Python skills are file tools",
    'LF',
    [
      ['run_ipython', { code: "open_file('pkg/a.py', 10)" }],
      ['run_ipython', { code: "edit_file_by_replace(\n'pkg/a.py', 'a', 'b')" }],
    ],
  ],
  ['changing a print is F', 'F', [buildEditCall('pkg/core.py', 'print(a)', 'print(b)')]],
  [
    'investigating a failure is R',
    'FVRR',
    [fix, 'pytest', buildTurn("Let me see why it's empty.", buildHeredoc('x.py', 'f()')), 'python x.py'],
  ],
  [
    'a scratch project is not source',
    'RR',
    ['django-admin startproject site1', buildEditCall('site1/site1/settings.py', 'a', 'b')],
  ],
  ['printing source is L', 'L', ['python -c "import inspect, m; print(inspect.getsource(m.f))"']],
  [
    'the environment is O',
    'OOOO',
    ['pip install -e .', 'python --version', 'python -c "import m; print(m.__version__)"', 'git stash'],
  ],
  ['the patch to submit is O', 'OO', ['git diff > patch.txt', 'cat patch.txt']],
  [
    "any toolchain's checks are V",
    'VVVVVVV',
    [
      'go test ./...',
      'cargo clippy',
      'npm run test:unit',
      './gradlew :app:test',
      'bin/test core',
      'bundle exec rspec',
      'make -j4 check',
    ],
  ],
  [
    "SWE-agent's editor works on the open file",
    'RRLFLV',
    [
      'create show.py',
      'edit 1:1\nprint("(")\nend_of_edit',
      'open pkg/core.py 10',
      'edit 3:4\nx = 1\nend_of_edit',
      'open show.py',
      "edit 'a' 'b'",
    ],
  ],
  [
    'a failed open leaves the old file open',
    'RLR',
    ['create show.py', ['bash', { command: 'open pkg/no.py' }, 'File pkg/no.py not found'], "insert 'f()'"],
  ],
  [
    'every agent has its own edit tool',
    'FFFFFF',
    [
      "str_replace_editor str_replace /repo/pkg/a.py --old_str 'a' --new_str 'b'",
      ['str_replace_editor', { command: 'insert', path: '/repo/pkg/a.py', new_str: 'b' }],
      ['MultiEdit', { file_path: '/repo/pkg/a.py', edits: [{ old_string: 'a', new_string: 'b' }] }],
      ['replace', { file_path: 'pkg/a.py', old_string: 'a', new_string: 'b' }],
      ['edit', { filePath: '/repo/pkg/a.py', oldString: 'a', newString: 'b' }],
      ['apply_patch', { input: '*** Begin Patch\n*** Update File: pkg/a.py\n@@\n-a\n+b\n*** End Patch' }],
    ],
  ],
  [
    'a tool call wrapped as keystrokes is that call, also when its JSON is truncated',
    'LFRO',
    [
      ['read', { keystrokes: '[read] {"file_path":"/repo/pkg/a.py"}' }],
      ['edit', { keystrokes: '[edit] {"file_path":"/repo/pkg/a.py","old_string":"x = 1","new_str...(+40 chars)' }],
      buildTurn('Let me debug this.', [
        'write',
        { keystrokes: '[write] {"file_path":"/tmp/debug.py","content":"f()"}' },
      ]),
      ['wait', { keystrokes: '[wait]' }],
    ],
  ],
  [
    'code mode is labelled by the tools that it calls',
    'LLFVVOO',
    [
      'const r = await tools.exec_command({ cmd: "rg total" }); text(r.output)',
      'await Promise.all(["a.js", "b.js"].map((name) => tools.exec_command({ cmd: `cat src/${name}` })))',
      'const patch = ["*** Begin Patch", "*** Update File: src/a.js", "-a", "+b"].join("\\n");\nawait tools.apply_patch(patch)',
      'for (const [cmd] of [["git status"], ["npm test"]]) text(await tools["exec_command"]({ cmd }))',
      'await tools.shell_command({ command: "go " + "vet ./..." })',
      '// tools.exec_command({ cmd: "npm test" })\nawait tools.update_plan({ plan: [{ step: "run pytest" }] })',
      'text(load("result"))',
    ].map((input) => ['exec', { input }]),
  ],
  [
    'a shell tool named exec is still a shell',
    'LV',
    [
      ['exec', { input: 'ls -la' }],
      ['exec', { command: 'pytest' }],
    ],
  ],
  [
    'PowerShell cmdlets and Windows paths are parsed',
    'LLLORRFFVVO',
    [
      'Get-ChildItem -Recurse -Filter *.go | Select-Object -First 5',
      'Select-String -Path src\\cart.go -Pattern "go test" | ForEach-Object { $_.Line }',
      '$lines = gc .\\src\\cart.go; $lines[10..20]',
      'New-Item -ItemType Directory -Force out | Out-Null',
      "@'\nprint(1); pytest\n'@ | Set-Content -Encoding utf8 C:\\Users\\dev\\shop\\repro.py",
      '$env:DEBUG = "1"; & "C:\\Python\\python.exe" .\\repro.py 2>&1',
      "(Get-Content src\\cart.go -Raw) -replace 'a', 'b' | Set-Content src\\cart.go",
      "$path = 'src\\cart.go'; [IO.File]::WriteAllText($path, $text.Replace('a', 'b'))",
      'Set-Location C:\\shop; .\\gradlew.bat test',
      'if ($?) { go test ./... }',
      'Remove-Item repro.py',
    ].map((command) => ['PowerShell', { command }]),
  ],
  [
    'PowerShell is recognised in any shell tool',
    'LLV',
    [
      ['shell', { command: ['powershell.exe', '-NoProfile', '-Command', 'Get-Content a.go'] }],
      ['shell_command', { command: 'Get-Content src\\a.go -TotalCount 40' }],
      'cmd /c "dotnet test"',
    ],
  ],
  [
    'a test file under a Windows path is not source',
    'R',
    [['Edit', { file_path: 'C:\\shop\\tests\\cart.py', old_string: 'a', new_string: 'b' }]],
  ],
  [
    'plan and memory files are not fixes',
    'OOOOOOR',
    [
      ['Write', { file_path: '/home/dev/.claude/plans/green-otter.md', content: 'x' }],
      buildEditCall('C:\\Users\\dev\\.claude\\projects\\shop\\memory\\cart.md', 'a', 'b'),
      buildEditCall('/home/dev/.copilot/session-state/1/plan.md', 'a', 'b'),
      buildEditCall('/srv/shop/.cursor/plans/cart.plan.md', 'a', 'b'),
      buildEditCall('/srv/shop/docs/plans/cart.md', 'a', 'b'),
      'echo done >> TODO.md',
      'node -e "f()"',
    ],
  ],
  [
    'an unknown command is classified by a conventional subcommand',
    'OOVOR',
    ['tracker list', 'tracker close 3', 'runner test', 'just --list', 'shop total a.csv'],
  ],
  [
    'a PowerShell string is a command only after the call operator',
    'OV',
    ['$c.Replace("pytest", "x")', '& "pytest"'].map((command) => ['PowerShell', { command }]),
  ],
  ['project documentation is source', 'F', [buildEditCall('docs/cart.md', 'a', 'b')]],
  [
    'task runners and wrappers run the checks that they name',
    'VVVVVVVVVVV',
    [
      'mise run test:ci',
      'just lint',
      'task e2e-tests',
      'pnpm --filter web typecheck',
      'npx nx run web:test',
      'make -C api lint',
      './gradlew integrationTest',
      'mise exec go@1 -- go vet ./...',
      'docker compose exec api pytest',
      'rtk cargo test',
      'some-wrapper npm test',
    ],
  ],
  [
    'publishing is O, and reading an issue is L',
    'FOOOOLL',
    [
      fix,
      'rtk git commit -m "pytest"',
      'gh pr create --fill',
      'gh api repos/a/b/issues -f title=x',
      'mise install',
      'gh issue view 1',
      'rtk git log',
    ],
  ],
  [
    "the agent's Go test is recognised by name",
    'RRVV',
    [
      buildEditCall(
        'cart_test.go',
        'func TestSum(t *testing.T) {',
        'func TestDiscount(t *testing.T) {}\nfunc TestSum(t *testing.T) {',
      ),
      "go test -run '^TestDiscount$' ./...",
      'go test -run TestSum ./...',
      'go test ./...',
    ],
  ],
  [
    "the agent's Rust test is recognised by name, also inside a source file",
    'RRVRRF',
    [
      buildEditCall('src/lib.rs', 'mod tests {', 'mod tests {\n#[test]\nfn empty_cart() {}'),
      'cargo test -p shop empty_cart -- --nocapture',
      'cargo test -p shop',
      buildHeredoc('tests/overflow.rs', '#[test]\nfn large() {}'),
      'cargo test --test overflow',
      buildEditCall('src/lib.rs', 'a + b }', 'a - b }\n#[test]\nfn subtracts() {}'),
    ],
  ],
  [
    "the agent's Java test is recognised by name",
    'RRRV',
    [
      buildHeredoc('src/test/java/shop/DiscountTest.java', '@Test\npublic void subtracts() {}'),
      'mvn -q test -Dtest=DiscountTest',
      "./gradlew test --tests 'shop.DiscountTest.subtracts'",
      'mvn test -Dtest=CartTest',
    ],
  ],
  [
    'the tools of Cursor, Copilot CLI, pi and Qwen Code are known',
    'LLLOOFFFVV',
    [
      ['SemanticSearch', { query: 'total' }],
      ['find', { pattern: '*.py' }],
      ['grep_search', { pattern: 'total' }],
      ['report_intent', { intent: 'Running tests' }],
      ['mcp__tracker__edit_issue', { id: 1 }],
      ['StrReplace', { path: 'pkg/a.py', old_string: 'a', new_string: 'b' }],
      ['edit', { path: 'pkg/a.py', edits: [{ oldText: 'a', newText: 'b' }] }],
      ['Write', { path: 'pkg/a.py', contents: 'b' }],
      ['ReadLints', { paths: ['pkg/a.py'] }],
      ['run_shell_command', { command: 'pytest' }],
    ],
  ],
])('%s', async (_, labels, steps) => {
  expect((await judgeSteps(steps)).map((verdict) => verdict.label).join('')).toBe(labels);
});

test('a label has a reason, and is unsure when the command is unknown', async () => {
  expect(await judgeSteps([fix, 'frobnicate input'])).toEqual([
    {
      status: 'labelled',
      by: 'rules',
      label: 'F',
      rule: 'turn-phase/F/edit-source',
      reason: 'edits pkg/core.py',
      sure: true,
    },
    {
      status: 'labelled',
      by: 'rules',
      label: 'V',
      rule: 'turn-phase/V/run-program-guess/unsure',
      reason: 'runs frobnicate, after a fix',
      sure: false,
    },
  ]);
});

test('the state before a turn holds only what came earlier', () => {
  const getState = indexRunStates(buildTurns([buildHeredoc('show.py', 'f()'), fix, 'touch test_b.py']));
  expect([0, 1, 2, 3].map(getState)).toEqual([
    { fixed: false, madeFiles: [] },
    { fixed: false, madeFiles: ['show.py'] },
    { fixed: true, madeFiles: ['show.py'] },
    { fixed: true, madeFiles: ['show.py', 'test_b.py'] },
  ]);
});

test('a custom taxonomy is rejected with its id', () => {
  expect(() => createRulesJudge({ ...turnPhase, id: 'moods' })).toThrow(InputError);
  expect(() => createRulesJudge({ ...turnPhase, id: 'moods' })).toThrow(/"moods"/);
});
