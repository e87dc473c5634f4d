import { InputError } from '../util/input-error.ts';
import { sanitizeText } from '../util/text.ts';
import { normaliseSettingKey } from './setting.ts';

/** A key of the selection language: `name`, `name[rater]`, `taxonomy~pattern` or `taxonomy[rater]~pattern`. */
export interface SelectionKey {
  name: string;
  rater: string | undefined;
  /** A regular expression over label symbols. The key's value is whether a run matches it. */
  pattern: string | undefined;
}

export interface Condition {
  key: SelectionKey;
  negated: boolean;
  /** One value, a comma-separated list or a glob. `true` for a label pattern. */
  value: string;
}

/** Selects the runs that lack a key. */
export const unsetValue = '(unset)';

const expression = /^(?<name>[^[=!~]+)(?:\[(?<rater>[^\]]+)\]\s*)?(?:(?<operator>!?[=~])(?<operand>.*))?$/s;

function parseExpression(text: string) {
  const { name, rater, operator, operand = '' } = expression.exec(sanitizeText(text))?.groups ?? {};
  if (name === undefined || (operator !== undefined && operand.trim() === '')) return undefined;
  const pattern = operator?.endsWith('~') ? operand.trim() : undefined;
  return { key: { name: normaliseSettingKey(name), rater, pattern }, operator, operand: operand.trim() };
}

/** Parses an argument of `--where`. */
export function parseCondition(text: string): Condition {
  const parsed = /[=~]/.test(text) ? parseExpression(text) : undefined;
  if (!parsed?.operator) {
    throw new InputError(`"${text}" must have the form key=value, key!=value, taxonomy~pattern or taxonomy!~pattern`);
  }
  const { key, operator, operand } = parsed;
  return { key, negated: operator.startsWith('!'), value: key.pattern === undefined ? operand : 'true' };
}

/** Parses an argument of `--by`, which is one pattern key or a comma-separated list of other keys. */
export function parseSelectionKeys(text: string): SelectionKey[] {
  return (text.includes('~') ? [text] : text.split(',')).map((part) => {
    const parsed = parseExpression(part);
    if (parsed && (parsed.operator ?? '~') === '~') return parsed.key;
    throw new InputError(`"${part}" is not a key. Expected a name such as model, or taxonomy~pattern`);
  });
}

/** The canonical text of `key`, which names its column in results. */
export function formatSelectionKey({ name, rater, pattern }: SelectionKey): string {
  return `${name}${rater === undefined ? '' : `[${rater}]`}${pattern === undefined ? '' : `~${pattern}`}`;
}
