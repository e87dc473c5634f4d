import { randomBytes, randomInt } from 'node:crypto';
import { uniqWith } from 'es-toolkit';
import type { AuditRequest } from '../api/audits.ts';
import type { Database, Queryable } from '../store/database.ts';
import { insertAuditItems } from '../store/labels/audit-items.ts';
import { insertAudit, listStoredAudits, type StoredAudit } from '../store/labels/audits.ts';
import { readAttemptedRuns } from '../store/labels/packed-labels.ts';
import { ensureRater, listRaters, type Rater } from '../store/labels/raters.ts';
import { listTaxonomies, selectTaxonomy } from '../store/labels/taxonomies.ts';
import { groupRuns } from '../store/runs/run-groups.ts';
import { type Selection, selectRuns } from '../store/runs/selection.ts';
import { readRuns } from '../store/runs/trajectories.ts';
import { defaultTaxonomies } from '../taxonomies/built-in.ts';
import { countUnits, type Taxonomy } from '../taxonomies/taxonomy.ts';
import { InputError } from '../util/input-error.ts';
import { drawAuditSample, type FrameRun } from './draw-sample.ts';

const defaultSize = { units: 300, runs: 30 };

function chooseTaxonomy(
  existing: readonly Taxonomy[],
  raters: readonly Rater[],
  taxonomyId: string | undefined,
): Taxonomy {
  if (taxonomyId !== undefined) return selectTaxonomy(existing, taxonomyId);
  const judged = existing.filter(({ id }) => raters.some((rater) => rater.taxonomy === id && rater.kind !== 'human'));
  const stepTaxonomies = judged.filter(({ unit }) => unit !== 'run');
  const [only, ...others] = stepTaxonomies.length > 0 ? stepTaxonomies : judged;
  if (only && others.length === 0) return only;
  const choices = (only ? judged : existing).map(({ id }) => id).join(', ');
  throw new InputError(`taxonomy is required; use one of: ${choices}`);
}

const isSameName = (a: string, b: string): boolean => a.localeCompare(b, 'en', { sensitivity: 'accent' }) === 0;

/** Rejects names that differ only in case, which would split one annotator into two raters. */
function checkAnnotatorNames(annotators: readonly string[], raters: readonly Rater[]): void {
  if (uniqWith(annotators, isSameName).length < annotators.length)
    throw new InputError('people: a name appears twice (letter case is ignored)');
  for (const annotator of annotators) {
    const existing =
      raters.find(({ name }) => name === annotator) ?? raters.find(({ name }) => isSameName(name, annotator));
    if (!existing || (existing.kind === 'human' && existing.name === annotator)) continue;
    const description = existing.kind === 'human' ? `spelt "${existing.name}"` : `a ${existing.kind}`;
    throw new InputError(`people: "${annotator}" is ${description} in this dataset`, 'conflict');
  }
}

/** Returns the top-level runs that a judge has labelled or would label: other runs' human labels would give no κ. */
async function readSamplingFrame(db: Queryable, selection: Selection, taxonomy: Taxonomy): Promise<FrameRun[]> {
  const runs = (await readRuns(db, selection))
    .map((run) => ({ ...run, units: countUnits(taxonomy, run) }))
    .filter((run) => run.parent === null && run.units > 0);
  if (runs.length === 0) {
    const explanation = taxonomy.unresolvedOnly ? ', which only unresolved runs have' : '';
    throw new InputError(`None of the selected runs has a unit of ${taxonomy.id}${explanation}`);
  }

  const attempted = await readAttemptedRuns(db, selection.dataset.id, taxonomy);
  const isDefault = (taxonomies: readonly Taxonomy[]) => taxonomies.some(({ id }) => id === taxonomy.id);
  const appliesToAnyKind = !Object.values(defaultTaxonomies).some(isDefault);
  const isJudged = runs.some(({ seq }) => attempted.has(seq));
  // A judge may abstain on a whole run, so a run-level audit cannot assume that an unattempted run will get a label.
  const includesUnattempted = taxonomy.unit !== 'run' || !isJudged;
  const frame = runs.filter(
    ({ seq, kind }) =>
      attempted.get(seq) ?? (includesUnattempted && (appliesToAnyKind || isDefault(defaultTaxonomies[kind]))),
  );
  if (frame.length > 0) return frame;
  if (!isJudged) return runs;
  throw new InputError(
    `No judge gave a ${taxonomy.id} label to any selected run, so an audit would give no κ; label them with a model first`,
  );
}

function generateAuditName(audits: readonly StoredAudit[]): string {
  let number = audits.length + 1;
  while (audits.some(({ name }) => name === `audit-${number}`)) number++;
  return `audit-${number}`;
}

export async function drawAndStoreAudit(db: Database, dataset: string, request: AuditRequest): Promise<StoredAudit> {
  const { people: annotators, design, allocation, where } = request;
  const selection = await selectRuns(db, dataset, { where });
  const datasetId = selection.dataset.id;
  const raters = await listRaters(db, datasetId);
  const taxonomy = chooseTaxonomy(await listTaxonomies(db), raters, request.taxonomy);
  if (taxonomy.answer === 'number' || taxonomy.answer === 'text') {
    throw new InputError(
      `taxonomy: "${taxonomy.id}" has ${taxonomy.answer} answers, which have no κ; audit a choice question or categories instead`,
    );
  }
  checkAnnotatorNames(annotators, raters);

  const by = await groupRuns(db, selection, request.by.length > 0 ? request.by : ['setting']);
  const seed = request.seed ?? randomInt(1_000_000);
  const overlap = annotators.length > 1 ? request.overlap : 0;
  const drawPlan = { people: annotators, design, allocation, overlap, seed, size: request.size ?? defaultSize[design] };
  const { strata, queues, size, units } = drawAuditSample(
    await readSamplingFrame(db, selection, taxonomy),
    by,
    drawPlan,
  );
  const unassigned = annotators.find((_, annotator) => queues[annotator]?.length === 0);
  if (unassigned) throw new InputError(`size: a sample of ${size} leaves nothing for "${unassigned}"`);

  const name = request.name ?? generateAuditName(await listStoredAudits(db, datasetId));
  // The id is visible to annotators, so it is opaque. The prefix stops spreadsheets from parsing it as a number.
  const id = `au${randomBytes(5).toString('hex')}`;
  const plan = { design, size, units, overlap, allocation, where, seed };
  return db.transaction(async (tx) => {
    const audit = await insertAudit(tx, { id, datasetId, name, taxonomy: taxonomy.id, plan }, strata);
    for (const [annotator, annotatorName] of annotators.entries()) {
      const rater = await ensureRater(tx, datasetId, { taxonomy: taxonomy.id, name: annotatorName, kind: 'human' });
      const items = (queues[annotator] ?? []).map((item, index) => ({
        ...item,
        raterId: rater.id,
        position: index + 1,
      }));
      await insertAuditItems(tx, id, items);
    }
    return audit;
  });
}
