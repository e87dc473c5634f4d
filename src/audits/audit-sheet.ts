import { chunk, partition, uniq } from 'es-toolkit';
import { labelNote } from '../api/agreement.ts';
import type { ItemContext } from '../api/annotation.ts';
import { maxAuditItems } from '../api/audits.ts';
import type { TurnView } from '../api/browse.ts';
import type { SheetRow } from '../formats/label-sheet.ts';
import { writeSheet } from '../formats/write-sheet.ts';
import { createSheetMerger, type SheetImportResult } from '../labels/sheet-merge.ts';
import type { Database, Queryable } from '../store/database.ts';
import { type AuditItem, readQueueItems, saveAuditAnswers } from '../store/labels/audit-items.ts';
import { findAudits, markSheetExported, readAuditProgress, restoreAudits } from '../store/labels/audits.ts';
import { lockRaters } from '../store/labels/human-labels.ts';
import { findTaxonomy } from '../store/labels/taxonomies.ts';
import { type AuthenticatedCaller, canAccessAudit } from '../store/tokens.ts';
import { noValueLabel, type Taxonomy } from '../taxonomies/taxonomy.ts';
import { type Answer, type ConflictPolicy, computeAnswerVersion, emptyAnswer } from '../util/answer-version.ts';
import { InputError, prefixErrorLocation } from '../util/input-error.ts';
import { truncateMiddle } from '../util/text.ts';
import { type AnnotatorQueue, normalizeAuditAnswer } from './answers.ts';
import { addItemContext } from './item-context.ts';

const columns = ['item', 'label', 'note', 'step', 'result', 'earlier_steps', 'task', 'choices'];
const itemsPerBatch = 100;
const contextTurnCount = 100;
/** Below Excel's limit of 32,767 characters per cell. */
const maxCellLength = 8_000;

export const skipKeyword = 'skip';

/** The key includes the rater, so that sheets can be sorted, split or concatenated before import. */
export const formatItemKey = (item: { auditId: string; raterId: number; position: number }): string =>
  `${item.auditId}-${item.raterId}-${item.position}`;

/** The key of an answered item ends with the answer's version. */
const itemCellPattern = /^(?<key>(?<auditId>au[\da-f]+)-\d+-\d+)(?:-(?<version>v[\da-f]{16}))?$/;
const emptyVersion = computeAnswerVersion(emptyAnswer);

function truncateCell(text: string, length = maxCellLength): string {
  return text.length <= length ? text : truncateMiddle(text, length / 2, ' [...] ', length / 2);
}

function formatAction({ tool, args }: TurnView['actions'][number]): string {
  const values = Object.entries(args).map(([name, value]) => {
    const text = typeof value === 'string' ? value : JSON.stringify(value);
    return name === 'command' ? text : `${name}=${text}`;
  });
  // Long values go last, so that truncation preserves the command and the path.
  return [`${tool}:`, ...partition(values, (text) => text.length < 120).flat()].join(' ');
}

const summarizeText = (text: string) => truncateCell(text.replace(/\s+/g, ' '), 240);
const joinParagraphs = (parts: (string | null | undefined)[]) => truncateCell(parts.filter(Boolean).join('\n\n'));

function buildStepCells({ unit, turns, evidence }: ItemContext, taxonomy: Taxonomy) {
  const last = turns.at(-1);
  const actionIndex = last && taxonomy.unit === 'action' ? unit - last.first_action : 0;
  const actions =
    (taxonomy.unit === 'action' ? last?.actions.slice(actionIndex, actionIndex + 1) : last?.actions) ?? [];
  const earlier = [
    ...turns
      .slice(0, -1)
      .map((turn) => `${turn.number}. ${summarizeText(turn.actions.map(formatAction).join('; ') || turn.thought)}`),
    ...(last?.actions.slice(0, actionIndex).map((action) => `${last.number}. ${summarizeText(formatAction(action))}`) ??
      []),
  ];
  const step = [last?.thought, ...actions.map(formatAction)];
  const result = [...actions.map(({ observation }) => observation?.text), last?.observation?.text];
  if (taxonomy.answer && evidence) {
    const formatTurn = ({ number, thought, actions: calls }: TurnView) =>
      [
        `${number}. ${summarizeText(thought)}`,
        ...calls.map(
          (call) => `${summarizeText(formatAction(call))} -> ${summarizeText(call.observation?.text ?? '')}`,
        ),
      ].join('\n');
    return {
      earlier_steps: truncateCell(turns.map(formatTurn).join('\n'), 30_000),
      step: joinParagraphs([
        taxonomy.title,
        "The agent's patch:",
        evidence.patch ?? 'unknown',
        'Its last step:',
        ...step,
      ]),
      result: joinParagraphs([
        evidence.outcome && `Outcome: ${evidence.outcome}`,
        evidence.gold_patch && 'The gold patch:',
        evidence.gold_patch,
      ]),
    };
  }
  return {
    earlier_steps: truncateCell(earlier.join('\n'), 30_000),
    step: joinParagraphs(evidence ? ["The agent's patch:", evidence.patch ?? 'none', 'Its last step:', ...step] : step),
    result: joinParagraphs(evidence ? ['The gold patch:', evidence.gold_patch ?? 'unknown'] : result),
  };
}

/** Streams one annotator's items and answers. Contains only data that the annotation endpoints return. */
export async function* writeAuditSheet(db: Queryable, queue: AnnotatorQueue): AsyncGenerator<string> {
  const { taxonomy } = queue;
  const labels =
    taxonomy.answer === 'step'
      ? ['a turn number', noValueLabel]
      : taxonomy.labels.map(({ symbol, name }) => `${symbol} (${name})`);
  const choices = [...labels, skipKeyword].join(', ');
  async function* generateBatches() {
    for (const items of chunk(await readQueueItems(db, queue), itemsPerBatch)) {
      yield (
        await addItemContext(db, taxonomy, items, {
          turns: taxonomy.answer ? Number.POSITIVE_INFINITY : contextTurnCount,
        })
      ).map((item) => ({
        item: formatItemKey({ ...queue, ...item }) + (item.version === emptyVersion ? '' : `-${item.version}`),
        label: item.skipped ? skipKeyword : item.label,
        note: item.note,
        ...buildStepCells(item, taxonomy),
        task: truncateCell(item.evidence?.issue ?? item.task, 3_000),
        choices,
      }));
    }
  }
  await markSheetExported(db, queue.auditId);
  // Without a byte order mark, Excel decodes the file with the system code page.
  yield '\uFEFF';
  yield* writeSheet('csv', columns, generateBatches());
}

const parseItemCell = ({ cells }: SheetRow) => itemCellPattern.exec(cells.item?.toLowerCase() ?? '')?.groups;

export const isAuditSheet = (rows: readonly SheetRow[]): boolean => rows.some(parseItemCell);

/** Locks and returns the items that `caller` may answer: all for an admin, only their own for an annotator. */
async function lockWritableItems(tx: Queryable, auditIds: readonly string[], caller: AuthenticatedCaller) {
  const writableItems = new Map<string, { item: AuditItem; taxonomy: Taxonomy }>();
  for (const audit of await findAudits(
    tx,
    auditIds.filter((id) => canAccessAudit(caller, id)),
  )) {
    const taxonomy = await findTaxonomy(tx, audit.taxonomy);
    const annotators = (await readAuditProgress(tx, audit.id)).filter(
      ({ name }) => caller.role === 'admin' || name === caller.name,
    );
    await lockRaters(tx, annotators);
    for (const { raterId } of annotators) {
      for (const item of await readQueueItems(tx, { auditId: audit.id, raterId })) {
        writableItems.set(formatItemKey(item), { item, taxonomy });
      }
    }
  }
  return writableItems;
}

/** An empty cell takes its value from `fallback`. */
function parseRowAnswer(
  { cells }: SheetRow,
  fallback: Answer,
  { taxonomy, item }: { taxonomy: Taxonomy; item: AuditItem },
): Answer {
  const labelText = cells.label;
  if (!labelNote.safeParse(cells.note).success) throw new InputError('note exceeds 4,000 characters');
  const isLabel = taxonomy.labels.some(({ symbol }) => symbol === labelText);
  const skipped = labelText === undefined ? fallback.skipped : !isLabel && labelText.toLowerCase() === skipKeyword;
  const label = skipped ? null : (labelText ?? fallback.label);
  return normalizeAuditAnswer(taxonomy, { label, skipped, note: cells.note?.trim() ?? fallback.note }, item.turnCount);
}

/** Stores all answers of a sheet in one transaction. An empty cell changes nothing. */
export async function storeAuditSheet(
  db: Database,
  sheet: AsyncIterable<SheetRow[]>,
  { caller, policy }: { caller: AuthenticatedCaller; policy: ConflictPolicy },
): Promise<SheetImportResult> {
  const rows: SheetRow[] = [];
  for await (const batch of sheet) {
    rows.push(...batch.filter(({ cells }) => cells.label !== undefined || cells.note !== undefined));
    if (rows.length > maxAuditItems) throw new InputError(`more than ${maxAuditItems} answers`, 'too-large');
  }
  if (rows.length === 0) throw new InputError('no row has a label');
  const auditIds = uniq(rows.flatMap((row) => parseItemCell(row)?.auditId ?? []));

  return db.transaction(async (tx) => {
    const writableItems = await lockWritableItems(tx, auditIds, caller);
    const answers = new Map<string, { line: number; item: AuditItem; answer: Answer; baseVersion: string }>();

    function addRow(row: SheetRow): void {
      if (!row.cells.item) throw new InputError('item is empty; do not edit the item column');
      const { key = '', version: baseVersion = emptyVersion } = parseItemCell(row) ?? {};
      const found = writableItems.get(key);
      if (!found) {
        throw new InputError(
          `"${row.cells.item}" is not an item of ${caller.role === 'admin' ? 'any audit' : 'yours'}`,
        );
      }
      const previous = answers.get(key);
      const answer = parseRowAnswer(row, previous?.answer ?? found.item, found);
      if (previous && (previous.answer.label !== answer.label || previous.answer.skipped !== answer.skipped)) {
        throw new InputError(`it contradicts row ${previous.line}`);
      }
      answers.set(key, { line: row.line, item: found.item, answer, baseVersion });
    }
    for (const row of rows) {
      try {
        addRow(row);
      } catch (error) {
        throw prefixErrorLocation(`row ${row.line}`, error);
      }
    }

    const merger = createSheetMerger(policy);
    const items = [...answers.values()].map(({ line, item, answer, baseVersion }) => {
      return { ...item, ...merger.mergeRow(line, baseVersion, item, answer) };
    });
    const result = merger.buildResult(items.length);
    await restoreAudits(tx, auditIds);
    // The sheet is blind regardless of who uploads it.
    await saveAuditAnswers(tx, items, true);
    return result;
  });
}
