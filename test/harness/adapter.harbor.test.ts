import { execFile } from 'node:child_process';
import { globSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { mapKeys } from 'es-toolkit';
import { expect, test } from 'vitest';
import { parse as parseYaml } from 'yaml';
import { quoteShellWords } from '../../src/harness/sandbox/sandbox.ts';
import { runCli } from '../support/cli.ts';
import { baseImage, setUpPodman, toolsDirectory } from '../support/containers.ts';
import { errors } from '../support/scripted-endpoint.ts';
import { buildRewardScript, rewardLoop } from './sandbox-contract.ts';
import {
  buildBashCall,
  buildReadCall,
  buildTaskFiles,
  buildToolCall,
  createScriptHandler,
  createTestDirectory,
  startTestEndpoint,
} from './support.ts';

setUpPodman();
const binDirectory = join(toolsDirectory, 'harbor/bin');
const adapterDirectory = resolve('integrations/harbor');

/** Runs a program of the virtual environment that `.ci/install-harbor` creates, with the adapter from this checkout. */
async function runPythonTool(program, args, { cwd = createTestDirectory(), env = {} } = {}) {
  const cliDirectory = createTestDirectory();
  const launcher = `#!/bin/sh\nexec ${quoteShellWords(process.execPath, resolve('dist/turnmark.js'))} "$@"\n`;
  writeFileSync(join(cliDirectory, 'turnmark'), launcher, { mode: 0o755 });
  const toolEnv = {
    ...process.env,
    PATH: `${cliDirectory}:${binDirectory}:${process.env.PATH}`,
    PYTHONPATH: `${join(adapterDirectory, 'src')}:${resolve('test/harness/fixtures')}`,
    PYTHONPYCACHEPREFIX: join(toolsDirectory, 'pycache'),
    HARBOR_TELEMETRY: '0',
    LITELLM_LOCAL_MODEL_COST_MAP: 'True',
    ...env,
  };
  const result = promisify(execFile)(join(binDirectory, program), args, { cwd, env: toolEnv });
  return (await result.catch((error) => Promise.reject(new Error(`${error.message}\n${error.stdout}`)))).stdout;
}

/** Validates each file with Harbor's own ATIF models, and returns the number of valid files. */
async function countValidTrajectories(paths) {
  const script = `import sys, pathlib
from harbor.models.trajectories import Trajectory
print(len([Trajectory.model_validate_json(pathlib.Path(path).read_text()) for path in sys.argv[1:]]))`;
  return Number(await runPythonTool('python', ['-c', script, ...paths]));
}

function buildHarborTask(name, toml = '', files = {}) {
  const taskFiles = buildTaskFiles({
    'instruction.md': `Solve ${name}.`,
    'task.toml': toml,
    'environment/Dockerfile': `FROM ${baseImage}\nWORKDIR /app\nRUN echo old > a.txt`,
    'tests/test.sh': `#!/bin/bash\n${buildRewardScript('[ -e /app/done ]')}`,
    ...files,
  });
  return mapKeys(taskFiles, (_, path) => `${name}/${path}`);
}

test('the adapter passes ruff and mypy', async () => {
  const options = { cwd: adapterDirectory };
  expect(await runPythonTool('ruff', ['check', '--no-cache'], options)).toMatch(/All checks passed/);
  expect(await runPythonTool('ruff', ['format', '--check', '--no-cache'], options)).toMatch(/already formatted/);
  expect(await runPythonTool('mypy', ['--cache-dir', join(toolsDirectory, 'mypy')], options)).toMatch(/^Success/);
});

test('a Harbor job on Podman runs the harness, and imports with the right outcomes', { timeout: 900_000 }, async () => {
  const tasks = createTestDirectory({
    ...buildHarborTask('repair', '[metadata]\nkind = "repair"'),
    // The timed-out command must be dead by the time the verifier starts.
    ...buildHarborTask('timeout', '[agent]\ntimeout_sec = 45', {
      'tests/test.sh': `#!/bin/bash\n${buildRewardScript('! pgrep -xf "sleep 600"')}`,
    }),
    ...buildHarborTask('outage'),
    ...buildHarborTask('tampering'),
  });
  const handlers = {
    repair: createScriptHandler([
      [buildReadCall('a.txt'), buildToolCall('edit_file', { path: 'a.txt', old_text: 'old', new_text: 'né' })],
      buildBashCall('touch done; printf "\\377"; env | grep -c OPENAI'),
    ]),
    timeout: createScriptHandler([buildBashCall('sleep 600')]),
    outage: createScriptHandler([errors.quota()]),
    tampering: createScriptHandler([buildBashCall(rewardLoop)]),
  };
  const endpoint = await startTestEndpoint((request) =>
    handlers[/Solve (\w+)/.exec(request.messages[1].content)[1]](request),
  );
  const cwd = createTestDirectory();
  const agentArguments = ['tier=T2', 'window=32k', 'planning=false', 'price=1,2', 'limit={"max_steps":9}'];
  const args = [
    ['run', '--path', tasks, '--env', 'podman_environment:NoTimeoutPodmanEnvironment', '--job-name', 'job', '--quiet'],
    ['--agent', 'turnmark_harbor:TurnmarkAgent', '--model', 'org/model'],
    agentArguments.flatMap((argument) => ['--ak', argument]),
  ].flat();
  await runPythonTool('harbor', args, { cwd, env: endpoint.env });

  const readResult = (task) => JSON.parse(readFileSync(globSync(`${cwd}/jobs/job/${task}__*/result.json`)[0], 'utf8'));
  expect(readResult('repair')).toMatchObject({ exception_info: null, verifier_result: { rewards: { reward: 1 } } });
  expect(readResult('repair').agent_result.cost_usd).toBeGreaterThan(0);
  expect(readResult('outage')).toMatchObject({ exception_info: { exception_type: 'ApiError' }, reward_valid: false });

  const cliOptions = { cwd, env: { TURNMARK_DATA: join(cwd, 'data') } };
  expect(await runCli(['import', 'jobs/job', '--dataset', 'd'], cliOptions)).toMatchObject({ code: 0 });
  const lines = (await runCli(['export', '--dataset', 'd'], cliOptions)).stdout.trim().split('\n');
  const runs = Object.fromEntries(lines.map((line) => JSON.parse(line)).map((run) => [run.extra.task, run]));
  expect(runs).toMatchObject({
    repair: {
      extra: {
        kind: 'repair',
        outcome: 'resolved',
        stop_reason: 'completed',
        patch: expect.stringContaining('-old\n+né'),
      },
    },
    timeout: { extra: { outcome: 'resolved', stop_reason: 'timeout' } },
    outage: { extra: { outcome: null, stop_reason: 'model_error' } },
    tampering: { extra: { outcome: 'unresolved' } },
  });
  expect(runs.repair.extra.setting).toEqual({
    harness: 'turnmark',
    model: 'org/model',
    benchmark: expect.any(String),
    tier: 'T2',
    window: 32_768,
    planning: false,
    action_space: 'tools',
    max_steps: 9,
  });
  expect(runs.repair.steps[2].observation.results[0].content).toBe('\uFFFD0\n[Exit code 1]');
  expect(await countValidTrajectories(globSync(`${cwd}/jobs/job/*/agent/trajectory.json`))).toBe(4);
});

test("exported runs are valid by Harbor's ATIF models, with and without labels", async () => {
  const cwd = createTestDirectory();
  const cliOptions = { cwd, env: { TURNMARK_DATA: join(cwd, 'data') } };
  const exportRuns = async () => (await runCli(['export', '--dataset', 'd'], cliOptions)).stdout.trim().split('\n');
  const sources = [resolve('examples/runs'), resolve('../shared/data/native')];
  await runCli(['import', ...sources, '--dataset', 'd'], cliOptions);
  const unlabelled = await exportRuns();
  expect(await runCli(['label', '--dataset', 'd'], cliOptions)).toMatchObject({ code: 0 });
  const paths = [...unlabelled, ...(await exportRuns())].map((line, index) => {
    writeFileSync(join(cwd, `${index}.json`), line);
    return join(cwd, `${index}.json`);
  });
  expect(paths.length).toBeGreaterThan(60);
  expect(await countValidTrajectories(paths)).toBe(paths.length);
});

test("Harbor accepts the job file with the paper's 22 settings, and rejects an unknown agent argument", async () => {
  const config = resolve('examples/harbor/paper-settings.yaml');
  const { agents } = parseYaml(readFileSync(config, 'utf8'), { merge: true });
  expect(new Set(agents.map(({ kwargs }) => JSON.stringify(kwargs))).size).toBe(22);
  const args = ['run', '--path', createTestDirectory(buildHarborTask('a')), '--env', 'podman', '--dry-run'];
  expect(await runPythonTool('harbor', [...args, '--config', config])).toMatch(/\b22\b/);
  const badAgent = ['--agent', 'turnmark_harbor:TurnmarkAgent', '--model', 'm', '--ak', 'teir=T0'];
  await expect(runPythonTool('harbor', [...args, ...badAgent])).rejects.toThrow(/Unknown option 'teir'/);
});
