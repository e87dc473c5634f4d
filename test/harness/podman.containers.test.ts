import { execFile } from 'node:child_process';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { getRunError } from '../../src/harness/run-task.ts';
import { readHarborTask } from '../../src/harness/task/harbor.ts';
import { spawnCli } from '../support/cli.ts';
import { baseImage, nodeImage, setUpPodman } from '../support/containers.ts';
import { waitUntil } from '../support/http.ts';
import { buildRewardScript, connectToServer, startServerSteps, testSandboxContract } from './sandbox-contract.ts';
import { buildBashCall, buildTaskFiles, createTestDirectory, runScriptedTask, startTestEndpoint } from './support.ts';

const hostPodman = setUpPodman();
const runProgram = async (program, ...args) => (await promisify(execFile)(program, args)).stdout.trim();
const runPodman = (...args) => runProgram('podman', ...args);
const buildImageConfig = (extra = '', network = 'no-network') => ({
  'task.toml': `[environment]\ndocker_image = "${baseImage}"\nworkdir = "/app"\nnetwork_mode = "${network}"\n${extra}`,
});
const buildDockerfile = (lines) => ({
  'task.toml': '[environment]\nnetwork_mode = "no-network"',
  'environment/Dockerfile': `FROM ${baseImage}\nWORKDIR /app\n${lines}`,
});
const runInPodman = (steps, files) => runScriptedTask(steps, { sandbox: 'podman', files });

testSandboxContract('podman', buildImageConfig());

test('an example task is built and resolved, and its container and image are removed', async () => {
  const directory = createTestDirectory();
  cpSync('examples/tasks/slug-dashes', directory, { recursive: true });
  const dockerfile = join(directory, 'environment/Dockerfile');
  writeFileSync(dockerfile, readFileSync(dockerfile, 'utf8').replace(/^FROM .*/m, `FROM ${baseImage}`));
  const task = readHarborTask(directory);
  const solve = buildBashCall(`git apply <<'END'\n${task.goldPatch}END`);

  const { trajectory } = await runScriptedTask([solve], { sandbox: 'podman', task });
  expect(trajectory).toMatchObject({ outcome: 'resolved', patch: expect.stringContaining('diff --git') });
  expect(await runPodman('images', '--quiet', 'turnmark-task')).toBe('');
  expect(await runPodman('ps', '--all', '--quiet', '--filter', 'label=turnmark')).toBe('');
});

test("environment/ is uploaded to a prebuilt image, and the verifier sees the agent's server", async () => {
  const tests = { 'tests/test.sh': buildRewardScript(`[ -e /app/input ] && ${connectToServer}`) };
  const run = await runInPodman(startServerSteps, { ...buildImageConfig(), ...tests, 'environment/input': '' });
  expect(run.trajectory.outcome).toBe('resolved');
});

test("ENTRYPOINT runs before the agent, each phase has its user, and the image's tests are kept", async () => {
  const run = await runInPodman([buildBashCall('id -un; cat /tmp/started; touch /tests/conftest.py')], {
    ...buildDockerfile('RUN mkdir -m 777 /tests && touch /tests/data\nCOPY start.sh /\nENTRYPOINT ["sh", "/start.sh"]'),
    'environment/start.sh': 'sleep 1; echo "$GREETING" > /tmp/started; exec "$@"',
    'task.toml': `[agent]\nuser = "nobody"\n[verifier]\nuser = 1
[environment]\nnetwork_mode = "no-network"\nenv = { GREETING = "hello" }`,
    'tests/test.sh': `id -u; ls /tests; ${buildRewardScript('true')}`,
  });
  expect(run.results[0]).toBe('nobody\nhello\n[Exit code 0]');
  expect(run.record.verdict).toEqual({ outcome: 'resolved', reward: 1, output: '1\ndata\ntest.sh\n' });
});

test('an ENTRYPOINT that fails gives no outcome', async () => {
  const { record } = await runInPodman([], buildDockerfile('ENTRYPOINT echo no database; exit 3'));
  expect(getRunError(record)).toMatch(/ENTRYPOINT exited with 3: no database/);
});

test.each([
  ['no-network', 'public', ['lo', 'eth0 lo']],
  ['public', 'no-network', ['eth0 lo', 'lo']],
])('the agent has network mode %s, and the verifier %s', async (agentMode, verifierMode, expected) => {
  const listInterfaces = `echo $(sed -n 's/:.*//p' /proc/net/dev | tr -d ' ' | grep -x 'lo\\|eth0' | sort)`;
  const run = await runInPodman([buildBashCall(listInterfaces), ...startServerSteps], {
    ...buildImageConfig(`[verifier]\nnetwork_mode = "${verifierMode}"`, agentMode),
    'tests/test.sh': `${listInterfaces}; ${buildRewardScript(connectToServer)}`,
  });
  expect(run.trajectory.outcome).toBe('resolved');
  expect([run.results[0].split('\n')[0], run.record.verdict.output.trim()]).toEqual(expected);
});

test('the container is removed if the process is killed', async () => {
  const endpoint = await startTestEndpoint(() => ({ toolCalls: [buildBashCall('sleep 600')] }));
  const task = createTestDirectory(buildTaskFiles(buildImageConfig()));
  const args = ['run', task, '--model', 'm', '--sandbox', 'podman', '--out', join(createTestDirectory(), 'run.json')];
  const run = spawnCli(args, { env: endpoint.env });
  const listContainers = () => runPodman('ps', '--all', '--quiet', '--filter', 'label=turnmark');
  await waitUntil(() => endpoint.requests.length > 0);
  expect(await listContainers()).not.toBe('');
  await run.stop('SIGKILL');
  await waitUntil(async () => (await listContainers()) === '');
});

test("the project's Dockerfile builds an image that labels the examples and serves", {
  timeout: 1_200_000,
}, async () => {
  const image = `turnmark-test-${process.pid}`;
  onTestFinished(() => runPodman('rmi', '--force', image).then(() => {}));
  // npm needs the host's network.
  const buildOptions = ['--network', 'host', '--layers=false', '--build-arg', `NODE_IMAGE=${nodeImage}`];
  await runProgram(hostPodman, 'build', ...buildOptions, '--tag', image, '.');

  const container = await runPodman('run', '--detach', '--rm', '--network', 'none', image);
  const readStatus = `fetch('http://127.0.0.1:7420/readyz').then(({ status }) => console.log(status), () => {})`;
  await waitUntil(async () => (await runPodman('exec', container, 'node', '-e', readStatus)) === '200');
  const examples = '/usr/local/lib/node_modules/turnmark/examples/runs';
  const rows = await runPodman('exec', container, 'turnmark', 'label', examples, '--format', 'jsonl');
  expect(JSON.parse(rows.split('\n')[0])).toMatchObject({ rater_kind: 'judge' });
});
