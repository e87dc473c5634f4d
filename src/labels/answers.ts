import { sumBy } from 'es-toolkit';
import type { AnswerList, AnswerSource, AnswersQuery, RunAnswer } from '../api/questions.ts';
import type { Queryable } from '../store/database.ts';
import { loadJob } from '../store/jobs/jobs.ts';
import { type AnswerFilter, countAnswers, readAnswerPage } from '../store/labels/answers.ts';
import { readVerdicts } from '../store/labels/packed-labels.ts';
import { listRaters } from '../store/labels/raters.ts';
import { findTaxonomy } from '../store/labels/taxonomies.ts';
import { selectRuns } from '../store/runs/selection.ts';
import { getLabelIndex, hasValueLabels, packLabels, parseLabel, unpackLabels } from '../taxonomies/taxonomy.ts';
import type { Verdict } from '../taxonomies/verdict.ts';
import { InputError } from '../util/input-error.ts';

/** Resolves the taxonomy, the runs and the one judge or model whose answers are meant. */
export async function resolveAnswerSource(
  db: Queryable,
  dataset: string,
  source: AnswerSource & { job?: string },
): Promise<AnswerFilter & { rater: string }> {
  const taxonomy = await findTaxonomy(db, source.question);
  if (taxonomy.unit !== 'run') {
    throw new InputError(`question: "${taxonomy.id}" labels each ${taxonomy.unit}; name a question about whole runs`);
  }
  const job = source.job === undefined ? undefined : await loadJob(db, source.job);
  const where = [...source.where, ...(job?.request.where ?? [])];
  const selection = await selectRuns(db, dataset, { where, trajectories: job?.request.trajectories });
  const raters = (await listRaters(db, selection.dataset.id)).filter(
    ({ id, kind, taxonomy: taxonomyId }) =>
      taxonomyId === taxonomy.id && kind !== 'human' && (!job || job.raterIds.includes(id)),
  );
  if (raters.length === 0) {
    throw new InputError(`question: no model has answered "${taxonomy.id}" in the dataset "${dataset}"`, 'not-found');
  }
  const [rater, ...others] = raters.filter(({ name }) => source.rater === undefined || name === source.rater);
  if (!rater || others.length > 0) {
    throw new InputError(`rater: name one of ${raters.map(({ name }) => name).join(', ')}`);
  }
  return { raterId: rater.id, rater: rater.name, taxonomy, condition: selection.condition };
}

export async function listRunAnswers(db: Queryable, dataset: string, query: AnswersQuery): Promise<AnswerList> {
  const filter = await resolveAnswerSource(db, dataset, query);
  const { taxonomy } = filter;
  const symbols = taxonomy.labels.map(({ symbol }) => symbol);
  // The filter names a class, also for answers that are values.
  const classes = { ...taxonomy, answer: hasValueLabels(taxonomy) ? undefined : taxonomy.answer };
  const labels = query.label === undefined ? undefined : packLabels(classes, [parseLabel(classes, query.label)]);
  const { counts, runCount } = await countAnswers(db, filter);
  const rows = await readAnswerPage(db, filter, { ...query, labels });
  const verdicts = await readVerdicts<Verdict>(db, { ...filter, seqs: rows.map(({ seq }) => seq) });

  const countsByLabel = symbols.map((label, index) => ({
    label,
    count: counts.find((entry) => getLabelIndex(entry.labels, 0) === index)?.count ?? 0,
  }));
  return {
    rater: filter.rater,
    runs: runCount,
    answered: sumBy(countsByLabel, ({ count }) => count),
    unverified: sumBy(counts, ({ unverified }) => unverified),
    counts: countsByLabel,
    total: sumBy(counts, (entry) => (labels === undefined || entry.labels === labels ? entry.count : 0)),
    answers: rows.map(({ seq, id, labels: packed, details, ...run }): RunAnswer => {
      const label = unpackLabels(taxonomy, packed, details)[0] ?? null;
      return { trajectory: id, ...run, label, reason: verdicts.get(seq)?.[0]?.reason ?? null, ...details };
    }),
  };
}
