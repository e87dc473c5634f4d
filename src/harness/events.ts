import type { StopReason } from '../api/harness.ts';
import type { AssistantMessage, ModelFailure, TokenUsage } from '../llm/types.ts';

/** `denied` is a rejection by the permission layer; stuck detection does not count it as a failure. */
export type ResultStatus = 'ok' | 'failed' | 'denied';

export interface CallCost {
  /** Input tokens of the request, as estimated by the harness. */
  requestTokens: number;
  /** Usage reported by the endpoint. */
  usage: TokenUsage | null;
}

export interface RunStop {
  reason: StopReason;
  detail?: string;
  failure?: ModelFailure;
}

export type RunEvent =
  | { type: 'start'; system: string; task: string }
  /** Starts a turn. Tool call arguments are the model's unparsed text. */
  | ({ type: 'reply'; message: AssistantMessage; reasoning: string } & CallCost)
  | { type: 'result'; callId: string; tool: string; content: string; status: ResultStatus; exitCode?: number }
  | { type: 'reminder'; content: string }
  /** M1: the results with these event ids are replaced by stubs in later requests. */
  | { type: 'elision'; stubs: { id: number; content: string }[] }
  /** M3: `text` replaces the oldest `turns` turns. With `turns` 0, the call was billed and its result discarded. */
  | ({ type: 'summary'; text: string; turns: number } & CallCost)
  | ({ type: 'stop' } & RunStop);

/** `id` is 1-based. */
export type LoggedEvent = RunEvent & { id: number };

/** Append-only log of a run. The model's history and the saved trajectory are both derived from it. */
export class EventLog {
  private readonly entries: LoggedEvent[] = [];
  private readonly listeners: ((event: LoggedEvent) => void)[] = [];

  get events(): readonly LoggedEvent[] {
    return this.entries;
  }

  append(event: RunEvent): void {
    const logged = { id: this.entries.length + 1, ...event };
    this.entries.push(logged);
    for (const listener of this.listeners) listener(logged);
  }

  addListener(listener: (event: LoggedEvent) => void): void {
    this.listeners.push(listener);
  }
}
