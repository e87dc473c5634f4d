import type { Verdict } from '../taxonomies/verdict.ts';
import type { Judge, JudgeInput } from './judge.ts';
import { hashParts, type JudgeTask, type ModelJudge } from './llm/model-judge.ts';
import type { RenderedSteps } from './llm/view.ts';

export interface CheckOptions {
  /** The share of all units on which the final labels must agree with the model. */
  minAgreement: number;
  /** The share of trusted rules' units that the model labels too, beyond what certification needs. */
  checkShare: number;
  seed: number;
}

export const defaultCheckOptions: CheckOptions = { minAgreement: 0.95, checkShare: 0, seed: 1 };

export interface CascadeJudge extends ModelJudge {
  rules: Judge;
  /** `trustedRules` holds the ids of the rules that are certified for this run. By default there are none. */
  createTask(
    readInput: () => JudgeInput,
    renderedSteps?: RenderedSteps,
    trustedRules?: ReadonlySet<string>,
  ): Promise<JudgeTask>;
}

export const isCascadeJudge = (judge: ModelJudge): judge is CascadeJudge => 'rules' in judge;

/** Keeps the labels of trusted rules, and asks the model for the rest. A unit that the model fails on stays missing. */
export function createCascadeJudge(rules: Judge, llm: ModelJudge, options: CheckOptions): CascadeJudge {
  const { minAgreement, checkShare, seed } = options;
  return {
    ...llm,
    rules,
    name: llm.name.replace(/^llm/, 'cascade'),
    config: { ...llm.config, judge: 'cascade', rules: rules.config, minAgreement, checkShare, seed },

    async createTask(readInput, renderedSteps, trustedRules) {
      const [ruleVerdicts, task] = await Promise.all([
        rules.label(readInput()),
        llm.createTask(readInput, renderedSteps),
      ]);
      const isTrusted = (verdict: Verdict | undefined): boolean =>
        verdict?.status === 'labelled' && trustedRules?.has(verdict.rule ?? '') === true;
      const isChecked = (unit: number): boolean =>
        checkShare > 0 &&
        Number.parseInt(hashParts(task.key, `${seed}`, `${unit}`).slice(0, 8), 16) / 2 ** 32 < checkShare;
      return {
        ...task,
        // Requests contain fewer units here, so their answers are cached separately from the llm judge's.
        key: `cascade-${task.key}`,
        requiredUnits: task.requiredUnits.filter((unit) => !isTrusted(ruleVerdicts[unit - 1]) || isChecked(unit)),
        buildVerdicts: (results) =>
          task.buildVerdicts(results).map((modelVerdict, index) => {
            const ruleVerdict = ruleVerdicts[index];
            if (ruleVerdict?.status !== 'labelled') return modelVerdict;
            if (modelVerdict.status !== 'labelled') return isTrusted(ruleVerdict) ? ruleVerdict : modelVerdict;
            const { rule, label, sure } = ruleVerdict;
            return { ...modelVerdict, rule_verdict: { rule, label, sure } };
          }),
      };
    },
  };
}
