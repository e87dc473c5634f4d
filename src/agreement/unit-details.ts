import { chunk, uniq } from 'es-toolkit';
import type { Queryable } from '../store/database.ts';
import { readVerdicts } from '../store/labels/packed-labels.ts';
import type { Rater } from '../store/labels/raters.ts';
import { readBodies } from '../store/runs/bodies.ts';
import type { Taxonomy } from '../taxonomies/taxonomy.ts';
import type { Verdict } from '../taxonomies/verdict.ts';
import { formatToolCall } from '../trajectory/effects/call.ts';
import type { Steps } from '../trajectory/model.ts';
import { truncateMiddle } from '../util/text.ts';

export interface UnitKey {
  seq: number;
  /** The unit number minus 1. */
  offset: number;
}

const runsPerRead = 50;
const maxStepLength = 300;

function formatUnits({ unit }: Taxonomy, { taskText, turns }: Steps): string[] {
  if (unit === 'run') return [taskText];
  if (unit === 'action') return turns.flatMap(({ actions }) => actions.map(formatToolCall));
  return turns.map(({ actions, thought }) => actions.map(formatToolCall).join('; ') || thought);
}

function summarizeStep(text: string): string {
  const line = text.replace(/\s+/g, ' ').trim();
  return line.length <= maxStepLength
    ? line
    : truncateMiddle(line, maxStepLength * 0.75, ' ... ', maxStepLength * 0.25);
}

/** Returns a one-line summary of each of `units`, in order: its actions, its thought, or a whole run's task. */
export async function readStepSummaries(
  db: Queryable,
  taxonomy: Taxonomy,
  units: readonly UnitKey[],
): Promise<string[]> {
  const summaries = units.map(() => '');
  const indexesByRun = Map.groupBy(units.entries(), ([, { seq }]) => seq);
  for (const seqs of chunk([...indexesByRun.keys()], runsPerRead)) {
    for (const body of await readBodies(db, seqs)) {
      const texts = formatUnits(taxonomy, body.steps());
      for (const [index, { offset }] of indexesByRun.get(body.seq) ?? [])
        summaries[index] = summarizeStep(texts[offset] ?? '');
    }
  }
  return summaries;
}

/** Returns a function that gives the reason that an automated rater stated for one of `units`. */
export async function loadReasons(
  db: Queryable,
  taxonomy: Taxonomy,
  raters: readonly Rater[],
  units: readonly UnitKey[],
) {
  const seqs = uniq(units.map(({ seq }) => seq));
  const verdictsByRater = new Map<string, Map<number, (Verdict | null)[]>>();
  for (const { id, name, kind } of raters) {
    if (kind === 'judge') verdictsByRater.set(name, await readVerdicts(db, { raterId: id, taxonomy, seqs }));
  }
  return (rater: string, { seq, offset }: UnitKey): string | null =>
    verdictsByRater.get(rater)?.get(seq)?.[offset]?.reason ?? null;
}
