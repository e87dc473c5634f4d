// `turnmark`: the HTTP client, and the readers, rules judge and statistics as functions that need no store.
export * from './client.ts';
export { readTrajectories } from './formats/files/read-trajectories.ts';
export { labelWithRules } from './judge/rules/index.ts';
export { type AuditedRun, type CorrectedShare, estimateCorrectedShares } from './stats/corrected-shares.ts';
export { computeWilsonInterval, estimatePairedDifference, type Interval } from './stats/intervals.ts';
export { computeKappa, estimateKappa, PairTally } from './stats/kappa.ts';
export { estimatePassRates } from './stats/pass-at-k.ts';
export { adjustBenjaminiHochberg, computeMcnemarP } from './stats/significance.ts';
export { builtInTaxonomies } from './taxonomies/built-in.ts';
export type { Taxonomy } from './taxonomies/taxonomy.ts';
export type { Verdict } from './taxonomies/verdict.ts';
export type { Action, Trajectory, Turn } from './trajectory/model.ts';
export { InputError } from './util/input-error.ts';
