import { chunk, isEqual, partition } from 'es-toolkit';
import type { SheetRow } from '../formats/label-sheet.ts';
import type { Database, Queryable } from '../store/database.ts';
import { addTuningRuns } from '../store/labels/alignments.ts';
import { listDistinctRunKeys, readLastLabels, writeHumanLabels } from '../store/labels/human-labels.ts';
import {
  buildRunLabelsCondition,
  type PackedRow,
  readLabelDetails,
  readPackedLabels,
  writePackedLabels,
} from '../store/labels/packed-labels.ts';
import {
  applyPendingLabelChunks,
  insertPendingLabelChunks,
  packLabelChunk,
  rowsPerChunk,
  type UnattributedLabel,
} from '../store/labels/pending-labels.ts';
import { ensureRater, ensureRaterByConfigHash, listRaters } from '../store/labels/raters.ts';
import { selectRuns } from '../store/runs/selection.ts';
import { type AuthenticatedCaller, isAuditLink } from '../store/tokens.ts';
import { countLabelled, countUnits, missingLabelCode, packLabels, unpackLabels } from '../taxonomies/taxonomy.ts';
import type { LabelDetails } from '../taxonomies/verdict.ts';
import type { ConflictPolicy } from '../util/answer-version.ts';
import { InputError } from '../util/input-error.ts';
import { iterateWithYield, mapWithYield } from '../util/yielding.ts';
import { type CheckedRow, loadRowChecker } from './check-rows.ts';
import { computeLabelChecksum, parseConfigHash, readLabelEvidenceHashes } from './checksum.ts';
import { listDetailValues } from './detail-columns.ts';
import { createSheetMerger, type SheetImportResult, type SheetMerger } from './sheet-merge.ts';

/** A sheet's labels for one run, with the row number of each. */
interface RunEntries {
  trajectory: string;
  /** The checksum in the run's first row. */
  seal: string | undefined;
  /** One for each unit of the run. */
  labels: (string | null)[];
  lines: number[];
  tuned: boolean;
  details: LabelDetails | undefined;
}

/** A sheet's labels for one judge or model in one taxonomy. */
interface PackedEntries extends Pick<CheckedRow, 'taxonomy' | 'rater' | 'kind'> {
  byRun: Map<number, RunEntries>;
}

/** Returns the judge's configuration hash if the checksum of every run is valid. */
function verifyConfigHash({ taxonomy, rater, kind, byRun }: PackedEntries, evidence: Map<number, string>) {
  const [first] = byRun.values();
  if (kind !== 'judge' || !first?.seal) return undefined;
  const identity = { configHash: parseConfigHash(first.seal), rater, taxonomy: taxonomy.id };
  const isChecksumValid = ([seq, { trajectory, labels, seal, details }]: [number, RunEntries]) =>
    seal ===
    computeLabelChecksum({
      ...identity,
      trajectory,
      evidenceHash: evidence.get(seq) ?? null,
      labels: packLabels(taxonomy, labels),
      details,
    });
  return [...byRun].every(isChecksumValid) ? identity.configHash : undefined;
}

/** Units absent from the sheet keep their stored labels. */
async function storePackedLabels(tx: Queryable, datasetId: number, entries: PackedEntries): Promise<void> {
  const { taxonomy, rater: name, kind, byRun } = entries;
  const seqs = [...byRun.keys()];
  const evidence = await readLabelEvidenceHashes(tx, taxonomy, seqs);
  const configHash = verifyConfigHash(entries, evidence);
  const rater = await (configHash
    ? ensureRaterByConfigHash(tx, datasetId, { taxonomy: taxonomy.id, name, configHash })
    : ensureRater(tx, datasetId, { taxonomy: taxonomy.id, name, kind }));
  const query = { raterId: rater.id, taxonomy, condition: buildRunLabelsCondition(seqs) };
  const stored = await readPackedLabels(tx, query);
  const storedDetails = await readLabelDetails(tx, query, { withCitations: true });

  const changed: PackedRow[] = [];
  for (const [seq, run] of byRun) {
    const before = stored.get(seq) ?? '';
    // Prevents attributing a label to a configuration that did not produce it.
    const isWritable = configHash ? countLabelled(before) === 0 : rater.configHash === null;
    const symbols = unpackLabels(
      taxonomy,
      before.padEnd(run.labels.length, missingLabelCode),
      storedDetails.get(seq),
    ).map((storedLabel, offset) => {
      const label = run.labels[offset] ?? storedLabel;
      if (isWritable || label === storedLabel) return label;
      throw new InputError(
        `row ${run.lines[offset]}: "${rater.name}" is a judge here, and did not give this label; use another rater name`,
      );
    });
    const labels = packLabels(taxonomy, symbols);
    const evidenceHash = (configHash && evidence.get(seq)) ?? null;
    const { details } = run;
    const hasNewDetails =
      isWritable && details && !isEqual(listDetailValues(details), listDetailValues(storedDetails.get(seq)));
    if (labels !== before || hasNewDetails)
      changed.push({ raterId: rater.id, seq, labels, evidenceHash, details, verdicts: null });
  }
  if (changed.length <= rowsPerChunk) await writePackedLabels(tx, changed);
  else
    await insertPendingLabelChunks(
      tx,
      rater.id,
      chunk(changed, rowsPerChunk).map((packed) => packLabelChunk({ packed })),
    );
  await addTuningRuns(
    tx,
    rater.id,
    seqs.filter((seq) => byRun.get(seq)?.tuned),
  );
}

/** Human labels are stored one row each, so they have a lower limit than packed labels. */
const maxHumanLabels = 500_000;

/** A sheet's rows for one rater and taxonomy. */
interface RaterEntries extends PackedEntries {
  humanRows: Map<string, CheckedRow>;
}

const formatLabelKey = (
  seq: number,
  { unit, adjudicated, audit }: Pick<CheckedRow, 'unit' | 'adjudicated' | 'audit'>,
) => `${seq} ${unit} ${adjudicated} ${audit ?? ''}`;

/** Adds `row` to `entries`. Returns false for a duplicate and throws for a conflicting label. */
function addRow(entries: RaterEntries, row: CheckedRow): boolean {
  let previous: { label: string | undefined; line: number | undefined } | undefined;
  if (row.kind === 'human') {
    const key = formatLabelKey(row.run.seq, row);
    previous = entries.humanRows.get(key);
    if (!previous) entries.humanRows.set(key, row);
  } else {
    const run = entries.byRun.get(row.run.seq) ?? {
      trajectory: row.run.id,
      seal: row.seal,
      labels: Array<string | null>(countUnits(row.taxonomy, row.run)).fill(null),
      lines: [],
      tuned: false,
      details: row.details,
    };
    run.tuned ||= row.tuned;
    entries.byRun.set(row.run.seq, run);
    previous = { label: run.labels[row.unit - 1] ?? undefined, line: run.lines[row.unit - 1] };
    run.labels[row.unit - 1] ??= row.label;
    run.lines[row.unit - 1] ??= row.line;
  }
  if (previous?.label === undefined) return true;
  if (previous.label === row.label) return false;
  throw new InputError(`row ${row.line}: label "${row.label}" contradicts "${previous.label}" in row ${previous.line}`);
}

/** Returns the labels to write. Exported rows are merged with changes that the rater has made since the export. */
async function mergeHumanRows(
  db: Queryable,
  raterId: number | undefined,
  rows: readonly CheckedRow[],
  merger: SheetMerger,
): Promise<UnattributedLabel[]> {
  const versionedRuns = listDistinctRunKeys(rows.flatMap(({ version, run }) => (version ? run : [])));
  const storedLabels = raterId && versionedRuns.length > 0 ? await readLastLabels(db, raterId, versionedRuns) : [];
  const storedByKey = new Map(storedLabels.map((stored) => [formatLabelKey(stored.seq, stored), stored]));
  return rows.flatMap((row) => {
    const { run, unit, audit, blind, adjudicated, weight, pooledWeight, version } = row;
    const stored = storedByKey.get(formatLabelKey(run.seq, row));
    const { label, note } =
      version && stored
        ? merger.mergeRow(
            row.line,
            version,
            { ...stored, skipped: false },
            { label: row.label, note: row.note ?? stored.note, skipped: false },
          )
        : row;
    return label === null ? [] : { seq: run.seq, unit, label, note, audit, blind, adjudicated, weight, pooledWeight };
  });
}

export interface LabelImportRequest {
  dataset: string;
  /** If set, rows may refer only to the runs with these ids. */
  trajectories?: string[];
  caller: AuthenticatedCaller;
  policy: ConflictPolicy;
}

/** Stores all labels of a sheet, or none. */
export async function importLabelSheet(
  db: Database,
  sheet: AsyncIterable<SheetRow[]>,
  { dataset, trajectories, caller, policy }: LabelImportRequest,
): Promise<SheetImportResult> {
  if (isAuditLink(caller)) throw new InputError("an audit's link can label only that audit's items", 'forbidden');
  const selection = await selectRuns(db, dataset, { trajectories });
  const checkRows = await loadRowChecker(db, selection, caller);
  const byRater = new Map<string, RaterEntries>();
  const counts = { human: 0, judge: 0, model: 0 };
  for await (const batch of sheet) {
    for (const row of await checkRows(batch)) {
      const { taxonomy, rater, kind } = row;
      const key = `${taxonomy.id}\n${rater}`;
      const entries = byRater.get(key) ?? { taxonomy, rater, kind, humanRows: new Map(), byRun: new Map() };
      byRater.set(key, entries);
      if (addRow(entries, row)) counts[kind]++;
    }
    if (counts.human > maxHumanLabels) {
      const remedy = "split it, or set rater_kind to model if they are a model's";
      throw new InputError(`more than ${maxHumanLabels} human labels; ${remedy}`, 'too-large');
    }
  }
  if (byRater.size === 0) throw new InputError('no row has a label');

  const datasetId = selection.dataset.id;
  const raters = await listRaters(db, datasetId);
  const merger = createSheetMerger(policy);
  const isDeferred = counts.human > rowsPerChunk;
  const writes: { entries: RaterEntries; labels: UnattributedLabel[]; packedChunks: Uint8Array[] }[] = [];
  for (const entries of byRater.values()) {
    const rater = raters.find(({ name, taxonomy }) => name === entries.rater && taxonomy === entries.taxonomy.id);
    const chunks: UnattributedLabel[][] = [];
    const supersededFirst = partition([...entries.humanRows.values()], (row) => row.superseded).flat();
    for await (const rows of iterateWithYield(chunk(supersededFirst, rowsPerChunk))) {
      chunks.push(await mergeHumanRows(db, rater?.id, rows, merger));
    }
    const packedChunks = isDeferred ? await mapWithYield(chunks, (human) => packLabelChunk({ human })) : [];
    writes.push({ entries, labels: isDeferred ? [] : chunks.flat(), packedChunks });
  }
  const result = merger.buildResult(counts.human + counts.judge + counts.model);

  await db.transaction(async (tx) => {
    for (const { entries, labels, packedChunks } of writes) {
      const { taxonomy, rater: name, kind } = entries;
      if (kind !== 'human') {
        await storePackedLabels(tx, datasetId, entries);
        continue;
      }
      const { id: raterId } = await ensureRater(tx, datasetId, { taxonomy: taxonomy.id, name, kind });
      if (isDeferred) await insertPendingLabelChunks(tx, raterId, packedChunks);
      else
        await writeHumanLabels(
          tx,
          labels.map((label) => ({ ...label, raterId })),
        );
    }
  });
  await applyPendingLabelChunks(db);
  return result;
}
