import { groupBy, uniqBy } from 'es-toolkit';
import type { Trajectory, Usage } from '../../trajectory/model.ts';
import { isObject, type Json } from '../../util/json.ts';
import { ChatTranscriptBuilder } from '../chat-transcript.ts';
import type { EventFormat, ReadContext } from '../format.ts';
import { asIdentifier, asObject, asObjects, asString, getNested } from '../json-fields.ts';
import { createSetting, parseStopReason } from '../run-metadata.ts';
import { createUsage, omitZeroUsage, sumDefined, sumUsage } from '../usage.ts';

const isMessage = ({ type, message }: Json) =>
  (type === 'user' || type === 'assistant' || type === 'tool_result') && isObject(message);
const isInit = ({ type, subtype }: Json) => type === 'system' && subtype === 'init';

/** Session files and `--output-format stream-json` output. */
export const claudeCode: EventFormat = {
  name: 'Claude Code',
  layout: 'events',
  allowsPlainText: true,
  copyKeys: ['toolUseResult', 'tool_use_result', 'event', 'permission_denials', 'request'],
  matchesRecord: (event) => isMessage(event) || isInit(event),
  readRuns: (events, context) =>
    readSession(events, events.some((event) => 'qwen_code_version' in event) ? 'qwen-code' : 'claude-code', context),
};

/** Qwen Code uses Claude Code's session records, with Gemini messages in them. */
export const qwenCode: EventFormat = {
  name: 'Qwen Code',
  layout: 'events',
  copyKeys: ['systemPayload', 'toolCallResult'],
  matchesRecord: (event) => isMessage(event) && Array.isArray(getNested(event, 'message', 'parts')),
  readRuns: (events, context) => readSession(events, 'qwen-code', context),
};

function readSession(events: Json[], harness: string, context: ReadContext): Trajectory[] {
  const allLines = events.filter(isMessage);
  // A resumed session writes earlier lines again.
  const lines = uniqBy(allLines, (line) => (line.uuid ? getLineKey(line) : line));
  const copiedLines = findCopiedLines(events, lines, context);
  const ownLines = lines.filter((line) => !copiedLines.has(line));
  context.audit.exclude(new Set(allLines).difference(new Set(ownLines)));
  // Progress records repeat a subagent's messages, and attachments quote hook input.
  context.audit.exclude(events.filter(({ type }) => type === 'progress' || type === 'attachment'));

  const { main = [], ...subagents } = groupBy(ownLines, getAgentKey);
  const children = Object.values(subagents).map((agentLines) => readAgent(agentLines, harness, context));
  if (main.length === 0 && children.length > 0) return children;

  const run = readAgent(main, harness, context);
  const init = events.find(isInit) ?? {};
  const result = events.findLast(({ type }) => type === 'result') ?? {};
  return [
    {
      ...run,
      sessionId: run.sessionId ?? asIdentifier(init.session_id ?? lines.at(-1)?.sessionId) ?? null,
      taskText: run.taskText || readAgent([...copiedLines], harness, context).taskText,
      setting: { ...run.setting, ...createSetting({ model: init.model }) },
      stopReason: getStopReason(result) ?? null,
      usage: { ...run.usage, ...parseTotalUsage(result) },
      children,
    },
  ];
}

const getLineKey = (line: Json) => `${asIdentifier(line.uuid)}/${asIdentifier(getNested(line, 'message', 'id'))}`;

/**
 * A fork starts with a copy of its parent's history. Depending on the release and the command, the copied lines have
 * `forkedFrom`, keep the parent's `sessionId`, or can be identified only by comparison with the parent's file.
 */
function findCopiedLines(events: Json[], lines: Json[], context: ReadContext): Set<Json> {
  const sessionId = lines.at(-1)?.sessionId;
  const ownStart = events.findIndex((event) => event.sessionId === sessionId && event.uuid);
  const precedingEvents = events.slice(0, Math.max(ownStart, 0));
  // Without this link, the earlier lines are a separate session that was concatenated with this one.
  const isLinked = precedingEvents.some(({ uuid }) => uuid && uuid === events[ownStart]?.parentUuid);
  const inherited = new Set(isLinked ? precedingEvents : []);
  let sharedCount = 0;
  for (const otherEvents of context.readRelatedSessions()) {
    sharedCount = Math.max(sharedCount, countInheritedLines(events, lines, otherEvents));
  }
  return new Set(lines.filter((line, index) => index < sharedCount || inherited.has(line) || line.forkedFrom));
}

/** Returns the length of the prefix that `lines` shares with another session, or 0 if that session is the later one. */
function countInheritedLines(events: Json[], lines: Json[], otherEvents: Json[]): number {
  const otherLines = uniqBy(otherEvents.filter(isMessage), getLineKey);
  const serializeLine = (line: Json = {}) => JSON.stringify([line.uuid, getNested(line, 'message', 'content')]);
  const count = lines.findIndex((line, index) => serializeLine(line) !== serializeLine(otherLines[index]));
  if (count <= 0 || otherLines[0]?.forkedFrom || lines.at(-1)?.sessionId === otherLines.at(-1)?.sessionId) return 0;
  if (count === otherLines.length) return count;
  // Copied lines keep their timestamps, but a fork's file usually opens with a record from the time of the fork.
  const getSortKey = (records: Json[], firstOwnLine: Json = {}) =>
    [records.find((record) => record.timestamp)?.timestamp, firstOwnLine.timestamp, firstOwnLine.sessionId]
      .map(asIdentifier)
      .join(' ');
  return getSortKey(otherEvents, otherLines[count]) < getSortKey(events, lines[count]) ? count : 0;
}

function getAgentKey(line: Json): string {
  const sidechainId = line.isSidechain ? (asIdentifier(line.agentId) ?? '') : undefined;
  const subagent = asIdentifier(line.parent_tool_use_id) ?? sidechainId;
  return subagent === undefined ? 'main' : `subagent ${subagent}`;
}

function readAgent(lines: Json[], harness: string, context: ReadContext): Trajectory {
  const chat = new ChatTranscriptBuilder(context);
  let model: unknown;
  for (const line of lines) {
    const message = asObject(line.message);
    // Claude Code logs its own notices, such as API errors, with the model name <synthetic>.
    if (line.isMeta || line.isCompactSummary || message.model === '<synthetic>') {
      context.audit.exclude(asObjects(message.content));
      continue;
    }
    model ??= message.model ?? line.model;
    const role = line.type === 'assistant' ? 'assistant' : 'user';
    // One response spans several lines, each repeating the usage of the whole response.
    chat.addMessage({ ...message, role, usageMetadata: line.usageMetadata }, message.id);
  }
  chat.dropEmptyResponses();
  const last = lines.at(-1) ?? {};
  return chat.buildTrajectory({
    sessionId: asIdentifier(last.agentId ?? last.parent_tool_use_id ?? last.sessionId ?? last.session_id) ?? null,
    setting: createSetting({ harness, model }),
  });
}

/** After an API error, the subtype is still "success". */
function getStopReason({ subtype, is_error, result }: Json): string | undefined {
  if (subtype !== 'success') return asString(subtype);
  return is_error ? (parseStopReason(result) ?? 'error') : 'completed';
}

function parseTotalUsage(result: Json): Usage {
  const usageByModel = Object.values(asObject(result.modelUsage)).map((value) => {
    const { inputTokens, outputTokens, cacheReadInputTokens, cacheCreationInputTokens } = asObject(value);
    const input = sumDefined(inputTokens, cacheReadInputTokens, cacheCreationInputTokens);
    return createUsage(input, outputTokens, cacheReadInputTokens);
  });
  const cost = createUsage(undefined, undefined, undefined, result.total_cost_usd);
  return omitZeroUsage(sumUsage([...usageByModel, cost]));
}
