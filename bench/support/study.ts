import type { Setting } from '../../src/settings/setting.ts';
import { createSeededRandom } from '../../src/stats/sampling.ts';
import { type Action, createTrajectory, type Trajectory, type Turn } from '../../src/trajectory/model.ts';

export const studySize = 52_000;

const managed = ['T0', 'T1', 'T2', 'T3', 'T4'].flatMap((tier) =>
  [32, 64, 96, 128].map((size) => ({ tier, window: size * 1024, planning: true, action_space: 'tools' })),
);
const full = { tier: 'T4', window: 128 * 1024, planning: true, action_space: 'tools' };
const harnessSettings = [...managed, { ...full, planning: false }, { ...full, action_space: 'bash' }];

/** 88 settings. Each runs on a repair and a terminal benchmark, which makes the paper's 176. */
const settings: Setting[] = ['small', 'medium', 'large', 'largest'].flatMap((model) =>
  harnessSettings.map((setting) => ({ harness: 'generated', model, ...setting })),
);

const textRandom = createSeededRandom(1);
const pickRandom = <T>(random: () => number, items: readonly T[]): T => items[Math.floor(random() * items.length)] as T;
const syllables = 'ta ren mo dul se lect or pa ser ing fi eld val ue con fig no de que ry ma trix in dex'.split(' ');
const vocabulary = Array.from(
  { length: 3_000 },
  () => pickRandom(textRandom, syllables) + pickRandom(textRandom, syllables),
);
// A few words are very common, as in real code, so that the text compresses about as well as real logs.
const generateWord = (random: () => number): string => vocabulary[Math.floor(random() ** 5 * vocabulary.length)] ?? '';
const lineShapes = [
  '    def _(self, _, _=None):',
  '        if self._ is not None and _ in self._:',
  '            return self._(_, _=_)',
  '        self._ = _._("_")',
  '        # Return the _ of the _ for this _.',
  '            raise ValueError("_ must be a _, not %r" % _)',
  '        for _ in self._.items():',
];
const fillTemplate = (random: () => number, shape: string): string => shape.replaceAll('_', () => generateWord(random));
const sourceText = Array.from({ length: 40_000 }, () =>
  fillTemplate(textRandom, pickRandom(textRandom, lineShapes)),
).join('\n');

const sampleLogNormal = (random: () => number, median: number, sigma: number): number =>
  Math.round(median * Math.exp(sigma * Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random())));

function sampleSourceText(random: () => number, length: number): string {
  const start = Math.floor(random() * (sourceText.length - length));
  return sourceText.slice(start, start + length);
}

function generateCall(random: () => number, phase: string, tools: boolean): Pick<Action, 'tool' | 'args'> {
  const path = fillTemplate(random, 'src/_/_.py');
  const buildBashCall = (command: string) => ({ tool: 'bash', args: { command } });
  const selectCall = (tool: string, args: Action['args'], command: string) =>
    tools ? { tool, args } : buildBashCall(command);
  const script = `import sys\n${sampleSourceText(random, sampleLogNormal(random, 400, 0.7))}`;
  const name = generateWord(random);
  const choices: Record<string, Pick<Action, 'tool' | 'args'>[]> = {
    L: [
      selectCall('read_file', { path, offset: 120, limit: 80 }, `sed -n '120,200p' ${path}`),
      selectCall('grep_text', { query: name, path: 'src' }, `grep -rn "${name}" src --include='*.py' | head -30`),
      buildBashCall(`cd /testbed && find . -name "*${name}*" -not -path './.git/*' | sort | head`),
    ],
    R: [
      selectCall('write_file', { path: 'reproduce.py', content: script }, `cat > reproduce.py <<'EOF'\n${script}\nEOF`),
      buildBashCall('cd /testbed && python reproduce.py 2>&1 | tail -20'),
    ],
    F: [
      selectCall(
        'edit_file',
        { path, old_text: sampleSourceText(random, 150), new_text: sampleSourceText(random, 220) },
        `sed -i 's/${name}(/self.${name}(/' ${path}`,
      ),
    ],
    V: [buildBashCall(`cd /testbed && timeout 300 python -m pytest tests/test_${name}.py -x -q 2>&1 | tail -15`)],
    O: [buildBashCall('git status --short && git diff'), buildBashCall(`pip install ${name} 2>&1 | tail -2`)],
  };
  return pickRandom(random, choices[phase] ?? []);
}

export interface StudyShape {
  /** The mean; 64 in the paper's study. */
  turns?: number;
  /** The median observation in characters. The default makes a turn about 2.5 kB, with a long tail. */
  observation?: number;
}

/** Returns the task and setting of run `index`. Settings vary fastest, so any prefix supports paired comparison. */
export function getStudyCoordinates(index: number) {
  const taskNumber = Math.floor(index / settings.length);
  const kind = taskNumber % 7 === 6 ? ('terminal' as const) : ('repair' as const);
  const setting: Setting = { benchmark: `${kind}-bench`, ...settings[index % settings.length] };
  return { taskNumber, task: `task-${taskNumber}`, kind, setting, sessionId: `run-${index}` };
}

/** Generates a deterministic run with realistic sizes. It is unsuitable for measuring judge accuracy. */
export function generateStudyRun(
  index: number,
  { turns: meanTurns = 64, observation = 600 }: StudyShape = {},
): Trajectory {
  const random = createSeededRandom(index + 2);
  const { taskNumber, ...coordinates } = getStudyCoordinates(index);
  const length = Math.min(300, Math.max(2, sampleLogNormal(random, meanTurns * 0.835, 0.6)));
  let context = 2_000;
  const turns = Array.from({ length }, (_, turnIndex): Turn => {
    const phase = pickRandom(
      random,
      (['LLLLLLRO', 'LLLRRFFV', 'LFFVVVVO'][Math.floor((3 * turnIndex) / length)] ?? '').split(''),
    );
    const output = sampleSourceText(random, Math.min(24_000, sampleLogNormal(random, observation, 1.4)));
    context += 100 + (output.length >> 2);
    return {
      thought: fillTemplate(
        random,
        'The _ in _ looks wrong, so I will check how _ passes its _ to _. '.repeat(pickRandom(random, [1, 2, 4])),
      ),
      actions: [{ ...generateCall(random, phase, coordinates.setting.action_space === 'tools'), observation: output }],
      usage: { inputTokens: context, outputTokens: 100 },
    };
  });
  const inputTokens = turns.reduce((sum, turn) => sum + (turn.usage?.inputTokens ?? 0), 0);
  const overflowed = coordinates.setting.tier === 'T0' && context > Number(coordinates.setting.window);
  const buildPatch = (file: number) =>
    `--- a/src/part${file}.py\n+++ b/src/part${file}.py\n@@ -10 +10 @@\n-old\n+new${file}\n`;
  return createTrajectory({
    ...coordinates,
    taskText: `Fix this issue.\n${sampleSourceText(createSeededRandom(taskNumber), 1_500)}`,
    turns,
    outcome: !overflowed && random() < 0.15 + ((taskNumber * 37) % 80) / 100 ? 'resolved' : 'unresolved',
    stopReason: overflowed ? 'context_overflow' : 'finished',
    usage: { inputTokens, outputTokens: 100 * length, costUsd: (inputTokens * 0.2 + 100 * length) / 1e6 },
    ...(coordinates.kind === 'repair' && { patch: buildPatch(Math.floor(random() * 3)), goldPatch: buildPatch(0) }),
  });
}
