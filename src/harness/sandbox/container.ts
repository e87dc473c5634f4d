import { type ChildProcess, spawn } from 'node:child_process';
import { hash, randomUUID } from 'node:crypto';
import { PassThrough, type Readable } from 'node:stream';
import { z } from 'zod';
import { InputError } from '../../util/input-error.ts';
import { parseJson } from '../../util/json.ts';
import { createExecFunction, type LaunchProcess, raceWithTimeout } from './exec.ts';
import { closeOnError, copyDirectory, runOnHost, withTempDirectory } from './host.ts';
import {
  createLogDirectoriesCommand,
  execOrThrow,
  quoteShellWords,
  readLoginEnv,
  type Sandbox,
  type SandboxBackend,
  SandboxError,
  type TaskEnvironment,
} from './sandbox.ts';

/** The differences between engines with a Docker-compatible command line. */
interface ContainerEngine {
  program: string;
  /** The default bridge network, to which a running container can be connected. */
  bridgeNetwork: string;
  probeArguments: string[];
  createArguments: string[];
  installHint: string;
}

/** Time allowed for an ENTRYPOINT to reach its arguments. One that runs a server in the foreground never does. */
const entrypointTimeoutMs = 15_000;

const imageConfigSchema = z.object({ WorkingDir: z.string().nullish(), Entrypoint: z.array(z.string()).nullish() });

const getImageTag = ({ directory = '' }: TaskEnvironment) => `turnmark-task:${hash('sha256', directory).slice(0, 16)}`;

function buildLimitArguments({ cpus, memoryMb, gpus }: TaskEnvironment): string[] {
  return [
    ...(cpus ? ['--cpus', String(cpus)] : []),
    ...(memoryMb ? ['--memory', `${memoryMb}m`] : []),
    ...(gpus ? ['--gpus', String(gpus)] : []),
  ];
}

/** Resolves with the first line of `stream` that starts with `marker`, or with the tail of a stream that has none. */
function waitForMarker(stream: Readable, marker: string): Promise<{ status?: string; tail: string }> {
  const { promise, resolve } = Promise.withResolvers<{ status?: string; tail: string }>();
  let tail = '';
  stream.on('data', (chunk: Buffer) => {
    const text = tail + chunk.toString();
    const [before = '', after] = text.split(marker);
    if (after?.includes('\n')) resolve({ status: after.split('\n', 1)[0], tail: before.slice(-500) });
    tail = text.slice(-500);
  });
  stream.on('error', (error) => resolve({ tail: error.message })).on('end', () => resolve({ tail }));
  return promise;
}

function createContainerBackend({ program, bridgeNetwork, ...engine }: ContainerEngine): SandboxBackend {
  const runEngine = (args: string[], options?: Parameters<typeof runOnHost>[2]) => runOnHost(program, args, options);

  async function open(environment: TaskEnvironment, signal?: AbortSignal): Promise<Sandbox> {
    const name = `turnmark-${randomUUID()}`;
    const image = environment.image ?? getImageTag(environment);
    const buildOptions = { timeout: environment.buildTimeoutMs, signal };
    const { network = 'public', verifierNetwork = network } = environment;
    const [isAgentOnline, isVerifierOnline] = [network === 'public', verifierNetwork === 'public'];
    const clients = new Set<ChildProcess>();

    /** The client's stderr, such as a daemon connection error, is appended to `output` when it exits. */
    function startClient(args: string[]) {
      const child = spawn(program, args, { detached: true });
      const output = new PassThrough();
      let stderrTail = '';
      clients.add(child);
      child.stdin.on('error', () => {});
      child.stdout.pipe(output, { end: false });
      child.stderr.on('data', (chunk: Buffer) => {
        stderrTail = (stderrTail + chunk.toString()).slice(-500);
      });
      child.on('error', (error) => output.destroy(error));
      child.on('close', () => {
        clients.delete(child);
        output.end(stderrTail);
      });
      return { child, output };
    }

    function createLauncher(user?: string): LaunchProcess {
      return (script, args, input) => {
        // The engine closes the output when the process exits, which kills a background job that writes to it with
        // SIGPIPE. `cat` keeps the process alive until every writer has finished.
        const argv = ['/bin/sh', '-c', `{\n${script}\n} | cat`, ...args];
        const { child, output } = startClient([
          'exec',
          '--interactive',
          ...(user ? ['--user', user] : []),
          name,
          ...argv,
        ]);
        child.stdin.end(input);
        return output;
      };
    }

    async function createContainer(): Promise<void> {
      if (!environment.image) {
        await runEngine(['build', '--force-rm', '--tag', image, environment.directory ?? ''], buildOptions);
      }
      // If the two phases differ, the container starts on the bridge and is disconnected for the offline phase.
      const networkName = isAgentOnline === isVerifierOnline ? (isAgentOnline ? undefined : 'none') : bridgeNetwork;
      const options = [
        ['--rm', '--interactive', '--name', name, '--label', 'turnmark', '--init', '--entrypoint', '/bin/sh'],
        networkName ? ['--network', networkName] : [],
        Object.entries(environment.env).flatMap(([key, value]) => ['--env', `${key}=${value}`]),
        buildLimitArguments(environment),
        engine.createArguments,
      ].flat();
      await runEngine(['create', ...options, '--', image], buildOptions);
    }

    /** Starts the container, then runs `entrypoint` in it with the arguments that Harbor passes. */
    async function startContainer(entrypoint: string[]): Promise<void> {
      // The container's shell reads our pipe, so the container exits and is removed even if this process is killed.
      const { child, output } = startClient(['start', '--attach', '--interactive', name]);
      const runUntilMarker = (buildScript: (marker: string) => string, timeoutMs: number) => {
        const marker = randomUUID();
        child.stdin.write(`${buildScript(marker)}\n`);
        return raceWithTimeout(waitForMarker(output, marker), timeoutMs, signal);
      };
      const started = await runUntilMarker((marker) => `echo ${marker}ready`, environment.buildTimeoutMs);
      if (started === 'timeout' || !started.status) {
        throw new SandboxError(`The container did not start. ${started === 'timeout' ? '' : started.tail}`.trim());
      }
      if (entrypoint.length === 0) return;
      const result = await runUntilMarker((marker) => {
        const command = quoteShellWords(...entrypoint, 'sh', '-c', `echo ${marker}ready; sleep infinity`);
        return `{ ${command} </dev/null 2>&1; echo ${marker}$?; } &`;
      }, entrypointTimeoutMs);
      if (result !== 'timeout' && result.status !== 'ready') {
        throw new SandboxError(`The image's ENTRYPOINT exited with ${result.status}: ${result.tail.trim()}`);
      }
    }

    const upload: Sandbox['upload'] = (hostDirectory, target, filter) =>
      withTempDirectory(async (directory) => {
        await copyDirectory(hostDirectory, `${directory}/files`, filter);
        await runEngine(['cp', `${directory}/files/.`, `${name}:${target}`], { timeout: 600_000 });
      });

    async function close(): Promise<void> {
      // Podman's `rm --force` sends SIGTERM and waits 10 s, which the container's shell does not always answer.
      await runEngine(['kill', name]).catch(() => {});
      await runEngine(['rm', '--force', '--volumes', name]).catch(() => {});
      for (const client of clients) client.kill('SIGKILL');
    }

    return closeOnError(close, async () => {
      // A concurrent run of the same task can remove the image between `build` and `create`.
      await createContainer().catch((error: Error) => {
        if (environment.image || !/no such image|image not known|unable to find image/i.test(error.message))
          throw error;
        return createContainer();
      });
      const configJson = await runEngine(['image', 'inspect', '--format', '{{json .Config}}', image]);
      const config = imageConfigSchema.parse(parseJson(configJson));
      await startContainer(environment.repo ? [] : (config.Entrypoint ?? []));

      const workdir = environment.workdir ?? (config.WorkingDir || '/');
      const execAsRoot = createExecFunction(createLauncher('0'), { cwd: '/', env: {} });
      const setUpCommand = `${createLogDirectoriesCommand} && mkdir -p "$workdir" && cd "$workdir" && pwd -P`;
      const root = (await execOrThrow({ exec: execAsRoot }, setUpCommand, { env: { workdir } })).trim();
      if (environment.image && environment.directory && !environment.dockerfile) {
        await upload(environment.directory, root);
      }
      if (!isAgentOnline && isVerifierOnline) await runEngine(['network', 'disconnect', bridgeNetwork, name]);

      const launchAsAgent = createLauncher(environment.agentUser);
      const loginEnv = await readLoginEnv(createExecFunction(launchAsAgent, { cwd: root, env: {} }));
      return {
        root,
        network,
        exec: createExecFunction(launchAsAgent, { cwd: root, env: { ...loginEnv, ...environment.env } }),
        upload,
        close,
        async enterVerifierPhase() {
          if (isAgentOnline !== isVerifierOnline) {
            await runEngine(['network', isVerifierOnline ? 'connect' : 'disconnect', bridgeNetwork, name]);
          }
          const exec = createExecFunction(createLauncher(environment.verifierUser), { cwd: root, env: {} });
          return { exec, execAsRoot, upload, isOnline: isVerifierOnline, isExposedToAgent: true };
        },
      };
    });
  }

  return {
    open,
    probe: () =>
      runEngine(engine.probeArguments, { timeout: 20_000 }).then(
        () => null,
        (error: Error) => `${error.message}. ${engine.installHint}`,
      ),
    checkEnvironment({ image, dockerfile }) {
      if (!image && !dockerfile) throw new InputError(`The ${program} sandbox needs an image or a Dockerfile`);
    },
    async removeImage(environment) {
      if (!environment.image) await runEngine(['rmi', getImageTag(environment)]).catch(() => {});
    },
  };
}

export const dockerBackend = createContainerBackend({
  program: 'docker',
  bridgeNetwork: 'bridge',
  createArguments: [],
  probeArguments: ['version', '--format', '{{.Server.Version}}'],
  installHint: 'Install Docker Engine, start it, and give this user access to it',
});

export const podmanBackend = createContainerBackend({
  program: 'podman',
  bridgeNetwork: 'podman',
  // By default Podman passes on the host's proxy variables, which can contain a password.
  createArguments: ['--http-proxy=false'],
  probeArguments: ['info', '--format', '{{.Version.Version}}'],
  installHint: 'Install Podman (apt install podman), and check `podman info`',
});
