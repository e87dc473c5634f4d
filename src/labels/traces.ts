import type { Trace, TraceQuery } from '../api/traces.ts';
import type { Queryable } from '../store/database.ts';
import { readModelCall } from '../store/jobs/model-calls.ts';
import { readVerdicts } from '../store/labels/packed-labels.ts';
import { listRaters } from '../store/labels/raters.ts';
import { findTaxonomy } from '../store/labels/taxonomies.ts';
import { readMaskers } from '../store/runs/bodies.ts';
import { findRun } from '../store/runs/trajectories.ts';
import type { Verdict } from '../taxonomies/verdict.ts';
import { CredentialMasker } from '../trajectory/credentials.ts';
import { InputError } from '../util/input-error.ts';

/** How each judge came to its label for one unit. */
export async function readTraces(db: Queryable, dataset: string, query: TraceQuery): Promise<Trace[]> {
  const { seq, datasetId } = await findRun(db, dataset, query.trajectory);
  const taxonomyId = query.taxonomy && (await findTaxonomy(db, query.taxonomy)).id;
  const traces: Trace[] = [];
  for (const { id, name, config, taxonomy } of await listRaters(db, datasetId)) {
    if (!config || (taxonomyId && taxonomyId !== taxonomy) || (query.rater && query.rater !== name)) continue;
    const stored = await readVerdicts<Verdict>(db, {
      raterId: id,
      taxonomy: await findTaxonomy(db, taxonomy),
      seqs: [seq],
    });
    const verdict = stored.get(seq)?.[query.unit - 1];
    if (!verdict) continue;
    const call = 'call' in verdict && verdict.call ? await readModelCall(db, verdict.call) : null;
    const without_gold_patch = 'withoutGoldPatch' in verdict || undefined;
    traces.push({ taxonomy, rater: name, config, verdict: { ...verdict, without_gold_patch }, call });
  }
  if (traces.length === 0) {
    throw new InputError(
      `No judge${query.rater ? ` "${query.rater}"` : ''} has been through unit ${query.unit} of this run`,
      'not-found',
    );
  }
  return ((await readMaskers(db, [seq])).get(seq) ?? new CredentialMasker()).mask(traces);
}
