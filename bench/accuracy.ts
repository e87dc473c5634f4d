// Measures the rules judge's agreement with the labelled runs in ../shared/data, and its throughput.

import { createRulesJudge } from '../src/judge/rules/index.ts';
import { failureStage, terminalAction, turnPhase } from '../src/taxonomies/built-in.ts';
import { truncateObservations } from '../src/trajectory/outline.ts';
import { isSmallRun } from './support/measure.ts';
import { type LabelledRun, loadPublishedRuns, loadReferenceRuns, scoreRules } from './support/reference.ts';

const formatPercent = (share: number | null) => (share === null ? 'none' : `${(share * 100).toFixed(1)}%`);

async function buildScoreRow(runs: LabelledRun[], taxonomy = turnPhase) {
  const { units, kappa, raw, sureShare, sureRaw } = await scoreRules(taxonomy, runs);
  return {
    runs: runs.length,
    units,
    κ: kappa?.toFixed(3),
    raw: formatPercent(raw),
    sure: formatPercent(sureShare),
    'raw when sure': formatPercent(sureRaw),
  };
}

async function printReferenceAgreement() {
  const table: Record<string, object> = {};
  for (const taxonomy of [turnPhase, terminalAction, failureStage]) {
    const { tuning, heldOut } = await loadReferenceRuns(taxonomy);
    table[`${taxonomy.id}, tuning`] = await buildScoreRow(tuning, taxonomy);
    table[`${taxonomy.id}, held out`] = await buildScoreRow(heldOut, taxonomy);
    table[`${taxonomy.id}, all`] = await buildScoreRow([...tuning, ...heldOut], taxonomy);
  }
  console.log('Model-labelled reference runs');
  console.table(table);
}

async function printPublishedAgreement() {
  const runs = loadPublishedRuns().map((run) => ({ ...run, turns: truncateObservations(run.turns).turns }));
  const table: Record<string, object> = {};
  for (const mapping of ['A', 'B', 'C'] as const) {
    table[`mapping ${mapping}`] = await buildScoreRow(runs.map((run) => ({ ...run, labels: run.getLabels(mapping) })));
  }
  console.log("Bouzenia and Pradel's published labels");
  console.table(table);
}

async function printThroughput() {
  for (const taxonomy of [turnPhase, terminalAction]) {
    const judge = createRulesJudge(taxonomy);
    const runs = Object.values(await loadReferenceRuns(taxonomy)).flat();
    const before = process.cpuUsage();
    let units = 0;
    while (units < (isSmallRun ? 50_000 : 500_000)) for (const run of runs) units += (await judge.label(run)).length;
    const { user, system } = process.cpuUsage(before);
    console.log(`${taxonomy.id}: ${Math.round((units / (user + system)) * 1e6)} units a CPU second`);
  }
}

await printReferenceAgreement();
await printPublishedAgreement();
await printThroughput();
