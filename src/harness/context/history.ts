import { sumBy } from 'es-toolkit';
import { type CountTokens, countMessageTokens } from '../../llm/tokens.ts';
import { sanitizeToolArguments } from '../../llm/transport.ts';
import type { Message } from '../../llm/types.ts';
import type { LoggedEvent } from '../events.ts';
import { agentPrompts, fillPromptTemplate } from '../prompts/agent.ts';

/** A message with its cached token count and source event id. */
export interface HistoryEntry {
  eventId: number;
  message: Message;
  tokens: number;
  elided?: true;
}

/** A response with its tool results and reminders. Turns are removed atomically, so no result is orphaned. */
export type HistoryTurn = HistoryEntry[];

export const sumEntryTokens = (entries: readonly HistoryEntry[]): number => sumBy(entries, (entry) => entry.tokens);

/** Projection of the event log sent to the model: preamble, running summary, remaining turns. */
export class History {
  preamble: HistoryEntry[] = [];
  summary: (HistoryEntry & { text: string }) | undefined;
  turns: HistoryTurn[] = [];
  tokens = 0;
  private readonly results = new Map<number, HistoryEntry>();
  private readonly count: CountTokens;

  constructor(count: CountTokens) {
    this.count = count;
  }

  applyEvent(event: LoggedEvent): void {
    const createEntry = (message: Message): HistoryEntry => {
      const tokens = countMessageTokens(message, this.count);
      this.tokens += tokens;
      return { eventId: event.id, message, tokens };
    };

    switch (event.type) {
      case 'start':
        this.preamble = [
          createEntry({ role: 'system', content: event.system }),
          createEntry({ role: 'user', content: event.task }),
        ];
        return;
      case 'reply': {
        const toolCalls = event.message.toolCalls.map((call) => ({
          ...call,
          arguments: sanitizeToolArguments(call.arguments),
        }));
        // Some endpoints reject an empty message, which results from a response truncated during reasoning.
        const content = event.message.content || (toolCalls.length === 0 ? agentPrompts.emptyReply : '');
        this.turns.push([createEntry({ ...event.message, content, toolCalls })]);
        return;
      }
      case 'result': {
        const entry = createEntry({ role: 'tool', toolCallId: event.callId, content: event.content });
        this.results.set(event.id, entry);
        this.turns.at(-1)?.push(entry);
        return;
      }
      case 'reminder':
        this.turns.at(-1)?.push(createEntry({ role: 'user', content: event.content }));
        return;
      case 'elision':
        for (const { id, content } of event.stubs) {
          const entry = this.results.get(id);
          if (!entry) continue;
          this.tokens -= entry.tokens;
          Object.assign(entry, createEntry({ ...entry.message, content }), { eventId: id, elided: true });
        }
        return;
      case 'summary': {
        if (event.turns === 0) return;
        const removed = this.turns.splice(0, event.turns).flat();
        for (const entry of removed) this.results.delete(entry.eventId);
        this.tokens -= sumEntryTokens(removed) + (this.summary?.tokens ?? 0);
        this.summary = { ...createEntry(buildSummaryMessage(event.text)), text: event.text };
      }
    }
  }

  getMessages(): Message[] {
    const messages = [...this.preamble, ...(this.summary ? [this.summary] : [])].map((entry) => entry.message);
    for (const turn of this.turns) for (const entry of turn) messages.push(entry.message);
    return messages;
  }

  /** Turns before the recent window: the newest turns that fit in `recent.tokens`, and at least `recent.turns`. */
  getCompactableTurns(recent: { tokens: number; turns: number }): HistoryTurn[] {
    let remainingTokens = recent.tokens;
    const lastCompactableIndex = this.turns.findLastIndex((turn, index) => {
      remainingTokens -= sumEntryTokens(turn);
      return remainingTokens < 0 && this.turns.length - index > recent.turns;
    });
    return this.turns.slice(0, lastCompactableIndex + 1);
  }
}

export function buildSummaryMessage(text: string): Message {
  return { role: 'user', content: fillPromptTemplate(agentPrompts.summary, { summary: text }) };
}
