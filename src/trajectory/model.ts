import type { Setting } from '../settings/setting.ts';

export const runKinds = ['repair', 'terminal', 'unknown'] as const;
export type RunKind = (typeof runKinds)[number];

export const outcomes = ['resolved', 'unresolved'] as const;
export type Outcome = (typeof outcomes)[number];

/** One tool call or command that was issued, even if it was refused or failed. */
export interface Action {
  /** The tool's name in the log. A command found inside text is `bash`, with `{ command }`. */
  tool: string;
  args: Record<string, unknown>;
  /** Null when the log holds no result for this call. */
  observation: string | null;
  exitCode?: number;
}

/** A field is absent if the log does not record it. `inputTokens` includes `cachedTokens`. */
export interface Usage {
  inputTokens?: number;
  outputTokens?: number;
  cachedTokens?: number;
  costUsd?: number;
}

/** One model response, with its actions and their results. */
export interface Turn {
  /** Reasoning first, then the visible message. */
  thought: string;
  actions: Action[];
  /** Output that belongs to no single action: a shared terminal screen, a parse error or a user message. */
  observation?: string;
  usage?: Usage;
}

/** The immutable part of a trajectory. */
export interface Steps {
  taskText: string;
  turns: Turn[];
}

/** Test names by result. */
export interface TestGroup {
  passed: string[];
  failed: string[];
}

/** The evaluator's results for the run's patch or final state. */
export interface TestResults {
  /** SWE-bench has the groups `FAIL_TO_PASS` and `PASS_TO_PASS`; a Harbor verifier has the one group `verifier`. */
  groups: Record<string, TestGroup>;
  patchApplied?: boolean;
  /** The end of the test command's output. */
  output?: string;
}

/** The short columns of a task's dataset row, such as `repo` and `difficulty`, by lower-case name. */
export type TaskColumns = Record<string, string>;

/** Additional input for run-level judges. Each field can be set after the import. */
export interface Evidence {
  issueText: string | null;
  patch: string | null;
  goldPatch: string | null;
  /** The diff that adds the task's hidden tests. Absent if unknown. */
  testPatch?: string;
  testResults?: TestResults;
}

/** Context management counters reported by the harness. */
export interface ContextCounts {
  peakTokens?: number;
  elisions?: number;
  recalls?: number;
  summaries?: number;
  /** Number of model calls, for logs that have only the total of their input tokens. */
  modelCalls?: number;
}

/** One run of an agent on a task. Null always means unknown. */
export interface Trajectory extends Steps, Evidence {
  /** Set only on a trajectory exported by Turnmark, so that exported labels still reference it. */
  id?: string;
  /** The log's identifier for the run, such as ATIF's `session_id`. */
  sessionId: string | null;
  task: string | null;
  /** Shared by all runs of `task` in a dataset. */
  taskColumns?: TaskColumns;
  trial: string | null;
  kind: RunKind;
  setting: Setting;
  outcome: Outcome | null;
  stopReason: string | null;
  /** Totals for the run, including calls that are not turns. */
  usage: Usage;
  context: ContextCounts;
  /** Subagent trajectories. They are excluded from this trajectory's units and from success rates. */
  children: Trajectory[];
}

/** Creates a trajectory in which every property absent from `fields` is unknown. */
export function createTrajectory(fields: Partial<Trajectory>): Trajectory {
  return {
    sessionId: null,
    task: null,
    trial: null,
    kind: 'unknown',
    setting: {},
    outcome: null,
    stopReason: null,
    usage: {},
    context: {},
    children: [],
    taskText: '',
    turns: [],
    issueText: null,
    patch: null,
    goldPatch: null,
    ...fields,
  };
}

export function countActions(turns: readonly Turn[]): number {
  return turns.reduce((count, turn) => count + turn.actions.length, 0);
}
