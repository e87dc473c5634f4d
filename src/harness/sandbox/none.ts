import { spawn } from 'node:child_process';
import { mkdir, readdir, readFile, readlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { mapValues } from 'es-toolkit';
import { InputError } from '../../util/input-error.ts';
import { type BuildPlan, executeBuildPlan, readBuildPlan } from './build-plan.ts';
import { createExecFunction } from './exec.ts';
import { closeOnError, copyDirectory, createTempDirectory } from './host.ts';
import { logDirectories, type Sandbox, type SandboxBackend, type TaskEnvironment } from './sandbox.ts';

/** Directories that must resolve to the host's for commands to work. */
const systemPathPattern = /^\/(usr|bin|sbin|lib|etc|dev|proc|tmp|var|opt|home)?$/;

/**
 * Harbor tasks use absolute paths (/app, /tests, /logs) that must not resolve on the host. They are prefixed with
 * the temporary directory in all input text, and the prefix is removed from all output.
 */
function createPathRewriter(tempRoot: string, plan: BuildPlan) {
  const targets = plan.steps.flatMap((step) => ('to' in step ? [step.to] : []));
  const taskPaths = [plan.workdir, ...targets, '/tests', '/logs'].map((path) => {
    const top = path.split('/', 2).join('/');
    return systemPathPattern.test(top) ? path : top;
  });
  const names = [...new Set(taskPaths)]
    .filter((path) => !systemPathPattern.test(path))
    .map((path) => RegExp.escape(path));
  const fixedPath = new RegExp(`(?<![\\w.~/*)}-])(?=(?:${names.join('|')})(?![\\w.-]))`, 'g');
  return {
    rewriteInput: (text: string) => text.replace(fixedPath, () => tempRoot),
    rewriteOutput: (text: string) => text.replaceAll(`${tempRoot}/`, '/'),
  };
}

const identityRewriter = { rewriteInput: (text: string) => text, rewriteOutput: (text: string) => text };

/** Latin-1 maps bytes to characters one to one, so any encoding round-trips. */
const rewriteBytes = (bytes: Buffer, rewrite: (text: string) => string) =>
  Buffer.from(rewrite(bytes.toString('latin1')), 'latin1');

function readHostBuildPlan(environment: TaskEnvironment): BuildPlan {
  const plan = readBuildPlan(environment, { PATH: process.env.PATH ?? '/usr/bin:/bin', LANG: 'C.UTF-8' });
  if (systemPathPattern.test(plan.workdir))
    throw new InputError(`workdir (${plan.workdir}) is a system directory; use an isolating sandbox`);
  return plan;
}

/** No isolation: commands run as the current user in a temporary directory, inheriting only PATH. */
export const unisolatedBackend: SandboxBackend = {
  probe: async () => null,

  checkEnvironment: (environment) => void readHostBuildPlan(environment),

  async open(environment, signal) {
    const plan = readHostBuildPlan(environment);
    const { path: tempRoot, remove: removeTempRoot } = await createTempDirectory();
    // Files of a user's repository must not be rewritten.
    const { rewriteInput, rewriteOutput } = environment.repo ? identityRewriter : createPathRewriter(tempRoot, plan);
    const workspace = join(tempRoot, plan.workdir);
    const toHostPath = (path: string) => (path.startsWith(tempRoot) ? path : join(tempRoot, path));
    for (const directory of [workspace, ...['/home/agent', ...logDirectories].map(toHostPath)])
      await mkdir(directory, { recursive: true });

    const groups = new Map<number, Readable>();
    const exec = createExecFunction(
      (script, args, input) => {
        const child = spawn('/bin/sh', ['-c', script, ...args], {
          cwd: '/',
          env: {},
          detached: true,
          stdio: ['pipe', 'pipe', 'ignore'],
        });
        child.on('error', (error) => child.stdout.destroy(error));
        child.stdin.on('error', () => {}).end(input);
        const group = child.pid;
        if (group) groups.set(group, child.stdout);
        // The id of an empty process group can be reused, so it must not be signalled later.
        child.on('close', () => group && !signalGroup(group, 0) && groups.delete(group));
        return child.stdout;
      },
      { cwd: workspace, env: { HOME: toHostPath('/home/agent'), ...mapValues(plan.env, rewriteInput) } },
    );

    const sandbox: Sandbox = {
      root: rewriteOutput(workspace),
      network: environment.network ?? 'no-network',
      async exec(command, { cwd, input, env = {}, ...options } = {}) {
        const result = await exec(rewriteInput(command), {
          ...options,
          cwd: cwd && toHostPath(cwd),
          env: mapValues(env, rewriteInput),
          input: input && rewriteBytes(input, rewriteInput),
        });
        return { ...result, output: rewriteBytes(result.output, rewriteOutput) };
      },
      async upload(hostDirectory, target, filter) {
        await copyDirectory(hostDirectory, toHostPath(target), filter);
        if (environment.repo) return;
        for (const entry of await readdir(toHostPath(target), { recursive: true, withFileTypes: true })) {
          if (!entry.isFile()) continue;
          const path = join(entry.parentPath, entry.name);
          const bytes = await readFile(path);
          const rewritten = bytes.includes(0) ? bytes : rewriteBytes(bytes, rewriteInput);
          if (rewritten.length !== bytes.length) await writeFile(path, rewritten);
        }
      },
      async enterVerifierPhase() {
        const isExposedToAgent =
          [...groups.keys()].some((group) => signalGroup(group, 0)) || (await hasProcessInside(tempRoot));
        return { ...sandbox, execAsRoot: sandbox.exec, isOnline: true, isExposedToAgent };
      },
      async close() {
        for (const [group, output] of groups) {
          signalGroup(group, 'SIGKILL');
          output.destroy();
        }
        await removeTempRoot();
      },
    };
    return closeOnError(
      () => sandbox.close(),
      () => executeBuildPlan(plan, sandbox, signal),
    );
  },
};

function signalGroup(group: number, signal: 'SIGKILL' | 0): boolean {
  try {
    return process.kill(-group, signal);
  } catch {
    return false;
  }
}

/** True if a process has its working directory under `directory`, or if that cannot be determined without /proc. */
async function hasProcessInside(directory: string): Promise<boolean> {
  const pids = (await readdir('/proc').catch(() => [])).filter((name) => /^\d+$/.test(name));
  const cwds = await Promise.all(pids.map((pid) => readlink(`/proc/${pid}/cwd`).catch(() => '')));
  return pids.length === 0 || cwds.some((cwd) => cwd.startsWith(directory));
}
