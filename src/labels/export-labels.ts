import { groupBy, memoize } from 'es-toolkit';
import { createSheetWriter, type SheetCell, type SheetFormat } from '../formats/write-sheet.ts';
import { listSettingKeys, type SettingValues } from '../settings/grouping.ts';
import type { Queryable } from '../store/database.ts';
import { loadJob } from '../store/jobs/jobs.ts';
import { readTuningRuns } from '../store/labels/alignments.ts';
import { listStoredAudits, markResultsSeen, resolveAuditFilter } from '../store/labels/audits.ts';
import { indexByUnit, type RankedHumanLabel } from '../store/labels/effective-labels.ts';
import {
  buildRunLabelsCondition,
  readLabelDetails,
  readPackedLabels,
  readVerdicts,
} from '../store/labels/packed-labels.ts';
import { checkRaterNames, listRaters, type Rater, type RaterKind } from '../store/labels/raters.ts';
import { findTaxonomy, listTaxonomies, selectTaxonomy } from '../store/labels/taxonomies.ts';
import { type Selection, selectNonEmptyRuns } from '../store/runs/selection.ts';
import { paginateRuns, type RunMetadata } from '../store/runs/trajectories.ts';
import { countUnits, type Taxonomy, unpackLabels } from '../taxonomies/taxonomy.ts';
import type { LabelDetails, Verdict } from '../taxonomies/verdict.ts';
import { computeAnswerVersion } from '../util/answer-version.ts';
import { stringifyPrintableJson } from '../util/json.ts';
import { computeLabelChecksum, readLabelEvidenceHashes } from './checksum.ts';
import { toDetailCells } from './detail-columns.ts';
import { loadSamplingWeights, readWeightedLabels } from './sampling-weights.ts';

interface LabelExportFilter {
  where: readonly string[];
  rater: readonly string[];
  audit: readonly string[];
  taxonomy?: string;
  job?: string;
}

/** Resolves the runs and raters of an export. Exporting human labels sets `results_seen_at` on their audits. */
export async function resolveLabelExport(db: Queryable, dataset: string, query: LabelExportFilter) {
  const job = query.job === undefined ? undefined : await loadJob(db, query.job);
  const where = [...query.where, ...(job?.request.where ?? [])];
  const selection = await selectNonEmptyRuns(db, dataset, {
    where,
    rater: query.rater,
    trajectories: job?.request.trajectories,
  });
  const taxonomy = query.taxonomy && (await findTaxonomy(db, query.taxonomy)).id;
  const allRaters = await listRaters(db, selection.dataset.id);
  checkRaterNames('rater', query.rater, allRaters);
  const raters = allRaters
    .filter((rater) => !taxonomy || rater.taxonomy === taxonomy)
    .filter((rater) => query.rater.length === 0 || query.rater.includes(rater.name))
    .filter((rater) => !job || job.raterIds.includes(rater.id));

  const exportedAuditIds = (await listStoredAudits(db, selection.dataset.id)).flatMap((audit) =>
    raters.some((rater) => rater.kind === 'human' && rater.taxonomy === audit.taxonomy) ? audit.id : [],
  );
  await markResultsSeen(db, exportedAuditIds);
  return { selection, raters, auditIds: await resolveAuditFilter(db, selection.dataset.id, query.audit) };
}

const runsPerPage = 250;

interface LabelExportRequest {
  selection: Selection;
  raters: Rater[];
  auditIds?: string[];
  reasons?: boolean;
}

interface LabelStrip {
  trajectory: string;
  name: string;
  task: string | null;
  taxonomy: string;
  rater: string;
  rater_kind: RaterKind;
  labels: (string | null)[];
}

interface ExportedRunLabels {
  strip: LabelStrip;
  settingId: number;
  /** For a human rater: every current label, with its provenance. */
  humanLabels?: RankedHumanLabel[];
  /** For a judge whose configuration is known. */
  seal?: string | null;
  tuned?: boolean;
  details?: LabelDetails;
  /** For a judge, when `reasons` is set. */
  verdicts?: Verdict[];
}

/** Reads one rater's labels for a page of runs. */
type PageReader = (seqs: number[]) => Promise<(run: RunMetadata) => ExportedRunLabels | undefined>;

function toLabelStrip({ id, name, task }: RunMetadata, rater: Rater, labels: LabelStrip['labels']): LabelStrip {
  return { trajectory: id, name, task, taxonomy: rater.taxonomy, rater: rater.name, rater_kind: rater.kind, labels };
}

async function createAutomatedReader(
  db: Queryable,
  rater: Rater,
  taxonomy: Taxonomy,
  { reasons }: LabelExportRequest,
): Promise<PageReader> {
  const raterQuery = { raterId: rater.id, taxonomy };
  const tuningRuns = await readTuningRuns(db, rater.id);
  const { configHash } = rater;
  return async (seqs) => {
    const pageQuery = { ...raterQuery, condition: buildRunLabelsCondition(seqs) };
    const stored = await readPackedLabels(db, pageQuery);
    const detailsByRun = await readLabelDetails(db, pageQuery, { withCitations: true });
    const verdicts = reasons ? await readVerdicts<Verdict>(db, { ...raterQuery, seqs }) : undefined;
    const evidence = await readLabelEvidenceHashes(db, taxonomy, seqs);
    return (run) => {
      const labels = stored.get(run.seq);
      if (!labels) return undefined;
      const details = detailsByRun.get(run.seq);
      const strip = toLabelStrip(run, rater, unpackLabels(taxonomy, labels, details));
      const seal =
        configHash &&
        computeLabelChecksum({ ...strip, configHash, evidenceHash: evidence.get(run.seq) ?? null, labels, details });
      return {
        strip,
        settingId: run.settingId,
        seal,
        details,
        tuned: tuningRuns.has(run.seq),
        verdicts: verdicts?.get(run.seq),
      };
    };
  };
}

async function createHumanReader(
  db: Queryable,
  rater: Rater,
  taxonomy: Taxonomy,
  { selection, auditIds }: LabelExportRequest,
): Promise<PageReader> {
  const weights = await loadSamplingWeights(db, { datasetId: selection.dataset.id, taxonomy: taxonomy.id, auditIds });
  return async (seqs) => {
    const query = { raterIds: [rater.id], condition: buildRunLabelsCondition(seqs), auditIds, includeSuperseded: true };
    const stored = groupBy(await readWeightedLabels(db, weights, query), ({ seq }) => seq);
    return (run) => {
      const humanLabels = stored[run.seq];
      if (!humanLabels) return undefined;
      const ownLabels = humanLabels.filter((label) => label.effective && !label.adjudicated);
      const labels = indexByUnit(ownLabels, countUnits(taxonomy, run)).map((entry) => entry?.label ?? null);
      return { strip: toLabelStrip(run, rater, labels), settingId: run.settingId, humanLabels };
    };
  };
}

/** Yields each rater's labels for each run. Reads one page of runs at a time to bound memory. */
async function* readExportedLabels(db: Queryable, request: LabelExportRequest): AsyncGenerator<ExportedRunLabels> {
  const taxonomies = await listTaxonomies(db);
  const pageReaders = await Promise.all(
    request.raters.map((rater) => {
      const createReader = rater.kind === 'human' ? createHumanReader : createAutomatedReader;
      return createReader(db, rater, selectTaxonomy(taxonomies, rater.taxonomy), request);
    }),
  );
  for await (const runs of paginateRuns(db, request.selection, runsPerPage)) {
    const seqs = runs.map((run) => run.seq);
    const readers = await Promise.all(pageReaders.map((readPage) => readPage(seqs)));
    for (const run of runs) yield* readers.flatMap((readLabels) => readLabels(run) ?? []);
  }
}

const labelColumns = ['trajectory', 'taxonomy', 'unit', 'label', 'rater', 'rater_kind', 'name', 'task'];
const defaultProvenance = { audit: null, blind: false, adjudicated: false, note: null, seal: null };
const emptyReasonCells = { by: undefined, sure: undefined, reason: undefined };
/** Undefined cells are omitted from JSON Lines, which keeps the millions of automated rows short. */
const emptyOptionalCells = {
  weight: undefined,
  pooled_weight: undefined,
  superseded: undefined,
  version: undefined,
  used_for_tuning: undefined,
  ...toDetailCells(),
};
/** Minimum length of a streamed text chunk. */
const chunkLength = 256 * 1024;

function toHumanCells({
  unit,
  label,
  note,
  audit,
  blind,
  adjudicated,
  weight,
  pooledWeight,
  effective,
}: RankedHumanLabel) {
  const version = computeAnswerVersion({ label, note, skipped: false });
  return {
    unit,
    label,
    note,
    audit,
    blind,
    adjudicated,
    weight,
    pooled_weight: pooledWeight,
    superseded: !effective,
    version,
  };
}

function createLabelWriter(format: SheetFormat, { selection, reasons }: LabelExportRequest) {
  const defaultCells = { ...defaultProvenance, ...(reasons && emptyReasonCells), ...emptyOptionalCells };
  const fixedColumns = [...labelColumns, ...Object.keys(defaultCells)];
  const settingKeys = listSettingKeys([...selection.settings.values()]);
  const toSettingColumn = (key: string) => (fixedColumns.includes(key) ? `setting_${key}` : key);
  const toSettingCells = (setting: SettingValues): Record<string, SheetCell> =>
    format === 'jsonl'
      ? { setting }
      : Object.fromEntries(settingKeys.map((key) => [toSettingColumn(key), setting[key]]));
  const getSettingCells = memoize((settingId: number) => toSettingCells(selection.settings.get(settingId) ?? {}));

  const settingColumns = Object.keys(toSettingCells({}));
  const sheet = createSheetWriter(format, [...fixedColumns, ...settingColumns]);
  const formatUnitCell = memoize((unit: number) => sheet.formatCells({ unit }));
  const formatLabelCell = memoize((label: string) => sheet.formatCells({ label }));
  const formatSettingCells = memoize((settingId: number) =>
    settingColumns.length > 0 ? [sheet.formatCells(getSettingCells(settingId))] : [],
  );

  function formatRun({
    strip,
    settingId,
    humanLabels,
    seal = null,
    tuned,
    details,
    verdicts,
  }: ExportedRunLabels): string {
    const { trajectory, taxonomy, rater, rater_kind, name, task } = strip;
    const rest = {
      rater,
      rater_kind,
      name,
      task,
      ...defaultCells,
      seal,
      used_for_tuning: tuned || undefined,
      ...(details && toDetailCells(details)),
    };
    const buildRow = (cells: Record<string, SheetCell>) => {
      return { trajectory, taxonomy, unit: 0, label: '', ...rest, ...cells, ...getSettingCells(settingId) };
    };
    if (humanLabels) return sheet.formatRows(humanLabels.map((label) => buildRow(toHumanCells(label))));
    if (verdicts) {
      const rows = verdicts.flatMap((verdict, offset) => {
        if (verdict.status !== 'labelled') return [];
        const { label, by, sure = null, reason = null } = verdict;
        return buildRow({ unit: offset + 1, label, by, sure, reason });
      });
      return sheet.formatRows(rows);
    }
    if (details) return sheet.formatRows([buildRow({ unit: 1, label: strip.labels[0] })]);
    // Rows of one run differ only in `unit` and `label`, so the other cells are formatted once.
    const before = sheet.formatCells({ trajectory, taxonomy });
    const after = [sheet.formatCells(rest), ...formatSettingCells(settingId)].join(',');
    return strip.labels
      .map((label, offset) =>
        label === null ? '' : sheet.joinLine([before, formatUnitCell(offset + 1), formatLabelCell(label), after]),
      )
      .join('');
  }
  return { header: sheet.header, formatRun };
}

const stripWriter = { header: '', formatRun: ({ strip }: ExportedRunLabels) => `${stringifyPrintableJson(strip)}\n` };

export async function* exportLabelSheet(
  db: Queryable,
  { format, ...request }: LabelExportRequest & { format: SheetFormat | 'strips' },
): AsyncGenerator<string> {
  const { header, formatRun } = format === 'strips' ? stripWriter : createLabelWriter(format, request);
  let chunk = header;
  for await (const labels of readExportedLabels(db, request)) {
    chunk += formatRun(labels);
    if (chunk.length < chunkLength) continue;
    yield chunk;
    chunk = '';
  }
  yield chunk;
}
