import type { Label, Taxonomy } from './taxonomy.ts';

export const turnPhase: Taxonomy = {
  id: 'turn-phase',
  version: 1,
  title: 'Turn phase',
  unit: 'turn',
  labels: [
    { symbol: 'L', name: 'Localize', meaning: 'Looks for or reads code.', cues: 'read, grep, glob, list, find' },
    {
      symbol: 'R',
      name: 'Reproduce',
      meaning: 'Makes the bug show itself, or probes its cause.',
      cues: 'writing, editing or running a reproduction script',
    },
    { symbol: 'F', name: 'Fix', meaning: 'Changes the source.', cues: 'an edit to a file of the repository' },
    { symbol: 'V', name: 'Verify', meaning: 'Runs a check.', cues: 'a test run, whatever its result' },
    {
      symbol: 'O',
      name: 'Other',
      meaning: 'Tends the environment, or does side work.',
      cues: 'pip, conda, plan updates, recall, submitting',
    },
  ],
  guidance: [
    'Go by what was attempted, even if it failed. Use the thought only where the action could mean several things.',
    'If a turn serves several purposes, F beats V, V beats R, R beats L, and L beats O.',
    'O if nothing touches the workspace: only prose, a reply that could not be parsed, a think tool, a plan, a submission.',
    'L for reading or searching code, before or after a fix. That includes git log, show, blame and grep, and snippets that just print source or where it is.',
    "F for making or undoing a change, by any tool or command, to the project's source, docs or configuration (not its tests). Writing or running a script that patches the source is F too. Adding or removing debug prints is R.",
    "Until the first F, the agent's own scripts, snippets, tests and fixtures are R, whether written, edited or run.",
    'Once there has been an F, they are V when they check the fix, as a rerun of the reproduction does, and R when they dig into why something still fails.',
    "The project's own tests, linter and type checker are always V.",
    'O for installs, environment builds, version or interpreter checks, a lone cd, pwd or mkdir, backups, removing scratch files, git status, diff, add, stash and commit, and preparing or reading the final patch.',
  ],
};

const assignGroup = (group: string, labels: Label[]): Label[] => labels.map((label) => ({ ...label, group }));

export const terminalAction: Taxonomy = {
  id: 'terminal-action',
  version: 1,
  title: 'Terminal action',
  unit: 'action',
  labels: [
    ...assignGroup('Understand', [
      { symbol: 'I', name: 'Inspect', meaning: 'Shows what a file holds.', cues: 'cat, head, tail, less, sed -n' },
      { symbol: 'S', name: 'Search', meaning: 'Finds out what exists.', cues: 'ls, find, grep, rg, which' },
    ]),
    ...assignGroup('Write code', [
      { symbol: 'C', name: 'Create', meaning: 'Writes a whole file.', cues: 'a heredoc into a file, touch, tee' },
      { symbol: 'M', name: 'Modify', meaning: 'Changes part of a file.', cues: 'sed -i, patch, >>' },
      { symbol: 'E', name: 'Environment', meaning: 'Sets things up.', cues: 'pip, apt, conda, make, a build' },
    ]),
    ...assignGroup('Verify', [
      { symbol: 'X', name: 'Execute', meaning: "Runs the agent's code.", cues: 'python foo.py, ./run.sh, a binary' },
      { symbol: 'T', name: 'Test', meaning: 'Runs a test framework.', cues: 'pytest, unittest, npm test, go test' },
      { symbol: 'V', name: 'Validate', meaning: 'Checks a result.', cues: 'diff, md5sum, reading an output file' },
    ]),
    ...assignGroup('Other', [
      { symbol: 'N', name: 'Navigate', meaning: 'Moves between folders.', cues: 'cd, pushd, pwd by itself' },
      { symbol: 'G', name: 'General', meaning: 'Any other shell work.', cues: 'git, echo, export, rm' },
    ]),
  ],
  guidance: [
    'Go by what was attempted, even if it failed. Other tools count as the matching shell command: read is I; glob, grep and list are S; write is C; edit and patch are M; plans, to-do lists, submitting, waiting and Ctrl-C are G.',
    'Next to real work, overlook an opening cd, export or source, echo banners, sleep, timeout, time, chmod, mkdir and rm, filters after a pipe, and redirects that just save or discard output.',
    'If several purposes remain, take the earliest in this order: C, M, T, E, X, V, I, S, G, N.',
    'C for writing a file in full, new or replaced; M for changing some of it. On their own, cp, mv, ln, chmod, mkdir and rm are G.',
    "Inline programs (python -c, a heredoc into an interpreter) are X, except when all they do is: edit part of a file (M), write literal text to a file (C), print a given file's content or shape (I), list what is installed (S), or check the agent's own result (V).",
    'V only for something the agent produced: its output file or running service being read, listed, counted, compared or queried. Reading its own source again is I, and running its program or a simple check script is X.',
    'I for the content of named files, including xxd, strings, wc, file, objdump, logs, --help and web pages. S for what exists, including --version, pip list, ps, env, uname, df, and grep even on one file.',
    "E for installs, downloads, clones, unpacking, configuring or compiling a build, and starting a service. A third-party program that does the task's own work, such as a converter, solver or database query, is X.",
    'git is G, except git clone (E) and git apply (M).',
  ],
};

/** What `--preset paper` uses. */
export const paperFailureStage: Taxonomy = {
  id: 'failure-stage',
  version: 1,
  title: 'Earliest failure stage',
  unit: 'run',
  unresolvedOnly: true,
  labels: [
    {
      symbol: 'file_localization',
      name: 'File localization',
      meaning: 'Did not settle on any file that had to change.',
    },
    {
      symbol: 'line_localization',
      name: 'Line localization',
      meaning: 'Found the file, and missed the function or lines.',
    },
    {
      symbol: 'patch_implementation',
      name: 'Patch implementation',
      meaning: 'Found the place, and its change there is wrong, partial or absent.',
    },
    {
      symbol: 'verification',
      name: 'Verification',
      meaning:
        'Had a change that was right in essence, and then lost it or caused damage that a check would have caught.',
    },
  ],
  guidance: [
    'The stages are listed in order. Name the first that failed, even if a later one shows more plainly.',
    'A fix in another place than the gold patch is no localization failure if that place is a valid one.',
  ],
};

export const failureStage: Taxonomy = {
  ...paperFailureStage,
  version: 2,
  guidance: [
    'The stages are listed in order. Name the first that failed, even if a later one shows more plainly.',
    'A fix in another place than the gold patch is no localization failure if that place is valid by the issue text.',
    "A fix that is valid by the issue text and that the hidden tests reject is patch_implementation. A patch with the gold patch's effect that still fails is verification.",
    'A right fix that was then spoiled, given up, or shipped with collateral damage is verification. A fix whose core logic is wrong is patch_implementation, even if an existing test would have shown it.',
    'Masking the symptom in another file is file_localization, even if the agent read the right file on the way.',
  ],
};

/** The diagnosis of a terminal run, which has no stages. */
export const terminalDiagnosis: Taxonomy = {
  id: 'terminal-diagnosis',
  version: 1,
  title: 'Diagnosis of a terminal run',
  unit: 'run',
  unresolvedOnly: true,
  labels: [
    { symbol: 'agent_error', name: 'Agent error', meaning: 'The work is wrong, incomplete or missing.' },
    {
      symbol: 'task_defect',
      name: 'Task defect',
      meaning:
        'The work is valid by the task text, and fails only through over-specific or broken tests or evaluation.',
    },
  ],
  guidance: [],
};

export const builtInTaxonomies: readonly Taxonomy[] = [turnPhase, terminalAction, failureStage, terminalDiagnosis];

/** What a run of each kind is labelled with when no taxonomy is named. */
export const defaultTaxonomies = {
  repair: [turnPhase, failureStage],
  terminal: [terminalAction],
  unknown: [turnPhase, terminalAction],
} as const;

/** False for a built-in taxonomy and a run of another known kind, even if the run has labels in it. */
export function isTaxonomyForKind({ id }: Pick<Taxonomy, 'id'>, kind: keyof typeof defaultTaxonomies): boolean {
  if (kind === 'unknown' || !builtInTaxonomies.some((builtIn) => builtIn.id === id)) return true;
  return id.startsWith('terminal-') === (kind === 'terminal');
}
