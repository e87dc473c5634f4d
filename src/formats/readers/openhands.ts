import type { Turn, Usage } from '../../trajectory/model.ts';
import { isObject, type Json } from '../../util/json.ts';
import type { DocumentFormat, EventFormat, ReadContext } from '../format.ts';
import { asIdentifier, asNumber, asObject, asObjects, asString, extractText, getNested } from '../json-fields.ts';
import { createSetting, parseOutcomeValue, parseStopReason } from '../run-metadata.ts';
import { TranscriptBuilder } from '../transcript.ts';
import { createUsage, omitZeroUsage, parseOpenAiUsage, sumUsage } from '../usage.ts';

const ignoredEventPattern = /^(?:system|recall|null|change_agent_state|agent_state_changed|condens\w+)$/;

export const openHandsEvents: EventFormat = {
  name: 'OpenHands events',
  layout: 'events',
  matchesRecord: ({ action, observation, source, args, extras }) =>
    typeof source === 'string' &&
    ((typeof action === 'string' && isObject(args)) || (typeof observation === 'string' && isObject(extras))),
  readRuns(events, context) {
    const model = events.map((event) => getModelResponse(event).model).find(Boolean);
    return [
      readLegacyEvents(events, context).buildTrajectory({ setting: createSetting({ harness: 'openhands', model }) }),
    ];
  },
};

const getModelResponse = (event: Json) => asObject(getNested(event, 'tool_call_metadata', 'model_response'));

function readLegacyEvents(events: readonly Json[], context: ReadContext): TranscriptBuilder {
  const transcript = new TranscriptBuilder(context);
  for (const event of events) {
    // Every event of a response repeats all of its calls.
    context.audit.exclude([event.tool_call_metadata]);
    if (ignoredEventPattern.test(asString(event.action ?? event.observation) ?? '')) continue;
    // Resolver events are flat: arguments are top-level fields, and there is no `source`.
    const args = asObject(event.args ?? event);
    const source = event.source ?? (transcript.taskText === '' && event.action === 'message' ? 'user' : 'agent');
    if (typeof event.action !== 'string') {
      const extras = asObject(event.extras ?? event);
      const exitCode = asNumber(getNested(extras, 'metadata', 'exit_code') ?? extras.exit_code);
      if (event.observation) transcript.addResult(event.cause, extractText(event.content), exitCode);
      else transcript.skipRecord(event.type);
    } else if (source === 'agent') addAction(transcript, transcript.startTurn(getModelResponse(event).id), event, args);
    else if (event.action === 'message') transcript.addUserMessage(extractText(args.content));
  }
  return transcript;
}

function addAction(transcript: TranscriptBuilder, turn: Turn, event: Json, args: Json): void {
  const response = getModelResponse(event);
  const message = asObject(asObjects(response.choices)[0]?.message);
  const content = event.action === 'message' ? args.content : (message.content ?? args.thought);
  if (turn.thought === '') transcript.appendThought(turn, asString(message.reasoning_content), extractText(content));
  transcript.setUsage(turn, parseOpenAiUsage(response.usage));
  if (event.action === 'message') return;
  // Prefer the model's original call, if logged, to OpenHands' translation in `args`.
  const callId = getNested(event, 'tool_call_metadata', 'tool_call_id');
  const call = asObject(asObjects(message.tool_calls).find(({ id }) => id === callId)?.function);
  const { thought: _thought, action: _action, ...translated } = args;
  transcript.addCall(turn, event, {
    id: event.id,
    tool: call.name ?? event.action,
    args: call.arguments ?? translated,
  });
}

export const openHandsSdk: EventFormat = {
  name: 'OpenHands SDK',
  layout: 'events',
  matchesRecord: ({ kind, source }) =>
    typeof source === 'string' && /^(?:Action|Observation|Message|SystemPrompt)Event$/.test(asString(kind) ?? ''),
  readRuns(events, context) {
    const state = context.readReference('base_state.json') ?? {};
    const metrics = Object.values(asObject(getNested(state, 'stats', 'usage_to_metrics')));
    return [
      readSdkEvents(events, context).buildTrajectory({
        sessionId: asIdentifier(state.id) ?? null,
        setting: createSetting({ harness: 'openhands', model: getNested(state, 'agent', 'llm', 'model') }),
        stopReason: asString(state.execution_status) ?? null,
        usage: sumUsage(metrics.map(parseAccumulatedUsage)),
      }),
    ];
  },
};

function parseAccumulatedUsage(metrics: unknown): Usage {
  const { accumulated_token_usage, accumulated_cost } = asObject(metrics);
  const tokens = asObject(accumulated_token_usage);
  return omitZeroUsage(
    createUsage(tokens.prompt_tokens, tokens.completion_tokens, tokens.cache_read_tokens, accumulated_cost),
  );
}

function readSdkEvents(events: readonly Json[], context: ReadContext): TranscriptBuilder {
  const transcript = new TranscriptBuilder(context);
  for (const event of events) {
    if (event.kind === 'MessageEvent') {
      const { content, reasoning_content } = asObject(event.llm_message);
      if (event.source !== 'agent') transcript.addUserMessage(extractText(content));
      else
        transcript.appendThought(
          transcript.startTurn(event.llm_response_id),
          asString(reasoning_content),
          extractText(content),
        );
    } else if (event.kind === 'ActionEvent') {
      const turn = transcript.startTurn(event.llm_response_id);
      transcript.appendThought(turn, asString(event.reasoning_content), extractText(event.thought));
      const args = getNested(event, 'tool_call', 'arguments') ?? event.action;
      transcript.addCall(turn, event, { id: event.tool_call_id ?? event.id, tool: event.tool_name, args });
    } else if (['ObservationEvent', 'AgentErrorEvent', 'UserRejectObservation'].includes(asString(event.kind) ?? '')) {
      const { content, output, exit_code } = asObject(event.observation);
      const text = extractText(content ?? output ?? event.error ?? event.rejection_reason);
      transcript.addResult(event.tool_call_id ?? event.action_id, text, asNumber(exit_code));
    }
  }
  return transcript;
}

/** A row of `output.jsonl`, from the evaluation harness or from the issue resolver. */
export const openHandsOutput: DocumentFormat = {
  name: 'OpenHands output',
  layout: 'document',
  copyKeys: ['metadata', 'test_result'],
  matchesRecord: (row) => 'history' in row && ('test_result' in row || 'instruction' in row || 'git_patch' in row),
  readRuns(row, context) {
    // The oldest rows contain [action, observation] pairs.
    const events = asObjects(Array.isArray(row.history) ? row.history.flat() : []);
    const transcript = events.some((event) => openHandsSdk.matchesRecord(event))
      ? readSdkEvents(events, context)
      : readLegacyEvents(events, context);
    const instance = asObject(row.instance);
    const { llm_config, llm } = asObject(row.metadata);
    return [
      transcript.buildTrajectory({
        task: asIdentifier(row.instance_id) ?? null,
        taskText: transcript.taskText || extractText(row.instruction),
        setting: createSetting({ harness: 'openhands', model: getNested(llm_config ?? llm, 'model') }),
        // The resolver's `success` is a model's prediction, not a test outcome.
        outcome:
          parseOutcomeValue(getNested(row.report ?? getNested(row, 'test_result', 'report'), 'resolved')) ?? null,
        stopReason: parseStopReason(row.error) ?? 'completed',
        patch: asString(getNested(row, 'test_result', 'git_patch') ?? row.git_patch) ?? null,
        issueText: asString(instance.problem_statement) ?? null,
        goldPatch: asString(instance.patch) ?? null,
        usage: parseAccumulatedUsage(row.metrics),
      }),
    ];
  },
};
