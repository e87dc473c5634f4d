import { maxAttemptsPerUnit } from '../judge/llm/model-judge.ts';
import { createTokenLimits } from '../judge/llm/token-limits.ts';
import { createBudget, createMemoryBudgetStore } from '../llm/budget.ts';
import { createModelClient } from '../llm/client.ts';
import { type Providers, requireProvider } from '../llm/provider.ts';
import type { ModelRequest, ModelResponse } from '../llm/types.ts';
import { InputError } from '../util/input-error.ts';
import type { ModelPlan } from './model-plan.ts';

interface SingleRequest<Item, Result> {
  /** What the model is asked for, as a plural noun for error messages. */
  subject: string;
  /** The request holds the longest prefix of `items` that fits the window. */
  items: readonly Item[];
  answerTokens: number;
  buildPrompt(items: readonly Item[]): Pick<ModelRequest, 'messages' | 'responseSchema'>;
  /** Returning undefined repeats the request. */
  parseResponse(response: ModelResponse, items: readonly Item[]): Result | undefined;
}

/** Sends requests that belong to no labelling job, within the budget `cap`. */
export function createSingleRequester(providers: Providers, plan: ModelPlan, cap = plan.cap, signal?: AbortSignal) {
  const { model, api, temperature, topP, reasoningEffort } = plan.settings;
  const budgetStore = createMemoryBudgetStore(cap);
  const budget = createBudget(budgetStore, plan.price);
  const client = createModelClient(requireProvider(providers, model), {
    timeoutMs: plan.timeoutMs,
    middlewares: [budget.middleware],
  });

  return {
    async send<Item, Result>(task: SingleRequest<Item, Result>): Promise<Result> {
      const limits = createTokenLimits({ ...plan.settings, answerTokens: task.answerTokens });
      let { items } = task;
      for (let attempt = 1; attempt <= maxAttemptsPerUnit;) {
        const parameters = { temperature, topP, reasoningEffort, maxOutputTokens: limits.computeOutputLimit(1) };
        const request: ModelRequest = { model, api, parameters, ...task.buildPrompt(items) };
        if (!(await limits.fitsWindow(request, 1))) {
          items = items.slice(0, Math.floor(items.length * 0.8));
          if (items.length >= 2) continue;
          throw new InputError(`window: ${limits.getWindowTokens()} tokens are too few to propose ${task.subject}`);
        }
        const result = await client.complete(request, signal);
        if (!result.ok) {
          if (result.failure.kind !== 'overflow') throw new InputError(`model: ${result.failure.message}`);
          await limits.recordOverflow(request, result.failure.windowTokens);
          continue;
        }
        attempt++;
        const { response } = result;
        limits.recordOutputTokens(response.usage?.outputTokens ?? 0, 1);
        if (await limits.detectTruncation(request, response.usage)) continue;
        const parsed = task.parseResponse(response, items);
        if (parsed !== undefined) return parsed;
      }
      throw new InputError(`model: "${model}" proposed no valid ${task.subject} in ${maxAttemptsPerUnit} responses`);
    },

    /** In the budget's unit, including calls without reported usage. */
    async readSpent(): Promise<number> {
      await budget.flushUsage();
      return budgetStore.total.spent + budgetStore.total.unconfirmed;
    },
  };
}

export type SingleRequester = ReturnType<typeof createSingleRequester>;
