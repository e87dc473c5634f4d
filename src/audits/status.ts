import { sumBy, uniq } from 'es-toolkit';
import { compareRaterPair } from '../agreement/compare-raters.ts';
import { loadRatings } from '../agreement/ratings.ts';
import type { Audit, AuditStatus } from '../api/audits.ts';
import { estimateAdditionalLabels } from '../stats/intervals.ts';
import type { Queryable } from '../store/database.ts';
import { type AuditItem, readAuditItems, readUnlabelledNotes } from '../store/labels/audit-items.ts';
import { markResultsSeen, readAuditProgress, readStrata, type StoredAudit } from '../store/labels/audits.ts';
import { listRaters } from '../store/labels/raters.ts';
import { findTaxonomy } from '../store/labels/taxonomies.ts';
import { listSelectionKeys } from '../store/runs/run-attributes.ts';
import { groupRuns } from '../store/runs/run-groups.ts';
import type { Selection } from '../store/runs/selection.ts';
import { readRunIdentities } from '../store/runs/trajectories.ts';

export async function describeAudit(db: Queryable, audit: StoredAudit): Promise<Audit> {
  const people = await readAuditProgress(db, audit.id);
  return {
    id: audit.id,
    name: audit.name,
    taxonomy: audit.taxonomy,
    ...audit.plan,
    created_at: audit.createdAt.toISOString(),
    results_seen_at: audit.resultsSeenAt?.toISOString() ?? null,
    sheet_exported_at: audit.sheetExportedAt?.toISOString() ?? null,
    assigned: sumBy(people, ({ assigned }) => assigned),
    labelled: sumBy(people, ({ labelled }) => labelled),
    skipped: sumBy(people, ({ skipped }) => skipped),
    people,
  };
}

/** Reports interval widths but not κ, so that checking progress does not set `results_seen_at`. */
export async function computeAuditStatus(
  db: Queryable,
  selection: Selection,
  audit: StoredAudit,
  margin: number,
): Promise<AuditStatus> {
  const strata = await readStrata(db, audit.id);
  const taxonomy = await findTaxonomy(db, audit.taxonomy);
  const raters = await listRaters(db, audit.datasetId);
  const ratings = await loadRatings(db, { selection, taxonomy, raters, audits: [audit.id], onlyAnnotatedRuns: true });
  // A stratification key may have been removed from the runs since the draw.
  const keys = (await listSelectionKeys(db, selection))
    .map(({ key }) => key)
    .filter((key) => Object.hasOwn(strata[0]?.setting ?? {}, key));
  const by = await groupRuns(db, selection, strata.length > 1 ? keys : []);

  const { automatedRaters, pooledHumans } = ratings;
  const precision = automatedRaters
    .flatMap((judge) =>
      pooledHumans && judge.byRun.size > 0 ? compareRaterPair(ratings, judge, pooledHumans, by) : [],
    )
    .map(({ a, setting, n, ci95, reason }) => ({
      judge: a,
      setting,
      n,
      margin: ci95 && (ci95[1] - ci95[0]) / 2,
      more_units: ci95 && estimateAdditionalLabels(ci95, n, margin),
      reason,
    }));
  const notes = (await identifyItems(db, audit.id, await readUnlabelledNotes(db, [audit.id]))).map((item) => {
    return { ...item, note: item.note ?? '' };
  });
  return { ...(await describeAudit(db, audit)), strata, wanted_margin: margin, precision, notes };
}

async function identifyItems(db: Queryable, auditId: string, items: readonly AuditItem[]) {
  const runs = await readRunIdentities(db, uniq(items.map(({ seq }) => seq)));
  const names = new Map((await readAuditProgress(db, auditId)).map(({ raterId, name }) => [raterId, name]));
  return items.map((item) => {
    const { id = '', name = '' } = runs.get(item.seq) ?? {};
    return { ...item, trajectory: id, name, person: names.get(item.raterId) ?? '' };
  });
}

/** Lists the sampled items with their answers, and sets the audit's `results_seen_at`. */
export async function listSampleItems(db: Queryable, { id }: StoredAudit) {
  await markResultsSeen(db, [id]);
  return identifyItems(db, id, await readAuditItems(db, id));
}
