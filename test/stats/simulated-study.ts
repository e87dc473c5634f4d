import { sum } from 'es-toolkit';
import { createSeededRandom, drawStratified } from '../../src/stats/sampling.ts';
import { computeLabelKappa } from '../support/kappa.ts';

export const labelCount = 5;

// Two settings of unequal size and behaviour, so that an equal draw from each is wrong without its weights.
const settings = [
  { runs: 300, mix: [0.5, 0.15, 0.1, 0.15, 0.1], difficulty: 0.8 },
  { runs: 100, mix: [0.2, 0.1, 0.3, 0.3, 0.1], difficulty: 1.6 },
];

function drawWeighted(random, weights) {
  let remaining = random() * sum(weights);
  return weights.findIndex((weight) => (remaining -= weight) < 0);
}

/** Runs differ in length, in their mix of labels, and above all in how often the judge errs on them. */
function simulateRun(random, setting, { errorRate, biased }) {
  const mix = setting.mix.map((share) => share * (0.2 - Math.log(1 - random())));
  const rate = Math.min(0.9, errorRate * setting.difficulty * -Math.log(1 - random()));
  const truth = Array.from({ length: 10 + Math.floor(random() * 50) }, () => drawWeighted(random, mix));
  const drawWrongLabel = (label) => (biased && label !== 0 ? 0 : (label + 1 + Math.floor(random() * 4)) % labelCount);
  const judge = truth.map((label) =>
    random() < rate * (biased && label === 0 ? 0.1 : 1) ? drawWrongLabel(label) : label,
  );
  const judged = Array(labelCount).fill(0);
  for (const label of judge) judged[label]++;
  return { truth, judge, judged };
}

/** Simulates a population of runs per setting, with its true κ and label shares. */
export function simulatePopulation(judge) {
  const random = createSeededRandom(1);
  const stock = settings.map((setting) =>
    Array.from({ length: setting.runs * 30 }, () => simulateRun(random, setting, judge)),
  );
  const [truth, judged] = ['truth', 'judge'].map((rater) => stock.flat().flatMap((run) => run[rater]));
  const shares = Array.from(
    { length: labelCount },
    (_, k) => truth.filter((label) => label === k).length / truth.length,
  );
  return { stock, shares, kappa: computeLabelKappa(truth, judged).kappa };
}

/** Samples a study from `population` and audits it. `people` holds a run's audited labels, or -1. */
export function auditStudy(random, population, design, size) {
  const strata = settings.map(({ runs }, index) =>
    Array.from({ length: runs }, () => {
      const run = population.stock[index][Math.floor(random() * population.stock[index].length)];
      return { ...run, people: null, weight: 0 };
    }),
  );
  const sizes = strata.map((runs) => (design === 'units' ? sum(runs.map((run) => run.truth.length)) : runs.length));
  drawStratified(random, sizes, size, 'equal').forEach(({ probability, members }, index) => {
    for (let member of members) {
      const runs = strata[index];
      const run = design === 'units' ? runs.find(({ truth }) => (member -= truth.length) < 0) : runs[member];
      run.weight = 1 / probability;
      run.people ??= design === 'units' ? run.truth.map(() => -1) : run.truth;
      if (design === 'units') run.people[member + run.truth.length] = run.truth.at(member);
    }
  });
  return strata.flat();
}
