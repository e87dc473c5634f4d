import { once } from 'es-toolkit';
import { EffectReader } from '../../trajectory/effects/index.ts';
import type { Action, Steps, Turn } from '../../trajectory/model.ts';
import { filterSourcePatch, parseSourceChanges } from '../../trajectory/patch.ts';
import type { JudgeInput } from '../judge.ts';
import { indexRunStates, type RunState } from '../rules/index.ts';
import {
  compactToLine,
  compactToolCall,
  indentText,
  renderBlock,
  renderFullAction,
  shortenText,
} from './prompt-text.ts';

/** A run rendered as numbered units. */
export interface RunView {
  unitCount: number;
  /** All text that any request for this run can contain. */
  fullText: string;
  /** Renders `units` in order, with context from omitted units. A `lengthRatio` below 1 truncates further. */
  render(units: readonly number[], lengthRatio: number): string;
}

export type StepUnit = 'turn' | 'action';

/** In characters. */
const stepLengthLimits = {
  task: 1000,
  thought: 240,
  action: 620,
  observation: 170,
  skipped: 300,
  detailedThought: 1000,
};
const maxListedFiles = 20;

/** Renders each kind of text as lines of a prompt. */
interface StepStyle {
  renderThought(text: string): string[];
  /** The call and its output. */
  renderAction(action: Action): string[];
  renderOutput(text: string | null | undefined): string[];
}

const renderLine = (prefix: string, text: string): string[] => (text === '' ? [] : [`${prefix}: ${text}`]);

/** For the built-in taxonomies, which need only the purpose of a step. */
const compactStyle: StepStyle = {
  renderThought: (text) => renderLine('T', compactToLine(text, stepLengthLimits.thought, { headShare: 0.4 })),
  renderAction(action) {
    const exit = action.exitCode ? `(exit ${action.exitCode}) ` : '';
    const call = compactToolCall(action, stepLengthLimits.action, 0.75);
    return [`A: ${call}`, ...compactStyle.renderOutput(exit + (action.observation ?? ''))];
  },
  renderOutput: (text) => renderLine('O', compactToLine(text ?? '', stepLengthLimits.observation)),
};

/** For custom taxonomies, which may depend on any detail of an action. */
const detailedStyle: StepStyle = {
  renderThought: (text) => renderBlock('T:', shortenText(text, stepLengthLimits.detailedThought, 0.4)),
  renderAction: renderFullAction,
  renderOutput: (text) => renderBlock('O:', text),
};

function renderTurn({ thought, actions, observation }: Turn, style: StepStyle): string[] {
  const calls = actions.length > 0 ? actions.flatMap((action) => style.renderAction(action)) : ['A: (none)'];
  return [...style.renderThought(thought), ...calls, ...style.renderOutput(observation)];
}

/** A turn's thought is attached to its first action, and its shared observation to the last. */
function renderTurnActions({ thought, actions, observation }: Turn, style: StepStyle): string[][] {
  return actions.map((action, index) => [
    ...(index === 0 ? style.renderThought(thought) : []),
    ...style.renderAction(action),
    ...(index === actions.length - 1 ? style.renderOutput(observation) : []),
  ]);
}

function indexActionStates(turns: readonly Turn[]): (actionIndex: number) => Partial<RunState> {
  const reader = new EffectReader();
  const createdFiles = new Set<string>();
  const createdFileCounts = turns
    .flatMap((turn) => turn.actions)
    .map((action) => {
      const before = createdFiles.size;
      for (const { kind, paths } of reader.read(action)) {
        if (kind === 'create' || kind === 'capture') for (const path of paths) createdFiles.add(path);
      }
      return before;
    });
  const files = [...createdFiles];
  return (actionIndex) => ({ madeFiles: files.slice(0, createdFileCounts[actionIndex]) });
}

/** The task and each unit as prompt text. Rendering dominates the cost of a view. */
export interface RenderedSteps {
  task: string;
  texts: string[];
}

export function renderSteps(unit: StepUnit, { taskText, turns }: Steps, isDetailed = false): RenderedSteps {
  const task = `Task: ${compactToLine(taskText, stepLengthLimits.task, { headShare: 1 })}`;
  const style = isDetailed ? detailedStyle : compactStyle;
  const units = turns.flatMap((turn) => (unit === 'turn' ? [renderTurn(turn, style)] : renderTurnActions(turn, style)));
  return { task, texts: units.map((lines) => lines.join('\n')) };
}

/** Splits a unit's text before and after each action of `detailedStyle`, which is never truncated. */
const detailedActionPattern = /((?<=^|\n)A:\n[^]*?(?=\n[TAO]:|$))/;

export function createStepView(unit: StepUnit, { task, texts }: RenderedSteps, readSteps: () => Steps): RunView {
  // Lazy: most runs fit in one request and need no command parsing.
  const getStateLookup = once(() => (unit === 'turn' ? indexRunStates : indexActionStates)(readSteps().turns));

  function render(units: readonly number[], lengthRatio: number): string {
    const truncate = (text: string): string =>
      lengthRatio < 1 ? shortenText(text, Math.ceil(text.length * lengthRatio)) : text;
    const truncateUnit = (text: string): string => {
      if (lengthRatio === 1) return text;
      const blocks = text.split(detailedActionPattern);
      return blocks
        .map((block, index) => (index % 2 === 1 ? block : truncate(block.trim())))
        .filter(Boolean)
        .join('\n');
    };
    const parts = [truncate(task)];
    const reported = { fixed: undefined as boolean | undefined, files: new Set<string>() };
    for (const [index, number] of units.entries()) {
      if (number > (units[index - 1] ?? 0) + 1) {
        const { fixed, madeFiles = [] } = getStateLookup()(number - 1);
        const files = madeFiles.filter((file) => !reported.files.has(file));
        const facts = [
          fixed === reported.fixed
            ? ''
            : fixed
              ? 'The source has been changed by now.'
              : 'No change to the source yet.',
          files.length > 0 ? `The agent made: ${compactToLine(files.slice(-maxListedFiles).join(', '), 600)}.` : '',
          `Last: ${summarizeUnit(texts[number - 2] ?? '')}`,
        ];
        parts.push(truncate(`\n(Skipped. ${facts.filter(Boolean).join(' ')})`));
        reported.fixed = fixed;
        for (const file of files) reported.files.add(file);
      }
      parts.push(`#${number}`, truncateUnit(texts[number - 1] ?? ''));
    }
    return parts.join('\n');
  }

  return { unitCount: texts.length, fullText: [task, ...texts].join('\n\n'), render };
}

/** The start of a unit's action and the end of its output, as context for the next unit. */
function summarizeUnit(text: string): string {
  return compactToLine(text.slice(Math.max(0, text.search(/^A:/m))), stepLengthLimits.skipped, { headShare: 0.5 });
}

/** In characters. */
const runLengthLimits = { issue: 6000, patch: 12_000, files: 2000, turns: 100_000 };
const tailTurnCount = 12;

/** The inputs of the failure-stage judge of Fan et al.: the issue, the gold patch's files, the source patch, the end. */
export function createPaperView({ taskText, turns, evidence }: JudgeInput): RunView {
  const { issueText, patch = null, goldPatch } = evidence ?? {};
  const first = Math.max(0, turns.length - tailTurnCount);
  const steps = turns
    .slice(first)
    .map((turn, index) => [`Turn ${first + index + 1}`, ...renderTurn(turn, compactStyle)].join('\n'));
  const goldFiles = goldPatch ? parseSourceChanges(goldPatch).map((change) => change.path) : [];

  const source =
    patch === null ? '(not known)' : shortenText(filterSourcePatch(patch), runLengthLimits.patch) || '(empty)';
  const sections = [
    ['Task: ', compactToLine(issueText ?? taskText, runLengthLimits.issue)],
    [
      'Source files that the gold patch changes: ',
      compactToLine(goldFiles.join(', '), runLengthLimits.files) || '(not known)',
    ],
    ["The agent's patch, source files only:\n", indentText(source)],
    [`The run${first > 0 ? ', from near its end' : ''}:\n`, shortenText(steps.join('\n'), runLengthLimits.turns, 0.4)],
  ];

  function render(_units: readonly number[], lengthRatio: number): string {
    // Every section is cut to one length, so the short ones stay whole.
    const limit = Math.ceil(Math.max(...sections.map(([, text = '']) => text.length)) * lengthRatio);
    return ['#1', ...sections.map(([heading, text = '']) => heading + shortenText(text, limit))].join('\n');
  }

  return { unitCount: 1, fullText: render([1], 1), render };
}
