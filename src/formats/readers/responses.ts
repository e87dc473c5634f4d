import type { Turn } from '../../trajectory/model.ts';
import type { Json } from '../../util/json.ts';
import { ChatTranscriptBuilder } from '../chat-transcript.ts';
import type { DocumentFormat, EventFormat, ReadContext } from '../format.ts';
import { asObject, asObjects, asString, extractText, getNested, parseEmbeddedObject } from '../json-fields.ts';
import { createSetting, extractRowMetadata } from '../run-metadata.ts';
import { findActionsInText } from '../text-actions.ts';
import { parseOpenAiUsage } from '../usage.ts';

const name = 'OpenAI Responses';
const getItemType = (item: Json) => asString(item.type) ?? '';
const isCall = (item: Json) => getItemType(item).endsWith('_call');
const isOutput = (item: Json) => getItemType(item).endsWith('_call_output');
const ignoredItems = new Set<unknown>(['system', 'developer', 'compaction', 'ghost_snapshot', 'tool_search_output']);

/**
 * Items carry no response id, so a turn is a contiguous sequence of model items.
 * Returns the turn that is still open after the last item.
 */
export function addResponseItems(
  chat: ChatTranscriptBuilder,
  items: readonly Json[],
  openTurn?: Turn,
): Turn | undefined {
  let turn = openTurn;
  for (const item of items) {
    if (isOutput(item)) {
      chat.addResult(item.call_id, extractText(item.output));
      turn = undefined;
    } else if (item.role === 'user') {
      chat.addUserMessage(extractText(item.content));
      turn = undefined;
    } else if (isCall(item)) {
      turn ??= chat.startTurn();
      const args = item.arguments ?? item.input ?? item.action;
      chat.addCall(turn, item, { id: item.call_id, tool: item.name ?? item.type, args });
    } else if (item.role === 'assistant' || item.type === 'reasoning') {
      turn ??= chat.startTurn();
      chat.appendThought(turn, extractText(item.content) || extractText(item.summary));
      if (item.role === 'assistant') chat.responseTexts.set(turn, extractText(item.content));
    } else if (!ignoredItems.has(item.role ?? item.type)) chat.skipRecord(item.role ?? item.type);
  }
  return turn;
}

function readItems(items: Json[], context: ReadContext): ChatTranscriptBuilder {
  const chat = new ChatTranscriptBuilder(context);
  addResponseItems(chat, items);
  findActionsInText(chat.turns, chat.responseTexts);
  return chat;
}

export const responseItems: EventFormat = {
  name,
  layout: 'events',
  matchesRecord: (item) => (isCall(item) || isOutput(item)) && 'call_id' in item,
  readRuns: (items, context) => [readItems(items, context).buildTrajectory()],
};

const getResponse = (row: Json) => (row.object === 'response' ? row : asObject(row.response));

export const responsesDocument: DocumentFormat = {
  name,
  layout: 'document',
  copyKeys: ['metadata', 'instance_config'],
  matchesRecord: (row) => Array.isArray(getResponse(row).output) || asObjects(row.input).some(isCall),
  readRuns(row, context) {
    const response = getResponse(row);
    const request = asObject(row.responses_create_params ?? row.request ?? row);
    const input = typeof request.input === 'string' ? [{ role: 'user', content: request.input }] : request.input;
    const task = asObject(request.metadata);
    const chat = readItems([...asObjects(input), ...asObjects(response.output)], context);
    const issueText = asString(task.problem_statement) ?? null;
    const run = chat.buildTrajectory({
      taskText: chat.taskText || (issueText ?? ''),
      issueText,
      goldPatch: asString(parseEmbeddedObject(task.instance_dict).patch) ?? null,
      setting: createSetting({
        harness: getNested(row, 'metadata', 'agent_info', 'name') ?? getNested(row, 'agent_ref', 'name'),
        model: response.model ?? request.model,
        benchmark: task.dataset_name,
      }),
      // If `input` replays earlier responses, `usage` covers only the last call.
      usage: asObjects(input).some(isCall) ? {} : parseOpenAiUsage(response.usage),
      ...extractRowMetadata(task),
      ...extractRowMetadata(row),
    });
    return [run];
  },
};
