import type { Turn } from '../../trajectory/model.ts';
import { InputError } from '../../util/input-error.ts';
import type { Json } from '../../util/json.ts';
import { ChatTranscriptBuilder } from '../chat-transcript.ts';
import type { DocumentFormat, ReadContext } from '../format.ts';
import {
  asIdentifier,
  asNumber,
  asObject,
  asObjects,
  asString,
  extractText,
  getNested,
  omitUndefined,
} from '../json-fields.ts';
import { createSetting, findInstanceId } from '../run-metadata.ts';
import { createShellCall, parseFencedCommand, setTurnCalls } from '../text-actions.ts';
import { createUsage, omitZeroUsage, parseMessageUsage, parseOpenAiUsage } from '../usage.ts';
import { addResponseItems } from './responses.ts';

export const miniSweAgent: DocumentFormat = {
  name: 'mini-swe-agent',
  layout: 'document',
  matchesRecord: (document) => asString(document.trajectory_format)?.startsWith('mini-swe-agent') === true,
  readRuns(document, context) {
    if (!Array.isArray(document.messages)) throw new InputError('"messages" must be a list');
    const info = asObject(document.info);
    // One gateway prefixes model names with "@".
    const model = asString(getNested(info, 'config', 'model', 'model_name'))?.replace(/^@/, '');
    return [
      readMessages(asObjects(document.messages), context).buildTrajectory({
        task: asIdentifier(document.instance_id) ?? findInstanceId(context.path) ?? null,
        setting: createSetting({ harness: 'mini-swe-agent', model }),
        patch: extractPatch(info),
        stopReason: asString(info.exit_status) ?? null,
        context: omitUndefined({
          summaries: asNumber(getNested(info, 'context', 'n_compactions')),
          elisions: asNumber(getNested(info, 'context', 'n_truncations')),
        }),
        usage: omitZeroUsage(
          createUsage(undefined, undefined, undefined, getNested(info, 'model_stats', 'instance_cost')),
        ),
      }),
    ];
  },
};

/** After a crash, `submission` contains the error message instead of a patch. */
function extractPatch({ submission }: Json): string | null {
  const text = asString(submission);
  return text !== undefined && (text.trim() === '' || /^(?:diff --git|--- )/m.test(text)) ? text : null;
}

function readMessages(messages: Json[], context: ReadContext): ChatTranscriptBuilder {
  const chat = new ChatTranscriptBuilder(context);
  // `extra` repeats the endpoint's response, including responses that the harness rejected.
  context.audit.exclude(messages.map((message) => message.extra));
  const parsedActions = new Map<unknown, unknown>();
  for (const message of messages) {
    const extra = asObject(message.extra);
    if (extra.interrupt_type === 'FormatError' && message.role === 'user')
      parsedActions.set(addRejectedResponse(chat, extra), []);
    if (extra.compaction)
      chat.addUsageOutsideTurns(parseMessageUsage(asObject(getNested(extra, 'compaction', 'response'))));
    if (message.object === 'response') {
      const turn = chat.startTurn();
      addResponseItems(chat, asObjects(message.output), turn);
      chat.setUsage(turn, parseOpenAiUsage(message.usage));
    } else if (message.type === 'function_call_output') addResponseItems(chat, [message]);
    else chat.addMessage(message);
    if (message.role === 'assistant') parsedActions.set(chat.turns.at(-1), extra.actions);
  }
  for (const turn of chat.turns.filter(({ actions }) => actions.length === 0)) {
    // Version 2 records the actions that it parsed from the text; version 1 does not.
    const parsed = parsedActions.get(turn);
    const calls = asObjects(parsed).map((action) => createShellCall(extractText(action.command)));
    setTurnCalls(turn, parsed ? calls : parseFencedCommand(chat.responseTexts.get(turn) ?? ''));
  }
  return chat;
}

/** Since version 2, a response that the harness could not parse appears only in the `extra` of the error message. */
function addRejectedResponse(chat: ChatTranscriptBuilder, extra: Json): Turn {
  const response = asObject(extra.response);
  const messages = [asObjects(response.choices)[0]?.message, ...asObjects(response.output)];
  const text = extractText(messages.map((message) => getNested(message, 'content')));
  const turn = chat.startTurn();
  chat.appendThought(turn, text || asString(extra.model_response));
  chat.setUsage(turn, parseOpenAiUsage(response.usage, extra.cost));
  return turn;
}
