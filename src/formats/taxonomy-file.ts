import { Lexer, parse, stringify, YAMLError } from 'yaml';
import { z } from 'zod';
import { defineQuestion } from '../taxonomies/questions.ts';
import { answerTypes, type Label, optionalInputs, type TaxonomyDefinition, unitKinds } from '../taxonomies/taxonomy.ts';
import { InputError } from '../util/input-error.ts';
import { isObject } from '../util/json.ts';
import { sanitizeText } from '../util/text.ts';
import { decodeText } from './records.ts';

/** Labels are stored as one printable character each. */
const maxLabels = 60;
/** Over twice what `maxLabels` full entries need. The parser's duplicate-key check is quadratic in the key count. */
const maxYamlTokens = 10_000;

const text = z.string({ error: 'must be text' }).transform((value) => sanitizeText(value).replace(/\s+/g, ' ').trim());
const makeOptional = <Schema extends z.ZodType>(schema: Schema) =>
  schema.nullish().transform((value) => value ?? undefined);
const toList = (value: unknown): unknown => (typeof value === 'string' ? [value] : value);

const synonyms: Record<string, string> = {
  description: 'meaning',
  units: 'unit',
  question: 'title',
  choices: 'labels',
};

/** One of `values`, regardless of letter case, with `-` or a space for `_`. */
const buildEnumSchema = <const Values extends readonly string[]>(values: Values) =>
  z.preprocess(
    (value) => (typeof value === 'string' ? value.trim().toLowerCase().replace(/[ -]/g, '_') : value),
    z.enum(values, { error: `must be one of ${values.join(', ')}` }),
  );

/** Field names are read without regard to case, and `unresolved-only` is `unresolved_only`. */
function buildFieldsSchema<Shape extends z.ZodRawShape>(shape: Shape) {
  const toSnakeCase = (key: string): string => key.replace(/(?<=[a-z])(?=[A-Z])|[\s-]+/g, '_').toLowerCase();
  const renameField = ([key, value]: [string, unknown]) => [
    toSnakeCase(key) in shape ? toSnakeCase(key) : (synonyms[toSnakeCase(key)] ?? key),
    value,
  ];
  return z.preprocess(
    (value) => (isObject(value) ? (Object.fromEntries(Object.entries(value).map(renameField)) as unknown) : value),
    z.strictObject(shape, {
      error: (issue) => (issue.code === 'invalid_type' ? 'must be a map of fields' : undefined),
    }),
  );
}

const label = buildFieldsSchema({
  symbol: text.pipe(
    z.string().regex(/^[\p{L}\p{N}][\p{L}\p{N}_.+/ -]{0,39}$/u, 'must be up to 40 letters, digits, spaces or _.+/-'),
  ),
  name: makeOptional(text),
  meaning: makeOptional(text),
  cues: makeOptional(z.preprocess(toList, z.array(text))),
  group: makeOptional(text),
});

/** Labels may be a list of symbols or of entries, or a map from each symbol to its meaning or its entry. */
function normalizeLabelEntries(value: unknown): unknown {
  if (Array.isArray(value))
    return value.map((entry: unknown) => (typeof entry === 'string' ? { symbol: entry } : entry));
  if (!isObject(value)) return value;
  return Object.entries(value).map(([symbol, rest]) =>
    isObject(rest) ? { symbol, ...rest } : { symbol, meaning: rest },
  );
}

const fileSchema = buildFieldsSchema({
  id: makeOptional(text),
  title: makeOptional(text),
  unit: makeOptional(buildEnumSchema(unitKinds)),
  answer: makeOptional(buildEnumSchema(answerTypes)),
  labels: makeOptional(
    z.preprocess(
      normalizeLabelEntries,
      z
        .array(label, { error: 'must be a list or a map' })
        .min(2, 'give at least two')
        .max(maxLabels, `give at most ${maxLabels}`),
    ),
  ),
  include: makeOptional(z.preprocess(toList, z.array(buildEnumSchema(optionalInputs)))),
  groups: makeOptional(z.record(z.string(), z.preprocess(toList, z.array(text)))),
  guidance: makeOptional(z.preprocess(toList, z.array(text))),
  unresolved_only: makeOptional(z.union([z.boolean(), z.stringbool()], { error: 'must be true or false' })),
  // Accepted and ignored, so that the output of `taxonomy show` can be added again.
  version: z.unknown().optional(),
  built_in: z.unknown().optional(),
});

/** Reads YAML or JSON. Without an id, the taxonomy is named after its file. */
export function readTaxonomyFile(bytes: Uint8Array, filename: string): TaxonomyDefinition {
  try {
    const stem = filename.replace(/^.*[\\/]|\.\w+$/g, '');
    const source = decodeText(bytes);
    if (!new Lexer().lex(source).drop(maxYamlTokens).next().done) {
      throw new InputError(`it has more than ${maxYamlTokens} YAML tokens; a taxonomy has at most ${maxLabels} labels`);
    }
    // The failsafe schema parses every scalar as a string, which preserves the symbols `true` and `1.0`.
    return parseTaxonomyDefinition(
      parse(source, { schema: 'failsafe', customTags: ['null'], logLevel: 'error' }),
      stem,
    );
  } catch (error) {
    // The parser throws ReferenceError for an unresolved alias and for excessive alias expansion.
    if (!(error instanceof YAMLError || error instanceof InputError || error instanceof ReferenceError)) throw error;
    throw new InputError(`${filename}: ${error.message.split(':\n')[0]}`);
  }
}

/** Validates the fields of a taxonomy or a question. A question without an id or `defaultId` gets a derived one. */
export function parseTaxonomyDefinition(value: unknown, defaultId?: string): TaxonomyDefinition {
  const { data, error } = fileSchema.safeParse(value);
  if (!data) {
    const formatPath = (path: PropertyKey[]) =>
      path.map((step) => (typeof step === 'number' ? step + 1 : String(step))).join('.');
    throw new InputError(
      error.issues
        .slice(0, 3)
        .map(({ path, message }) => `${formatPath(path) || 'the file'}: ${message}`)
        .join('; '),
    );
  }
  const id = (data.id ?? defaultId)?.toLowerCase().replaceAll(' ', '-');
  if (id !== undefined && !/^[a-z][a-z0-9_-]{0,63}$/.test(id)) {
    throw new InputError(`id: "${id}" must start with a letter, and have up to 64 letters, digits, "-" or "_"`);
  }
  const labels = data.labels?.map(
    ({ symbol, name, meaning, cues, group }): Label => ({
      symbol,
      name: name || symbol,
      meaning: meaning ?? '',
      cues: cues?.join(', '),
      group: group || undefined,
    }),
  );
  assertDistinctLabels(labels ?? []);
  applyGroups(labels ?? [], data.groups ?? {});
  const { unit, title, answer, include = [], unresolved_only: unresolvedOnly = false } = data;
  const guidance = (data.guidance ?? []).filter(Boolean);

  if (answer) {
    if (unit && unit !== 'run') throw new InputError(`unit: a question is about a whole run, not each ${unit}`);
    if (!title) throw new InputError('question: give its text');
    return defineQuestion({ id, question: title, answer, choices: labels, guidance, include, unresolvedOnly });
  }
  if (id === undefined) throw new InputError('id: give one');
  if (!unit) throw new InputError(`unit: must be one of ${unitKinds.join(', ')}; for a question, give \`answer\``);
  if (!labels) throw new InputError('labels: must be a list or a map');
  if (include.length > 0) throw new InputError('include: only a question has it; add `answer: choice`');
  return { id, title: title || id, unit, labels, guidance, unresolvedOnly };
}

/** YAML that `readTaxonomyFile` reads back. */
export function formatTaxonomyFile({ unresolvedOnly, labels, guidance, ...fields }: TaxonomyDefinition): string {
  return stringify({ ...fields, unresolved_only: unresolvedOnly, labels, guidance }, { lineWidth: 120 });
}

/** Sheets and model responses may give a label by symbol or by name, so both must be unique. */
function assertDistinctLabels(labels: Label[]): void {
  const words = labels.flatMap(({ symbol, name }) => [...new Set([symbol.toLowerCase(), name.toLowerCase()])]);
  const duplicate = words.find((word, index) => words.indexOf(word) !== index);
  if (duplicate)
    throw new InputError(`labels: "${duplicate}" is the symbol or name of two labels, whatever the letter case`);
}

function applyGroups(labels: Label[], groups: Record<string, string[]>): void {
  for (const [name, symbols] of Object.entries(groups)) {
    const group = text.parse(name);
    for (const symbol of symbols) {
      const member = labels.find((entry) => entry.symbol.toLowerCase() === symbol.toLowerCase());
      if (!member) throw new InputError(`groups.${group}: "${symbol}" is not the symbol of a label`);
      if ((member.group ?? group) !== group) throw new InputError(`groups: "${symbol}" is in two groups`);
      member.group = group;
    }
  }
  // Profiles stack groups, so an ungrouped label becomes its own group.
  if (labels.some(({ group }) => group)) for (const entry of labels) entry.group ??= entry.name;
}
