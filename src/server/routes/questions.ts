import * as api from '../../api/questions.ts';
import { toTaxonomyView } from '../../api/taxonomies.ts';
import { estimateJob } from '../../jobs/estimate.ts';
import { listRunAnswers } from '../../labels/answers.ts';
import type { Queryable } from '../../store/database.ts';
import { listTaxonomies, saveTaxonomy } from '../../store/labels/taxonomies.ts';
import { defineQuestion, readyQuestions } from '../../taxonomies/questions.ts';
import type { Taxonomy, TaxonomyDefinition } from '../../taxonomies/taxonomy.ts';
import { InputError } from '../../util/input-error.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';

/** Saved questions, then the ready questions whose id is free, with version 0. */
async function listQuestions(db: Queryable): Promise<Taxonomy[]> {
  const taxonomies = await listTaxonomies(db);
  const unsaved = readyQuestions.filter((ready) => !taxonomies.some(({ id }) => id === ready.id));
  return [
    ...taxonomies.filter(({ answer }) => answer !== undefined),
    ...unsaved.map((ready) => ({ ...defineQuestion(ready), version: 0 })),
  ];
}

/** If `fields.question` is the id of a question, the other fields change that question. */
async function resolveQuestion(db: Queryable, fields: api.QuestionFields): Promise<TaxonomyDefinition> {
  const questions = await listQuestions(db);
  const known = questions.find(({ id }) => id === fields.question.toLowerCase());
  const answer = fields.answer ?? known?.answer;
  if (!answer) {
    const ids = questions.map(({ id }) => id).join(', ');
    throw new InputError(`answer: give the answer type of a new question, or the id of one of these: ${ids}`);
  }
  if (known && answer !== known.answer) {
    throw new InputError(`answer: the question "${known.id}" has the answer type ${known.answer}, not ${answer}`);
  }
  const { parseTaxonomyDefinition } = await import('../../formats/taxonomy-file.ts');
  return parseTaxonomyDefinition({
    id: fields.id ?? known?.id,
    title: known?.title ?? fields.question,
    answer,
    labels: fields.choices ?? known?.labels,
    guidance: fields.guidance ?? known?.guidance,
    include: fields.include ?? known?.include,
    unresolved_only: fields.unresolved_only ?? known?.unresolvedOnly,
  });
}

export const registerQuestionRoutes: RouteRegistrar = (app, service) => {
  const { db, labelling } = service;

  async function prepareJob(dataset: string, body: api.AskRequest) {
    const { question, answer, choices, id, guidance, include, unresolved_only, ...jobFields } = body;
    const definition = await resolveQuestion(db, { question, answer, choices, id, guidance, include, unresolved_only });
    return { definition, request: { ...jobFields, dataset, taxonomy: definition.id } };
  }

  registerRoute(app, api.listQuestions, async () => ({ questions: (await listQuestions(db)).map(toTaxonomyView) }));
  registerRoute(app, api.askQuestion, async ({ params, body }) => {
    const { definition, request } = await prepareJob(params.dataset, body);
    const question = toTaxonomyView(await saveTaxonomy(db, definition));
    return { id: await labelling.start(request), question };
  });
  registerRoute(app, api.estimateQuestion, async ({ params, body }) => {
    const { definition, request } = await prepareJob(params.dataset, body);
    return estimateJob(service, request, { ...definition, version: 0 });
  });
  registerRoute(app, api.listAnswers, ({ params, query }) => listRunAnswers(db, params.dataset, query));
  registerRoute(app, api.proposeCategories, async ({ params, body }) => {
    const { proposeCategoryFile } = await import('../../jobs/categories.ts');
    return proposeCategoryFile(service, params.dataset, body);
  });
};
