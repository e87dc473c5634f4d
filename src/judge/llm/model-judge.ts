import { createHash } from 'node:crypto';
import { isFatalFailure } from '../../llm/failures.ts';
import type { ModelFailure, ModelParameters, ModelRequest, ModelResponse, ModelResult } from '../../llm/types.ts';
import { terminalDiagnosis } from '../../taxonomies/built-in.ts';
import type { Taxonomy } from '../../taxonomies/taxonomy.ts';
import type { Verdict } from '../../taxonomies/verdict.ts';
import { InputError } from '../../util/input-error.ts';
import type { Judge, JudgeInput } from '../judge.ts';
import {
  createUnitTaskLogic,
  type JudgeRequest,
  type RequestBuilder,
  type TaskLogic,
  type UnitResult,
  type UnitResults,
} from './judge-task.ts';
import {
  buildResponseSchema,
  buildSystemPrompt,
  getPromptStyle,
  type ParsedResponse,
  type PromptOptions,
  type PromptStyle,
  parseJudgeResponse,
  type UnitAnswer,
} from './prompt.ts';
import { buildFailureDocument, buildFullDocument, joinSections } from './run-document.ts';
import { createRunTaskLogic } from './run-task.ts';
import { createTokenLimits, type TokenLimitOptions, type TokenLimits } from './token-limits.ts';
import { createPaperView, createStepView, type RenderedSteps, renderSteps } from './view.ts';

export type { JudgeRequest, UnitResult };

export interface ModelSettings extends PromptOptions, TokenLimitOptions, ModelParameters {
  api?: ModelRequest['api'];
  /** Two servers may give one name to different models. */
  provider?: string;
}

/** One run prepared for a model judge. */
export interface JudgeTask extends TaskLogic {
  /** Cache key: equal whenever the same judge configuration sees the same text. */
  key: string;
}

export interface ModelJudge extends Omit<Judge, 'label'> {
  limits: TokenLimits;
  style: PromptStyle;
  /**
   * The task retains `readInput`, not the steps, as hundreds are in memory. `renderedSteps` skips rendering in the
   * `compact-steps` style. In the `full-run` style, the input must have untruncated observations.
   */
  createTask: (readInput: () => JudgeInput, renderedSteps?: RenderedSteps) => Promise<JudgeTask>;
  parseResponse(units: readonly number[], response: ModelResponse): ParsedResponse;
  /** Throws if the system prompt and the output limit leave no tokens for a run. */
  assertPromptFits(): Promise<void>;
}

export const hashParts = (...parts: string[]): string => createHash('sha256').update(parts.join('\0')).digest('hex');

/** Increment when a view changes without a change to the system prompt: it is part of the rater's identity. */
const viewVersion = 1;
/** Output tokens for one answer about a whole run, with its reason and quotations. */
const runAnswerTokens = 500;

export function createLlmJudge(taxonomy: Taxonomy, settings: ModelSettings): ModelJudge {
  const { model, api = 'chat', temperature, topP, reasoningEffort } = settings;
  const style = getPromptStyle(taxonomy);
  // A request about a whole run has one answer, however many parts of the run it covers.
  const hasOneAnswer = taxonomy.unit === 'run' && style !== 'paper';
  const prompt = buildSystemPrompt(taxonomy, settings);
  const schema = buildResponseSchema(taxonomy, settings);
  const limits = createTokenLimits({ ...settings, ...(hasOneAnswer && { answerTokens: runAnswerTokens }) });
  // Token limits are excluded: they only change how units are split into requests, and adapt during a job.
  const config = {
    judge: 'llm',
    model,
    api,
    parameters: { temperature, topP, reasoningEffort },
    prompt,
    viewVersion,
    ...(settings.provider && { provider: settings.provider }),
  };
  const configText = JSON.stringify(config);

  const builder: RequestBuilder = {
    getWindowTokens: limits.getWindowTokens,
    async buildRequest(text, units) {
      const answeredUnits = hasOneAnswer ? [1] : units;
      const limitsVersion = limits.getVersion();
      const request: ModelRequest = {
        model,
        api,
        messages: [
          { role: 'system', content: prompt },
          { role: 'user', content: text },
        ],
        responseSchema: limits.usesKeyedSchema() ? buildResponseSchema(taxonomy, settings, answeredUnits) : schema,
        parameters: { ...config.parameters, maxOutputTokens: limits.computeOutputLimit(answeredUnits.length) },
        cacheAfter: [0],
      };
      const fits = await limits.fitsWindow(request, answeredUnits.length);
      return fits ? { units: [...units], request, limitsVersion } : undefined;
    },
  };

  function createLogic(readInput: () => JudgeInput, renderedSteps?: RenderedSteps): [TaskLogic, fullText: string] {
    const { unit } = taxonomy;
    if (!hasOneAnswer) {
      const isDetailed = style === 'detailed-steps';
      const view =
        unit === 'run'
          ? createPaperView(readInput())
          : createStepView(
              unit,
              (!isDetailed && renderedSteps) || renderSteps(unit, readInput(), isDetailed),
              readInput,
            );
      return [createUnitTaskLogic(builder, view), view.fullText];
    }
    const readDocument = () =>
      style === 'full-run'
        ? buildFullDocument(taxonomy, readInput())
        : buildFailureDocument(readInput(), taxonomy.id === terminalDiagnosis.id);
    const { sections, turnCount } = readDocument();
    return [createRunTaskLogic(taxonomy, builder, readDocument, turnCount), joinSections(sections)];
  }

  function describeInputs({ evidence, outcome }: JudgeInput) {
    const { include = [] } = taxonomy;
    const expectsGoldPatch =
      style === 'full-run' ? include.includes('gold_patch') : taxonomy.id !== terminalDiagnosis.id;
    return {
      withoutGoldPatch: expectsGoldPatch && !evidence?.goldPatch,
      outcome: include.includes('outcome') ? (outcome ?? 'unknown') : undefined,
    };
  }

  return {
    taxonomy,
    name: `llm:${model}`,
    config,
    limits,
    style,

    parseResponse(units, response) {
      if (!hasOneAnswer) return parseJudgeResponse(taxonomy, units, response);
      const { answers, problem } = parseJudgeResponse(taxonomy, [1], response);
      const expandAnswer = (answer: UnitAnswer): UnitAnswer[] =>
        units.map((unit, index) => (index === 0 ? { ...answer, unit } : { unit, label: '', isContinuation: true }));
      return { answers: answers.flatMap(expandAnswer), problem };
    },

    async createTask(readInput, renderedSteps) {
      const [logic, fullText] = createLogic(readInput, renderedSteps);
      const key = hashParts(configText, fullText).slice(0, 32);
      const inputFacts = taxonomy.unit === 'run' && describeInputs(readInput());
      if (!inputFacts) return { ...logic, key };
      const { withoutGoldPatch, outcome } = inputFacts;
      const annotate = (verdict: Verdict): Verdict =>
        verdict.status === 'labelled'
          ? {
              ...verdict,
              ...(withoutGoldPatch && { withoutGoldPatch }),
              ...(outcome && { details: { ...verdict.details, outcome } }),
            }
          : verdict;
      return { ...logic, key, buildVerdicts: (results) => logic.buildVerdicts(results).map(annotate) };
    },

    async assertPromptFits() {
      if (await builder.buildRequest('word '.repeat(hasOneAnswer ? 600 : 300), [1])) return;
      throw new InputError(
        `window: the instructions and the response leave no tokens for a run within ${limits.getWindowTokens()} tokens. ` +
          "Give the model's real window with --window, or shorten the prompt",
      );
    },
  };
}

/** Result of one judge request. Every call with a response has an id, even if the response is unusable. */
export type JudgeCallResult =
  | (ParsedResponse & { call: string; finish: ModelResponse['finish']; truncated?: true; failure?: undefined })
  | { call?: undefined; failure: ModelFailure };

export type SendJudgeRequest = (judgeRequest: JudgeRequest) => Promise<JudgeCallResult>;

/** Result for a queued request whose token limits changed before it was sent. It is rebuilt at no cost. */
export const staleRequestResult: JudgeCallResult = {
  failure: { kind: 'overflow', message: 'The limits have changed' },
};

export const maxAttemptsPerUnit = 5;
export const unitTooLargeMessage = "It does not fit the model's context window";

/** Parses `result` and updates `judge.limits` from it. */
export async function processJudgeResponse(
  judge: ModelJudge,
  { units, request }: Pick<JudgeRequest, 'units' | 'request'>,
  result: ModelResult,
): Promise<JudgeCallResult> {
  if (!result.ok) {
    if (result.failure.kind === 'overflow') await judge.limits.recordOverflow(request, result.failure.windowTokens);
    return { failure: result.failure };
  }
  const { finish, usage } = result.response;
  const call = crypto.randomUUID();
  const truncation = await judge.limits.detectTruncation(request, usage);
  if (truncation) {
    const problem = `The endpoint read only ${truncation.readTokens} of about ${truncation.sentTokens} input tokens`;
    return { call, finish: 'length', answers: [], problem, truncated: true };
  }
  const outputLimit = request.parameters.maxOutputTokens ?? 0;
  judge.limits.recordOutputTokens(usage?.outputTokens ?? (finish === 'length' ? outputLimit : 0), units.length);
  const parsed = judge.parseResponse(units, result.response);
  if (finish === 'stop') judge.limits.recordCoverage(parsed.answers.length, units.length);
  return { call, finish, ...parsed };
}

/** The units to request next. Empty when the task has finished. */
export function getUnansweredUnits(task: JudgeTask, results: UnitResults): number[] {
  return [...task.requiredUnits.filter((unit) => !results.has(unit)), ...task.getFollowUpUnits(results)];
}

/** Adds the valid `answers` of `call` to `results`, and returns the error of an invalid one. The first answer stands. */
export function addAnswers(
  task: JudgeTask,
  results: Map<number, UnitResult>,
  answers: readonly UnitAnswer[],
  call: string,
): string | undefined {
  let firstError: string | undefined;
  for (const answer of answers) {
    const error = task.validateAnswer(answer);
    firstError ??= error;
    if (!error && !results.has(answer.unit)) results.set(answer.unit, { ...answer, call });
  }
  return firstError;
}

/** Builds the next requests for `units`, and records in `results` the failure of each unit that cannot fit. */
export async function buildNextRequests(
  task: JudgeTask,
  results: Map<number, UnitResult>,
  units: readonly number[],
  limit?: number,
): Promise<JudgeRequest[]> {
  if (units.length === 0) return [];
  const requests = await task.buildRequests(units, limit, results);
  if (requests.some(({ isPart }) => isPart)) return requests;
  const includedUnits = new Set(requests.flatMap((judgeRequest) => judgeRequest.units));
  for (const unit of units) if (!includedUnits.has(unit)) results.set(unit, { unit, problem: unitTooLargeMessage });
  return requests;
}

/**
 * Sends requests until each required unit has an entry in `results`, retrying only units without a valid answer.
 * After an abort or a fatal failure, the remaining units get no entry and stay pending.
 */
export async function labelPendingUnits(
  task: JudgeTask,
  results: Map<number, UnitResult>,
  sendRequest: SendJudgeRequest,
): Promise<void> {
  let isStopped = false;

  function markFailed(units: readonly number[], problem: string, call?: string): void {
    for (const unit of units) results.set(unit, { unit, problem, call });
  }

  async function requestUnits(units: number[], attempt: number, limit?: number): Promise<void> {
    const requests = await buildNextRequests(task, results, units, limit);
    await Promise.all(requests.map((judgeRequest) => sendWithRetries(judgeRequest, attempt)));
  }

  async function sendWithRetries(judgeRequest: JudgeRequest, attempt: number): Promise<void> {
    const { units } = judgeRequest;
    const half = Math.ceil(units.length / 2);
    const callResult = await sendRequest(judgeRequest);
    const { failure } = callResult;
    if (failure && (failure.kind === 'aborted' || isFatalFailure(failure))) {
      isStopped = true;
      return;
    }
    // The window shrinks on each overflow, so this recursion terminates.
    if (failure?.kind === 'overflow') return requestUnits(units, attempt);
    if (callResult.call === undefined) {
      // Bisection isolates the unit that triggers the content filter.
      if (callResult.failure.filtered && units.length > 1) return requestUnits(units, attempt, half);
      return markFailed(units, callResult.failure.message);
    }

    const problem = addAnswers(task, results, callResult.answers, callResult.call) ?? callResult.problem;
    const pendingUnits = units.filter((unit) => !results.has(unit));
    if (attempt >= maxAttemptsPerUnit) {
      return markFailed(pendingUnits, `${problem} (asked ${attempt} times)`, callResult.call);
    }
    const shouldSplit = callResult.truncated ?? (callResult.finish !== 'stop' && attempt === 2);
    await requestUnits(pendingUnits, attempt + 1, shouldSplit ? half : undefined);
  }

  // Each round adds results: answers, failures, or the notes on the parts of a run.
  for (;;) {
    const units = getUnansweredUnits(task, results);
    if (isStopped || units.length === 0) return;
    await requestUnits(units, 1);
  }
}
