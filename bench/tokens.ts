// Counts the llm judge's input tokens per unit, over directories of runs named by taxonomy id. No model is called.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { readTrajectories } from '../src/formats/files/read-trajectories.ts';
import { createLlmJudge } from '../src/judge/llm/model-judge.ts';
import { countRequestTokens, loadTokenCounter } from '../src/llm/tokens.ts';
import { terminalAction, turnPhase } from '../src/taxonomies/built-in.ts';
import { truncateObservations } from '../src/trajectory/outline.ts';

const reference = process.argv.slice(2).find((argument) => !argument.startsWith('--')) ?? '../shared/data/reference';
const countTokens = await loadTokenCounter();
const rows: object[] = [];

for (const taxonomy of [turnPhase, terminalAction]) {
  const directory = join(reference, taxonomy.id);
  const runs = readdirSync(directory).flatMap((name) => readTrajectories(readFileSync(join(directory, name)), name));
  const judge = createLlmJudge(taxonomy, { model: 'any', windowTokens: 128_000 });

  const sum = { units: 0, asked: 0, requests: 0, tokens: 0 };
  for (const { taskText, turns } of runs) {
    const run = await judge.createTask(() => ({ taskText, turns: truncateObservations(turns).turns }));
    const questions = await run.buildRequests(run.requiredUnits);
    sum.units += run.buildVerdicts(new Map()).length;
    sum.asked += run.requiredUnits.length;
    sum.requests += questions.length;
    for (const { request } of questions) sum.tokens += countRequestTokens(request, countTokens);
  }
  const perUnit = Math.round(sum.tokens / sum.units);
  rows.push({ taxonomy: taxonomy.id, judge: judge.config.judge, ...sum, 'tokens a unit': perUnit });
}
console.table(rows);
