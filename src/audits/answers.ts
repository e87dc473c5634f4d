import type { OwnAudit } from '../api/annotation.ts';
import type { Database, Queryable } from '../store/database.ts';
import {
  type AnnotatorQueueKey,
  type AuditItem,
  findAnnotatorQueue,
  findAuditItem,
  saveAuditAnswers,
} from '../store/labels/audit-items.ts';
import { listAnnotatorAudits, readAuditProgress } from '../store/labels/audits.ts';
import { lockRaters } from '../store/labels/human-labels.ts';
import { findTaxonomy } from '../store/labels/taxonomies.ts';
import { type AuthenticatedCaller, canAccessAudit } from '../store/tokens.ts';
import { parseLabel, type Taxonomy } from '../taxonomies/taxonomy.ts';
import { type Answer, computeAnswerVersion, describeAnswer } from '../util/answer-version.ts';
import { InputError } from '../util/input-error.ts';
import { sanitizeText } from '../util/text.ts';

export interface AnnotatorQueue extends AnnotatorQueueKey {
  taxonomy: Taxonomy;
}

export async function listAssignedAudits(db: Queryable, caller: AuthenticatedCaller): Promise<OwnAudit[]> {
  const accessible = (await listAnnotatorAudits(db, caller.name)).filter(({ id }) => canAccessAudit(caller, id));
  const audits = accessible.map(async ({ id, taxonomy, createdAt }) => {
    const progress = (await readAuditProgress(db, id)).find(({ name }) => name === caller.name);
    const { assigned = 0, labelled = 0, skipped = 0 } = progress ?? {};
    const metadata = { id, created_at: createdAt.toISOString(), taxonomy: await findTaxonomy(db, taxonomy) };
    return { ...metadata, assigned, labelled, skipped };
  });
  return Promise.all(audits);
}

/** An audit that `caller` cannot access produces the same error as a nonexistent audit. */
export async function loadAnnotatorQueue(
  db: Queryable,
  auditId: string,
  caller: AuthenticatedCaller,
): Promise<AnnotatorQueue> {
  const queue = canAccessAudit(caller, auditId) && (await findAnnotatorQueue(db, auditId, caller.name));
  if (!queue) throw new InputError(`This token has no items in an audit "${auditId}"`, 'not-found');
  return { ...queue, taxonomy: await findTaxonomy(db, queue.taxonomy) };
}

export async function requireAuditItem(db: Queryable, queue: AnnotatorQueue, position: number): Promise<AuditItem> {
  const item = await findAuditItem(db, queue, position);
  if (!item) throw new InputError(`You have no item ${position} in this audit`, 'not-found');
  return item;
}

export function normalizeAuditAnswer(taxonomy: Taxonomy, { label, skipped, note }: Answer, turnCount: number): Answer {
  if (label !== null && skipped) throw new InputError('`label` must be null when `skipped` is true');
  return {
    label: label === null ? null : parseLabel(taxonomy, label, turnCount),
    skipped,
    note: note ? sanitizeText(note) : null,
  };
}

/** A label sent with an admin token is not blind, because that token can read all labels and settings. */
export async function saveItemAnswer(
  db: Database,
  caller: AuthenticatedCaller,
  itemId: { audit: string; position: number },
  { version: baseVersion, ...request }: Answer & { version?: string },
): Promise<AuditItem> {
  const queue = await loadAnnotatorQueue(db, itemId.audit, caller);
  return db.transaction(async (tx) => {
    await lockRaters(tx, [queue]);
    const stored = await requireAuditItem(tx, queue, itemId.position);
    const answer = normalizeAuditAnswer(queue.taxonomy, request, stored.turnCount);
    const version = computeAnswerVersion(answer);
    if (baseVersion !== undefined && stored.version !== baseVersion && stored.version !== version) {
      throw new InputError(
        `Item ${itemId.position} was changed elsewhere to ${describeAnswer(stored)}; to replace that, send version "${stored.version}"`,
        'conflict',
      );
    }
    const item = { ...stored, ...answer, version };
    await saveAuditAnswers(tx, [item], caller.role === 'annotator');
    return item;
  });
}
