import type { Outcome, Trajectory, Usage } from '../../trajectory/model.ts';
import { isObject, type Json } from '../../util/json.ts';
import { readChat } from '../chat-transcript.ts';
import type { DocumentFormat, ReadContext } from '../format.ts';
import { asIdentifier, asObject, asObjects, asString, getNested } from '../json-fields.ts';
import { createSetting, parseOutcomeValue, parseStopReason } from '../run-metadata.ts';
import { createUsage, sumDefined, sumUsage } from '../usage.ts';

const name = 'Inspect';

export const inspectLog: DocumentFormat = {
  name,
  layout: 'document',
  matchesRecord: (log) => isObject(log.eval) && Array.isArray(log.samples),
  readRuns(log, context) {
    context.audit.exclude(Object.values(log).filter((value) => value !== log.samples));
    return asObjects(log.samples).map((sample) => readSample(sample, log, context));
  },
};

/** A `.eval` log is a zip with one file per sample. A running evaluation has no `header.json` yet. */
export const inspectSample: DocumentFormat = {
  name,
  layout: 'document',
  matchesRecord: (sample) => 'epoch' in sample && 'target' in sample && Array.isArray(sample.messages),
  readRuns(sample, context) {
    const header = context.readReference('../header.json') ?? context.readReference('../_journal/start.json');
    return [readSample(sample, header ?? {}, context)];
  },
};

function readSample(sample: Json, header: Json, context: ReadContext): Trajectory {
  const { model, task, solver } = asObject(header.eval);
  const attachments = asObject(sample.attachments);
  const events = asObjects(sample.events);
  const messages = asObjects(resolveAttachments(mergeModelEvents(asObjects(sample.messages), events), attachments));
  const chat = readChat(messages, context);
  // Events repeat the calls in `messages`. If `messages` has none of them, the solver did not keep its conversation.
  const hasActions = chat.turns.some((turn) => turn.actions.length > 0);
  context.audit.exclude(hasActions ? [sample] : Object.values(sample).filter((value) => value !== sample.events));
  context.audit.addSource(messages);
  const otherCalls = events.filter(({ event, id }) => event === 'tool' && !chat.findCall(id));
  if (otherCalls.length > 0) {
    context.addNote(
      `sample ${asIdentifier(sample.id)}: tool calls outside its messages (of a subagent or a scorer, or before a ` +
        `compaction) are not actions: ${otherCalls.length}`,
    );
  }
  return chat.buildTrajectory({
    task: asIdentifier(sample.id) ?? null,
    trial: asIdentifier(sample.epoch) ?? null,
    setting: createSetting({ harness: solver ?? 'inspect', model, benchmark: task }),
    outcome: parseScores(sample.scores),
    stopReason: getStopReason(sample),
    goldPatch: asString(getNested(sample, 'metadata', 'patch')) ?? null,
    usage: sumUsage(Object.values(asObject(sample.model_usage)).map(parseUsage)),
  });
}

function parseUsage(value: unknown): Usage {
  const { total_tokens, input_tokens, output_tokens, input_tokens_cache_read, total_cost } = asObject(value);
  // Whether `input_tokens` includes cached ones depends on the provider and the release; the total always does.
  const input = sumDefined(total_tokens) && Number(total_tokens) - (sumDefined(output_tokens) ?? 0);
  return createUsage(input ?? input_tokens, output_tokens, input_tokens_cache_read, total_cost);
}

/**
 * Adds each response's usage to its message. Also restores the submit call, which the ReAct agent removes by replacing
 * the message with a copy under a new id.
 */
function mergeModelEvents(messages: Json[], events: Json[]): Json[] {
  const responses = events
    .filter(({ event }) => event === 'model')
    .map(({ output }) => ({
      message: asObject(asObjects(getNested(output, 'choices'))[0]?.message),
      usage: parseUsage(getNested(output, 'usage')),
    }));
  const responsesById = new Map(responses.map((response) => [response.message.id, response]));
  const messageIds = new Set(messages.map(({ id }) => id));
  const isSubmitCall = (call: Json) => /submit/.test(asString(call.function) ?? '');
  const replacedResponses = responses
    .filter(({ message }) => !messageIds.has(message.id) && asObjects(message.tool_calls).some(isSubmitCall))
    .reverse();
  // A subagent also submits, so the last responses are matched first.
  return messages
    .toReversed()
    .map((message) => {
      if (message.role !== 'assistant' || !message.id) return message;
      const original = responsesById.get(message.id);
      const response = original ?? (message.source === 'generate' ? replacedResponses.shift() : undefined);
      if (!response) return message;
      const { inputTokens, outputTokens, cachedTokens } = response.usage;
      return {
        ...message,
        tool_calls: original ? message.tool_calls : response.message.tool_calls,
        usage: { prompt_tokens: inputTokens, completion_tokens: outputTokens, cached_input_tokens: cachedTokens },
      };
    })
    .reverse();
}

function getStopReason({ error, limit, output }: Json): string {
  const kind = asString(getNested(limit, 'type'));
  if (kind === 'context' || asObjects(getNested(output, 'choices'))[0]?.stop_reason === 'model_length')
    return 'context_overflow';
  if (error) return parseStopReason(getNested(error, 'message')) ?? 'error';
  return kind ? `${kind}_limit` : 'completed';
}

const grades = new Map<unknown, number>(Object.entries({ C: 1, I: 0, P: 0, N: 0 }));

/** Only binary scores determine the outcome, and only if they all agree. */
function parseScores(scores: unknown): Outcome | null {
  const values = Object.values(asObject(scores)).map((score) => asObject(score).value);
  const numericScores = values.map(
    (value) => grades.get(value) ?? (typeof value === 'boolean' ? Number(value) : value),
  );
  const binaryScores = new Set(numericScores.filter((score) => score === 0 || score === 1));
  return binaryScores.size === 1 ? (parseOutcomeValue([...binaryScores][0]) ?? null) : null;
}

function resolveAttachments(value: unknown, attachments: Json): unknown {
  if (typeof value === 'string' && value.startsWith('attachment://')) {
    return asString(attachments[value.slice('attachment://'.length)]) ?? value;
  }
  if (Array.isArray(value)) return value.map((item) => resolveAttachments(item, attachments));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, resolveAttachments(item, attachments)]));
}
