import { computeShortHash } from '../store/blob.ts';
import type { Queryable } from '../store/database.ts';
import { readEvidenceHashes } from '../store/runs/bodies.ts';
import type { PackedLabels, Taxonomy } from '../taxonomies/taxonomy.ts';
import type { LabelDetails } from '../taxonomies/verdict.ts';
import { listDetailValues } from './detail-columns.ts';

interface ChecksumInput {
  configHash: string;
  rater: string;
  taxonomy: string;
  trajectory: string;
  evidenceHash: string | null;
  labels: PackedLabels;
  details: LabelDetails | undefined;
}

/**
 * Computes the `seal` column: the judge's configuration hash and a checksum of its labels for one run.
 * Detects accidental changes, such as an edited label or a renamed rater; it is not a signature.
 */
export function computeLabelChecksum({
  configHash,
  rater,
  taxonomy,
  trajectory,
  evidenceHash,
  labels,
  details,
}: ChecksumInput): string {
  const values = [configHash, rater, taxonomy, trajectory, evidenceHash, labels, ...(listDetailValues(details) ?? [])];
  return `${configHash}-${computeShortHash(values).slice(0, 10)}`;
}

export const parseConfigHash = (seal: string): string => seal.split('-')[0] ?? '';

/** Returns evidence hashes by run key. Only run-level labels depend on evidence. */
export async function readLabelEvidenceHashes(
  db: Queryable,
  taxonomy: Taxonomy,
  seqs: number[],
): Promise<Map<number, string>> {
  return taxonomy.unit === 'run' ? readEvidenceHashes(db, seqs) : new Map();
}
