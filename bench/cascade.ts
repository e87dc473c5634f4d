// Simulates the cascade on 1,000 runs resampled from the reference runs, whose labels stand in for the model's answers.
// Counts the input tokens of the real requests, certification included. No model is called.
import { countBy, mean, range, sumBy } from 'es-toolkit';
import { createLlmJudge } from '../src/judge/llm/model-judge.ts';
import { createRulesJudge } from '../src/judge/rules/index.ts';
import { countRequestTokens, loadTokenCounter } from '../src/llm/tokens.ts';
import { certifyRules } from '../src/stats/rule-certification.ts';
import { createSeededRandom } from '../src/stats/sampling.ts';
import { terminalAction, turnPhase } from '../src/taxonomies/built-in.ts';
import type { Taxonomy } from '../src/taxonomies/taxonomy.ts';
import { isSmallRun } from './support/measure.ts';
import { loadReferenceRuns } from './support/reference.ts';

const runCount = 1_000;
const seedCount = isSmallRun ? 5 : 40;
const countTokens = await loadTokenCounter();
const formatPercent = (share: number): string => `${(100 * share).toFixed(1)}%`;

async function loadRuns(taxonomy: Taxonomy) {
  const [rules, llm] = [createRulesJudge(taxonomy), createLlmJudge(taxonomy, { model: 'any', windowTokens: 128_000 })];
  const { tuning, heldOut } = await loadReferenceRuns(taxonomy);
  return Promise.all(
    [...tuning, ...heldOut].map(async (run) => {
      const task = await llm.createTask(() => run);
      const units = (await rules.label(run)).map((verdict, index) => ({
        number: index + 1,
        rule: (verdict.status === 'labelled' && verdict.rule) || '',
        isWrong: verdict.status === 'labelled' && verdict.label !== run.labels[index],
      }));
      const tokensByUnits = new Map<string, Promise<number>>();
      const countByRule = (some: typeof units) =>
        new Map(Object.entries(countBy(some, ({ rule }) => rule)).filter(([rule]) => rule !== ''));
      return {
        harness: run.name.split('.')[0] ?? '',
        unitCount: units.length,
        unitsByRule: countByRule(units),
        errorsByRule: countByRule(units.filter(({ isWrong }) => isWrong)),
        countInputTokens(trustedRules: ReadonlySet<string>): Promise<number> {
          const numbers = units.filter(({ rule }) => !trustedRules.has(rule)).map(({ number }) => number);
          return tokensByUnits.getOrInsertComputed(numbers.join(), async () =>
            sumBy(numbers.length > 0 ? await task.buildRequests(numbers) : [], ({ request }) =>
              countRequestTokens(request, countTokens),
            ),
          );
        },
      };
    }),
  );
}

const rows: object[] = [];
for (const taxonomy of [turnPhase, terminalAction]) {
  const references = await loadRuns(taxonomy);
  const results: { tokenShare: number; agreement: number; sampledRuns: number }[] = [];
  for (const seed of range(1, seedCount + 1)) {
    const random = createSeededRandom(1_000 + seed);
    const runs = range(runCount).flatMap(() => references[Math.floor(random() * references.length)] ?? []);
    const trustedByRun = new Map<number, ReadonlySet<string>>();
    const { strata, sampledRuns } = await certifyRules(
      runs,
      { minAgreement: 0.95, seed },
      async (index, trustedRules) => {
        trustedByRun.set(index, trustedRules);
        return runs[index]?.errorsByRule ?? new Map();
      },
    );
    let [tokens, llmTokens, errors] = [0, 0, 0];
    for (const [index, run] of runs.entries()) {
      const certified = strata.filter(({ harness, certified }) => certified && harness === run.harness);
      const trustedRules = trustedByRun.get(index) ?? new Set(certified.map(({ rule }) => rule));
      tokens += await run.countInputTokens(trustedRules);
      llmTokens += await run.countInputTokens(new Set());
      errors += sumBy([...trustedRules], (rule) => run.errorsByRule.get(rule) ?? 0);
    }
    const agreement = 1 - errors / sumBy(runs, (run) => run.unitCount);
    results.push({ tokenShare: tokens / llmTokens, agreement, sampledRuns: sampledRuns.length });
  }
  rows.push({
    taxonomy: taxonomy.id,
    harnesses: new Set(references.map(({ harness }) => harness)).size,
    seeds: seedCount,
    'runs sampled whole': Math.round(mean(results.map(({ sampledRuns }) => sampledRuns))),
    'tokens of llm, mean': formatPercent(mean(results.map(({ tokenShare }) => tokenShare))),
    max: formatPercent(Math.max(...results.map(({ tokenShare }) => tokenShare))),
    'agreement, mean': formatPercent(mean(results.map(({ agreement }) => agreement))),
    min: formatPercent(Math.min(...results.map(({ agreement }) => agreement))),
  });
}
console.table(rows);
