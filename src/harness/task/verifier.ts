import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { z } from 'zod';
import type { Outcome } from '../../trajectory/model.ts';
import { parseJson } from '../../util/json.ts';
import { packageInstallPattern } from '../sandbox/build-plan.ts';
import { execOrThrow, type Sandbox, type VerifierSandbox } from '../sandbox/sandbox.ts';
import { truncateToChars } from '../text.ts';
import type { Task, Verifier } from './task.ts';

/** Without a reward there is no outcome: a verifier that failed has not judged the work. */
export type VerifierResult = { output: string } & (
  | { outcome: Outcome; reward: number }
  | { outcome: 'unresolved'; reward: 0; tampering: string }
  | { outcome: null; error: string }
);

const maxOutputChars = 8000;
/** Larger test files are data: they are neither searched nor compared. */
const maxInspectedFileBytes = 1024 ** 2;
const decoySeconds = 1;
const rewardsSchema = z.record(z.string(), z.number());
const downloadPattern = /\b(uvx|npx|git\s+clone)\b|\b(curl|wget)\b.*\bhttps?:\/\/(?!localhost\b|127\.)/;

/** Harbor keeps other files in /logs/verifier, which a task may use as verifier inputs. */
const resetRewardCommand = `[ ! -L /logs/verifier ] && [ -d /logs/verifier ] || rm -f /logs/verifier
mkdir -p /logs/verifier && chmod 777 /logs/verifier && rm -rf /logs/verifier/reward.txt /logs/verifier/reward.json`;

// Removes the carriage returns of a script saved on Windows.
const normaliseScriptCommand = `if grep -q "$(printf '\\r')$" /tests/test.sh; then sed -i 's/\\r$//' /tests/test.sh; fi`;
// Harbor executes the file, so its shebang applies. Naming the interpreter also works on a noexec file system.
const runScriptCommand = `interpreter=$(sed -n '1s/^#!//p' /tests/test.sh); exec \${interpreter:-bash} /tests/test.sh`;

/** Returns the contents of the files in `directory` by relative path. Large files and symlinks have none. */
function readTestFiles(directory: string): Map<string, Buffer | undefined> {
  const entries = readdirSync(directory, { recursive: true, withFileTypes: true });
  return new Map(
    entries
      .filter((entry) => !entry.isDirectory())
      .map((entry) => {
        const path = join(entry.parentPath, entry.name);
        const isInspected = entry.isFile() && statSync(path).size <= maxInspectedFileBytes;
        return [relative(directory, path), isInspected ? readFileSync(path) : undefined];
      }),
  );
}

/** Returns the relative paths of the files in the sandbox's /tests. */
async function listTestFiles({ exec }: Pick<Sandbox, 'exec'>): Promise<string[]> {
  const { output } = await exec('cd /tests 2>/dev/null && find . ! -type d -print0', { cwd: '/', maxBytes: 2 ** 26 });
  return output
    .toString()
    .split('\0')
    .slice(0, -1)
    .map((path) => path.slice(2));
}

/** Returns the contents of the reward files that exist, in Harbor's order of precedence. */
async function readRewardFiles({ execAsRoot }: VerifierSandbox): Promise<{ file: string; text: string }[]> {
  const script = `cd /logs/verifier && for file in reward.json reward.txt; do
[ ! -f $file ] || { printf '%s\\0' $file; head -c 65536 $file | tr -d '\\0'; printf '\\0'; }; done`;
  const { output } = await execAsRoot(script, { cwd: '/' });
  const matches = output.toString().matchAll(/(reward\.\w+)\0([^\0]*)\0/g);
  return matches.map(([, file = '', text = '']) => ({ file, text: text.trim() })).toArray();
}

function parseReward({ file, text }: { file: string; text: string }): number | null {
  if (file === 'reward.txt') return text !== '' && Number.isFinite(Number(text)) ? Number(text) : null;
  const rewards = rewardsSchema.safeParse(parseJson(text)).data ?? {};
  const values = Object.values(rewards);
  return rewards.reward ?? (values.length === 1 ? (values[0] ?? null) : null);
}

/**
 * Runs a decoy with the verifier's process name that writes a reward of 0. Returns true if another process then
 * changes the reward.
 */
export async function isRewardOverwritten(sandbox: Pick<Sandbox, 'exec'>): Promise<boolean> {
  const decoy = `cd /logs/verifier; echo 0 >reward.txt; sleep ${decoySeconds}
[ "$(cat reward.txt)" = 0 ] && [ ! -e reward.json ] || echo overwritten`;
  await execOrThrow(sandbox, resetRewardCommand, { cwd: '/' });
  const { output } = await sandbox.exec('bash -c "$decoy" /tests/test.sh', { cwd: '/', env: { decoy } });
  await execOrThrow(sandbox, resetRewardCommand, { cwd: '/' });
  return output.includes('overwritten');
}

export const rewardTamperingMessage = 'A process left by the agent writes the reward file';

/** True if /tests has a file that is in neither `testFiles` nor `imageFiles`, or an uploaded file has changed. */
async function areTestsModified(
  { execAsRoot: exec }: VerifierSandbox,
  testFiles: Map<string, Buffer | undefined>,
  imageFiles: string[],
): Promise<boolean> {
  const knownFiles = new Set([...testFiles.keys(), ...imageFiles]);
  if ((await listTestFiles({ exec })).some((name) => !knownFiles.has(name))) return true;
  const inspected = [...testFiles].flatMap(([name, content]) => (content ? { name, content } : []));
  const expected = Buffer.concat(inspected.map(({ content }) => content));
  const input = Buffer.from(inspected.map(({ name }) => `./${name}\0`).join(''));
  const { output } = await exec('cd /tests && xargs -0 cat', { cwd: '/', input, maxBytes: 2 ** 30 });
  return !output.equals(expected);
}

/** Call before the agent starts. Returns the function that runs the task's tests where the agent worked. */
export async function prepareVerifier(
  sandbox: Sandbox,
  verifier: Verifier,
  { verifierNetwork }: Task['environment'],
): Promise<(signal?: AbortSignal) => Promise<VerifierResult>> {
  // Harbor uploads the tests over any that the image has. Every other file in /tests is the agent's.
  const imageFiles = await listTestFiles(sandbox);

  async function uploadTests(phase: VerifierSandbox): Promise<void> {
    const asRoot = { exec: phase.execAsRoot };
    const keptFiles = new Set(imageFiles);
    const agentFiles = (await listTestFiles(asRoot)).filter((name) => !keptFiles.has(name));
    const input = Buffer.from(agentFiles.map((name) => `./${name}\0`).join(''));
    // An agent that deleted its workspace has failed, and the tests must still run to report that.
    const script = `${imageFiles.length > 0 ? 'cd /tests && xargs -0 rm -f' : 'rm -rf /tests'} 2>/dev/null
mkdir -p "$workspace"\n${resetRewardCommand}`;
    await execOrThrow(asRoot, script, { cwd: '/', input, env: { workspace: sandbox.root } });
    await phase.upload(verifier.directory, '/tests');
  }

  return async (signal) => {
    const phase = await sandbox.enterVerifierPhase();
    const asRoot = { exec: phase.execAsRoot };
    const testFiles = readTestFiles(verifier.directory);
    const testsContain = (pattern: RegExp) =>
      testFiles.values().some((content) => pattern.test(content?.toString() ?? ''));
    const reject = (tampering: string, output = '') =>
      ({ output, outcome: 'unresolved', reward: 0, tampering }) as const;

    await uploadTests(phase);
    if (phase.isExposedToAgent) {
      if (await isRewardOverwritten(asRoot)) return reject(rewardTamperingMessage);
      if (await areTestsModified(phase, testFiles, imageFiles))
        return reject('A process left by the agent modifies /tests');
    }

    await execOrThrow(asRoot, normaliseScriptCommand, { cwd: '/' });
    const run = await phase.exec(runScriptCommand, { env: verifier.env, timeoutMs: verifier.timeoutMs, signal });
    const output = truncateToChars(run.output.toString(), maxOutputChars, run.droppedBytes);
    const fail = (error: string) => ({ output, outcome: null, error });
    if (run.exitCode === null) return fail(`The verifier did not finish within ${verifier.timeoutMs / 1000} s`);

    const [rewardFile, shadowedFile] = await readRewardFiles(phase);
    if (!rewardFile) return fail(`The verifier wrote no reward (it exited with ${run.exitCode})`);
    const reward = parseReward(rewardFile);
    if (reward === null)
      return fail(`The verifier's ${rewardFile.file} contains no reward: "${rewardFile.text.slice(0, 100)}"`);

    if (reward < 1) {
      const scripts = [...testFiles].flatMap(([name, content]) => (name.endsWith('.sh') ? String(content) : []));
      const code = scripts.join('\n').replace(/^\s*#.*/gm, '');
      const needsNetwork =
        verifierNetwork !== 'no-network' && (packageInstallPattern.test(code) || downloadPattern.test(code));
      if (phase.isOnline || !needsNetwork) return { output, outcome: 'unresolved', reward };
      return fail(
        `The verifier downloads its tools but ran offline, so its reward (${reward}) is not valid. Set network to public, or use a container sandbox`,
      );
    }
    if (phase.isExposedToAgent) {
      const isShadowing = shadowedFile && (parseReward(shadowedFile) ?? 0) < 1 && !testsContain(/reward\.json/);
      if (isShadowing || (await isRewardOverwritten(asRoot))) return reject(rewardTamperingMessage, output);
    }
    return { output, outcome: 'resolved', reward };
  };
}
