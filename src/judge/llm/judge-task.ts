import type { ModelRequest } from '../../llm/types.ts';
import type { Verdict } from '../../taxonomies/verdict.ts';
import type { UnitAnswer } from './prompt.ts';
import type { RunView } from './view.ts';

/** The model's answer for a unit with the id of its call, or the error that prevented one. */
export type UnitResult = (UnitAnswer & { call: string }) | { unit: number; problem: string; call?: string };
export type UnitResults = ReadonlyMap<number, UnitResult>;

/** One model request and the units that it covers. */
export interface JudgeRequest {
  units: number[];
  request: ModelRequest;
  /** `limits.getVersion()` when the request was built. */
  limitsVersion: string;
  /** It reads one part of a run that exceeds the window. The run's own unit is requested in a later round. */
  isPart?: true;
}

/** What to ask about one run, given the results so far. It sends nothing, so requests can be live, batched or estimated. */
export interface TaskLogic {
  /** The units that the model must answer. */
  requiredUnits: number[];
  /** Omits units that cannot fit the window. `limit` is the maximum number of units in a request. */
  buildRequests(units: readonly number[], limit?: number, results?: UnitResults): Promise<JudgeRequest[]>;
  /** Units that became necessary because of an earlier answer. */
  getFollowUpUnits(results: UnitResults): number[];
  /** Returns an error if this run cannot have this answer. */
  validateAnswer(answer: UnitAnswer): string | undefined;
  /** One verdict per unit of the run. A required unit without a result is `failed`. */
  buildVerdicts(results: UnitResults): Verdict[];
}

export interface RequestBuilder {
  getWindowTokens(): number;
  /** Undefined if the request exceeds the window. */
  buildRequest(text: string, units: readonly number[]): Promise<JudgeRequest | undefined>;
}

export function toVerdict(result: UnitResult | undefined): Verdict {
  if (!result) return { status: 'failed', reason: 'The model has not been asked yet' };
  if ('problem' in result) return { status: 'failed', reason: result.problem, call: result.call };
  return { status: 'labelled', label: result.label, by: 'llm', reason: result.why, call: result.call };
}

/** Above this count, models omit and misnumber entries. */
const maxUnitsPerRequest = 64;

/**
 * One request per group, halving each group until it fits the window. A single unit is rendered shorter and shorter,
 * down to `minLengthRatio`, and is omitted if it still does not fit.
 */
export async function buildFittingRequests(
  builder: RequestBuilder,
  groups: readonly number[][],
  render: RunView['render'],
  minLengthRatio = 1,
): Promise<JudgeRequest[]> {
  async function buildForUnits(units: number[], lengthRatio = 1): Promise<JudgeRequest[]> {
    const request = await builder.buildRequest(render(units, lengthRatio), units);
    if (request) return [request];
    if (units.length > 1) return buildFittingRequests(builder, splitEvenly(units, 2), render, minLengthRatio);
    return lengthRatio > minLengthRatio ? buildForUnits(units, lengthRatio * 0.7) : [];
  }
  // One at a time, so that tokenizing the parts of a huge run yields to other requests between them.
  return (await Array.fromAsync(groups, (units) => buildForUnits(units))).flat();
}

function splitEvenly(units: readonly number[], partCount: number): number[][] {
  const getBoundary = (part: number): number => Math.round((units.length * part) / partCount);
  return Array.from({ length: partCount }, (_, part) => units.slice(getBoundary(part), getBoundary(part + 1)));
}

/** Distributes the units of `view` evenly over the fewest requests that fit the window. */
export function createUnitTaskLogic(builder: RequestBuilder, view: RunView): TaskLogic {
  const requiredUnits = Array.from({ length: view.unitCount }, (_, index) => index + 1);
  return {
    requiredUnits,
    buildRequests(units, limit = maxUnitsPerRequest) {
      const groups = splitEvenly(units, Math.ceil(units.length / limit));
      return buildFittingRequests(builder, groups, (some, lengthRatio) => view.render(some, lengthRatio), 1 / 4096);
    },
    getFollowUpUnits: () => [],
    validateAnswer: () => undefined,
    buildVerdicts: (results) => requiredUnits.map((unit) => toVerdict(results.get(unit))),
  };
}
