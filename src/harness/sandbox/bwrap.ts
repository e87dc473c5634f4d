import { execFileSync, spawn } from 'node:child_process';
import { constants, existsSync, lstatSync, openSync, readlinkSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { mkdir, open, readFile, writeFile } from 'node:fs/promises';
import { Socket } from 'node:net';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { tryLock } from 'fs-native-extensions';
import { InputError } from '../../util/input-error.ts';
import { type BuildPlan, executeBuildPlan, readBuildPlan } from './build-plan.ts';
import { createExecFunction } from './exec.ts';
import { closeOnError, copyDirectory, createTempDirectory, removeDirectory, runOnHost } from './host.ts';
import {
  createLogDirectoriesCommand,
  execOrThrow,
  quoteShellWords,
  type Sandbox,
  type SandboxBackend,
  SandboxError,
  type TaskEnvironment,
} from './sandbox.ts';

/** Shared with the host and mounted read-only, so the host never opens an agent-controlled path. */
const exchangePath = '/run/exchange';
/** Where the verifier's shell sees the agent's versions of `privateDirectories`. */
const agentViewPath = '/run/agent';
/** The agent and the verifier each have their own. */
const privateDirectories = ['/tests', '/logs/verifier'];

const systemDirectories = ['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64'];
const systemFiles = ['/etc/alternatives', '/etc/ld.so.cache', '/etc/ssl/certs', '/etc/pki/tls/certs'];
const resolverMount = ['--ro-bind-try', '/etc/resolv.conf', '/etc/resolv.conf'];

// With uid 0, bubblewrap creates one user namespace instead of two nested ones, so `nsenter` can join the others.
const namespaceArguments = ['--unshare-all', '--unshare-user', '--uid', '0', '--gid', '0', '--hostname', 'sandbox'];

/** Restarts the command shell if a command kills it. As PID 1 it also reaps orphans, and cannot be killed from inside. */
const supervisorArguments = ['--chdir', '/', '/bin/sh', '-c', 'until /bin/sh -s || [ $? = 127 ]; do :; done'];

function buildSystemArguments(): string[] {
  return [
    ['--die-with-parent', '--new-session', '--cap-drop', 'ALL'],
    systemDirectories
      .filter((path) => existsSync(path))
      .flatMap((path) =>
        lstatSync(path).isSymbolicLink() ? ['--symlink', readlinkSync(path), path] : ['--ro-bind', path, path],
      ),
    systemFiles.flatMap((path) => ['--ro-bind-try', path, path]),
    ['--proc', '/proc', '--dev', '/dev', '--clearenv', '--setenv', 'PATH', '/usr/bin:/bin'],
  ].flat();
}

/** Mounts a tmpfs over each hidden path under a system directory, such as a checkout in /usr/local. */
function buildMaskArguments(hiddenPaths: string[]): string[] {
  return hiddenPaths
    .filter((path) => existsSync(path))
    .map((path) => realpathSync(path))
    .filter((path) => systemDirectories.some((directory) => path.startsWith(`${directory}/`)))
    .flatMap((path) => ['--tmpfs', path]);
}

async function createRootFilesystem(root: string, workdir: string): Promise<void> {
  for (const directory of ['etc', 'tmp', 'home/agent', 'usr/src', 'logs', workdir]) {
    await mkdir(join(root, directory), { recursive: true });
  }
  await writeFile(join(root, 'etc/passwd'), 'root:x:0:0::/home/agent:/bin/sh\n');
  await writeFile(join(root, 'etc/group'), 'root:x:0:\n');
  await writeFile(join(root, 'etc/hosts'), '127.0.0.1 localhost sandbox\n::1 localhost\n');
}

type Shell = Pick<Sandbox, 'exec' | 'upload' | 'close'> & { infoStream: Readable };

/**
 * Starts bubblewrap over `<taskDirectory>/root`, with its own `privateDirectories` and exchange directory under
 * `<taskDirectory>/<name>`. `argv` is the command line before the mount arguments.
 */
async function startShell(
  argv: string[],
  name: string,
  { taskDirectory, plan, hiddenPaths }: { taskDirectory: string; plan: BuildPlan; hiddenPaths: string[] },
  extraMounts: string[],
): Promise<Shell> {
  const [root, ownDirectory] = [join(taskDirectory, 'root'), join(taskDirectory, name)];
  const exchange = join(ownDirectory, 'exchange');
  for (const path of ['exchange', ...privateDirectories]) await mkdir(join(ownDirectory, path), { recursive: true });
  const mounts = [
    ['--bind', root, '/'],
    buildSystemArguments(),
    ['--ro-bind', exchange, exchangePath],
    buildMaskArguments([...hiddenPaths, homedir()]),
    // Many images use /usr/src/app as their workdir.
    existsSync('/usr/src') ? ['--bind', join(root, 'usr/src'), '/usr/src'] : [],
    // A mount point cannot be renamed, so the agent cannot move the verifier's /logs/verifier aside.
    ['--bind', join(root, 'logs'), '/logs'],
    privateDirectories.flatMap((path) => ['--bind', join(ownDirectory, path), path]),
    extraMounts,
  ].flat();
  const [program = '', ...args] = [...argv, ...mounts, '--info-fd', '3', ...supervisorArguments];
  const child = spawn(program, args, {
    stdio: ['pipe', 'ignore', 'pipe', 'pipe'],
    env: { PATH: process.env.PATH },
    detached: true,
  });
  const pipes = new PipePool(exchange);
  let stderrTail = '';
  child.stdin?.on('error', () => {});
  child.stderr?.on('data', (chunk: Buffer) => {
    stderrTail = (stderrTail + chunk.toString()).slice(-500);
  });
  const exited = new Promise((resolve) => child.on('error', resolve).on('close', resolve)).then(() =>
    pipes.close(`bubblewrap has exited. ${stderrTail}`.trim()),
  );

  const exec = createExecFunction(
    (script, scriptArguments, input) => {
      const command = ['/bin/sh', '-c', script, ...scriptArguments];
      const pipe = pipes.open(input);
      const inputPath = pipe.inputName ? `${exchangePath}/${pipe.inputName}` : '/dev/null';
      // `setsid -f`, because a command started with `&` ignores SIGINT.
      child.stdin?.write(`setsid -f ${quoteShellWords(...command)} <${inputPath} >${exchangePath}/${pipe.name} 2>&1\n`);
      return pipe.output;
    },
    { cwd: plan.workdir, env: { HOME: '/home/agent', ...plan.env } },
  );
  return {
    exec,
    infoStream: child.stdio[3] as Readable,
    async upload(hostDirectory, target, filter) {
      await copyDirectory(hostDirectory, join(exchange, 'upload'), filter);
      const to = quoteShellWords(target);
      await execOrThrow({ exec }, `mkdir -p ${to} && cp -RPf ${exchangePath}/upload/. ${to}`, { cwd: '/' });
      await removeDirectory(join(exchange, 'upload'));
    },
    async close() {
      child.kill('SIGKILL');
      child.stdin?.destroy();
      await exited;
    },
  };
}

/** Returns the command line that starts bubblewrap in the namespaces of `pid`, but with its own mount namespace. */
function buildJoinCommand(pid: string, { useHostNetwork }: { useHostNetwork: boolean }): string[] {
  const namespaces = ['--user', '--ipc', '--uts', ...(useHostNetwork ? [] : ['--net'])];
  return [
    ['nsenter', '--target', pid, ...namespaces, '--preserve-credentials'],
    // Not `nsenter --pid`: bubblewrap's monitor process has the host's root directory, and must stay invisible.
    ['/bin/sh', '-c', `exec bwrap --pidns 4 "$@" 4</proc/${pid}/ns/pid`, 'sh'],
  ].flat();
}

// The kernel denies access to /proc/PID/{root,fd,mem} of a process with a capability that the caller lacks.
// This one has no effect inside a user namespace.
const verifierCapability = ['--cap-add', 'CAP_WAKE_ALARM'];

/** True if the network namespace of `pid` has a listening TCP socket or a bound UDP socket. */
async function hasListeningSocket(pid: string): Promise<boolean> {
  const readTable = (protocol: string) => readFile(`/proc/${pid}/net/${protocol}`, 'utf8').catch(() => '');
  const tables = await Promise.all(['tcp', 'tcp6', 'udp', 'udp6'].map(readTable));
  return tables.some((table) => /^\s*\d+: \S+ 0+:0000 0[A7] /m.test(table));
}

/** Verifiers on the host's network share its ports, so they run one at a time. Closing the handle releases the lock. */
async function lockHostNetwork(signal?: AbortSignal): Promise<AsyncDisposable> {
  const path = join(tmpdir(), `turnmark-verifier-${process.getuid?.()}.lock`);
  const lock = await open(path, constants.O_CREAT | constants.O_RDWR | constants.O_NOFOLLOW, 0o600);
  while (!tryLock(lock.fd) && !signal?.aborted) await sleep(50);
  return lock;
}

function readBwrapPlan(environment: TaskEnvironment): BuildPlan {
  if (environment.network === 'public' && (environment.verifierNetwork ?? 'public') !== 'public') {
    throw new InputError(
      `bwrap cannot disconnect the verifier (network_mode "${environment.verifierNetwork}") from the agent's public network. Use a container sandbox`,
    );
  }
  return readBuildPlan(environment);
}

/**
 * One bubblewrap process per task. Its root is a temporary directory with the host's programs mounted read-only. The
 * verifier shares the agent's files, processes and loopback, but not its /tests and /logs/verifier.
 */
export const bwrapBackend: SandboxBackend = {
  probe: () =>
    runOnHost('bwrap', [...namespaceArguments, ...buildSystemArguments(), 'setsid', '-f', 'true']).then(
      () => null,
      (error: Error) =>
        `${error.message}. On Linux, install bubblewrap (apt install bubblewrap) and allow unprivileged user namespaces`,
    ),

  checkEnvironment: (environment) => void readBwrapPlan(environment),

  async open(environment, signal) {
    const plan = readBwrapPlan(environment);
    const { network = 'no-network', verifierNetwork, hiddenPaths } = environment;
    const isAgentOnline = network === 'public';
    const resources = new AsyncDisposableStack();
    const { path: taskDirectory } = resources.adopt(await createTempDirectory(), (directory) => directory.remove());
    const shells: Shell[] = [];
    const close = async () => {
      // Concurrently: the verifier's shells exit with the agent's PID namespace.
      await Promise.all(shells.map((shell) => shell.close()));
      await resources.disposeAsync();
    };

    return closeOnError(close, async () => {
      await createRootFilesystem(join(taskDirectory, 'root'), plan.workdir);
      const options = { taskDirectory, plan, hiddenPaths };
      const agentArgv = ['bwrap', ...namespaceArguments, '--as-pid-1', ...(isAgentOnline ? ['--share-net'] : [])];
      const agent = await startShell(agentArgv, 'agent', options, isAgentOnline ? resolverMount : []);
      shells.push(agent);
      const pid = /"child-pid": (\d+)/.exec(await text(agent.infoStream))?.[1] ?? '';
      await execOrThrow(agent, createLogDirectoriesCommand, { cwd: '/' });

      // Started before the agent runs: bubblewrap must not resolve mount points in a tree that the agent has modified.
      async function startVerifierShell(name: string, useHostNetwork: boolean): Promise<Shell> {
        const mounts = [
          ...verifierCapability,
          ...(useHostNetwork ? resolverMount : []),
          ...privateDirectories.flatMap((path) => [
            '--ro-bind',
            join(taskDirectory, 'agent', path),
            agentViewPath + path,
          ]),
        ];
        const shell = await startShell(buildJoinCommand(pid, { useHostNetwork }), name, options, mounts);
        shells.push(shell);
        shell.infoStream.resume();
        await isResponding(shell, 'true');
        return shell;
      }
      const sameNetworkShell = verifierNetwork && (await startVerifierShell('verifier', isAgentOnline));
      const needsHostNetwork = verifierNetwork === 'public' && !isAgentOnline;
      const hostNetworkShell = needsHostNetwork ? await startVerifierShell('online-verifier', true) : undefined;

      const sandbox: Sandbox = {
        root: plan.workdir,
        network,
        exec: agent.exec,
        upload: agent.upload,
        close,
        async enterVerifierPhase() {
          // The agent's servers are reachable only from its own network namespace.
          const useHostNetwork = hostNetworkShell !== undefined && !(await hasListeningSocket(pid));
          const shell = useHostNetwork ? hostNetworkShell : sameNetworkShell;
          const copyCommands = privateDirectories.map((path) => `cp -RP ${agentViewPath}${path}/. ${path}`);
          if (!shell || !(await isResponding(shell, copyCommands.join('; ')))) {
            // The host does not allow joining the namespaces, or the agent killed the shell.
            return { ...agent, execAsRoot: agent.exec, isOnline: isAgentOnline, isExposedToAgent: true };
          }
          if (useHostNetwork) resources.use(await lockHostNetwork(signal));
          return {
            ...shell,
            execAsRoot: shell.exec,
            isOnline: useHostNetwork || isAgentOnline,
            isExposedToAgent: false,
          };
        },
      };
      return executeBuildPlan(plan, sandbox, signal);
    });
  },
};

/** Runs `command` and returns whether the shell ran it, regardless of its exit code. */
function isResponding(shell: Shell, command: string): Promise<boolean> {
  return shell.exec(command, { cwd: '/' }).then(
    () => true,
    () => false,
  );
}

const batchSize = 128;

/** One FIFO per command output. Node has no mkfifo, so they are created in batches of `batchSize`. */
class PipePool {
  private usedCount = 0;
  private readonly openStreams = new Set<Readable>();
  private closeReason: string | undefined;
  private readonly directory: string;

  constructor(directory: string) {
    this.directory = directory;
  }

  /** Returned names are relative to `directory`. Both files are unlinked once the command has opened them. */
  open(input?: Buffer): { name: string; inputName?: string; output: Readable } {
    if (this.closeReason) throw new SandboxError(this.closeReason);
    if (this.usedCount % batchSize === 0) {
      const names = Array.from({ length: batchSize }, (_, offset) => String(this.usedCount + offset));
      execFileSync('mkfifo', names, { cwd: this.directory });
    }
    const name = String(this.usedCount++);
    const path = join(this.directory, name);
    if (input) writeFileSync(`${path}.in`, input);

    const output = new Socket({ fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), writable: false });
    this.openStreams.add(output);
    output.once('close', () => this.openStreams.delete(output));
    output.once('data', () => {
      rmSync(path, { force: true });
      if (input) rmSync(`${path}.in`, { force: true });
    });
    return { name, inputName: input && `${name}.in`, output };
  }

  close(reason: string): void {
    this.closeReason = reason;
    for (const output of this.openStreams) output.destroy(new Error(reason));
  }
}
