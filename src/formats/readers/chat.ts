import type { Trajectory } from '../../trajectory/model.ts';
import { type Json, parseJson } from '../../util/json.ts';
import { isChatMessage, readChat } from '../chat-transcript.ts';
import type { DocumentFormat, EventFormat } from '../format.ts';
import { asObject, asObjects, asString, getNested, omitUndefined } from '../json-fields.ts';
import { createSetting, extractRowMetadata, extractRowSetting, parseOutcomeValue } from '../run-metadata.ts';

const name = 'chat messages';

export const chatMessages: EventFormat = {
  name,
  layout: 'events',
  isDerived: true,
  copyKeys: ['extra'],
  matchesRecord: isChatMessage,
  readRuns: (messages, context) => [
    readChat(messages, context).buildTrajectory({ setting: createSetting(detectSetting(messages)) }),
  ],
};

/** A request body, a completion log, a Goose export, or a row of a Hugging Face trajectory dataset. */
export const chatDocument: DocumentFormat = {
  name,
  layout: 'document',
  isDerived: true,
  copyKeys: ['extra', 'metadata', 'fncall_messages', 'fncall_response'],
  matchesRecord: (document) => extractMessages(document).some(isChatMessage),
  readRuns(document, context) {
    const response = asObject(document.response);
    const [firstChoice, ...otherChoices] = asObjects(response.choices);
    const lastMessage = firstChoice?.message ?? response;
    // A completion log stores the last response outside `messages`, with the usage of that call only.
    const messages = [
      ...extractMessages(document),
      ...(getNested(lastMessage, 'role') ? [{ ...asObject(lastMessage), usage: response.usage }] : []),
    ];
    context.audit.addSource(messages);
    context.audit.exclude(otherChoices);
    const chat = readChat(messages, context);
    const model = asString(document.model) ?? asString(document.model_name) ?? asString(response.model);
    const run = chat.buildTrajectory({
      ...extractDatasetColumns(document),
      ...extractRowMetadata(document),
      setting: createSetting({
        ...detectSetting(messages),
        ...omitUndefined({ model }),
        ...extractRowSetting(document),
      }),
    });
    const hasPartialUsage = response.usage !== undefined && chat.turns.some((turn) => !turn.usage);
    return [hasPartialUsage ? { ...run, usage: {} } : run];
  },
};

/** Dataset rows often encode the array as a JSON string. */
function extractMessages(document: Json): Json[] {
  const { messages, request, trajectory, conversations, conversation, contents } = document;
  const list = messages ?? getNested(request, 'messages') ?? trajectory ?? conversations ?? conversation ?? contents;
  return asObjects(typeof list === 'string' ? parseJson(list) : list);
}

function detectSetting(messages: readonly Json[]): Json {
  const isGoose = messages.some(({ content }) => asObjects(content).some(({ type }) => type === 'toolRequest'));
  return {
    harness: isGoose ? 'goose' : undefined,
    model: messages.find((message) => typeof message.model === 'string')?.model,
  };
}

/** Column names of published trajectory datasets. */
function extractDatasetColumns(row: Json): Partial<Trajectory> {
  const patch = asString(row.patch);
  const agentPatch = asString(row.model_patch ?? row.generated_patch ?? row.output_patch ?? row.pred_patch);
  // Next to another patch column or to the task's tests, `patch` is the gold patch, as in SWE-bench.
  const isGold = agentPatch !== undefined || 'test_patch' in row || 'FAIL_TO_PASS' in row;
  return omitUndefined({
    patch: isGold ? agentPatch : patch,
    goldPatch: isGold ? patch : undefined,
    issueText: asString(row.problem_statement),
    // A `target` that is not a boolean is a reference answer.
    outcome: parseOutcomeValue(row.verified ?? (typeof row.target === 'boolean' ? row.target : undefined)),
  });
}
