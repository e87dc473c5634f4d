import { z } from 'zod';
import type { HarnessLimits } from '../../api/harness.ts';
import { type CountTokens, countMessageTokens, countRequestTokens } from '../../llm/tokens.ts';
import type { Message } from '../../llm/types.ts';
import type { EventLog } from '../events.ts';
import type { AgentModelSession } from '../model.ts';
import { agentPrompts, fillPromptTemplate } from '../prompts/agent.ts';
import { truncateToTokens } from '../text.ts';
import { coerceNumber, defineTool, ToolError } from '../tools/tool.ts';
import { buildSummaryMessage, type History, type HistoryTurn, sumEntryTokens } from './history.ts';

/** Input of a context policy. A policy modifies the history only by appending events to `log`. */
export interface CompactionContext {
  window: number;
  limits: HarnessLimits;
  history: History;
  log: EventLog;
  model: AgentModelSession;
  countTokens: CountTokens;
  /** Size of the next request as a fraction of `window`. */
  getWindowUsage(): number;
  /** The turns between the preamble and the recent window. No others may be compacted. */
  getCompactableTurns(): HistoryTurn[];
}

export interface ContextPolicy {
  /** Whether the model is offered `recall_event`. */
  recall: boolean;
  /** Called before each request. If the request is still over the window afterwards, the run stops. */
  compact(context: CompactionContext): void | Promise<void>;
}

/** M1: replaces each compactable tool result of at least `bulky_chars` by a stub. With `recallable`, the stub has the event id. */
export function elideToolResults(context: CompactionContext, { recallable }: { recallable: boolean }): void {
  const stubs: { id: number; content: string }[] = [];
  for (const turn of context.getCompactableTurns()) {
    for (const { eventId: id, message, elided } of turn) {
      if (elided || message.role !== 'tool' || message.content.length < context.limits.bulky_chars) continue;
      const removed = { id, chars: message.content.length, lines: message.content.trimEnd().split('\n').length };
      stubs.push({
        id,
        content: fillPromptTemplate(recallable ? agentPrompts.elidedWithId : agentPrompts.elided, removed),
      });
    }
  }
  if (stubs.length > 0) context.log.append({ type: 'elision', stubs });
}

/** M2: returns an elided result from the event log, which elision does not modify. */
export const recallEventTool = defineTool({
  name: 'recall_event',
  readOnly: true,
  parameters: z.object({ id: coerceNumber(z.number()) }),
  async run({ id }, { log }) {
    const event = log.events[id - 1];
    if (event?.type !== 'result') throw new ToolError(`No output is stored as event ${id}.`);
    return event.content;
  },
});

/** Parts are tokenized separately, and their concatenation can be a few tokens longer. */
const tokenSafetyFactor = 0.95;
const wordsPerToken = 0.5;

/**
 * M3: merges the oldest compactable turns that fit in the window into the running summary, with one tool-free call.
 * Returns false if the history did not shrink, so that callers terminate.
 */
export async function summariseOldestTurns(context: CompactionContext): Promise<boolean> {
  const { history, countTokens, model } = context;
  const middle = context.getCompactableTurns();
  const usableTokens = model.toLocalTokens(context.window) * tokenSafetyFactor;
  const maxSummaryTokens = Math.floor(usableTokens * context.limits.summary_share);
  const task = truncateToTokens(history.preamble.at(-1)?.message.content ?? '', usableTokens / 5, countTokens);
  const buildRequest = (turns: string): Message[] => [
    {
      role: 'system',
      content: fillPromptTemplate(agentPrompts.summariser, { words: Math.floor(maxSummaryTokens * wordsPerToken) }),
    },
    {
      role: 'user',
      content: fillPromptTemplate(agentPrompts.summariserInput, { task, previous: history.summary?.text ?? '', turns }),
    },
  ];

  let remainingTokens = usableTokens - countRequestTokens({ messages: buildRequest('') }, countTokens);
  const renderedTurns: string[] = [];
  for (const turn of middle) {
    // Truncate an oversized first turn; otherwise it would block summarisation of all later turns.
    const text =
      renderedTurns.length === 0
        ? truncateToTokens(renderTurn(turn), remainingTokens - 1, countTokens)
        : renderTurn(turn);
    remainingTokens -= countTokens(text) + 1;
    if (remainingTokens < 0) break;
    renderedTurns.push(text);
  }
  if (renderedTurns.length === 0) return false;

  const messages = buildRequest(renderedTurns.join('\n\n'));
  const { response, cost } = await model.requestCompletion({ messages }, countRequestTokens({ messages }, countTokens));
  const text = truncateToTokens(
    response.finish === 'refused' ? '' : response.message.content.trim(),
    maxSummaryTokens,
    countTokens,
  );
  const replacedTokens = sumEntryTokens(middle.slice(0, renderedTurns.length).flat()) + (history.summary?.tokens ?? 0);
  const isSmaller = text !== '' && countMessageTokens(buildSummaryMessage(text), countTokens) < replacedTokens;
  context.log.append({ type: 'summary', text, turns: isSmaller ? renderedTurns.length : 0, ...cost });
  return isSmaller;
}

function renderTurn(turn: HistoryTurn): string {
  return turn
    .flatMap(({ message }) =>
      message.role === 'assistant'
        ? [`[agent] ${message.content}`, ...message.toolCalls.map((call) => `[call] ${call.name} ${call.arguments}`)]
        : [`[${message.role === 'tool' ? 'result' : 'harness'}] ${message.content}`],
    )
    .join('\n');
}

const isAtSoftThreshold = (context: CompactionContext) => context.getWindowUsage() >= context.limits.soft_threshold;
const isAtHardThreshold = (context: CompactionContext) => context.getWindowUsage() >= context.limits.hard_threshold;

async function summariseUntilBelowHardThreshold(context: CompactionContext): Promise<void> {
  while (isAtHardThreshold(context)) if (!(await summariseOldestTurns(context))) return;
}

/** Context policies by tier. Each key is a valid value of `--tier` and of a study's `tier`. */
export const contextPolicies: Record<string, ContextPolicy> = {
  T0: { recall: false, compact() {} },
  T1: {
    recall: false,
    compact(context) {
      if (isAtHardThreshold(context)) elideToolResults(context, { recallable: false });
    },
  },
  T2: {
    recall: true,
    compact(context) {
      if (isAtHardThreshold(context)) elideToolResults(context, { recallable: true });
    },
  },
  T3: { recall: false, compact: summariseUntilBelowHardThreshold },
  T4: {
    recall: true,
    async compact(context) {
      if (isAtSoftThreshold(context)) elideToolResults(context, { recallable: true });
      await summariseUntilBelowHardThreshold(context);
    },
  },
};
