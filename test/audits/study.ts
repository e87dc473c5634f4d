import { writePackedLabels } from '../../src/store/labels/packed-labels.ts';
import { ensureJudgeRater } from '../../src/store/labels/raters.ts';
import { findTaxonomy } from '../../src/store/labels/taxonomies.ts';
import { selectRuns } from '../../src/store/runs/selection.ts';
import { readRuns } from '../../src/store/runs/trajectories.ts';
import { packLabels } from '../../src/taxonomies/taxonomy.ts';
import { createHttpUser } from '../support/http.ts';
import { buildAtifRun } from '../support/runs.ts';

export const generateArray = (count, createElement) =>
  Array.from({ length: count }, (_, index) => createElement(index));

/** Each turn's command says its true label, so that a test can play an annotator from what the page would show. */
export const createLabelledRun = (name, truth, extra) =>
  buildAtifRun(
    name,
    truth.split('').map((label) => `echo ${label}`),
    extra,
  );
export const getTrueLabel = (item) => item.turns.at(-1).actions[0].args.command.slice('echo '.length);

/** One dataset, with short ways to fill it and ask about it. Labels are strings, with `.` for none. */
export function createStudy(service, dataset) {
  const path = `/v1/datasets/${dataset}`;
  return {
    path,
    addRun: (name, truth, ...setting) => service.importRun(dataset, createLabelledRun(name, truth), ...setting),

    /** Stores labels as a judge's job does. */
    async addJudgeLabels(name, getLabels, id = 'turn-phase') {
      const [selection, taxonomy] = [await selectRuns(service.db, dataset), await findTaxonomy(service.db, id)];
      const rater = await ensureJudgeRater(service.db, selection.dataset.id, { taxonomy, name, config: { name } });
      const rows = (await readRuns(service.db, selection)).map((run) => {
        const given = getLabels(run.name);
        const labels = packLabels(taxonomy, Array.isArray(given) ? given : given.split(''));
        return { raterId: rater.id, seq: run.seq, labels, evidenceHash: null, verdicts: null };
      });
      await writePackedLabels(service.db, rows);
    },

    /** Imports a label sheet. */
    importLabels(rater, byRun, { kind = 'human', taxonomy = 'turn-phase' } = {}) {
      const rows = Object.entries<string>(byRun).flatMap(([run, labels]) =>
        labels
          .split('')
          .flatMap((label, unit) => (label === '.' ? [] : [[run, taxonomy, unit + 1, label, rater, kind]])),
      );
      return service.post(`${path}/labels`, ['trajectory,taxonomy,unit,label,rater,rater_kind', ...rows].join('\n'));
    },

    getAgreement: (query = '') => service.get(`${path}/agreement?${query}`),
    async getPairResults(a, b, query = '') {
      return (await this.getAgreement(query)).results.filter((result) => result.a === a && result.b === b);
    },

    /** Creates an audit, and signs each of its people in. */
    async audit(request) {
      const audit = await service.post(`${path}/audits`, { taxonomy: 'turn-phase', seed: 7, ...request });
      const people = audit.tokens.map(({ token }) =>
        createAnnotatorClient(createHttpUser(service.url, token), audit.id),
      );
      return { audit, people };
    },
  };
}

function createAnnotatorClient(user, auditId) {
  const path = `/v1/me/audits/${auditId}`;
  const saveAnswer = (position, answer) => user.request('PUT', `${path}/items/${position}`, answer);
  return {
    ...user,
    path,
    saveAnswer,
    listItems: async () => (await user.get(`${path}/items`)).items,
    /** Answers every open item, or the first `most`. */
    async labelItems(getLabel = getTrueLabel, maxItems = Number.POSITIVE_INFINITY) {
      for (let done = 0; done < maxItems;) {
        const { items } = await user.get(`${path}/next?count=${Math.min(20, maxItems - done)}&turns=1`);
        if (items.length === 0) return;
        for (const item of items) {
          const { status, text } = await saveAnswer(item.position, { label: getLabel(item) });
          if (status !== 200) throw new Error(text);
        }
        done += items.length;
      }
    },
  };
}
