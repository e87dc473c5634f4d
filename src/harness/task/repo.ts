import { isUtf8 } from 'node:buffer';
import { existsSync, lstatSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { InputError } from '../../util/input-error.ts';
import { runOnHost, withTempDirectory } from '../sandbox/host.ts';
import { execOrThrow, type Sandbox, SandboxError, type TaskEnvironment } from '../sandbox/sandbox.ts';
import type { Task } from './task.ts';

/** `.git` can contain credentials, later commits or a link to the original. The others contain keys and tokens. */
const privateNamePattern = /^(\.git|\.turnmark|\.env(\.(?!example$|sample$|template$).+)?)$/;

const isInside = (directory: string, path: string) => relative(directory, path).split('/')[0] !== '..';

/** Creates a task from a user's directory and a prompt. It has no verifier, so its outcome is null. */
export function createRepoTask(
  path: string,
  prompt: string,
  options: { image?: string; copyIgnored?: string[] } = {},
): Task {
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory())
    throw new InputError(`--repo (${path}) is not a directory`);
  if (prompt.trim() === '') throw new InputError('--prompt is empty');
  const repo = realpathSync(path);
  const copiedIgnoredPaths = (options.copyIgnored ?? []).map((name) => {
    const ignoredPath = resolve(repo, name);
    if (existsSync(ignoredPath) && isInside(repo, ignoredPath)) return ignoredPath;
    throw new InputError(`--copy-ignored (${name}) must be an existing path relative to --repo (${path})`);
  });
  return {
    id: basename(repo),
    kind: 'repair',
    instruction: prompt,
    environment: {
      repo,
      copiedIgnoredPaths,
      image: options.image,
      hiddenPaths: [repo],
      workdir: '/app',
      env: {},
      network: 'no-network',
      buildTimeoutMs: 600_000,
    },
    allowedHosts: [],
  };
}

/** Sockets and FIFOs cannot be copied. */
function isSocketOrFifo(path: string): boolean {
  const stats = lstatSync(path);
  return stats.isSocket() || stats.isFIFO();
}

/** Returns the untracked files and directories under `directory` that git ignores, as absolute paths. */
async function listIgnoredPaths(directory: string): Promise<string[]> {
  const runGit = (...args: string[]) =>
    runOnHost('git', ['-c', 'safe.directory=*', '-c', 'core.fsmonitor=false', '-C', directory, ...args]);
  // `runOnHost` trims its output, so a name that starts with a space needs the tag that `-t` prints before it.
  const listArguments = ['ls-files', '-z', '-t', '--others', '--ignored', '--exclude-standard', '--directory'];
  const hasTrackedFiles = (await runGit('ls-files').catch(() => '')) !== '';
  const output =
    hasTrackedFiles || existsSync(join(directory, '.git'))
      ? await runGit(...listArguments)
      : // Outside a repository, an empty one applies the directory's .gitignore files and the user's global rules.
        await withTempDirectory(async (gitDirectory) => {
          await runGit('init', '--quiet', '--bare', gitDirectory);
          return runGit('--git-dir', gitDirectory, '--work-tree', '.', ...listArguments);
        });
  return output.split('\0').flatMap((entry) => (entry === '' ? [] : resolve(directory, entry.slice(2))));
}

/** Copies `repo` into the workspace, without its history, git-ignored files and known credential files. */
export async function copyRepo(
  sandbox: Sandbox,
  repo: string,
  { hiddenPaths, copiedIgnoredPaths = [] }: TaskEnvironment,
): Promise<void> {
  const ignoredPaths = new Set<string>();
  const isIgnored = (path: string): boolean => path !== repo && (ignoredPaths.has(path) || isIgnored(dirname(path)));
  await sandbox.upload(repo, sandbox.root, async (path) => {
    if (path !== repo) {
      const isPrivate =
        privateNamePattern.test(basename(path)) || hiddenPaths.some((hidden) => resolve(hidden) === path);
      if (isPrivate || isSocketOrFifo(path)) return false;
      if (isIgnored(path)) return copiedIgnoredPaths.some((copied) => isInside(copied, path) || isInside(path, copied));
    }
    // A submodule or nested repository has its own rules. A directory is visited before its entries.
    if (path === repo || (lstatSync(path).isDirectory() && existsSync(join(path, '.git')))) {
      for (const ignoredPath of await listIgnoredPaths(path)) ignoredPaths.add(ignoredPath);
    }
    return true;
  });
}

const maxPatchBytes = 16 * 1024 ** 2;

// Overrides git configuration, of the repository or the agent, that would change the patch format.
const git = `git -c safe.directory='*' -c core.autocrlf=false -c core.fsmonitor=false -c core.quotePath=false`;
const excludedPathspecs = ['**/__pycache__/**', '**/.pytest_cache/**']
  .map((glob) => `':(exclude,glob)${glob}'`)
  .join(' ');

/** Sets `$tree` to a tree object of the workspace. A temporary index makes it independent of staging and commits. */
const snapshot = `index=$(mktemp -d)/index; cp -p "$(${git} rev-parse --git-path index)" "$index" 2>/dev/null
GIT_INDEX_FILE=$index ${git} add --all --ignore-errors -- . ${excludedPathspecs} >/dev/null 2>&1
tree=$(GIT_INDEX_FILE=$index ${git} write-tree); rm -r "\${index%/*}"; [ -n "$tree" ] || exit 1`;

/** Returns the tree id of the workspace before the agent starts. Initialises a repository if there is none. */
export async function snapshotBaseline(sandbox: Sandbox, { copiedIgnoredPaths }: TaskEnvironment): Promise<string> {
  // A copied file that matches an ignore rule is tracked in the user's repository, so its changes belong in the patch.
  const addOptions = copiedIgnoredPaths?.length === 0 ? '--all --force' : '--all';
  if (sandbox.root === '/') throw new SandboxError('A repair task needs a WORKDIR or environment.workdir other than /');
  const identity = '-c user.name=turnmark -c user.email=turnmark@localhost';
  const script = `if [ ! -e .git ]; then
  { ${git} init -q && ${git} add ${addOptions} && ${git} ${identity} commit -q --allow-empty -m 'Starting point'; } || exit
fi
${snapshot}
echo "$tree"`;
  const output = await execOrThrow(sandbox, script).catch((error: Error) => {
    throw new SandboxError(`A repair task needs a working git in its sandbox. ${error.message.split('": ').at(-1)}`);
  });
  return output.trim().split('\n').at(-1) ?? '';
}

/** Returns the diff from `baseline` in `git apply` format; null if the repository is missing or it exceeds `maxPatchBytes`. */
export async function extractPatch(sandbox: Sandbox, baseline: string): Promise<string | null> {
  async function diffAgainstBaseline(attributes: string): Promise<Buffer | null> {
    const script = `exec 2>/dev/null\n${snapshot}
rules=$(mktemp); trap 'rm "$rules"' EXIT; echo '${attributes}' >"$rules"
${git} -c core.attributesFile="$rules" diff-tree -p --binary --no-ext-diff ${baseline} "$tree"`;
    const { output, exitCode, droppedBytes } = await sandbox.exec(script, { maxBytes: maxPatchBytes });
    return exitCode === 0 && droppedBytes === 0 ? output : null;
  }
  const textPatch = await diffAgainstBaseline('');
  // Non-UTF-8 lines cannot be stored as text, so use git's binary patch format.
  const patch = textPatch && !isUtf8(textPatch) ? await diffAgainstBaseline('* -diff') : textPatch;
  return patch?.toString() ?? null;
}
