import sql from 'sql-template-tag';
import { InputError } from '../../util/input-error.ts';
import { computeShortHash } from '../blob.ts';
import type { Queryable } from '../database.ts';
import type { Selection } from '../runs/selection.ts';

export const raterKinds = ['judge', 'human', 'model'] as const;
export type RaterKind = (typeof raterKinds)[number];

export interface Rater {
  id: number;
  taxonomy: string;
  name: string;
  kind: RaterKind;
  /** Null for humans and for imported labels. */
  config: Record<string, unknown> | null;
  /** Also set for a judge whose labels were imported with valid checksums. */
  configHash: string | null;
  createdAt: Date;
}

const raterColumns = sql`id, taxonomy, name, kind, config::json, config_hash AS "configHash", created_at AS "createdAt"`;

export function listRaters(db: Queryable, datasetId: number): Promise<Rater[]> {
  return db.query<Rater>(sql`SELECT ${raterColumns} FROM rater WHERE dataset_id = ${datasetId} ORDER BY id`);
}

/** Throws for an unknown name, which would otherwise select no labels and produce an empty result. */
export function checkRaterNames(
  field: string,
  requestedNames: readonly (string | undefined)[],
  raters: readonly Rater[],
): void {
  const names = new Set(raters.map(({ name }) => name));
  const unknown = requestedNames.find((name) => name !== undefined && !names.has(name));
  if (unknown === undefined) return;
  throw new InputError(`${field}: "${unknown}" is not one of: ${[...names].join(', ') || '(none yet)'}`);
}

export interface JudgeIdentity {
  taxonomy: { id: string };
  name: string;
  config: Record<string, unknown>;
}

async function findRaterByHash(
  db: Queryable,
  datasetId: number,
  taxonomy: string,
  hash: string,
): Promise<Rater | undefined> {
  const [rater] = await db.query<Rater>(sql`
    SELECT ${raterColumns} FROM rater WHERE dataset_id = ${datasetId} AND taxonomy = ${taxonomy} AND config_hash = ${hash}`);
  return rater;
}

export function findJudgeRater(db: Queryable, datasetId: number, judge: JudgeIdentity): Promise<Rater | undefined> {
  return findRaterByHash(db, datasetId, judge.taxonomy.id, computeShortHash(judge.config));
}

/** Whether one of `raterIds` is a rules or cascade rater of a version other than `rulesVersion`. */
export async function hasOtherRulesVersion(
  db: Queryable,
  raterIds: readonly number[],
  rulesVersion: number,
): Promise<boolean> {
  const rows = await db.query(sql`
    SELECT FROM rater WHERE id = ANY (${raterIds}::int[]) AND substring(config FROM '"rulesVersion":([0-9]+)')::int <> ${rulesVersion}`);
  return rows.length > 0;
}

/** Deletes judge raters that have no labels and that no other job references, releasing their names. */
export async function deleteUnusedRaters(db: Queryable, raterIds: readonly number[], jobId: string): Promise<void> {
  await db.query(sql`
    DELETE FROM rater r WHERE id = ANY (${raterIds}::int[]) AND NOT EXISTS (SELECT FROM packed_labels WHERE rater_id = r.id)
      AND NOT EXISTS (SELECT FROM label_job j WHERE j.id <> ${jobId} AND r.id = ANY (j.rater_ids))`);
}

/** Finds or creates the judge rater with `configHash`. If `name` is taken, appends a prefix of the hash. */
export async function ensureRaterByConfigHash(
  db: Queryable,
  datasetId: number,
  { taxonomy, name: preferredName, configHash: hash }: { taxonomy: string; name: string; configHash: string },
): Promise<Rater> {
  let rater = await findRaterByHash(db, datasetId, taxonomy, hash);
  for (const name of [preferredName, `${preferredName}~${hash.slice(0, 6)}`, `${preferredName}~${hash}`]) {
    if (rater) break;
    await db.query(sql`
      INSERT INTO rater (dataset_id, taxonomy, name, kind, config_hash)
      SELECT ${datasetId}, ${taxonomy}, ${name}, 'judge', ${hash}
      WHERE NOT EXISTS (SELECT FROM rater WHERE dataset_id = ${datasetId} AND name = ${name} AND kind <> 'judge')
      ON CONFLICT DO NOTHING`);
    rater = await findRaterByHash(db, datasetId, taxonomy, hash);
  }
  if (!rater)
    throw new InputError(`Imported raters have taken every name for the judge "${preferredName}"`, 'conflict');
  return rater;
}

/** Finds or creates the rater of a judge configuration, and stores `config` if only its hash was known. */
export async function ensureJudgeRater(db: Queryable, datasetId: number, judge: JudgeIdentity): Promise<Rater> {
  const { taxonomy, name, config } = judge;
  // `--rater rules` means the current rules, so an earlier version's rater gives up the name and keeps its labels.
  if (name === 'rules' && config.judge === 'rules') {
    await db.query(sql`
      UPDATE rater r SET name = 'rules~' || left(config_hash, 6)
      WHERE dataset_id = ${datasetId} AND taxonomy = ${taxonomy.id} AND name = 'rules' AND config_hash <> ${computeShortHash(config)}
        AND NOT EXISTS (SELECT FROM rater WHERE dataset_id = r.dataset_id AND taxonomy = r.taxonomy
          AND (name = 'rules~' || left(r.config_hash, 6) OR config_hash = ${computeShortHash(config)}))`);
  }
  const rater = await ensureRaterByConfigHash(db, datasetId, {
    taxonomy: taxonomy.id,
    name,
    configHash: computeShortHash(config),
  });
  if (!rater.config) await db.query(sql`UPDATE rater SET config = ${JSON.stringify(config)} WHERE id = ${rater.id}`);
  return { ...rater, config };
}

/** Finds or creates a rater for imported labels. The caller must have checked `kind` against `name`. */
export async function ensureRater(
  db: Queryable,
  datasetId: number,
  { taxonomy, name, kind }: Pick<Rater, 'taxonomy' | 'name' | 'kind'>,
): Promise<Rater> {
  const [rater] = await db.query<Rater>(sql`
    INSERT INTO rater (dataset_id, taxonomy, name, kind) VALUES (${datasetId}, ${taxonomy}, ${name}, ${kind})
    ON CONFLICT (dataset_id, taxonomy, name) DO UPDATE SET name = excluded.name
    RETURNING ${raterColumns}`);
  if (rater?.kind !== kind) throw new InputError(`The rater "${name}" is not of the kind "${kind}"`, 'conflict');
  return rater;
}

/** Returns the raters that have a label in at least one selected run. */
export async function filterRatersWithLabels(db: Queryable, raters: readonly Rater[], { condition }: Selection) {
  const active: Rater[] = [];
  for (const rater of raters) {
    const labelled =
      rater.kind === 'human'
        ? sql`SELECT seq FROM human_label WHERE rater_id = ${rater.id} AND replaced_at IS NULL AND NOT adjudicated`
        : sql`SELECT seq FROM packed_labels WHERE rater_id = ${rater.id} AND labels ~ '[^.]'`;
    // The inner LIMIT makes the plan start from the rater's rows, where the first row usually matches.
    const found = await db.query(sql`
      SELECT FROM (${labelled}) p, LATERAL (SELECT FROM trajectory t WHERE t.seq = p.seq AND ${condition} LIMIT 1) run LIMIT 1`);
    if (found.length > 0) active.push(rater);
  }
  return active;
}
