import { expect } from 'vitest';
import { toAtif } from '../../src/formats/to-atif.ts';
import { createTrajectory } from '../../src/trajectory/model.ts';
import { createStudy as createLabelStudy } from '../audits/study.ts';

const buildBashCall = (command) => ({ tool: 'bash', args: { command } });

/** One tool call per turn phase. Unlabelled turns run `ls`. */
const calls = {
  L: { tool: 'read_file', args: { path: 'src/app.py' } },
  R: { tool: 'write_file', args: { path: 'reproduce.py', content: 'a = 1\nb = 2\nc = 3\n' } },
  F: { tool: 'edit_file', args: { path: 'src/app.py', old_text: 'a', new_text: 'b\nc' } },
  V: buildBashCall('pytest'),
  O: { tool: 'update_plan', args: { plan: [] } },
};

/** A turn for each label. The request of turn n has 100n tokens. */
function buildRun(name, labels, fields = {}) {
  const turns = labels.split('').map((label, turn) => ({
    thought: '',
    actions: [{ ...(calls[label] ?? buildBashCall('ls')), observation: 'ok' }],
    usage: { inputTokens: 100 * (turn + 1), outputTokens: 10 },
  }));
  return createTrajectory({
    sessionId: name,
    kind: 'repair',
    taskText: 'Fix it.',
    stopReason: 'completed',
    turns,
    ...fields,
  });
}

/** Imports runs given as `{labels, ...facts}`, and has the judge "judge" give them those labels. */
export async function createStudy(service, dataset, runs, { taxonomy = 'turn-phase', judged = true } = {}) {
  const study = createLabelStudy(service, dataset);
  for (const [index, { labels = 'LF', ...fields }] of runs.entries()) {
    await service.importRun(dataset, toAtif(buildRun(`run${index}`, labels, fields)));
  }
  if (judged)
    await study.addJudgeLabels(
      'judge',
      (name) => (/^run\d+$/.test(name) ? (runs[name.slice(3)].labels ?? 'LF') : ''),
      taxonomy,
    );
  return {
    ...study,
    report: (query = '') => service.get(`${study.path}/report?${query}`),
    compare: (query) => service.get(`${study.path}/compare?${query}`),
    async getError(call) {
      const { status, json } = await service.request('GET', `${study.path}/${call}`);
      return `${status} ${json.detail}`;
    },
  };
}

const unmanaged = [
  ['a', 'LFV', 'resolved', 0.1],
  ['b', 'LL', 'unresolved', 0.2, 'context_overflow'],
  ['c', 'LFFV', 'unresolved', 0.3],
  ['d', 'LRO', 'unresolved', 0.4, 'context_overflow'],
  ['e', 'L.', null, undefined],
  ['f', 'LO', 'unresolved', 0.5],
  ['g', '.F', 'unresolved', 0.6],
  ['h', 'LRFV', 'resolved', 0.7],
];

/** Small enough to compute expected values manually. T4 lacks task h, and its first run has a subagent. */
export const smallStudy = [
  ...unmanaged.map(([task, labels, outcome, costUsd, stopReason = 'completed']) => {
    return { task, labels, outcome, stopReason, usage: { costUsd }, setting: { model: 'm', tier: 'T0', window: 1000 } };
  }),
  ...'abcdefg'.split('').map((task, index) => ({
    task,
    labels: 'LFVV',
    outcome: 'resolved',
    usage: { costUsd: 0.5, inputTokens: 1000, outputTokens: 40 },
    context: { peakTokens: 600, elisions: index, summaries: 1, recalls: 0 },
    setting: { model: 'm', tier: 'T4', window: 1000 },
    children: index === 0 ? [buildRun('helper', 'LLL', { task, outcome: 'unresolved' })] : [],
  })),
];

/** A reduced ablation: 2 models x 6 settings x 6 tasks. */
export const gridStudy = ['small', 'large'].flatMap((model) =>
  [
    ...['T0', 'T4'].flatMap((tier) => ['32k', '128k'].map((window) => ({ tier, window }))),
    { planning: false },
    { action_space: 'bash' },
  ].flatMap((change, settingIndex) =>
    'abcdef'.split('').map((task, index) => ({
      task,
      labels: 'LLRFVO'.slice(0, 2 + ((index + settingIndex) % 5)),
      outcome: index < settingIndex ? 'resolved' : 'unresolved',
      usage: { costUsd: 0.1 * (index + settingIndex) },
      setting: { model, tier: 'T4', window: '128k', planning: true, action_space: 'tools', ...change },
    })),
  ),
);

export const expectCloseTo = (value) => (Array.isArray(value) ? value.map(expectCloseTo) : expect.closeTo(value, 5));

/** Contains metacharacters of spreadsheets, HTML, Markdown, LaTeX and XML. */
export const hostileName = '=1&<b>|\\input{x}%[a](b)"\u0007z';

const solved = { outcome: 'resolved', labels: 'LFV' };
const failAt = (stage) => ({ outcome: 'unresolved', labels: 'LFV', stage });

/**
 * Two agents on 50 tasks. The weak one loses 12 to a cost limit and 9 to file localization. Each agent also loses 3
 * to a wrong patch, which is noise.
 */
export const plantedStudy = [
  [12, solved, { ...failAt('patch_implementation'), labels: 'LFF', stopReason: 'cost_limit' }],
  [9, solved, failAt('file_localization')],
  [3, solved, failAt('patch_implementation')],
  [3, failAt('patch_implementation'), solved],
  [8, failAt('verification'), failAt('line_localization')],
  [15, solved, solved],
]
  .flatMap(([taskCount, strong, weak]) => Array.from({ length: taskCount }, () => ({ strong, weak })))
  .flatMap((sides, index) =>
    Object.entries(sides).map(([harness, run]) => ({
      ...run,
      task: `t${index}`,
      setting: { harness, model: `${harness}-model` },
    })),
  );
