import { memoize, once } from 'es-toolkit';
import { hasValueLabels, noValueLabel, type Taxonomy } from '../../taxonomies/taxonomy.ts';
import type { Citation, LabelDetails, Verdict } from '../../taxonomies/verdict.ts';
import {
  buildFittingRequests,
  type JudgeRequest,
  type RequestBuilder,
  type TaskLogic,
  toVerdict,
  type UnitResults,
} from './judge-task.ts';
import type { UnitAnswer } from './prompt.ts';
import { compactToLine, shortenText } from './prompt-text.ts';
import { joinSections, type RunDocument, type Section } from './run-document.ts';

// A run has one label, but may need several rounds of requests. Each thing that is asked has a unit number of its own,
// so that parts and corrections are cached, retried and batched like the units of any other task.
const answerUnit = 1;
/** The answer again, requested once if the first cites the run wrongly. */
const correctionUnit = 2;
const firstPartUnit = 3;

/** In characters. Small enough for a window of 2,048 tokens. */
const segmentLength = 1500;
const maxContextLength = 12_000;
const maxStoredQuoteLength = 300;

const isPartUnit = (unit: number): boolean => unit >= firstPartUnit;

/** What a part request reads: at level 0 a segment of the document, and above it a note on several items below. */
interface Item {
  /** The index of its first segment. */
  index: number;
  section: Section;
  /** Undefined for a note. */
  offset?: number;
  text: string;
}

const splitIntoSegments = (sections: readonly Section[]): Item[] =>
  sections
    .flatMap((section) =>
      Array.from({ length: Math.max(1, Math.ceil(section.text.length / segmentLength)) }, (_, position) => {
        const offset = position * segmentLength;
        return { section, offset, text: section.text.slice(offset, offset + segmentLength) };
      }),
    )
    .map((segment, index) => ({ ...segment, index }));

function joinItems(items: readonly Item[]): string {
  const texts = items.map(({ index, section, offset, text }, position) => {
    if (offset === undefined) return `\nNote on the part from "${section.heading}" on: ${text}`;
    if (offset === 0) return `\n${section.heading}\n${text}`;
    return items[position - 1]?.index === index - 1 ? text : `\n${section.heading} (continued)\n ${text}`;
  });
  return texts.join('').slice(1);
}

const collapseWhitespace = (text: string): string => text.replace(/\s+/g, ' ').trim();

/** Returns a function that checks whether each quotation occurs in the turn that it cites, ignoring white space. */
function createCitationChecker({ sections }: RunDocument): (answer: UnitAnswer) => Citation[] {
  const sectionsByTurn = Map.groupBy(sections, ({ turn }) => turn);
  const getTexts = memoize((turn: number) =>
    (sectionsByTurn.get(turn) ?? []).map(({ text }) => collapseWhitespace(text)),
  );
  return ({ quotes = [] }) =>
    quotes.map(({ turn, quote }) => {
      const collapsed = collapseWhitespace(quote);
      const verified = /[\p{L}\p{N}]/u.test(collapsed) && getTexts(turn).some((text) => text.includes(collapsed));
      return { turn, quote: quote.slice(0, maxStoredQuoteLength).toWellFormed(), verified };
    });
}

/** Requests and verdict for a label of a whole run. `readDocument` is called per round, so that no task retains text. */
export function createRunTaskLogic(
  taxonomy: Taxonomy,
  builder: RequestBuilder,
  readDocument: () => RunDocument,
  turnCount: number,
): TaskLogic {
  const getCitations = memoize((answer: UnitAnswer): Citation[] =>
    answer.quotes?.length ? createCitationChecker(readDocument())(answer) : [],
  );
  const describeRangeError = (turn: number | null | undefined): string | undefined =>
    typeof turn === 'number' && (turn < 1 || turn > turnCount)
      ? `Turn ${turn} does not exist: the run has turns 1 to ${turnCount}`
      : undefined;
  const describeStepError = ({ label }: UnitAnswer): string | undefined =>
    taxonomy.answer === 'step' && label !== noValueLabel ? describeRangeError(Number(label)) : undefined;

  const listErrors = (answer: UnitAnswer): string[] =>
    [
      describeStepError(answer),
      describeRangeError(answer.decisive_turn),
      ...getCitations(answer)
        .filter(({ verified }) => !verified)
        .map(
          ({ turn, quote }) => `This quotation is not in turn ${turn}: ${JSON.stringify(compactToLine(quote, 120))}`,
        ),
    ].filter((error) => error !== undefined);

  function getAnswer(results: UnitResults, unit: number) {
    const result = results.get(unit);
    return result && !('problem' in result) ? result : undefined;
  }

  async function buildRequests(units: readonly number[], limit: number, results: UnitResults) {
    const document = readDocument();
    const [firstUnit = answerUnit] = units;
    const firstAnswer = getAnswer(results, answerUnit);
    const getContext = () => shortenText(document.context, Math.min(maxContextLength, builder.getWindowTokens() / 3));
    const frame = (text: string, request: string): string =>
      `#1\nThe run has ${turnCount} turns.\n${text}\n\nEnd of the run's data. ${request}`;
    const finalRequest = firstAnswer
      ? `Your earlier answer was rejected. ${listErrors(firstAnswer).join('. ')}. Answer again, and copy exactly.`
      : 'Answer as the instructions say.';

    const buildFinal = (text: string) => buildFittingRequests(builder, [[firstUnit]], () => text);
    if (!isPartUnit(firstUnit)) {
      const whole = await buildFinal(frame(joinSections(document.sections), finalRequest));
      if (whole.length > 0) return whole;
    }

    let items = splitIntoSegments(document.sections);
    const segmentCount = items.length;
    const checkCitations = once(() => createCitationChecker(document));
    for (let level = 0; ; level++) {
      const getUnit = ({ index }: Item): number => firstPartUnit + level * segmentCount + index;
      const itemsByUnit = new Map(items.map((item) => [getUnit(item), item]));
      const pendingUnits = isPartUnit(firstUnit)
        ? units.filter((unit) => itemsByUnit.has(unit))
        : [...itemsByUnit.keys()].filter((unit) => !results.has(unit));
      if (pendingUnits.length > 0) {
        const context = getContext();
        const renderPart = (partUnits: readonly number[]): string =>
          frame(
            `${context}\nOne part of the run follows.\n${joinItems(partUnits.flatMap((unit) => itemsByUnit.get(unit) ?? []))}`,
            'Answer for this part only. Your answer is combined with those for the other parts, so state all that matters.',
          );
        const groups = packUnits(pendingUnits, limit, builder.getWindowTokens() * 2, itemsByUnit);
        const requests = await buildFittingRequests(builder, groups, renderPart);
        return requests.map((request): JudgeRequest => ({ ...request, isPart: true }));
      }

      // An answer from the remaining parts could miss what the failed part holds.
      if (items.some((item) => !getAnswer(results, getUnit(item)))) return [];
      const notes = items.flatMap((item): Item[] => {
        const answer = getAnswer(results, getUnit(item));
        if (!answer || answer.isContinuation) return [];
        return [{ index: item.index, section: item.section, text: formatNote(answer, checkCitations()(answer)) }];
      });
      if (level > 0 && notes.length === items.length) return [];
      items = notes;
      if (isPartUnit(firstUnit)) continue;
      const text = `${getContext()}\nThe run was read in parts. These notes on the parts cover all of it.\n${joinItems(items)}`;
      const reduced = await buildFinal(frame(text, `Combine the notes, and quote only from them. ${finalRequest}`));
      if (reduced.length > 0) return reduced;
    }
  }

  function buildVerdict(results: UnitResults): Verdict {
    const firstAnswer = getAnswer(results, answerUnit);
    const correction = results.get(correctionUnit);
    const failedPart = results.values().find((result) => isPartUnit(result.unit) && 'problem' in result);
    if (!firstAnswer) return toVerdict(failedPart ?? results.get(answerUnit));
    if (!correction && listErrors(firstAnswer).length > 0) return toVerdict(undefined);
    const answer = getAnswer(results, correctionUnit) ?? firstAnswer;
    if (describeStepError(answer)) return toVerdict(correction);

    const { label, cause, decisive_turn, task_defect, why = cause, call } = answer;
    const details: LabelDetails = {
      value: hasValueLabels(taxonomy) && label !== noValueLabel ? label : undefined,
      decisive_turn: describeRangeError(decisive_turn) ? undefined : decisive_turn,
      cause,
      task_defect,
      citations: answer.quotes && getCitations(answer),
    };
    const hasDetails = Object.values(details).some((value) => value !== undefined);
    return { status: 'labelled', label, by: 'llm', reason: why, call, ...(hasDetails && { details }) };
  }

  return {
    requiredUnits: [answerUnit],
    buildRequests: (units, limit = Number.POSITIVE_INFINITY, results = new Map()) =>
      buildRequests(units, limit, results),
    getFollowUpUnits(results) {
      const firstAnswer = getAnswer(results, answerUnit);
      return firstAnswer && !results.has(correctionUnit) && listErrors(firstAnswer).length > 0 ? [correctionUnit] : [];
    },
    validateAnswer: (answer) => (answer.unit === correctionUnit ? describeStepError(answer) : undefined),
    buildVerdicts: (results) => [buildVerdict(results)],
  };
}

/** Groups consecutive units into parts of at most `maxLength` characters and `maxCount` units. */
function packUnits(units: readonly number[], maxCount: number, maxLength: number, items: Map<number, Item>) {
  const groups: number[][] = [];
  let length = 0;
  for (const unit of units) {
    const itemLength = items.get(unit)?.text.length ?? 0;
    const group = groups.at(-1);
    const fits = group && group.length < maxCount && length + itemLength <= maxLength;
    if (fits) group.push(unit);
    else groups.push([unit]);
    length = (fits ? length : 0) + itemLength;
  }
  return groups;
}

/** One line of JSON. False quotations are dropped here, so that they cannot reach the final answer. */
function formatNote({ label, why, cause, decisive_turn, task_defect }: UnitAnswer, citations: Citation[]): string {
  const quotes = citations.filter(({ verified }) => verified).map(({ turn, quote }) => ({ turn, quote }));
  const note = { why, cause, label, decisive_turn, task_defect, quotes: quotes.length > 0 ? quotes : undefined };
  return JSON.stringify(note).replace(/[\u0085\u2028\u2029]/g, ' ');
}
