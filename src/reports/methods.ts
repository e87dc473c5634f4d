import { flattenObject, lowerFirst, snakeCase, uniq } from 'es-toolkit';
import type { LabelSource } from '../api/report-parts.ts';
import type { Report, ReportAudit } from '../api/reports.ts';
import { formatCount, formatInterval, formatList, formatValue, toPrintable } from '../charts/format.ts';
import { listSettingPhrases } from '../charts/setting-text.ts';
import { groupContrasts } from '../charts/tables/comparison-tables.ts';
import { computeShortHash } from '../store/blob.ts';
import { builtInTaxonomies } from '../taxonomies/built-in.ts';
import type { StudyRequest } from './study.ts';

/** A report without its generated text. */
export type ReportResults = Omit<Report, 'cautions' | 'methods'>;

const joinSentences = (...sentences: (string | false | undefined)[]): string =>
  toPrintable(sentences.filter(Boolean).join(' '));

/** Generates the paragraphs of a methods section. */
export function buildMethods(results: ReportResults, prices: StudyRequest['prices']): string[] {
  return [
    describeRuns(results, prices),
    ...results.sources.map((source) => describeLabels(results, source)),
    describeStatistics(results),
  ];
}

function describeRuns(
  { runs, rows, by, where, shared, child_runs, version }: ReportResults,
  prices: StudyRequest['prices'],
): string {
  const grouping = by.length > 0 ? ` in ${formatCount(rows.length, 'setting')} (by ${formatList(by)})` : '';
  const common = listSettingPhrases(shared);
  const priced = [...prices].map(([model, { input, output }]) => `${model} ${input}/${output}`);
  return joinSentences(
    `We analysed ${formatCount(runs, 'run')}${grouping} with Turnmark ${version}.`,
    where.length > 0 && `Runs were selected by ${formatList(where)}.`,
    common.length > 0 && `All share these settings: ${common.join(', ')}.`,
    child_runs > 0 && `We left out ${formatCount(child_runs, 'subagent run')}.`,
    priced.length > 0
      ? `Cost is tokens times list price (dollars per million, input/output: ${priced.join(', ')}), and as logged for any other model.`
      : rows.some(({ measures }) => measures.mean_cost.n > 0) && 'Costs are as logged.',
  );
}

/** Values above 120 characters, such as prompts, are identified by hash. report.json has the full value. */
function formatConfigEntry(path: string, value: string): string {
  const name = snakeCase(path.split('.').at(-1) ?? path).replaceAll('_', ' ');
  return value.length > 120 ? `${name} version ${computeShortHash(value).slice(0, 12)}` : `${name} ${value}`;
}

function describeRater({ name, kind, config }: LabelSource['rater']): string {
  if (kind === 'human') return `${name}, a person`;
  if (!config) return `${name}, a ${kind} whose labels were imported`;
  const { judge, ...rest } = config;
  const details = Object.entries(flattenObject(rest))
    .filter(([, value]) => value !== null && typeof value !== 'object')
    .map(([path, value]) => formatConfigEntry(path, String(value)));
  const named = [
    judge !== name && typeof judge === 'string' && judge,
    'judge',
    `"${name}"`,
    details.length > 0 && `(${uniq(details).join(', ')})`,
  ];
  return `Turnmark's ${named.filter(Boolean).join(' ')}`;
}

function describeLabels({ audits, rows }: ReportResults, source: LabelSource): string {
  const { title, taxonomy, unit, units, labelled, rater, tuning_runs } = source;
  const audit = audits.find((entry) => entry.taxonomy === taxonomy);
  const shares = rows.flatMap(({ labels }) => labels.filter((entry) => entry.taxonomy === taxonomy));
  const corrected = shares.filter(({ uncorrected }) => uncorrected === null).length;
  return joinSentences(
    `${title} was labelled by ${describeRater(rater)}, for ${formatValue(labelled, 'count')} of ${formatCount(units, unit)}.`,
    builtInTaxonomies.some(({ id }) => id === taxonomy) &&
      "The label set is that of Fan et al. (arXiv 2609.20804), with Turnmark's tie-break rules.",
    tuning_runs > 0 &&
      `The judge's prompt has added rules and examples that a model wrote, with turnmark align, from the reference labels of ${formatCount(tuning_runs, 'run')}; those labels are excluded from its agreement and corrected shares.`,
    labelled < units && 'Units without a label are counted as missing, and left out of shares.',
    audit ? describeAudit(audit, unit) : rater.kind !== 'human' && 'These labels were not audited.',
    corrected > 0 &&
      `In the ${formatCount(corrected, 'setting')} with enough audited runs, we corrected label shares for judge error by prediction-powered inference (PPI++), with sampling weights and errors clustered by run.`,
  );
}

function describeAudit({ raters, samples, blind, tuned_after, agreement }: ReportAudit, unit: string): string {
  const names = formatList(raters.map(({ name }) => name));
  const byHumans = raters.every(({ kind }) => kind === 'human');
  const auditors = byHumans
    ? `${formatCount(raters.length, 'person', 'people')} (${names})`
    : `another model (${names})`;
  const notBlind = byHumans ? ', not under blind conditions' : '';
  const manner = blind ? ", blind to the judge's labels and the settings" : notBlind;
  const drawn = samples.map(({ name, design, seed, units, where }) => {
    const among = where.length > 0 ? ` among runs with ${formatList(where)}` : '';
    return `"${name}": ${formatCount(units, unit)}${design === 'runs' ? ' in whole runs' : ''}${among}, seed ${seed}`;
  });
  const { n, runs, raw, kappa, ci95, reason } = agreement;
  const interval = ci95 ? `95% interval ${formatInterval(ci95, 'kappa')}, from a jackknife over runs` : reason;
  return joinSentences(
    `To check the judge, ${auditors} labelled ${formatCount(n, unit)}${unit === 'run' ? '' : ` of ${formatCount(runs, 'run')}`}${manner}.`,
    drawn.length > 0
      ? `The sample was drawn at random, stratified by setting (${drawn.join('; ')}), and agreement is weighted for that design.`
      : 'These were not a random sample drawn by Turnmark.',
    `Raw agreement with the judge was ${formatValue(raw, 'percent')}, and Cohen's κ was ${kappa === null ? 'undefined' : formatValue(kappa, 'kappa')} (${interval}).`,
    agreement.weighted &&
      `Both use sampling weights; the plain κ of the checked units was ${formatValue(agreement.unweighted_kappa, 'kappa')}.`,
    tuned_after && "The judge was configured after this audit's results had been seen.",
  );
}

function describeStatistics({
  rows,
  comparisons: { families, trials, paired_by, without_task },
}: ReportResults): string {
  const compared = families.flatMap((family) => family.comparisons);
  const contrasts = groupContrasts(families).map(({ title }) => lowerFirst(title));
  const alsoDiffers = uniq(compared.flatMap(({ also_differs }) => also_differs));
  const perBenchmark = families.some(({ benchmark }) => benchmark !== null) ? ' and benchmark' : '';
  const intervals = joinSentences(
    'Intervals are 95%: Wilson intervals for shares of runs, and Student intervals for means.',
    rows.some(({ runs, tasks }) => tasks < runs) && 'Runs of one task are treated as a cluster.',
    'Success rates are taken over runs with a known outcome.',
    rows.some(({ pass_at_k }) => pass_at_k.length > 0) &&
      'pass@k and pass^k are the unbiased combinatorial estimates per task, with Wilson intervals on the effective number of tasks.',
  );
  if (compared.length === 0) return intervals;
  return joinSentences(
    intervals,
    `We compared ${formatList(contrasts)}, pairing runs by task with all other setting keys equal${alsoDiffers.length > 0 ? ` except ${formatList(alsoDiffers)}` : ''}.`,
    `Success was tested by the two-sided exact McNemar test, with the Benjamini-Hochberg procedure at 0.05 within each key${perBenchmark}.`,
    compared.some(({ repeated }) => repeated > 0) &&
      'A task with several trials counts once, with their mean, and is tested by the exact sign-flip test, of which McNemar is the one-trial case.',
    trials === 'first' && 'Only the first trial of each task was compared.',
    'Paired differences have Bonett-Price intervals for success, and Student intervals otherwise.',
    paired_by === 'name' && 'The runs have no task ids, so runs of the same name were taken to share a task.',
    without_task > 0 && `${formatCount(without_task, 'run')} without a task id could not be paired.`,
  );
}
