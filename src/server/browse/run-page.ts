import type { CredentialsQuery } from '../../api/endpoint.ts';
import { toTurnViews } from '../../api/turn-view.ts';
import type { Queryable } from '../../store/database.ts';
import { listRaters } from '../../store/labels/raters.ts';
import { listTaxonomies } from '../../store/labels/taxonomies.ts';
import { readBodies, readLongOutputs } from '../../store/runs/bodies.ts';
import { readChildren, readTableRuns } from '../../store/runs/run-table.ts';
import { selectRuns } from '../../store/runs/selection.ts';
import { formatOutputKey } from '../../trajectory/outline.ts';
import { InputError } from '../../util/input-error.ts';
import { readRatings } from './ratings.ts';
import { toRunView } from './run-table.ts';

interface RunAddress {
  dataset: string;
  id: string;
}

async function loadRun(db: Queryable, { dataset, id }: RunAddress, query: CredentialsQuery) {
  const selection = await selectRuns(db, dataset, { trajectories: [id] });
  const [run] = await readTableRuns(db, selection.condition);
  const [body] = run ? await readBodies(db, [run.seq], { showCredentials: query.show_credentials }) : [];
  if (!run || !body) throw new InputError(`The dataset "${dataset}" has no run "${id}"`, 'not-found');
  return { selection, run, body };
}

export async function readRunDetail(db: Queryable, address: RunAddress, query: CredentialsQuery) {
  const { selection, run, body } = await loadRun(db, address, query);
  const { taskText, turns } = body.steps();
  const { patch, goldPatch } = body.evidence();
  const datasetId = selection.dataset.id;
  return {
    ...toRunView(run, selection),
    task_text: taskText,
    credentials: body.countCredentials(),
    first_actions: toTurnViews(turns).map((turn) => turn.first_action),
    has_patches: patch !== null || goldPatch !== null,
    children: await readChildren(db, datasetId, run.id),
    ratings: await readRatings(db, run, await listRaters(db, datasetId), await listTaxonomies(db)),
  };
}

export async function readTurns(
  db: Queryable,
  address: RunAddress,
  { offset, limit, ...query }: CredentialsQuery & { offset: number; limit: number },
) {
  const { body } = await loadRun(db, address, query);
  return { turns: toTurnViews(body.steps().turns).slice(offset, offset + limit) };
}

export async function readOutput(
  db: Queryable,
  address: RunAddress,
  query: CredentialsQuery & { turn: number; action?: number },
) {
  const { run, body } = await loadRun(db, address, query);
  const turn = body.steps().turns[query.turn - 1];
  const truncated = (query.action === undefined ? turn : turn?.actions[query.action - 1])?.observation;
  if (truncated == null)
    throw new InputError(
      `Run "${run.id}" has no output at turn=${query.turn}, action=${query.action ?? 'none'}`,
      'not-found',
    );
  const fullOutputs = (await readLongOutputs(db, [run.seq], { showCredentials: query.show_credentials })).get(run.seq);
  return { text: fullOutputs?.[formatOutputKey(query.turn, query.action)] ?? truncated };
}

export async function readPatches(db: Queryable, address: RunAddress, query: CredentialsQuery) {
  const { issueText, patch, goldPatch } = (await loadRun(db, address, query)).body.evidence();
  return { issue_text: issueText, patch, gold_patch: goldPatch };
}
