import type { JobRequest } from '../api/job-request.ts';
import type { Taxonomy } from '../taxonomies/taxonomy.ts';
import { type CheckOptions, createCascadeJudge } from './cascade.ts';
import type { Judge } from './judge.ts';
import { createLlmJudge, type ModelJudge, type ModelSettings } from './llm/model-judge.ts';
import { createRulesJudge } from './rules/index.ts';

export type JudgeKind = NonNullable<JobRequest['judge']>;

export interface ModelJudgeOptions {
  settings: ModelSettings;
  check: CheckOptions;
}

type JudgeDefinition =
  | { callsModel: false; create(taxonomy: Taxonomy): Judge }
  | { callsModel: true; create(taxonomy: Taxonomy, options: ModelJudgeOptions): ModelJudge };

/** A job stores its judge's key. `callsModel` selects its queue, and whether it has a budget. */
export const judgeKinds = {
  rules: { callsModel: false, create: createRulesJudge },
  llm: { callsModel: true, create: (taxonomy, { settings }) => createLlmJudge(taxonomy, settings) },
  cascade: {
    callsModel: true,
    create: (taxonomy, { settings, check }) =>
      createCascadeJudge(createRulesJudge(taxonomy), createLlmJudge(taxonomy, settings), check),
  },
} as const satisfies Record<JudgeKind, JudgeDefinition>;

export type ModelJudgeKind = {
  [Kind in JudgeKind]: (typeof judgeKinds)[Kind]['callsModel'] extends true ? Kind : never;
}[JudgeKind];
export type LocalJudgeKind = Exclude<JudgeKind, ModelJudgeKind>;

export const isModelJudgeKind = (kind: JudgeKind): kind is ModelJudgeKind => judgeKinds[kind].callsModel;

const allKinds = Object.keys(judgeKinds) as JudgeKind[];
export const modelJudgeKinds = allKinds.filter(isModelJudgeKind);
export const localJudgeKinds = allKinds.filter((kind): kind is LocalJudgeKind => !isModelJudgeKind(kind));
