import { execFileSync } from 'node:child_process';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { getRunError } from '../../src/harness/run-task.ts';
import { selectSandbox } from '../../src/harness/sandbox/backends.ts';
import { hashTaskDirectory, readHarborTask } from '../../src/harness/task/harbor.ts';
import { createRepoTask } from '../../src/harness/task/repo.ts';
import { applySandboxOptions } from '../../src/harness/task/task.ts';
import { buildBashCall, buildTaskFiles, buildWorkspaceFiles, createTestDirectory, runScriptedTask } from './support.ts';

const readTask = (files) => readHarborTask(createTestDirectory(buildTaskFiles(files)));

describe('reading a Harbor task', () => {
  test('old and unknown keys, a byte order mark and CRLF give the same task', () => {
    const current = '[agent]\ntimeout_sec = 900.0\n[environment]\nmemory_mb = 2048\nnetwork_mode = "no-network"\n';
    const old =
      'version = "1.0"\n[agent]\ntimeout_sec = 900\nx = 1\n[environment]\nmemory = "2G"\nallow_internet = false\n';
    for (const toml of [current, old, `\uFEFF${old.replaceAll('\n', '\r\n')}`]) {
      expect(readTask({ 'task.toml': toml, 'instruction.md': '\uFEFFDo\r\nit\r\n' })).toMatchObject({
        kind: 'terminal',
        instruction: 'Do\nit',
        agentTimeoutMs: 900_000,
        environment: { memoryMb: 2048, network: 'no-network' },
        verifier: { timeoutMs: 600_000 },
      });
    }
  });

  test('default values that Harbor writes are accepted, and only leading canary lines are removed', () => {
    const toml = 'artifacts = []\n[environment]\nos = "linux"\nmcp_servers = []\ngpus = 0\n[verifier]\ncollect = []';
    const instruction = '<!-- harbor-canary GUID 1 -->\r\n# CANARY\r\n\r\nDo it.\r\n# canary release';
    expect(readTask({ 'task.toml': toml, 'instruction.md': instruction }).instruction).toBe('Do it.\n# canary release');
  });

  test('an allowlist is refused unless the user accepts offline commands', () => {
    const task = readTask({ 'task.toml': '[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["pypi.invalid"]' });
    expect(() => applySandboxOptions(task, { hiddenPaths: [] })).toThrow(/"allowlist".*adapter/);
    expect(applySandboxOptions(task, { network: 'allowlist', hiddenPaths: [] })).toMatchObject({
      allowedHosts: ['pypi.invalid'],
      environment: { network: 'allowlist', verifierNetwork: 'public' },
    });
  });

  test('the hash depends on the files that define the task, and not on its location or caches', () => {
    const hashTask = (files) => hashTaskDirectory(createTestDirectory(buildTaskFiles(files)));
    expect(hashTask({ 'README.md': 'a', 'tests/__pycache__/a.pyc': 'a' })).toBe(hashTask({}));
    const variants = [
      {},
      { 'instruction.md': 'b' },
      { 'tests/a': '' },
      { 'environment/a': '' },
      { 'environment/a': 'a' },
    ];
    expect(new Set(variants.map(hashTask)).size).toBe(variants.length);
  });

  test("a SWE-bench adapter's task is a repair, with its instance id, issue and gold patch", () => {
    const row = { instance_id: 'org__lib-12', problem_statement: 'It breaks', patch: 'diff' };
    const expected = { id: 'org__lib-12', kind: 'repair', issueText: 'It breaks', goldPatch: 'diff' };
    expect(readTask({ 'tests/config.json': row })).toMatchObject(expected);
  });

  test.each([
    [{ 'task.toml': '[agent' }, /task\.toml: /],
    [{ 'task.toml': '[environment]\nnetwork_mode = "off"' }, /environment\.network_mode/],
    [{ 'task.toml': '[verifier.env]\nKEY = "${OPENAI_API_KEY}"' }, /host environment variable OPENAI_API_KEY/],
    [{ 'task.toml': '[[steps]]\nname = "a"' }, /uses \[\[steps\]\].*docs\/harbor\.md/],
    [{ 'task.toml': '[environment]\nos = "Windows"\nskills_dir = "/s"' }, /environment\.os, environment\.skills_dir/],
    [{ 'task.toml': '[environment.healthcheck]\ncommand = "true"' }, /environment\.healthcheck/],
    [{ 'task.toml': '[[environment.mcp_servers]]\nname = "a"' }, /environment\.mcp_servers/],
    [{ 'task.toml': '[verifier]\nenvironment_mode = "separate"' }, /verifier\.environment_mode/],
    [{ 'task.toml': '[verifier.environment]' }, /verifier\.environment,/],
    [{ 'task.toml': '[[verifier.collect]]\ncommand = "true"' }, /verifier\.collect/],
    [{ 'tests/.harborignore': 'slow_*' }, /tests\/\.harborignore/],
    [{ 'instruction.md': ' ' }, /instruction\.md is empty/],
    [{ 'environment/docker-compose.yaml': '' }, /several containers/],
  ])('%j is refused with its cause', (files, cause) => {
    expect(() => readTask(files)).toThrow(cause);
  });
});

describe('a Dockerfile without Docker', () => {
  const buildDockerfileTask = (lines, files = {}) =>
    buildWorkspaceFiles({ Dockerfile: `FROM any\n${lines}`, ...files });

  test('WORKDIR, ENV, ARG, COPY and RUN are followed', async () => {
    const lines = `ARG DIR=work\nENV A="one two" B=$DIR\nWORKDIR /$DIR\nCOPY src/ lib/\nCOPY --chown=x *.txt ./
COPY ["a.txt", "renamed"]\nCOPY a.txt lib\nRUN echo "$A" \\\n  $DIR > built\nCMD ["ignored"]`;
    const files = buildDockerfileTask(lines.replaceAll('\n', '\r\n'), { 'src/x': '', 'a.txt': '', 'b.txt': '' });
    const { results } = await runScriptedTask([buildBashCall('pwd; echo $B$DIR; cat built; find . -type f | sort')], {
      files,
    });
    const listing = './a.txt\n./b.txt\n./built\n./lib/a.txt\n./lib/x\n./renamed';
    expect(results[0]).toBe(`/work\nwork\none two work\n${listing}\n[Exit code 0]`);
  });

  test.each([
    ['RUN apt-get update && apt-get -y install jq', /line 2: this installs packages/],
    ['COPY --from=build /a /a', /line 2: this needs an image/],
    ['USER agent', /line 2: USER agent needs a container/],
    ['ENTRYPOINT ["/start.sh"]', /line 2: ENTRYPOINT needs a container/],
    ['COPY ../tests /app/', /"\.\.\/tests" is not in/],
  ])('%s is refused before anything runs', async (line, cause) => {
    await expect(selectSandbox([readTask(buildDockerfileTask(line)).environment], 'none')).rejects.toThrow(cause);
  });

  test('installs can be skipped by name', async () => {
    const task = applySandboxOptions(readTask(buildDockerfileTask('RUN false pip install x')), {
      skipInstalls: true,
      hiddenPaths: [],
    });
    expect((await runScriptedTask([buildBashCall('touch done')], { task })).trajectory.outcome).toBe('resolved');
  });

  test('a step that fails is no failure of the model, which is never called', async () => {
    const run = await runScriptedTask([], { files: buildDockerfileTask('RUN echo broken; false') });
    expect(run.trajectory).toMatchObject({ stopReason: 'sandbox_error', outcome: null });
    expect([getRunError(run.record), run.requests]).toEqual([expect.stringMatching(/exited with 1: broken/), []]);
  });
});

describe('the verifier', () => {
  const getVerifierResult = async (script, steps = [], toml = '') =>
    (await runScriptedTask(steps, { files: { 'tests/test.sh': `cd /logs/verifier\n${script}`, 'task.toml': toml } }))
      .record.verdict;

  test.each([
    ['echo 1 > reward.txt; exit 1', 'resolved'],
    ['echo 1.0 > reward.txt\r\n', 'resolved'],
    ['echo 0.5 > reward.txt', 'unresolved'],
    [`echo 1 > reward.txt; echo '{"reward": 0, "style": 1}' > reward.json`, 'unresolved'],
    [`echo '{"accuracy": 1}' > reward.json`, 'resolved'],
    [`echo '{"a": 1, "b": 0}' > reward.json`, null],
    ['touch reward.txt', null],
    ['echo nan > reward.txt', null],
    ['true', null],
  ])('%j gives %s', async (script, outcome) => {
    expect((await getVerifierResult(script)).outcome).toBe(outcome);
  });

  test('a reward or a test file that the agent planted is removed first', async () => {
    const plant = buildBashCall(
      'mkdir -p /logs/verifier /tests; echo 1 > /logs/verifier/reward.txt; touch /tests/conftest.py',
    );
    expect(await getVerifierResult('ls /tests', [plant])).toEqual({
      outcome: null,
      output: 'test.sh\n',
      error: expect.stringMatching(/wrote no reward/),
    });
  });

  test('one that times out is an error', async () => {
    const result = await getVerifierResult('echo 0 > reward.txt; sleep 600', [], '[verifier]\ntimeout_sec = 0.2');
    expect(result).toMatchObject({ outcome: null, error: expect.stringMatching(/within 0.2 s/) });
  });

  test('an agent that deletes its workspace has failed', async () => {
    expect((await runScriptedTask([buildBashCall('cd .. && rmdir app'), buildBashCall('ls')])).trajectory.outcome).toBe(
      'unresolved',
    );
  });
});

describe('a repository', () => {
  const runGit = (cwd, args, input = '') =>
    execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@localhost', ...args], {
      cwd,
      input,
      encoding: 'utf8',
    });

  test('is left as it was, and its patch applies whatever the agent staged or committed', async () => {
    const repo = createTestDirectory({ 'a.txt': 'route /app\n', 'old.txt': 'x\n', '.gitignore': 'build/\n' });
    const work = `echo more >> a.txt; git -c user.name=a -c user.email=a@b commit -qam mine; rm old.txt
printf '\\0\\1' > né.bin; mkdir build __pycache__; touch build/x __pycache__/y`;
    const { trajectory } = await runScriptedTask([buildBashCall(work)], { task: createRepoTask(repo, 'Change it') });
    expect(trajectory).toMatchObject({ kind: 'repair', outcome: null, stopReason: 'completed' });
    expect(readFileSync(join(repo, 'a.txt'), 'utf8')).toBe('route /app\n');
    expect(trajectory.patch.match(/(?<=^diff --git a\/)\S+/gm)).toEqual(['a.txt', 'né.bin', 'old.txt']);
    runGit(repo, ['apply'], trajectory.patch);
    expect(readFileSync(join(repo, 'a.txt'), 'utf8')).toBe('route /app\nmore\n');
  });

  test.each([true, false])('git-ignored files are not copied (in a git repository: %s)', async (isRepository) => {
    const repo = createTestDirectory({
      '.gitignore': '.npmrc\n*.env\nbuild/\nvendor/\n',
      '.npmrc': 'token',
      ' prod.env': 'key',
      'build/a': '',
      'src/a': '',
      'src/b.env': 'key',
      'vendor/keep/a': '',
      'vendor/other': '',
      'nested/.gitignore': 'secret',
      'nested/secret': 'key',
    });
    runGit(join(repo, 'nested'), ['init', '-q']);
    if (isRepository) runGit(repo, ['init', '-q']);
    const task = createRepoTask(repo, 'Look', { copyIgnored: ['vendor/keep'] });
    const run = await runScriptedTask([buildBashCall('find . -name .git -prune -o -type f -print | sort')], { task });
    expect(run.results[0]).toBe('./.gitignore\n./nested/.gitignore\n./src/a\n./vendor/keep/a\n[Exit code 0]');
  });

  test("a subdirectory follows its repository's rules, and a tracked file that matches one is in the patch", async () => {
    const repo = createTestDirectory({
      '.gitignore': '*.key',
      'lib/.gitignore': '*.lock',
      'lib/a.key': '',
      'lib/a.lock': '',
    });
    runGit(repo, ['init', '-q']);
    runGit(repo, ['add', '--force', 'lib/a.lock']);
    const task = createRepoTask(join(repo, 'lib'), 'Look');
    const run = await runScriptedTask([buildBashCall('ls; echo new > a.lock')], { task });
    expect([run.results[0], run.trajectory.patch]).toEqual(['a.lock\n[Exit code 0]', expect.stringContaining('+new')]);
  });

  test('its patch applies to a file that is not UTF-8', async () => {
    const repo = createTestDirectory({ 'a.txt': Buffer.from('caf\xe9\n', 'latin1') });
    const { trajectory } = await runScriptedTask([buildBashCall('echo more >> a.txt')], {
      task: createRepoTask(repo, 'Change it'),
    });
    runGit(repo, ['apply'], trajectory.patch);
    expect(readFileSync(join(repo, 'a.txt'), 'latin1')).toBe('caf\xe9\nmore\n');
  });

  test('its history and credentials are not copied', async () => {
    const repo = createTestDirectory({
      a: '',
      '.env': 'k',
      '.env.example': '',
      '.turnmark/token': 't',
      'store/token': 't',
    });
    symlinkSync(createTestDirectory({ far: '' }), join(repo, 'link'));
    execFileSync('mkfifo', [join(repo, 'pipe')]);
    runGit(repo, ['init', '-q']);
    runGit(repo, ['commit', '-q', '--allow-empty', '-m', 'The fix']);
    const task = applySandboxOptions(createRepoTask(repo, 'Look'), { hiddenPaths: [join(repo, 'store')] });
    const run = await runScriptedTask([buildBashCall('git log --all --format=%s; git ls-files; ls -A | wc -l')], {
      task,
    });
    expect(run.results[0]).toBe('Starting point\n.env.example\na\nlink\n4\n[Exit code 0]');
    expect(run.trajectory.patch).toBe('');
  });
});
