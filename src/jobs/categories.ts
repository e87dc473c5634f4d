import type { CategoriesRequest, ProposedCategories } from '../api/questions.ts';
import { formatAmount, getCapUnit } from '../api/spend.ts';
import { formatTaxonomyFile, parseTaxonomyDefinition } from '../formats/taxonomy-file.ts';
import { buildCategoriesPrompt, parseCategories } from '../judge/llm/categories.ts';
import { getPromptStyle } from '../judge/llm/prompt.ts';
import { resolveAnswerSource } from '../labels/answers.ts';
import { createSeededRandom, shuffleValues } from '../stats/sampling.ts';
import { readLabelDetails } from '../store/labels/packed-labels.ts';
import type { Label, Taxonomy } from '../taxonomies/taxonomy.ts';
import { InputError } from '../util/input-error.ts';
import type { JobContext } from './context.ts';
import { buildModelPlan, type ModelPlan } from './model-plan.ts';
import { createSingleRequester } from './single-request.ts';

/** A category that covers 2% of the runs is missing from a sample of this size with a probability of 0.2%. */
const maxTextsRead = 300;
const outputTokensPerCategory = 80;
const causeQuestion = 'What kind of mistake or problem caused this run to fail?';

const otherLabel: Label = { symbol: 'other', name: 'Other', meaning: 'None of the other categories applies.' };
const notApplicableLabel: Label = {
  symbol: 'not_applicable',
  name: 'Not applicable',
  meaning: 'The question does not apply to this run.',
};

/** The fields of the new taxonomy, whose judge sees the same runs and inputs as the judge of `source`. */
function describeCategories(source: Taxonomy, id: string | undefined) {
  if (source.answer === 'text') {
    const { title, include, unresolvedOnly } = source;
    const defaultId = `${source.id.slice(0, 55)}-category`;
    return { id: id ?? defaultId, title, answer: 'choice', include, unresolved_only: unresolvedOnly };
  }
  if (getPromptStyle(source) === 'diagnosis') {
    return { id: id ?? 'cause-category', title: causeQuestion, unit: 'run', unresolved_only: true };
  }
  throw new InputError(
    `question: "${source.id}" has no text; name a text question, failure-stage or terminal-diagnosis`,
  );
}

/** Has a model propose categories for a rater's text answers or causes. Stores nothing. */
export async function proposeCategoryFile(
  { db, providers }: JobContext,
  dataset: string,
  { question, rater, where, id, count, ...modelRequest }: CategoriesRequest,
): Promise<ProposedCategories> {
  const source = await resolveAnswerSource(db, dataset, { question, rater, where });
  const fields = describeCategories(source.taxonomy, id);
  // Rejects an invalid id before a call is paid for.
  parseTaxonomyDefinition({ ...fields, labels: [otherLabel, notApplicableLabel] });
  const details = [...(await readLabelDetails(db, source))].sort(([a], [b]) => a - b).map(([, entry]) => entry);
  const texts = details.flatMap(({ value, cause }) => value ?? cause ?? []);
  if (texts.length < 2) {
    throw new InputError(
      `question: "${source.rater}" gave ${texts.length} answers or causes in the selection; categories need at least 2`,
    );
  }

  const plan = (await buildModelPlan({ ...modelRequest, dataset, where }, providers)) as ModelPlan;
  const requester = createSingleRequester(providers, plan);
  const { labels, textsRead } = await requester.send({
    subject: 'categories',
    items: shuffleValues(createSeededRandom(modelRequest.seed ?? 1), texts).slice(0, maxTextsRead),
    answerTokens: count * outputTokensPerCategory,
    buildPrompt: (items) => buildCategoriesPrompt(fields.title, items, count),
    parseResponse(response, items) {
      const categories = parseCategories(response, count, [otherLabel.symbol, notApplicableLabel.symbol]);
      return categories.length >= 2 ? { labels: categories, textsRead: items.length } : undefined;
    },
  });

  const hasRunsWithoutText = source.taxonomy.answer === 'text' && texts.length < details.length;
  const allLabels = [...labels, otherLabel, ...(hasRunsWithoutText ? [notApplicableLabel] : [])];
  const taxonomy = parseTaxonomyDefinition({ ...fields, labels: allLabels });
  return {
    id: taxonomy.id,
    file: formatTaxonomyFile(taxonomy),
    texts: texts.length,
    texts_read: textsRead,
    spent: formatAmount(getCapUnit(plan.price), await requester.readSpent()),
  };
}
