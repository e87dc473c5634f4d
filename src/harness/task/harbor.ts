import { createHash, hash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { basename, join, relative, resolve } from 'node:path';
import { mapValues } from 'es-toolkit';
import { parse as parseToml } from 'smol-toml';
import { z } from 'zod';
import { readConfigFile } from '../../formats/config-file.ts';
import { decodeText } from '../../formats/records.ts';
import { InputError } from '../../util/input-error.ts';
import { sanitizeText } from '../../util/text.ts';
import type { NetworkMode } from '../sandbox/sandbox.ts';
import { createUnsupportedTaskError, type Task } from './task.ts';

const seconds = z.number().positive();
const variables = z.record(z.string().regex(/^[A-Za-z_]\w*$/), z.coerce.string()).default({});
const megabytesPerUnit: Record<string, number> = { k: 1 / 1024, m: 1, g: 1024 };
const legacyMemorySize = z
  .string()
  .regex(/^[\d.]+\s*[kmg]/i, 'must be a size such as 2G')
  .transform((size) => Number.parseFloat(size) * (megabytesPerUnit[/[kmg]/i.exec(size)?.[0].toLowerCase() ?? ''] ?? 1));

const networkPolicySchema = z.looseObject({
  network_mode: z.enum(['public', 'no-network', 'allowlist']).optional(),
  allowed_hosts: z.array(z.string()).default([]),
});
const phaseSchema = networkPolicySchema.extend({
  user: z
    .union([z.string().min(1), z.int().nonnegative()])
    .transform(String)
    .optional(),
});
const metadataSchema = z.object({ kind: z.enum(['repair', 'terminal']).optional().catch(undefined) }).prefault({});

/** Unknown keys are ignored, as they are by Harbor. */
const taskConfigSchema = z.looseObject({
  metadata: metadataSchema,
  agent: phaseSchema.extend({ timeout_sec: seconds.optional() }).prefault({}),
  verifier: phaseSchema.extend({ timeout_sec: seconds.default(600), env: variables }).prefault({}),
  environment: networkPolicySchema
    .extend({
      build_timeout_sec: seconds.default(600),
      docker_image: z.string().optional(),
      workdir: z.string().startsWith('/').optional(),
      cpus: z.number().positive().optional(),
      gpus: z.int().nonnegative().optional(),
      memory_mb: z.number().positive().optional(),
      memory: legacyMemorySize.optional(),
      allow_internet: z.boolean().optional(),
      env: variables,
    })
    .prefault({}),
});
type TaskConfig = z.output<typeof taskConfigSchema>;

/** Harbor's SWE-bench adapter writes the dataset row to tests/config.json. */
const benchmarkRowSchema = z.object({ instance_id: z.string(), problem_statement: z.string(), patch: z.string() });

/** Leading comment lines with a training-data canary, which Harbor removes from the instruction. */
const canaryLinesPattern = /^(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|$))+/i;

const readText = (path: string) => decodeText(readFileSync(path));
const getPathIfExists = (path: string) => (existsSync(path) ? path : undefined);

export function isTaskDirectory(directory: string): boolean {
  return ['instruction.md', 'task.toml'].some((file) => existsSync(join(directory, file)));
}

/** Files that tools create as a side effect, and that do not change a task. */
const unhashedPathPattern = /(^|\/)(\.git|__pycache__|\.pytest_cache|\.DS_Store)(\/|$)/;

/** Returns a SHA-256 of the paths and contents of the files that define a task, independent of its location. */
export function hashTaskDirectory(directory: string): string {
  const digests = readdirSync(directory, { recursive: true, withFileTypes: true }).flatMap((entry) => {
    const path = join(entry.parentPath, entry.name);
    const name = relative(directory, path);
    const isInput = /^(instruction\.md$|task\.toml$|(environment|tests|solution)(\/|$))/.test(name);
    if (!isInput || unhashedPathPattern.test(name) || !(entry.isFile() || entry.isSymbolicLink())) return [];
    const isFile = statSync(path, { throwIfNoEntry: false })?.isFile();
    return `${name}\0${hash('sha256', isFile ? readFileSync(path) : readlinkSync(path))}\n`;
  });
  return digests
    .sort()
    .reduce((digest, line) => digest.update(line), createHash('sha256'))
    .digest('hex');
}

/** Returns the fields and files of a task that can change its score and that only Harbor implements. */
function findUnsupportedFeatures(directory: string, { steps, environment, verifier }: TaskConfig): string[] {
  const fields = {
    '[[steps]]': steps,
    'environment.os': JSON.stringify(environment.os ?? 'linux').toLowerCase() !== '"linux"',
    'environment.tpu': environment.tpu,
    'environment.gpu_types': environment.gpus && environment.gpu_types,
    'environment.mcp_servers': environment.mcp_servers,
    'environment.skills_dir': environment.skills_dir,
    'environment.healthcheck': environment.healthcheck,
    'verifier.environment': verifier.environment,
    'verifier.environment_mode': (verifier.environment_mode ?? 'shared') !== 'shared',
    'verifier.collect': verifier.collect,
  };
  const composeFiles = ['yaml', 'yml'].map((extension) => `environment/docker-compose.${extension}`);
  const testsDirectory = join(directory, 'tests');
  const testEntries = existsSync(testsDirectory)
    ? readdirSync(testsDirectory, { recursive: true, withFileTypes: true })
    : [];
  return [
    ...Object.entries(fields).flatMap(([name, value]) => ((Array.isArray(value) ? value.length : value) ? name : [])),
    ...composeFiles.filter((file) => existsSync(join(directory, file))).map((file) => `several containers (${file})`),
    ...testEntries.flatMap((entry) => {
      const path = join(entry.parentPath, entry.name);
      if (entry.name === '.harborignore') return relative(directory, path);
      // Harbor uploads the target of a symlink; a sandbox here would get a dangling link.
      const isExternalLink =
        entry.isSymbolicLink() &&
        relative(testsDirectory, resolve(entry.parentPath, readlinkSync(path))).startsWith('..');
      return isExternalLink ? `a symlink out of tests/ (${relative(directory, path)})` : [];
    }),
  ];
}

/** A phase's own `network_mode` overrides the environment's. The mode is undefined if neither states one. */
function resolveNetworkPolicy(
  phase: z.output<typeof networkPolicySchema>,
  environment: TaskConfig['environment'],
): { mode?: NetworkMode; hosts: string[] } {
  const { network_mode: mode, allowed_hosts: hosts } = phase.network_mode ? phase : environment;
  if (mode === 'allowlist' && hosts.length === 0) return { mode: 'no-network', hosts };
  if (mode || environment.allow_internet === undefined) return { mode, hosts };
  return { mode: environment.allow_internet ? 'public' : 'no-network', hosts };
}

/** Reads what the judge needs to know about a task. Unlike `readHarborTask`, it accepts any task that Harbor runs. */
export function readTaskMetadata(directory: string): Pick<Task, 'id' | 'kind' | 'issueText' | 'goldPatch'> {
  const { metadata } = readConfigFile(join(directory, 'task.toml'), parseToml, z.object({ metadata: metadataSchema }));
  const row = readBenchmarkRow(join(directory, 'tests/config.json'));
  return {
    id: row?.instance_id ?? basename(directory),
    kind: metadata.kind ?? (row ? 'repair' : 'terminal'),
    issueText: row?.problem_statement,
    goldPatch: row?.patch ?? readSolutionPatch(join(directory, 'solution')),
  };
}

export function readHarborTask(path: string): Task {
  const directory = resolve(path);
  if (!statSync(directory, { throwIfNoEntry: false })?.isDirectory())
    throw new InputError(`${path} is not a directory`);
  const requireFile = (file: string) => {
    if (!existsSync(join(directory, file))) throw new InputError(`${path} is not a Harbor task: it has no ${file}`);
    return join(directory, file);
  };
  const configPath = requireFile('task.toml');
  const config = readConfigFile(configPath, parseToml, taskConfigSchema);
  const unsupportedFeatures = findUnsupportedFeatures(directory, config);
  if (unsupportedFeatures.length > 0) throw createUnsupportedTaskError(path, unsupportedFeatures.join(', '));

  const instructionText = readText(requireFile('instruction.md')).replaceAll('\r\n', '\n');
  const instruction = sanitizeText(instructionText.replace(canaryLinesPattern, '').trim());
  if (instruction === '') throw new InputError(`${join(path, 'instruction.md')} is empty`);
  requireFile('tests/test.sh');

  const { agent, verifier, environment } = config;
  const agentPolicy = resolveNetworkPolicy(agent, environment);
  return {
    ...readTaskMetadata(directory),
    instruction,
    environment: {
      directory: getPathIfExists(join(directory, 'environment')),
      dockerfile: getPathIfExists(join(directory, 'environment/Dockerfile')),
      image: environment.docker_image,
      hiddenPaths: [directory],
      workdir: environment.workdir,
      env: resolveEnvDefaults(environment.env, configPath),
      network: agentPolicy.mode,
      verifierNetwork: resolveNetworkPolicy(verifier, environment).mode ?? 'public',
      agentUser: agent.user,
      verifierUser: verifier.user,
      cpus: environment.cpus,
      gpus: environment.gpus,
      memoryMb: environment.memory_mb ?? environment.memory,
      buildTimeoutMs: environment.build_timeout_sec * 1000,
    },
    allowedHosts: agentPolicy.hosts,
    agentTimeoutMs: agent.timeout_sec && agent.timeout_sec * 1000,
    verifier: {
      directory: join(directory, 'tests'),
      timeoutMs: verifier.timeout_sec * 1000,
      env: resolveEnvDefaults(verifier.env, configPath),
    },
  };
}

function readBenchmarkRow(path: string): z.output<typeof benchmarkRowSchema> | undefined {
  try {
    return benchmarkRowSchema.parse(JSON.parse(readText(path)));
  } catch {
    // The file is absent, or belongs to the task's own tests.
    return undefined;
  }
}

function readSolutionPatch(directory: string): string | undefined {
  const patches = existsSync(directory) ? readdirSync(directory).filter((name) => /\.(patch|diff)$/.test(name)) : [];
  return patches.length === 1 ? readText(join(directory, patches[0] ?? '')) : undefined;
}

/** Harbor expands `${NAME}` from the host environment. Ours contains API keys, so only a stated default is used. */
function resolveEnvDefaults(env: Record<string, string>, path: string): Record<string, string> {
  return mapValues(env, (value) => {
    const [reference, name, fallback] = /^\$\{(\w+)(?::-(.*))?\}$/s.exec(value) ?? [];
    if (!reference) return value;
    if (fallback !== undefined) return fallback;
    throw createUnsupportedTaskError(path, `the host environment variable ${name}`);
  });
}
