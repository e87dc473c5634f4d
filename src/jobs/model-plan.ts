import { type JobRequest, modelOptions } from '../api/job-request.ts';
import { type CheckOptions, defaultCheckOptions } from '../judge/cascade.ts';
import { isModelJudgeKind, judgeKinds, type ModelJudgeKind } from '../judge/judge-kinds.ts';
import type { ModelJudge, ModelSettings } from '../judge/llm/model-judge.ts';
import { resolveBudgetLimit } from '../llm/budget.ts';
import { lookUpModel, type Price } from '../llm/prices.ts';
import { findProvider, getProviderId, type Providers } from '../llm/provider.ts';
import { paperFailureStage, terminalDiagnosis } from '../taxonomies/built-in.ts';
import type { Taxonomy } from '../taxonomies/taxonomy.ts';
import { InputError } from '../util/input-error.ts';
import { sanitizeText } from '../util/text.ts';

/** The configuration of a judge that calls a model, with defaults resolved. It is stored with the job. */
export interface ModelPlan {
  judge: ModelJudgeKind;
  model: string;
  /** See `getProviderId`. Absent in a job stored by version 1. */
  provider?: string;
  /** Taxonomies whose rater was stored without a provider and is bound to this one, so its hash omits `provider`. */
  providerlessTaxonomies?: string[];
  rater: string | undefined;
  settings: ModelSettings;
  check: CheckOptions;
  /** Pinned when the job starts, so that a new version of a taxonomy does not change the job's prompt. */
  taxonomies: Record<string, Taxonomy>;
  price: Price | null;
  cap: number;
  concurrency: number;
  rpm: number | undefined;
  timeoutMs: number;
  batch: boolean;
  /** `optional`: a preset's parameters, which may be dropped. `dropped`: the endpoint's error for each that was. */
  optional: string[];
  dropped: Record<string, string>;
  notes: string[];
}

export type InheritedPlanFields = Pick<ModelPlan, 'taxonomies' | 'dropped' | 'providerlessTaxonomies'>;

const paperPreset = {
  choices: { model: 'gpt-5.5', reasoning_effort: 'high', temperature: 0.6 },
  note: "The paper's prompts are not available, so the preset sets its model, parameters and inputs, and uses Turnmark's prompts",
};

/** Null for the rules. */
export async function buildModelPlan(
  originalRequest: JobRequest,
  providers: Providers,
  { taxonomies, dropped, providerlessTaxonomies }: InheritedPlanFields = { taxonomies: {}, dropped: {} },
): Promise<ModelPlan | null> {
  const presets = Object.entries(originalRequest.preset ? paperPreset.choices : {}).filter(
    ([key]) => originalRequest[key as keyof JobRequest] === undefined && !(key in dropped),
  );
  const request: JobRequest = { ...originalRequest, ...Object.fromEntries(presets) };
  const { model, judge = model ? 'llm' : 'rules' } = request;
  if (judge !== 'cascade' && request.min_agreement !== undefined) {
    throw new InputError(`min_agreement: it applies only to the cascade judge, and judge is "${judge}"`);
  }
  if (!isModelJudgeKind(judge)) {
    const modelOnlyOption = modelOptions
      .keyof()
      .options.find((key) => originalRequest[key] !== undefined && originalRequest[key] !== false);
    if (modelOnlyOption)
      throw new InputError(
        `${modelOnlyOption}: the ${judge} judge calls no model. Use the llm or cascade judge, with a model`,
      );
    return null;
  }
  if (!model) throw new InputError(`model: the ${judge} judge needs a model's name`);
  if (request.prompt_mode && !request.prompt) throw new InputError('prompt_mode: it requires `prompt`');

  const provider = findProvider(providers, model);
  const modelInfo = await lookUpModel(model, provider);
  const price = request.price ?? modelInfo.price;
  return {
    judge,
    model,
    provider: provider ? getProviderId(provider) : undefined,
    providerlessTaxonomies,
    rater: request.rater,
    settings: {
      model,
      api: request.api,
      temperature: request.temperature,
      topP: request.top_p,
      reasoningEffort: request.reasoning_effort,
      [request.prompt_mode === 'append' ? 'extraGuidance' : 'guidance']:
        request.prompt && sanitizeText(request.prompt).replaceAll('\r\n', '\n'),
      rationales: request.rationales,
      windowTokens: request.window ?? modelInfo.windowTokens ?? undefined,
      maxOutputTokens: request.max_output_tokens,
    },
    check: {
      minAgreement: request.min_agreement ?? defaultCheckOptions.minAgreement,
      checkShare: request.check_share ?? defaultCheckOptions.checkShare,
      seed: request.seed ?? defaultCheckOptions.seed,
    },
    taxonomies: { ...(request.preset && { [paperFailureStage.id]: paperFailureStage }), ...taxonomies },
    price,
    cap: resolveBudgetLimit(request, model, price),
    concurrency: request.concurrency ?? 16,
    rpm: request.rpm,
    timeoutMs: (request.timeout ?? (/high|max/.test(request.reasoning_effort ?? '') ? 900 : 300)) * 1000,
    batch: request.batch ?? false,
    optional: presets.map(([key]) => key).filter((key) => key !== 'model'),
    dropped,
    notes: [
      ...(originalRequest.preset ? [paperPreset.note] : []),
      ...Object.entries(dropped).map(
        ([key, reason]) => `The preset's ${key} was dropped, as the endpoint refused it (${reason})`,
      ),
    ],
  };
}

/** The first use of a taxonomy pins it in the plan. */
export function createPlannedJudge(plan: ModelPlan, current: Taxonomy): ModelJudge {
  const taxonomy = Object.hasOwn(plan.taxonomies, current.id) ? (plan.taxonomies[current.id] ?? current) : current;
  plan.taxonomies[taxonomy.id] = taxonomy;
  const provider = plan.providerlessTaxonomies?.includes(taxonomy.id) ? undefined : plan.provider;
  // The rules give no diagnosis, so a cascade has nothing to keep.
  const kind = taxonomy.id === terminalDiagnosis.id ? 'llm' : plan.judge;
  const judge = judgeKinds[kind].create(taxonomy, { ...plan, settings: { ...plan.settings, provider } });
  return { ...judge, name: plan.rater ?? judge.name.slice(0, 79) };
}

/** The judges of a stored plan, by taxonomy. Each keeps what it learns of the endpoint's limits. */
export function createPlannedJudgeLookup(plan: ModelPlan): (taxonomyId: string) => ModelJudge {
  const judges = new Map(
    Object.values(plan.taxonomies).map((taxonomy) => [taxonomy.id, createPlannedJudge(plan, taxonomy)]),
  );
  return (id) => {
    const judge = judges.get(id);
    if (!judge) throw new Error(`The job's plan lacks the taxonomy "${id}"`);
    return judge;
  };
}
