import { InputError } from '../util/input-error.ts';
import { encodeLabelIndex, type Taxonomy } from './taxonomy.ts';

/** Maximum pattern size, in labels, after expanding counted repetitions. */
const maxSize = 200;
const syntax = /^(?:\{\d+(?:,\d*)?\}|\[\^?|[\]().|*+?^$])/;

function throwPatternError(reason: string): never {
  throw new InputError(`pattern: ${reason}`);
}

/** Yields operators unchanged and labels as their packed characters. */
function* tokenizePattern(pattern: string, { id, labels }: Taxonomy): Generator<{ text: string; isLabel: boolean }> {
  const longestFirst = labels
    .map(({ symbol }, index) => ({ symbol: symbol.toLowerCase(), mark: encodeLabelIndex(index) }))
    .sort((a, b) => b.symbol.length - a.symbol.length);
  for (let rest = pattern.toLowerCase().trim(); rest !== '';) {
    const label = longestFirst.find(({ symbol }) => rest.startsWith(symbol));
    const token = label?.symbol ?? syntax.exec(rest)?.[0];
    if (!token)
      throwPatternError(`"${rest[0]}" is not a label of ${id}. Use ${labels.map(({ symbol }) => symbol).join(' ')}`);
    yield label ? { text: label.mark.replace(/[^a-z]/i, '\\$&'), isLabel: true } : { text: token, isLabel: false };
    rest = rest.slice(token.length).trimStart();
  }
}

function parseMaxCount(count: string): number {
  const [min = 0, max = min] = (count.match(/\d+/g) ?? []).map(Number);
  if (max < min) throwPatternError(`${count} must name the smaller count first`);
  return Math.max(max, 1);
}

/**
 * Turns a pattern over label symbols into a PostgreSQL regular expression over packed labels. PostgreSQL matches
 * without backtracking, so only compilation can be slow. Constructs that cause automaton growth are rejected: large
 * counts, and anchors inside groups.
 */
export function compileLabelPattern(pattern: string, taxonomy: Taxonomy): string {
  let source = '';
  let size = 0;
  /** Size of the preceding label, class or group; null if a quantifier is invalid here. */
  let lastSize: number | null = null;
  /** Label count of the open character class; null outside one. */
  let classSize: number | null = null;
  const sizesAtOpenGroups: number[] = [];

  for (const { text, isLabel } of tokenizePattern(pattern, taxonomy)) {
    const repeatable: number | null = lastSize;
    lastSize = null;
    source += text === '(' ? '(?:' : text;
    if (classSize !== null && isLabel) classSize++;
    else if (classSize !== null || text === ']') {
      if (text !== ']' || !classSize) throwPatternError('put only labels between [ and ]');
      classSize = null;
      lastSize = 1;
      size++;
    } else if (text.startsWith('[')) classSize = 0;
    else if (isLabel || text === '.') {
      lastSize = 1;
      size++;
    } else if (text === '(') sizesAtOpenGroups.push(size++);
    else if (text === ')') lastSize = size - (sizesAtOpenGroups.pop() ?? throwPatternError(') has no ('));
    else if (text === '^' || text === '$') {
      if (sizesAtOpenGroups.length > 0) throwPatternError('^ and $ must stand outside brackets');
    } else if (text !== '|') {
      if (repeatable === null) throwPatternError(`${text} must follow a label or a group`);
      if (text.startsWith('{')) size += repeatable * (parseMaxCount(text) - 1);
    }
    if (size > maxSize) throwPatternError(`it stands for more than ${maxSize} labels. Use smaller counts`);
  }
  if (classSize !== null || sizesAtOpenGroups.length > 0) throwPatternError('a bracket is not closed');
  return source;
}
