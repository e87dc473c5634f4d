import { chunk, range } from 'es-toolkit';
import sql from 'sql-template-tag';
import { normaliseSetting } from '../../src/settings/setting.ts';
import { createSeededRandom } from '../../src/stats/sampling.ts';
import { computeShortHash } from '../../src/store/blob.ts';
import type { Database } from '../../src/store/database.ts';
import { writePackedLabels } from '../../src/store/labels/packed-labels.ts';
import { ensureJudgeRater } from '../../src/store/labels/raters.ts';
import { ensureDataset } from '../../src/store/runs/datasets.ts';
import { type PreparedRun, prepareRuns } from '../../src/store/runs/prepare-run.ts';
import { selectRuns } from '../../src/store/runs/selection.ts';
import { readRuns } from '../../src/store/runs/trajectories.ts';
import { insertRuns } from '../../src/store/runs/write-runs.ts';
import { defaultTaxonomies } from '../../src/taxonomies/built-in.ts';
import { countUnits, encodeLabelIndex } from '../../src/taxonomies/taxonomy.ts';
import { generateStudyRun, getStudyCoordinates } from './study.ts';

const distinctBodies = 499;

/**
 * Inserts `size` runs with random labels from the judges "first" and "second", for read benchmarks. Bodies are short
 * and repeated, so they are unsuitable for import or judge benchmarks.
 */
export async function fillStore(db: Database, name: string, size: number): Promise<void> {
  const dataset = await ensureDataset(db, name);
  const bodies = range(distinctBodies).flatMap((index) =>
    prepareRuns(generateStudyRun(index, { observation: 20 }), { stem: '', origin: null }),
  );
  for (const indexes of chunk(range(size), 500)) {
    const runs = indexes.map((index): PreparedRun => {
      const { task, kind, setting, sessionId } = getStudyCoordinates(index);
      const body = bodies[index % distinctBodies] as PreparedRun;
      return {
        ...body,
        id: computeShortHash(index),
        name: sessionId,
        kind,
        attributes: { ...normaliseSetting(setting), task },
      };
    });
    await db.transaction((tx) => insertRuns(tx, dataset.id, runs));
  }

  const runs = await readRuns(db, await selectRuns(db, name));
  for (const [judge, errorRate] of [
    ['first', 0],
    ['second', 0.15],
  ] as const) {
    const [truth, noise] = [createSeededRandom(1), createSeededRandom(2)];
    for (const kind of ['repair', 'terminal'] as const) {
      for (const taxonomy of defaultTaxonomies[kind]) {
        const { id: raterId } = await ensureJudgeRater(db, dataset.id, { taxonomy, name: judge, config: { judge } });
        const generateLabelMark = (): string => {
          const share = truth() ** 1.5;
          return encodeLabelIndex(Math.floor((noise() < errorRate ? noise() : share) * taxonomy.labels.length));
        };
        const rows = runs
          .filter((run) => run.kind === kind && countUnits(taxonomy, run) > 0)
          .map((run) => {
            const labels = Array.from({ length: countUnits(taxonomy, run) }, generateLabelMark).join('');
            return { raterId, seq: run.seq, labels, evidenceHash: null, verdicts: null };
          });
        for (const batch of chunk(rows, 2_000)) await writePackedLabels(db, batch);
      }
    }
  }
  await db.query(sql`VACUUM ANALYZE`);
}
