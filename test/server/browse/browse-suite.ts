import { beforeAll, expect, test } from 'vitest';
import { buildAtifRun } from '../../support/runs.ts';
import type { startTestService } from '../../support/service.ts';

let service: Awaited<ReturnType<typeof startTestService>>;
const ids: Record<string, string> = {};
const longOutput = Array.from({ length: 500 }, (_, line) => `line ${line}`).join('\n');

/** A dot leaves its unit without a label. */
function importLabels(dataset: string, rater: string, kind: string, strips: Record<string, string>) {
  const rows = Object.entries(strips).flatMap(([name, strip]) =>
    strip
      .split('')
      .flatMap((label, index) => (label === '.' ? [] : `${name},turn-phase,${index + 1},${label},${rater},${kind}`)),
  );
  return service.post(
    `/v1/datasets/${dataset}/labels`,
    ['trajectory,taxonomy,unit,label,rater,rater_kind', ...rows].join('\n'),
  );
}

/** The same tests run on the embedded database and on PostgreSQL. */
export function defineBrowseSuite(getService: () => typeof service) {
  beforeAll(async () => {
    service = getService();
    for (const [name, turns, ...set] of [
      ['careful', 4, 'window=32k', 'outcome=resolved'],
      ['hasty', 2, 'window=32k', 'outcome=unresolved'],
      ['lost', 3, 'window=128k', 'outcome=unresolved'],
      ['100%_new', 1, 'window=128k'],
    ] as const) {
      const run = buildAtifRun(name, Array(turns).fill('ls'));
      ids[name] = (await service.importRun('d', run, 'kind=repair', ...set)).id;
    }
    await importLabels('d', 'first', 'model', { careful: 'LRFV', hasty: 'LF', lost: 'LL.' });
    await importLabels('d', 'second', 'model', { careful: 'LRFV', hasty: 'RF', lost: '.LO' });
    await importLabels('d', 'ann', 'human', { careful: '.V..', lost: 'L.F' });
    const stages = [
      'hasty,failure-stage,1,verification,first,model',
      'lost,failure-stage,1,file_localization,first,model',
    ];
    await service.post(
      '/v1/datasets/d/labels',
      ['trajectory,taxonomy,unit,label,rater,rater_kind', ...stages].join('\n'),
    );
  });

  test.each([
    ['', ['careful', 'hasty', 'lost', '100%_new']],
    ['where=window=32k&where=outcome=unresolved', ['hasty']],
    ['search=HAST', ['hasty']],
    ['search=%25', ['100%_new']],
    ['pattern=F[^V]*$', ['hasty']],
    ['pattern=^R&rater=second', ['hasty']],
    ['stage=file_localization', ['lost']],
    // In "lost" the raters differ only where one of them gave no label.
    ['disputed=true', ['careful', 'hasty']],
    ['disputed=true&against=second', ['hasty']],
    ['disputed=true&against=ann', ['careful']],
    ['sort=turns&descending=true', ['careful', 'lost', 'hasty', '100%_new']],
  ])('the run table with "%s"', async (query, names) => {
    const { total, runs } = await service.get(`/v1/datasets/d/runs?${query}`);
    expect(runs.map(({ name }) => name)).toEqual(names);
    expect(total).toBe(names.length);
  });

  test('a page has strips, disputed units and stages, and counts all runs', async () => {
    expect(await service.get('/v1/datasets/d/runs?offset=1&limit=2')).toMatchObject({
      total: 4,
      rater: 'first',
      runs: [
        { name: 'hasty', strip: { labels: ['L', 'F'], disputed: [1] }, stage: 'verification' },
        { name: 'lost', strip: { labels: ['L', 'L', null], disputed: [] }, setting: { window: 131072 } },
      ],
    });
  });

  test.each([
    ['rater=third', 'rater: "third" is not one of: first, second'],
    ['stage=late', 'stage: "late" is not one of'],
    ['pattern=Q', 'pattern: "q" is not a label'],
    ['where=colour=red', 'no run has "colour"'],
  ])('"%s" is refused, and never looks like an empty result', async (query, message) => {
    const { status, json } = await service.request('GET', `/v1/datasets/d/runs?${query}`);
    expect([status, json.detail]).toEqual([400, expect.stringContaining(message)]);
  });

  test('the overview orders values by size, and says which keys vary', async () => {
    const { settings } = await service.get('/v1/datasets/d/overview');
    expect(settings).toContainEqual({ key: 'window', values: [32768, 131072], varies: true });
    expect(settings).toContainEqual({ key: 'harness', values: ['test-agent'], varies: false });
  });

  test("a run has every rater's labels", async () => {
    const { ratings } = await service.get(`/v1/datasets/d/runs/${ids.careful}`);
    expect(ratings.map(({ rater, labels }) => [rater, labels])).toEqual([
      ['first', ['L', 'R', 'F', 'V']],
      ['second', ['L', 'R', 'F', 'V']],
      ['ann', [null, 'V', null, null]],
    ]);
  });

  test('turns come by page with long outputs cut, and an output comes whole on demand', async () => {
    const run = buildAtifRun('long', ['ls', [], ['pwd', 'cat log']]);
    run.steps[2].message = 'Thinking.';
    run.steps[3].observation.results[1].content = longOutput;
    const path = `/v1/datasets/long/runs/${(await service.importRun('long', run)).id}`;

    expect((await service.get(path)).first_actions).toEqual([1, 2, 2]);
    const { turns } = await service.get(`${path}/turns?offset=2&limit=5`);
    expect(turns).toMatchObject([
      { number: 3, actions: [{ observation: { cut: false } }, { observation: { cut: true } }] },
    ]);
    expect(await service.get(`${path}/output?turn=3&action=2`)).toEqual({ text: longOutput });
    expect(await service.get(`${path}/output?turn=3&action=1`)).toEqual({ text: 'ok' });
    expect((await service.request('GET', `${path}/output?turn=9`)).status).toBe(404);
    expect((await service.request('GET', path.replace('/long/', '/d/'))).status).toBe(404);
  });

  test("the plain table keeps an audit's results unseen, and a run's page records that they were seen", async () => {
    const { id } = await service.importRun('audited', buildAtifRun('one', ['ls']));
    await importLabels('audited', 'first', 'model', { one: 'L' });
    const audit = await service.post('/v1/datasets/audited/audits', { people: ['bo'], taxonomy: 'turn-phase' });
    await (await service.createUser('bo')).request('PUT', `/v1/me/audits/${audit.id}/items/1`, { label: 'F' });
    const getSeenAt = async () => (await service.get('/v1/datasets/audited/audits')).audits[0].results_seen_at;

    expect((await service.get('/v1/datasets/audited/runs')).runs[0].strip.disputed).toEqual([]);
    expect(await getSeenAt()).toBeNull();
    expect((await service.get(`/v1/datasets/audited/runs/${id}`)).ratings[1].labels).toEqual(['F']);
    expect(await getSeenAt()).not.toBeNull();
  });

  test('the examples load with their labels, and loading them again adds nothing', async () => {
    const { imported, errors } = await service.post('/v1/examples');
    const labels = await service.getLabelRows('examples');
    expect(errors).toEqual([]);
    expect(new Set(labels.map(({ trajectory }) => trajectory))).toEqual(new Set(imported.map(({ id }) => id)));
    expect(await service.post('/v1/examples')).toMatchObject({ imported: [], duplicates: imported.length });
    expect(await service.getLabelRows('examples')).toEqual(labels);
  });
}
