import { cloneDeepWith, escapeRegExp, uniq } from 'es-toolkit';
import type { ItemContext } from '../api/annotation.ts';
import { toTurnViews } from '../api/turn-view.ts';
import type { Queryable } from '../store/database.ts';
import type { AuditItem } from '../store/labels/audit-items.ts';
import { readBodies, readLongOutputs } from '../store/runs/bodies.ts';
import { matchRunKeys } from '../store/runs/selection.ts';
import { type RunIdentity, readRunDetails, readRunIdentities } from '../store/runs/trajectories.ts';
import type { Taxonomy } from '../taxonomies/taxonomy.ts';
import { restoreObservations } from '../trajectory/outline.ts';

/** Shorter names often match ordinary words in the transcript. */
const minRedactedLength = 6;

/** Redacts the run and model names, which logs include in paths and prompts. The task id is common to all settings. */
function redactRunIdentity<Content>(content: Content, { id, name, task, setting }: RunIdentity): Content {
  const model = String(setting.model ?? '');
  const names = uniq([id, name === task ? '' : name, model, model.split('/').at(-1) ?? ''])
    .filter((text) => text.length >= minRedactedLength)
    .sort((a, b) => b.length - a.length);
  if (names.length === 0) return content;
  const pattern = new RegExp(names.map(escapeRegExp).join('|'), 'gi');
  return cloneDeepWith(content, (value) =>
    typeof value === 'string' ? value.replace(pattern, '[hidden]') : undefined,
  );
}

/** Adds the turns up to each item's unit. Later turns are omitted because they reveal the outcome. */
export async function addItemContext(
  db: Queryable,
  taxonomy: Taxonomy,
  items: readonly AuditItem[],
  options: { turns: number; whole?: boolean },
): Promise<ItemContext[]> {
  const seqs = uniq(items.map(({ seq }) => seq));
  const [bodies, identities, outputs] = await Promise.all([
    readBodies(db, seqs),
    readRunIdentities(db, seqs),
    options.whole ? readLongOutputs(db, seqs) : undefined,
  ]);
  const outcomes = taxonomy.include?.includes('outcome')
    ? new Map((await readRunDetails(db, matchRunKeys(seqs))).map(({ seq, outcome }) => [seq, outcome]))
    : undefined;
  const runs = new Map(
    bodies.map((body) => {
      const { taskText, turns } = body.steps();
      const untruncated = outputs && toTurnViews(restoreObservations(turns, outputs.get(body.seq) ?? {}));
      return [body.seq, { body, taskText, turns: toTurnViews(turns), whole: untruncated }];
    }),
  );

  return items.flatMap(({ seq, position, unit, label, skipped, note, version }) => {
    const [run, identity] = [runs.get(seq), identities.get(seq)];
    if (!run || !identity) return [];
    const end = {
      turn: () => unit,
      action: () => run.turns.findIndex((turn) => turn.first_action + turn.actions.length > unit) + 1,
      run: () => run.turns.length,
    }[taxonomy.unit]();
    const turns = run.turns.slice(Math.max(0, end - options.turns), end);
    // Any turn of a whole run can matter, so its caller selects one by starting the context there.
    const wholeIndex = taxonomy.unit === 'run' ? 0 : turns.length - 1;
    const wholeTurn = run.whole?.[(turns[wholeIndex]?.number ?? 0) - 1];
    if (wholeTurn) turns[wholeIndex] = wholeTurn;
    const runEvidence = taxonomy.unit === 'run' ? run.body.evidence() : null;
    const evidence = runEvidence && {
      issue: runEvidence.issueText,
      patch: runEvidence.patch,
      // An annotator sees what the model sees.
      gold_patch: taxonomy.answer && !taxonomy.include?.includes('gold_patch') ? null : runEvidence.goldPatch,
      outcome: outcomes && (outcomes.get(seq) ?? 'unknown'),
    };
    return {
      position,
      unit,
      label,
      skipped,
      note,
      version,
      ...redactRunIdentity({ task: run.taskText, turns, evidence }, identity),
    };
  });
}
