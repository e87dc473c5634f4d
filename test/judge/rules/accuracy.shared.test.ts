import { expect, test } from 'vitest';
import { loadReferenceRuns, scoreRules } from '../../../bench/support/reference.ts';
import { failureStage, terminalAction, turnPhase } from '../../../src/taxonomies/built-in.ts';

const targets = [
  { taxonomy: turnPhase, kappa: 0.93, sureShare: 0.6, sureRaw: 0.97 },
  { taxonomy: terminalAction, kappa: 0.85, sureShare: 0.5, sureRaw: 0.95 },
];

test.each(targets.flatMap((target) => ['tuning', 'heldOut'].map((part) => ({ ...target, part }))))(
  '$taxonomy.id meets its targets on the $part runs',
  async ({ taxonomy, part, kappa, sureShare, sureRaw }) => {
    const score = await scoreRules(taxonomy, (await loadReferenceRuns(taxonomy))[part]);
    expect(score.units).toBeGreaterThan(200);
    expect(score.kappa).toBeGreaterThanOrEqual(kappa);
    expect(score.sureShare).toBeGreaterThanOrEqual(sureShare);
    expect(score.sureRaw).toBeGreaterThanOrEqual(sureRaw);
  },
);

test('failure-stage meets its κ target on each half, and its target for sure stages on all runs', async () => {
  const { tuning, heldOut } = await loadReferenceRuns(failureStage);
  for (const runs of [tuning, heldOut])
    expect((await scoreRules(failureStage, runs)).kappa).toBeGreaterThanOrEqual(0.6);
  // One half has too few sure stages to estimate a share of 90%.
  const score = await scoreRules(failureStage, [...tuning, ...heldOut]);
  expect(score.units).toBe(58);
  expect(score.sureShare).toBeGreaterThanOrEqual(0.3);
  expect(score.sureRaw).toBeGreaterThanOrEqual(0.9);
});
