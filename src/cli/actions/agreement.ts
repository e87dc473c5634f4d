import { groupBy, uniq, uniqBy } from 'es-toolkit';
import {
  type Agreement,
  type AgreementFigures,
  type AgreementResult,
  adjudicatedName,
  type ComparedUnit,
  getAgreement,
  listComparedUnits,
  pooledHumansName,
} from '../../api/agreement.ts';
import type { ApiClient } from '../../api/client.ts';
import { formatCount, formatValue } from '../../charts/format.ts';
import { formatCoefficient, formatSettingCell } from '../terminal/agreement-text.ts';
import { logMessage, printJson, printText } from '../terminal/output.ts';
import { printTable } from '../terminal/table.ts';

interface AgreementOptions {
  dataset: string;
  by?: string[];
  where?: string[];
  taxonomy?: string;
  rater?: string[];
  audit?: string[];
  details?: true;
  disagreements?: true;
  minKappa?: number;
  json?: true;
}

const maxListedUnits = 10_000;

export async function printAgreement(client: ApiClient, options: AgreementOptions): Promise<void> {
  const { dataset, by, where, taxonomy, rater, audit } = options;
  const agreement = await client.call(getAgreement, {
    params: { dataset },
    query: { by, where, taxonomy, rater, audit },
  });
  if (!options.json && agreement.results.every(({ n }) => n === 0)) {
    logMessage(
      'No two raters have labelled the same units yet. Labels come from an audit, or from `turnmark labels import`.',
    );
  }
  if (options.disagreements) await printDisagreements(client, agreement, options);
  else if (options.json) printJson(agreement);
  else printAgreementTables(agreement, options);
  if (options.minKappa !== undefined) checkMinKappa(agreement, options.minKappa);
}

/** An undefined κ fails, and so does an empty result: neither shows that the threshold is met. */
function checkMinKappa({ results }: Agreement, minKappa: number): void {
  const compared = results.filter(({ n }) => n > 0);
  if (compared.length === 0) throw new Error(`--min-kappa ${minKappa} is not met: no two raters share a unit`);
  const failures = compared
    .filter(({ kappa }) => kappa === null || kappa < minKappa - 1e-12)
    .map(({ taxonomy, a, b, setting, kappa, reason }) => {
      const value = kappa === null ? `undefined (${reason})` : formatCoefficient(kappa);
      return `\n  ${taxonomy}, ${a} and ${b}, ${formatSettingCell(setting)}: κ is ${value}`;
    });
  if (failures.length > 0) throw new Error(`--min-kappa ${minKappa} is not met:${failures.join('')}`);
}

function printAgreementTables(agreement: Agreement, options: AgreementOptions): void {
  for (const { taxonomy: id, name, kind, labelled, units } of agreement.raters) {
    printText(`${id}: ${name} (${kind}) labelled ${formatValue(labelled, 'count')} of ${formatCount(units, 'unit')}`);
  }
  const pairs = groupBy(agreement.results, (result) => JSON.stringify([result.taxonomy, result.a, result.b]));
  for (const results of Object.values(pairs)) printPair(results, options.details);
  printAlphas(agreement);
  printDifferences(agreement);
}

function formatHeading({ taxonomy, a, b, a_kind, b_kind, blind, random }: AgreementResult): string {
  const combined = new Map([
    [pooledHumansName, 'all people'],
    [adjudicatedName, 'all people, after adjudication'],
  ]).get(b);
  const provenance = blind === null ? '' : `; ${blind ? '' : 'not '}blind, ${random ? '' : 'not '}randomly drawn`;
  return `${taxonomy}: ${a} (${a_kind}) and ${combined ?? `${b} (${b_kind})`}${provenance}`;
}

function printPair(results: AgreementResult[], details: boolean | undefined): void {
  const [pooled] = results;
  if (!pooled) return;
  const formatKappaCells = ({ kappa, ci95 }: Pick<AgreementFigures, 'kappa' | 'ci95'>) => [
    formatCoefficient(kappa),
    ci95?.map(formatCoefficient).join(' to '),
  ];
  const hasMean = pooled.b === pooledHumansName;
  const notes = uniq(results.flatMap(({ reason }) => reason ?? []));
  printText(`\n${formatHeading(pooled)}`);
  const isWeighted = results.some(({ weighted }) => weighted);
  const prefix = isWeighted ? 'weighted ' : '';
  const head = ['setting', 'units', 'runs', 'missing', `${prefix}raw`, `${prefix}κ`, '95% interval'];
  if (isWeighted) head.push('plain κ');
  if (hasMean) head.push(`mean ${prefix}κ`);
  if (pooled.groups) head.push(`${prefix}group κ`, '95% interval');
  if (pooled.within_two_turns) head.push(`${prefix}κ within 2 turns`, '95% interval');
  const rows = results.map((row) => {
    const cells = [
      formatSettingCell(row.setting),
      row.n,
      row.runs,
      row.missing,
      formatCoefficient(row.raw),
      ...formatKappaCells(row),
    ];
    if (isWeighted) cells.push(formatCoefficient(row.unweighted_kappa));
    if (hasMean) cells.push(formatCoefficient(row.weighted_mean_kappa));
    if (row.groups) cells.push(...formatKappaCells(row.groups));
    if (row.within_two_turns) cells.push(...formatKappaCells(row.within_two_turns));
    return [...cells, row.worse_than_elsewhere ? 'WORSE' : row.reason ? `[${notes.indexOf(row.reason) + 1}]` : ''];
  });
  printTable([...head, ''], rows);
  notes.forEach((reason, index) => printText(`[${index + 1}] ${reason}`));
  if (isWeighted) {
    printText(
      "Weighted figures use the audit's sampling weights, which `labels export` includes; plain κ counts each unit once.",
    );
  }
  if (pooled.tuning_runs > 0)
    printText(`Excludes ${formatCount(pooled.tuning_runs, 'run')} that ${pooled.a} was tuned on.`);
  if (results.some((row) => row.worse_than_elsewhere)) {
    printText(`WORSE: ${pooled.a} has a significantly higher error rate in that setting, which biases comparisons.`);
  }
  if (pooled.judge_made_after_results) {
    printText(
      `${pooled.a} was configured after this audit's results were seen, so κ may be inflated. Draw a new audit.`,
    );
  }
  if (details) for (const figures of [pooled, pooled.groups]) if (figures) printConfusion(figures, pooled);
}

function printConfusion({ confusion, per_label, weighted }: AgreementFigures, { a, b }: AgreementResult): void {
  printText(
    `\nRows are ${a}, and columns ${b}, the reference.${weighted ? ' Scores are weighted; counts are not.' : ''}`,
  );
  printTable(
    ['', ...confusion.labels, 'precision', 'recall', 'F1'],
    per_label.map(({ label, precision, recall, f1 }, row) => [
      label,
      ...(confusion.counts[row] ?? []).map((units) => Math.round(units * 10) / 10),
      ...[precision, recall, f1].map(formatCoefficient),
    ]),
  );
}

function printAlphas({ alphas }: Agreement): void {
  for (const rows of Object.values(groupBy(alphas, (row) => JSON.stringify([row.taxonomy, row.raters])))) {
    printText(`\n${rows[0]?.taxonomy}: Krippendorff's α of ${rows[0]?.raters.join(', ')}`);
    const isWeighted = rows.some(({ weighted }) => weighted);
    const grouped = rows.some((row) => row.groups_alpha !== null);
    printTable(
      ['setting', 'units', ...(isWeighted ? ['weighted α', 'plain α'] : ['α']), ...(grouped ? ['group α'] : []), ''],
      rows.map(({ setting, n, alpha, unweighted_alpha, groups_alpha, reason }) => {
        return [
          formatSettingCell(setting),
          n,
          formatCoefficient(alpha),
          ...(isWeighted ? [formatCoefficient(unweighted_alpha)] : []),
          ...(grouped ? [formatCoefficient(groups_alpha)] : []),
          reason ?? '',
        ];
      }),
    );
  }
}

function printDifferences({ differences }: Agreement): void {
  if (differences.length === 0) return;
  printText('\nPaired differences in κ, on the units that all three raters labelled');
  printTable(
    ['taxonomy', 'reference', 'a', 'b', 'units', 'κ of a', 'κ of b', 'b - a', '95% interval', ''],
    differences.map(({ taxonomy, reference, a, b, n, kappa_a, kappa_b, difference, ci95, weighted, reason }) => [
      taxonomy,
      reference,
      a,
      b,
      n,
      ...[kappa_a, kappa_b, difference].map(formatCoefficient),
      ci95?.map(formatCoefficient).join(' to '),
      [weighted && 'weighted', reason].filter(Boolean).join('; '),
    ]),
  );
}

function formatNotes({ labels, skips, adjudicated }: ComparedUnit): string {
  const notes = [
    ...labels,
    ...skips.map(({ rater, note }) => ({ rater: `${rater} (skipped)`, note })),
    ...(adjudicated ? [{ rater: `${adjudicated.by} (adjudication)`, note: adjudicated.note }] : []),
  ];
  return notes.flatMap(({ rater, note }) => (note ? `${rater}: ${note}` : [])).join(' | ');
}

/** For taxonomies with human labels, lists only disagreements that involve a human, since those are adjudicated. */
async function printDisagreements(client: ApiClient, { results }: Agreement, options: AgreementOptions): Promise<void> {
  const { dataset, where, audit } = options;
  const pooled = results.filter(
    ({ setting, b }) => setting === null && b !== pooledHumansName && b !== adjudicatedName,
  );
  const humanTaxonomies = new Set(pooled.filter(({ b_kind }) => b_kind === 'human').map(({ taxonomy }) => taxonomy));
  const found = [];
  for (const { taxonomy, a, b } of pooled.filter(
    (pair) => pair.b_kind === 'human' || !humanTaxonomies.has(pair.taxonomy),
  )) {
    const query = { taxonomy, a, b, where, audit, steps: true, limit: maxListedUnits };
    const { total, units } = await client.call(listComparedUnits, { params: { dataset }, query });
    if (total > units.length)
      logMessage(`${a} and ${b} differ on ${formatCount(total, 'unit')}; the first ${units.length} follow.`);
    found.push(...units.map((unit) => ({ taxonomy, ...unit })));
  }
  const units = uniqBy(found, ({ taxonomy, trajectory, unit }) => `${taxonomy} ${trajectory} ${unit}`);
  if (options.json) return printJson({ units });
  if (units.length === 0) return logMessage('The raters disagree on no unit.');
  for (const comparedUnit of units) {
    const { name, trajectory, taxonomy, unit, labels, adjudicated, step } = comparedUnit;
    const labelTexts = labels.map(({ rater, label }) => `${rater}=${label}`);
    if (adjudicated) labelTexts.push(`adjudicated=${adjudicated.label}`);
    printText([name, trajectory, taxonomy, unit, labelTexts.join(' ')].join('  '));
    for (const line of [step, formatNotes(comparedUnit)]) if (line) printText(`    ${line.replace(/\s+/g, ' ')}`);
  }
}
