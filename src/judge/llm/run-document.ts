import { sumBy } from 'es-toolkit';
import type { Taxonomy } from '../../taxonomies/taxonomy.ts';
import { EffectReader, formatToolCall } from '../../trajectory/effects/index.ts';
import type { TestResults, Turn } from '../../trajectory/model.ts';
import { type FileChange, parsePatch, parseSourceChanges } from '../../trajectory/patch.ts';
import { isGeneratedPath, isTestPath } from '../../trajectory/paths.ts';
import type { JudgeInput } from '../judge.ts';
import { PhaseLabeller } from '../rules/turn-phase.ts';
import { compactToLine, indentText, renderBlock, renderFullAction, shortenText } from './prompt-text.ts';

export interface Section {
  heading: string;
  /** 0 outside the turns. */
  turn: number;
  /** No line of it can imitate a heading. */
  text: string;
}

/** A whole run as the model reads it. */
export interface RunDocument {
  sections: Section[];
  turnCount: number;
  /** Repeated, shortened as needed, in every request that holds only a part of `sections`. */
  context: string;
}

const createSection = (heading: string, text: string | null | undefined): Section => ({
  heading,
  turn: 0,
  text: indentText(text === null || text === undefined ? '(not known)' : text || '(empty)'),
});

const createTurnSection = (lines: string[], index: number): Section => ({
  heading: `Turn ${index + 1}`,
  turn: index + 1,
  text: lines.join('\n'),
});

export const joinSections = (sections: readonly Section[]): string =>
  sections.map(({ heading, text }) => `${heading}\n${text}`).join('\n');

/** Everything in the run, unshortened. The gold patch and the outcome appear only if `taxonomy.include` names them. */
export function buildFullDocument({ include = [] }: Taxonomy, input: JudgeInput): RunDocument {
  const { taskText, turns, evidence, outcome } = input;
  const issueText = evidence?.issueText;
  const context = [
    createSection('Task:', taskText),
    ...(issueText && !taskText.includes(issueText.trim()) ? [createSection('Issue:', issueText)] : []),
    ...(include.includes('outcome') ? [createSection('Outcome:', outcome)] : []),
    ...(include.includes('gold_patch') ? [createSection('Gold patch:', evidence?.goldPatch)] : []),
  ];
  const turnSections = turns.map(({ thought, actions, observation }, index) =>
    createTurnSection(
      [...renderBlock('T:', thought), ...actions.flatMap(renderFullAction), ...renderBlock('O:', observation)],
      index,
    ),
  );
  const sections = [...context, ...turnSections, createSection("The agent's patch:", evidence?.patch)];
  return { sections, turnCount: turns.length, context: joinSections(context) };
}

/** Characters in a failure document. With the instructions and the schema, that is just under 6,000 tokens. */
const targetLength = 18_500;
/** Maximum characters of each text at scale 1. The scale decreases until the document meets `targetLength`. */
const lengthLimits = { issue: 4500, gold: 6000, tests: 4500, testOutput: 1200, scratchFile: 500, listedTests: 8 };
const turnLengthLimits = {
  edit: { thought: 320, action: 1400, observation: 160 },
  other: { thought: 200, action: 220, observation: 170 },
};
/** Pairs of scales: turns are shortened before the evidence is. */
const scales = [
  { turns: 1, edits: 1, evidence: 1 },
  { turns: 0.65, edits: 0.8, evidence: 1 },
  { turns: 0.45, edits: 0.6, evidence: 0.8 },
  { turns: 0.33, edits: 0.45, evidence: 0.65 },
  { turns: 0.25, edits: 0.3, evidence: 0.5 },
  { turns: 0.2, edits: 0.2, evidence: 0.4 },
];
type Scale = (typeof scales)[number];
/** A shorter thought or output carries no information. */
const minExcerptLength = 45;
/** Only a generated or vendored file has a longer diff. */
const maxFileDiffLength = 40_000;

/** Whether each turn changes the solution: the project's source, or in a terminal run any file. */
function findEditTurns(turns: readonly Turn[], isTerminal: boolean): boolean[] {
  const [labeller, reader] = [new PhaseLabeller(), new EffectReader()];
  return turns.map((turn) => {
    if (!isTerminal) return labeller.label(turn).label === 'F';
    const effects = turn.actions.flatMap((action) => reader.read(action));
    return effects.some(({ kind }) => kind === 'create' || kind === 'edit');
  });
}

/** Harnesses that parse actions from text leave a fenced copy of each in the thought, and wrap outputs in tags. */
const removeCodeFences = (thought: string): string => thought.replace(/```[^]*?(?:```|$)/g, '');
const removeOutputTags = (output: string): string =>
  output.replace(/^<returncode>-?\d+<\/returncode>|^<\/?output\w*>|<\/output\w*>$/gm, '');

function renderBriefTurn({ thought, actions, observation }: Turn, isEdit: boolean, scale: number): string[] {
  const limits = turnLengthLimits[isEdit ? 'edit' : 'other'];
  function renderExcerpt(prefix: string, text: string | null | undefined, limit: number): string[] {
    const excerpt = limit * scale < minExcerptLength ? '' : compactToLine(text ?? '', Math.round(limit * scale));
    return excerpt === '' ? [] : [`${prefix}: ${excerpt}`];
  }
  // An edit's output says whether it was applied, so it is never dropped.
  const outputLimit = isEdit ? limits.observation / Math.sqrt(scale) : limits.observation;
  const actionLimit = Math.round(Math.max(70, limits.action * scale));
  return [
    ...renderExcerpt('T', actions.length > 0 ? removeCodeFences(thought) : thought, limits.thought),
    ...actions.flatMap((action) => [
      `A: ${compactToLine(formatToolCall(action), actionLimit, { headShare: 0.5, lineBreak: '\\n' })}`,
      ...renderExcerpt(
        'O',
        `${action.exitCode ? `(exit ${action.exitCode}) ` : ''}${removeOutputTags(action.observation ?? '')}`,
        outputLimit,
      ),
    ]),
    ...renderExcerpt('O', observation, outputLimit),
  ];
}

/** Shortens only the longest files' diffs, so that every changed file is visible. */
function shortenPatch(patch: string, limit: number): string {
  const diffs = parsePatch(patch).map(({ diff }) => diff.trimEnd());
  if (diffs.length === 0) return shortenText(patch, limit);
  let fileLimit = limit;
  while (fileLimit > 200 && sumBy(diffs, ({ length }) => Math.min(length, fileLimit)) > limit) fileLimit *= 0.9;
  return shortenText(diffs.map((diff) => shortenText(diff, Math.round(fileLimit))).join('\n'), limit * 1.5);
}

/** Changes to the source and to existing tests are whole. New scripts, new tests and build products are shortened. */
function renderAgentPatch(patch: string): (scale: number) => string {
  const sourcePaths = new Set(parseSourceChanges(patch).map(({ path }) => path));
  const isWhole = ({ path, isNew }: FileChange): boolean =>
    sourcePaths.has(path) || (!isNew && isTestPath(path) && !isGeneratedPath(path));
  const changes = parsePatch(patch);
  const whole = changes.filter(isWhole).map(({ diff }) => shortenText(diff.trimEnd(), maxFileDiffLength));
  const others = changes.filter((change) => !isWhole(change));
  return (scale) => {
    if (changes.length === 0) return shortenText(patch.trim(), maxFileDiffLength);
    const fileLimit = Math.round(lengthLimits.scratchFile * scale ** 2);
    const shortened = others.map(({ diff }) => shortenText(diff.trimEnd(), Math.max(120, fileLimit), 1)).join('\n');
    return [...whole, shortenText(shortened, 3000)].filter(Boolean).join('\n');
  };
}

function renderTestResults({ groups, patchApplied, output }: TestResults, scale: number): string {
  const lines = Object.entries(groups).flatMap(([name, { passed, failed }]) => {
    const listed = failed.slice(0, lengthLimits.listedTests).map((test) => `  ${compactToLine(test, 140)}`);
    const unlisted = failed.length > listed.length ? [`  and ${failed.length - listed.length} more`] : [];
    return [`${name}: ${passed.length} passed, ${failed.length} failed`, ...listed, ...unlisted];
  });
  return [
    ...(patchApplied === false ? ['The patch could not be applied.'] : []),
    ...lines,
    ...(output ? [shortenText(output, Math.round(lengthLimits.testOutput * scale), 0.2)] : []),
  ].join('\n');
}

/** The evidence for a diagnosis: the task, the reference solution and its tests, the patch, and every turn in brief. */
export function buildFailureDocument({ taskText, turns, evidence }: JudgeInput, isTerminal: boolean): RunDocument {
  const { issueText, goldPatch, testPatch, testResults, patch } = evidence ?? {};
  const isEdit = findEditTurns(turns, isTerminal);
  const renderPatch = typeof patch === 'string' ? renderAgentPatch(patch) : undefined;

  function buildDocument(scale: Scale): RunDocument {
    const getLimit = (length: number): number => Math.round(length * scale.evidence);
    const task = (issueText ?? taskText).replace(/(?<!\s)\s*\n\s*\n/g, '\n');
    const evidenceSections = [
      createSection('Task:', shortenText(task, getLimit(lengthLimits.issue), 0.7)),
      createSection('Gold patch:', goldPatch ? shortenPatch(goldPatch, getLimit(lengthLimits.gold)) : null),
      createSection('Hidden tests:', testPatch ? shortenPatch(testPatch, getLimit(lengthLimits.tests)) : null),
      createSection('Results of the hidden tests:', testResults && renderTestResults(testResults, scale.evidence)),
      createSection("The agent's patch:", renderPatch?.(scale.evidence)),
    ].filter(({ text }) => !isTerminal || text !== indentText('(not known)'));
    const turnSections = turns.map((turn, index) => {
      // The last turns show how the run ended.
      const turnScale = isEdit[index] ? scale.edits : index >= turns.length - 2 ? 1 : scale.turns;
      return createTurnSection(renderBriefTurn(turn, isEdit[index] === true, turnScale), index);
    });
    const sections = [...evidenceSections, ...turnSections];
    return { sections, turnCount: turns.length, context: joinSections(evidenceSections) };
  }

  const documents = scales.values().map(buildDocument);
  const fitting = documents.find(({ sections }, index) => {
    return index === scales.length - 1 || joinSections(sections).length <= targetLength;
  });
  return fitting as RunDocument;
}
