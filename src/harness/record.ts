import { sumBy } from 'es-toolkit';
import writeFileAtomic from 'write-file-atomic';
import { toAtif } from '../formats/to-atif.ts';
import { computeCostUsd, type Price } from '../llm/prices.ts';
import type { TokenUsage } from '../llm/types.ts';
import type { Setting } from '../settings/setting.ts';
import { type Action, createTrajectory, type Trajectory, type Turn, type Usage } from '../trajectory/model.ts';
import type { CallCost, LoggedEvent, RunStop } from './events.ts';
import type { Task } from './task/task.ts';
import type { VerifierResult } from './task/verifier.ts';
import { parseToolArguments } from './tools/toolbox.ts';

/** Current state of a run; convertible to a trajectory at any time. */
export interface RunRecord {
  task: Task;
  trial: string | null;
  setting: Setting;
  sandbox: string;
  price: Price | null;
  events: readonly LoggedEvent[];
  stop?: RunStop;
  patch?: string | null;
  verdict?: VerifierResult;
}

/** Matches commands that can retrieve a task's solution from git history or the web. */
const solutionLookupPattern =
  /\bgit\b[^|;&\n]*\s(?:(?:log|rev-list|branch)\b[^|;&\n]*\s(?:--all|-a|--remotes|--branches|--tags|origin\/\S+)|reflog|fsck|fetch|pull|clone|(?:show|diff|checkout|cherry-pick)\b[^|;&\n]*\s(?:[0-9a-f]{7,40}|origin\/\S+))\b|\b(?:curl|wget)\b[^|;&\n]*https?:\/\/(?!localhost\b|127\.)/;

const isSolutionLookup = ({ tool, args }: Action) =>
  tool === 'web_fetch' || (tool === 'bash' && solutionLookupPattern.test(String(args.command)));

function sumCallUsage(calls: readonly CallCost[], price: Price | null): Usage {
  const reported = calls.flatMap((call) => call.usage ?? []);
  // A partial total would be reported as complete, so usage is unknown if any call lacks it.
  if (reported.length < calls.length) return {};
  const sumTokens = (part: (usage: TokenUsage) => number) => sumBy(reported, part);
  return {
    inputTokens: sumTokens((usage) => usage.inputTokens),
    outputTokens: sumTokens((usage) => usage.outputTokens),
    cachedTokens: sumTokens((usage) => usage.cachedTokens),
    ...(price && { costUsd: sumTokens((usage) => computeCostUsd(price, usage)) }),
  };
}

function buildTurns({ events, price }: RunRecord): Turn[] {
  const turns: Turn[] = [];
  const actions = new Map<string, Action>();
  for (const event of events) {
    const [turn, action] = [turns.at(-1), event.type === 'result' ? actions.get(event.callId) : undefined];
    if (event.type === 'reply') {
      const issued = event.message.toolCalls.map((call) => {
        const args = parseToolArguments(call.arguments) ?? { input: call.arguments };
        const issuedAction: Action = { tool: call.name, args, observation: null };
        actions.set(call.id, issuedAction);
        return issuedAction;
      });
      const thought = [event.reasoning, event.message.content].filter((text) => text !== '').join('\n\n');
      turns.push({ thought, actions: issued, ...(event.usage && { usage: sumCallUsage([event], price) }) });
    } else if (event.type === 'result' && action) {
      action.observation = event.content;
      if (event.exitCode !== undefined) action.exitCode = event.exitCode;
    } else if (event.type === 'reminder' && turn) {
      turn.observation = turn.observation ? `${turn.observation}\n${event.content}` : event.content;
    }
  }
  return turns;
}

export function recordToTrajectory(record: RunRecord): Trajectory {
  const { task, events } = record;
  const calls = events.filter((event) => event.type === 'reply' || event.type === 'summary');
  const countEvents = (predicate: (event: LoggedEvent) => boolean) => events.filter(predicate).length;
  return createTrajectory({
    task: task.id,
    trial: record.trial,
    kind: task.kind,
    setting: record.setting,
    taskText: task.instruction,
    turns: buildTurns(record),
    outcome: record.verdict?.outcome ?? null,
    stopReason: record.stop?.reason ?? null,
    usage: sumCallUsage(calls, record.price),
    context: {
      peakTokens: calls.reduce((peak, call) => Math.max(peak, call.requestTokens, call.usage?.inputTokens ?? 0), 0),
      elisions: countEvents((event) => event.type === 'elision'),
      recalls: countEvents((event) => event.type === 'result' && event.tool === 'recall_event'),
      summaries: countEvents((event) => event.type === 'summary'),
    },
    issueText: task.issueText ?? (task.kind === 'repair' ? task.instruction : null),
    patch: record.patch ?? null,
    goldPatch: task.goldPatch ?? null,
  });
}

/** Converts a run to ATIF. Data with no trajectory field goes in the root `extra.harness`. */
export function recordToAtif(record: RunRecord): Record<string, unknown> {
  const run = recordToTrajectory(record);
  const atif = toAtif(run);
  let turn = 1;
  const compactions = record.events.flatMap((event): object[] => {
    if (event.type === 'reply') turn++;
    if (event.type === 'elision') return [{ before_turn: turn, elided_results: event.stubs.length }];
    return event.type === 'summary' ? [{ before_turn: turn, summarised_turns: event.turns, summary: event.text }] : [];
  });
  const harness = {
    sandbox: record.sandbox,
    system_prompt: record.events.find((event) => event.type === 'start')?.system,
    stop_detail: record.stop?.detail,
    // Harbor's mean counts a missing reward as 0.
    verifier: record.verdict && { ...record.verdict, ...(record.verdict.outcome === null && { harbor_reward: 0 }) },
    compactions,
    look_up_turns: run.turns.flatMap(({ actions }, index) => (actions.some(isSolutionLookup) ? [index + 1] : [])),
  };
  return { ...atif, extra: { ...(atif.extra as object), harness } };
}

/** Minimum interval between saves, as a multiple of the last save's duration. */
const saveIntervalFactor = 20;

/**
 * Keeps `path` a valid ATIF file during a run. Each save rewrites the file, so saves are throttled to a fixed
 * fraction of the elapsed time. At typical model latency every turn is saved.
 */
export class AtifSaver {
  private timer: NodeJS.Timeout | undefined;
  private nextSaveTime = 0;
  private readonly path: string;

  constructor(path: string) {
    this.path = path;
  }

  scheduleSave(record: RunRecord): void {
    this.timer ??= setTimeout(
      () => {
        try {
          this.save(record, false);
        } catch {
          // The error (such as ENOSPC) may be transient; the final save reports it otherwise.
        }
      },
      Math.max(0, this.nextSaveTime - performance.now()),
    );
  }

  save(record: RunRecord, fsync = true): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    const start = performance.now();
    writeFileAtomic.sync(this.path, `${JSON.stringify(recordToAtif(record), null, 2)}\n`, { fsync });
    this.nextSaveTime = performance.now() + (performance.now() - start) * saveIntervalFactor;
  }
}
