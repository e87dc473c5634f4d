import type { Database, Queryable } from '../store/database.ts';
import { markResultsSeen } from '../store/labels/audits.ts';
import { readLabelHistory, replaceHumanLabels, withdrawOtherAdjudications } from '../store/labels/human-labels.ts';
import { ensureRater } from '../store/labels/raters.ts';
import { findTaxonomy } from '../store/labels/taxonomies.ts';
import { findRun } from '../store/runs/trajectories.ts';
import { countUnits, parseLabel } from '../taxonomies/taxonomy.ts';
import { InputError } from '../util/input-error.ts';
import { sanitizeText } from '../util/text.ts';

interface Adjudication {
  trajectory: string;
  taxonomy: string;
  unit: number;
  label: string | null;
  note: string | null;
}

export async function saveAdjudication(db: Database, dataset: string, adminName: string, adjudication: Adjudication) {
  const { unit } = adjudication;
  const run = await findRun(db, dataset, adjudication.trajectory);
  const taxonomy = await findTaxonomy(db, adjudication.taxonomy);
  const unitCount = countUnits(taxonomy, run);
  if (unit > unitCount)
    throw new InputError(`unit ${unit} is out of range: "${run.name}" has ${unitCount} in ${taxonomy.id}`);
  const label = adjudication.label === null ? null : parseLabel(taxonomy, adjudication.label, run.turns);
  const note = adjudication.note ? sanitizeText(adjudication.note) : null;

  await db.transaction(async (tx) => {
    const rater = await ensureRater(tx, run.datasetId, { taxonomy: taxonomy.id, name: adminName, kind: 'human' });
    const slot = { raterId: rater.id, seq: run.seq, unit, audit: null, adjudicated: true };
    await withdrawOtherAdjudications(tx, taxonomy.id, slot);
    await replaceHumanLabels(tx, [{ ...slot, label, note, blind: false }]);
  });
  return label === null ? null : { by: adminName, label, note };
}

export async function listLabelHistory(db: Queryable, dataset: string, query: { trajectory: string; unit?: number }) {
  const { seq } = await findRun(db, dataset, query.trajectory);
  const rows = (await readLabelHistory(db, seq)).filter(({ unit }) => unit === (query.unit ?? unit));
  await markResultsSeen(
    db,
    rows.flatMap(({ audit }) => audit ?? []),
  );
  return rows.map((row) => ({
    ...row,
    given_at: row.givenAt.toISOString(),
    replaced_at: row.replacedAt?.toISOString() ?? null,
  }));
}
