import { lstatSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { basename, join, posix, sep } from 'node:path';
import { Arg, Copy, DockerfileParser, Env, type Instruction, JSONInstruction } from 'dockerfile-ast';
import picomatch from 'picomatch';
import { InputError } from '../../util/input-error.ts';
import { withTempDirectory } from './host.ts';
import { execOrThrow, quoteShellWords, type Sandbox, type TaskEnvironment } from './sandbox.ts';

type BuildStep = { copy: string; to: string } | { run: string; cwd: string; env: Record<string, string> };

/** Steps that set up a task without an image; the host's programs replace the Dockerfile's FROM. */
export interface BuildPlan {
  workdir: string;
  env: Record<string, string>;
  steps: BuildStep[];
  timeoutMs: number;
}

const defaultEnv = { PATH: '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', LANG: 'C.UTF-8' };
export const packageInstallPattern =
  /\b(apt|apt-get|apk|yum|dnf|pip3?|conda|mamba|uv|npm|gem|cargo)\s+(\S+\s+)*?(install|add|update)\b/;

const isRootUser = (user: string) => /^(root|0)(:|$)/.test(user);

export function readBuildPlan(environment: TaskEnvironment, env: Record<string, string> = defaultEnv): BuildPlan {
  const plan: BuildPlan = { workdir: '/app', env: { ...env }, steps: [], timeoutMs: environment.buildTimeoutMs };
  const { dockerfile, directory, image } = environment;
  if (image && !dockerfile)
    throw new InputError(`The task's files are in the image ${image}: use the docker or podman sandbox`);
  const user = [environment.agentUser, environment.verifierUser].find((name) => name && !isRootUser(name));
  if (user) throw new InputError(`The task runs as user "${user}": use the docker or podman sandbox`);
  if (environment.gpus)
    throw new InputError(`The task needs gpus (${environment.gpus}): use the docker or podman sandbox`);
  if (dockerfile && directory) addDockerfile(plan, dockerfile, directory, environment.skipInstalls);
  plan.workdir = environment.workdir ?? plan.workdir;
  if (directory && !dockerfile) plan.steps.push({ copy: directory, to: plan.workdir });
  Object.assign(plan.env, environment.env);
  return plan;
}

function addDockerfile(plan: BuildPlan, dockerfile: string, context: string, skipInstalls = false): void {
  const text = new TextDecoder().decode(readFileSync(dockerfile)).replaceAll('\r\n', '\n');
  const buildArguments: Record<string, string> = {};
  const getVariables = () => ({ ...buildArguments, ...plan.env });
  const expandVariables = (word: string) =>
    word.replace(/\$(?:\{(\w+)(?::-([^}]*))?\}|(\w+))/g, (_, braced?: string, fallback?: string, bare?: string) => {
      return getVariables()[braced ?? bare ?? ''] || (fallback ?? '');
    });

  const instructions = DockerfileParser.parse(text).getInstructions();
  const isLastOfKeyword = (instruction: Instruction) =>
    instruction === instructions.findLast((other) => other.getKeyword() === instruction.getKeyword());
  for (const instruction of instructions) {
    const keyword = instruction.getKeyword();
    const content = instruction.getArgumentsContent() ?? '';
    const createUnsupportedError = (problem: string, remedy = '') =>
      new InputError(
        `${dockerfile}, line ${instruction.getRange().start.line + 1}: ${problem}. Use the docker or podman sandbox${remedy}`,
      );
    if (/^(COPY|RUN)$/.test(keyword) && /^\w+\s+(--\S+\s+)*(<<|--from=)/.test(instruction.getTextContent()))
      throw createUnsupportedError('this needs an image');
    if (keyword === 'USER' && isLastOfKeyword(instruction) && !isRootUser(expandVariables(content)))
      throw createUnsupportedError(`USER ${content} needs a container`);
    if (keyword === 'ENTRYPOINT' && isLastOfKeyword(instruction) && !/^\[\s*\]$/.test(content))
      throw createUnsupportedError('ENTRYPOINT needs a container');

    if (instruction instanceof Env || instruction instanceof Arg) {
      const into = instruction instanceof Env ? plan.env : buildArguments;
      for (const property of instruction.getProperties())
        into[property.getName()] = expandVariables(property.getValue() ?? '');
    } else if (keyword === 'WORKDIR') {
      plan.workdir = posix.resolve(plan.steps.length > 0 ? plan.workdir : '/', expandVariables(content));
      plan.steps.push({ run: `mkdir -p ${quoteShellWords(plan.workdir)}`, cwd: '/', env: {} });
    } else if (instruction instanceof Copy || keyword === 'ADD') {
      const words = (getJsonArguments(instruction) ?? instruction.getArguments().map((word) => word.getValue())).map(
        expandVariables,
      );
      const destination = words.pop() ?? '';
      for (const pattern of words) {
        if (keyword === 'ADD' && /:\/\/|\.(tar|tgz)\b/.test(pattern))
          throw createUnsupportedError('ADD fetches or unpacks here');
        const sources = findSources(context, pattern);
        if (sources.length === 0) throw new InputError(`${dockerfile}: "${pattern}" is not in ${context}`);
        plan.steps.push(...sources.map((copy) => ({ copy, to: resolveCopyTarget(copy, destination, plan.workdir) })));
      }
    } else if (keyword === 'RUN' && packageInstallPattern.test(content)) {
      if (!skipInstalls)
        throw createUnsupportedError('this installs packages', ', or skip installs if this machine has them');
    } else if (keyword === 'RUN') {
      const argv = getJsonArguments(instruction);
      const run = argv ? quoteShellWords(...argv) : instruction.getTextContent().replace(/^RUN\s+(--\S+\s+)*/i, '');
      plan.steps.push({ run, cwd: plan.workdir, env: getVariables() });
    }
  }
}

function getJsonArguments(instruction: Instruction): string[] | undefined {
  if (!(instruction instanceof JSONInstruction) || !instruction.getClosingBracket()) return undefined;
  const words = instruction.getJSONStrings().map((word) => word.getJSONValue());
  return words.length > 0 ? words : undefined;
}

/** Returns only paths inside the build context: `COPY ../tests` must not expose the tests. */
function findSources(context: string, pattern: string): string[] {
  const relativePattern = posix.resolve('/', pattern).slice(1);
  // Docker's wildcards match dotfiles, which `fs.glob` skips.
  const found = /[*?[]/.test(pattern)
    ? readdirSync(context, { recursive: true, encoding: 'utf8' })
        .filter((name) => picomatch.isMatch(name, relativePattern, { dot: true }))
        .map((name) => join(context, name))
    : [join(context, relativePattern)].filter((path) => lstatSync(path, { throwIfNoEntry: false }));
  return found.map((path) => realpathSync(path)).filter((path) => (path + sep).startsWith(realpathSync(context) + sep));
}

function resolveCopyTarget(source: string, destination: string, workdir: string): string {
  const to = posix.resolve(workdir, destination);
  const isDirectoryTarget = destination.endsWith('/') || `${workdir}/`.startsWith(`${to}/`);
  return isDirectoryTarget && !lstatSync(source).isDirectory() ? posix.join(to, basename(source)) : to;
}

export async function executeBuildPlan(plan: BuildPlan, sandbox: Sandbox, signal?: AbortSignal): Promise<Sandbox> {
  for (const step of plan.steps) {
    if ('run' in step) {
      const options = { env: step.env, timeoutMs: plan.timeoutMs, signal, cwd: '/' };
      await execOrThrow(sandbox, `cd ${quoteShellWords(step.cwd)} && ${step.run}`, options);
    } else if (lstatSync(step.copy).isDirectory()) {
      await sandbox.upload(step.copy, step.to);
    } else {
      await uploadFile(sandbox, step.copy, step.to);
    }
  }
  return sandbox;
}

async function uploadFile(sandbox: Sandbox, file: string, to: string): Promise<void> {
  const isDirectory = (await sandbox.exec(`test -d ${quoteShellWords(to)}`, { cwd: '/' })).exitCode === 0;
  await withTempDirectory(async (scratch) => {
    await cp(file, join(scratch, basename(isDirectory ? file : to)));
    await sandbox.upload(scratch, isDirectory ? to : posix.dirname(to));
  });
}
