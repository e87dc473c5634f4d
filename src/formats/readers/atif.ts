import { partition } from 'es-toolkit';
import type { Trajectory, Turn } from '../../trajectory/model.ts';
import { InputError } from '../../util/input-error.ts';
import { isObject, type Json } from '../../util/json.ts';
import type { DocumentFormat, EventFormat, ReadContext } from '../format.ts';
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
import { createLimitError, importLimits } from '../limits.ts';
import { createSetting, extractRowMetadata, extractRowSetting } from '../run-metadata.ts';
import { extractTaskColumns, parseExportedTestResults } from '../task-rows.ts';
import { findActionsInText } from '../text-actions.ts';
import { computeExportChecksum } from '../to-atif.ts';
import { normalizeRole, TranscriptBuilder } from '../transcript.ts';
import { createUsage } from '../usage.ts';

const getSchemaVersion = (document: Json) => asString(document.schema_version) ?? '';
const isAtif = (document: Json) => /^atif-v1\b|-converted-1\./i.test(getSchemaVersion(document));
/** Converters keep the original records in `extra`, and tool output may be structured. */
const copyKeys = ['extra', 'observation'];

export const atif: DocumentFormat = {
  name: 'ATIF',
  layout: 'document',
  isDerived: true,
  copyKeys,
  matchesRecord: isAtif,
  readRuns: (document, context) => [readAtif(document, context, 0)],
};

export const wrappedAtif: DocumentFormat = {
  name: 'wrapped ATIF',
  layout: 'document',
  copyKeys,
  matchesRecord: (document) => isAtif(asObject(document.trajectory)),
  readRuns: (document, context) => [
    { ...readAtif(asObject(document.trajectory), context, 0), ...extractRowMetadata(document) },
  ],
};

export const atifDraft: EventFormat = {
  name: 'ATIF v2',
  layout: 'events',
  matchesRecord: (event) => /^atif-v2/i.test(getSchemaVersion(event.type === 'meta' ? asObject(event.meta) : event)),
  readRuns() {
    throw new InputError('ATIF v2 is a draft and is not supported; write the run as ATIF v1');
  },
};

function readAtif(firstPart: Json, context: ReadContext, depth: number): Trajectory {
  if (depth > importLimits.subagentDepth)
    throw createLimitError('the nesting of its subagents', importLimits.subagentDepth, 'levels');
  const parts = loadContinuations(firstPart, context);
  const steps = parts.flatMap(validateSteps);
  if (depth > 0 || parts.length > 1) context.audit.addSource(parts);
  const extra = asObject(firstPart.extra);
  const isOwnExport = isObject(extra.turnmark);
  const agent = asObject(firstPart.agent);
  const model = agent.model_name ?? steps.find((step) => step.model_name)?.model_name;
  // The totals in the last part of a continued run cover all its parts.
  const totals = asObject(parts.at(-1)?.final_metrics);
  const usage = createUsage(
    totals.total_prompt_tokens,
    totals.total_completion_tokens,
    totals.total_cached_tokens,
    totals.total_cost_usd,
  );
  const [sidechain, main] = partition(steps, (step) => getNested(step, 'extra', 'is_sidechain') === true);
  const subagents = loadSubagents(parts, steps, context).map((child) => readAtif(child, context, depth + 1));
  const run = (isOwnExport ? readExportedSteps(steps, context) : readSteps(main, context)).buildTrajectory({
    sessionId:
      asIdentifier(firstPart.session_id) ?? (isOwnExport ? null : (asIdentifier(firstPart.trajectory_id) ?? null)),
    setting: createSetting({ ...(!isOwnExport && { harness: agent.name, model }), ...extractRowSetting(extra) }),
    usage,
    children: sidechain.length > 0 ? [...subagents, readSteps(sidechain, context).buildTrajectory()] : subagents,
    ...extractRowMetadata(extra),
    ...extractExtraMetadata(extra),
    ...(isOwnExport && omitUndefined({ task: asString(extra.task), trial: asString(extra.trial) })),
  });
  if (!isOwnExport) return run;
  const { id, seal } = asObject(extra.turnmark);
  return { ...run, usage, ...(typeof id === 'string' && seal === computeExportChecksum({ ...run, id }) && { id }) };
}

function validateSteps(document: Json): Json[] {
  const { steps } = document;
  if (!Array.isArray(steps)) throw new InputError('"steps" must be a list');
  const invalidIndex = steps.findIndex((step) => typeof asObject(step).source !== 'string');
  if (invalidIndex >= 0) throw new InputError(`step ${invalidIndex + 1} has no "source"`);
  return asObjects(steps);
}

function loadContinuations(firstPart: Json, context: ReadContext): Json[] {
  const parts = [firstPart];
  for (const part of parts) {
    const reference = asString(part.continued_trajectory_ref);
    const next = reference && context.readReference(reference);
    if (next) parts.push(next);
    else if (reference) context.addNote(`the run continues in ${reference}, which is not in this import`);
  }
  return parts;
}

function loadSubagents(parts: Json[], steps: Json[], context: ReadContext): Json[] {
  const embedded = parts.flatMap((part) => asObjects(part.subagent_trajectories));
  const embeddedIds = new Set(embedded.map((child) => child.trajectory_id));
  const referenced = steps
    .flatMap(getStepResults)
    .flatMap((result) => asObjects(result.subagent_trajectory_ref))
    .filter((reference) => !embeddedIds.has(reference.trajectory_id))
    .map((reference) => context.readReference(asString(reference.trajectory_path) ?? ''));
  return [...embedded, ...asObjects(referenced)];
}

function extractExtraMetadata(extra: Json): Partial<Trajectory> {
  const counts = asObject(extra.context);
  return omitUndefined({
    stopReason: asString(extra.stop_reason),
    issueText: asString(extra.issue_text),
    patch: asString(extra.patch),
    goldPatch: asString(extra.gold_patch),
    testPatch: asString(extra.test_patch),
    testResults: parseExportedTestResults(extra.test_results),
    taskColumns: isObject(extra.task_columns) ? extractTaskColumns(extra.task_columns) : undefined,
    context: omitUndefined({
      peakTokens: asNumber(counts.peak_tokens),
      elisions: asNumber(counts.elisions),
      recalls: asNumber(counts.recalls),
      summaries: asNumber(counts.summaries),
      modelCalls: asNumber(counts.model_calls),
    }),
  });
}

/** Reads `toAtif` output verbatim: its turns and actions were determined on the first import. */
function readExportedSteps(steps: Json[], context: ReadContext): TranscriptBuilder {
  const transcript = new TranscriptBuilder(context);
  context.audit.exclude(steps);
  transcript.taskText = extractText(steps.find((step) => step.source === 'user')?.message);
  for (const step of steps.filter(({ source }) => source === 'agent')) {
    const results = new Map(getStepResults(step).map((result) => [result.source_call_id, asString(result.content)]));
    const actions = asObjects(step.tool_calls).map((call) =>
      omitUndefined({
        tool: extractText(call.function_name),
        args: asObject(call.arguments),
        observation: results.get(call.tool_call_id) ?? null,
        exitCode: asNumber(getNested(call, 'extra', 'exit_code')),
      }),
    );
    const usage = step.metrics ? parseStepUsage(step) : undefined;
    const turn: Turn = { thought: extractText(step.message), actions, observation: results.get(undefined), usage };
    Object.assign(transcript.startTurn(), omitUndefined(turn));
  }
  return transcript;
}

function getStepResults(step: Json): Json[] {
  return asObjects(getNested(step, 'observation', 'results'));
}

function parseStepUsage(step: Json) {
  const metrics = asObject(step.metrics);
  return createUsage(metrics.prompt_tokens, metrics.completion_tokens, metrics.cached_tokens, metrics.cost_usd);
}

/** Builds turns from the steps of a third-party ATIF file. */
function readSteps(steps: readonly Json[], context: ReadContext): TranscriptBuilder {
  const transcript = new TranscriptBuilder(context);
  const responseTexts = new Map<Turn, string>();
  let previous: Json = {};
  for (const rawStep of steps) {
    const source = normalizeRole(rawStep.source).replace(/^assistant$/, 'agent');
    const step: Json = { ...rawStep, source };
    if (step.source === 'user' && !(step.is_copied_context && transcript.turns.length > 0))
      transcript.addUserMessage(extractText(step.message));
    if (!['user', 'agent', 'system'].includes(source)) transcript.skipRecord(source);
    if (step.is_copied_context) {
      context.audit.exclude([rawStep]);
      continue;
    }
    if (step.source === 'agent') {
      const sameResponse = continuesResponse(step, previous) ? transcript.turns.at(-1) : undefined;
      const turn = sameResponse ?? transcript.startTurn();
      const responseText = isSyntheticMessage(step) ? '' : extractText(step.message);
      transcript.appendThought(turn, sameResponse ? undefined : asString(step.reasoning_content), responseText);
      transcript.setUsage(turn, parseStepUsage(step));
      responseTexts.set(turn, responseText);
      addCalls(transcript, turn, step);
    } else if (transcript.turns.length > 0) {
      for (const result of getStepResults(step)) transcript.addUserMessage(extractText(result.content));
    }
    previous = step;
  }
  if (isFromClaudeCode(previous)) transcript.dropEmptyResponses();
  findActionsInText(transcript.turns, responseTexts);
  return transcript;
}

const isFromClaudeCode = (step: Json) => getNested(step, 'extra', 'is_sidechain') !== undefined;

/** Harbor's Claude Code converter emits one step per call, with a generated message. */
function isSyntheticMessage(step: Json): boolean {
  const [call] = asObjects(step.tool_calls);
  return (
    call !== undefined &&
    step.message === `Executed ${asIdentifier(call.function_name)} ${asIdentifier(call.tool_call_id)}`
  );
}

/** Only the first step of a split response carries its metrics. */
function continuesResponse(step: Json, previous: Json): boolean {
  const isSplit = isSyntheticMessage(step) || isFromClaudeCode(step);
  return isSplit && previous.source === 'agent' && Object.keys(parseStepUsage(step)).length === 0;
}

function addCalls(transcript: TranscriptBuilder, turn: Turn, step: Json): void {
  const calls = asObjects(step.tool_calls);
  for (const call of calls) {
    const tool = call.function_name ?? call.tool_name;
    // A call without a name is in another layout, unless the model itself omitted the name.
    if (tool !== undefined || 'arguments' in call)
      transcript.addCall(turn, call, { id: call.tool_call_id, tool, args: call.arguments });
  }
  const results = getStepResults(step).filter((result) => result.content !== undefined && result.content !== null);
  const hasResultPerCall = results.length === calls.length;
  const sharesTerminal = calls.some((call) => call.function_name === 'bash_command');
  for (const result of results) {
    const text = extractText(result.content);
    // Terminus returns one screen capture for all keystrokes of a turn, regardless of `source_call_id`.
    if (!hasResultPerCall && (sharesTerminal || asIdentifier(result.source_call_id) === undefined))
      transcript.addUserMessage(text);
    else transcript.addResult(result.source_call_id, text, asNumber(getNested(result, 'extra', 'exit_code')));
  }
}
