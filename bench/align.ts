// Measures `turnmark align` on the labels of Bouzenia and Pradel (mapping A), through the real service.
//   npm run bench align -- --answers=DIR
// Each model request is written to DIR/requests/NAME.txt and answered with DIR/answers/NAME.json. The benchmark stops
// at the first stage with an unanswered request (baseline labels, rules, held-out labels), so it takes three rounds.
import { hash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { isAlignmentActive } from '../src/api/alignments.ts';
import { waitUntil } from '../test/support/http.ts';
import { startScriptedEndpoint } from '../test/support/scripted-endpoint.ts';
import { startTestService } from '../test/support/service.ts';
import { loadPublishedRuns } from './support/reference.ts';

const { answers: directory } = parseArgs({
  options: { answers: { type: 'string' }, small: { type: 'boolean' } },
}).values;
if (!directory) {
  console.log('Not measured: this benchmark needs --answers=DIR, with answers from a model');
  process.exit();
}
for (const name of ['requests', 'answers']) mkdirSync(join(directory, name), { recursive: true });

const unanswered = new Set<string>();
let unansweredStage: string | undefined;
const endpoint = await startScriptedEndpoint({
  handler({ messages }) {
    const text = messages.map(({ role, content }) => `===== ${role} =====\n${content}\n`).join('\n');
    const systemPrompt = messages[0]?.content ?? '';
    const stage = systemPrompt.startsWith('You improve')
      ? 'rules'
      : systemPrompt.includes('Additional rules')
        ? 'held-out'
        : 'baseline';
    if (unansweredStage && stage !== unansweredStage)
      return { status: 401, body: { error: { message: 'Unanswered stage' } } };
    const name = `${stage}-${hash('sha256', text).slice(0, 10)}`;
    writeFileSync(join(directory, 'requests', `${name}.txt`), text);
    const answerPath = join(directory, 'answers', `${name}.json`);
    if (existsSync(answerPath)) return { content: readFileSync(answerPath, 'utf8') };
    unanswered.add(name);
    unansweredStage = stage;
    return undefined;
  },
});
const service = await startTestService(endpoint.env);

async function importStudy(dataset: string): Promise<void> {
  const rows = ['trajectory,taxonomy,unit,label,rater'];
  for (const run of loadPublishedRuns()) {
    const { instance } = run;
    const turns = run.turns.map(({ thought, actions }, index) => ({
      step_id: index + 2,
      source: 'agent',
      message: thought,
      tool_calls: actions.map(({ tool, args }) => ({ tool_call_id: `${index}`, function_name: tool, arguments: args })),
      observation: {
        results: actions.map((action) => ({ source_call_id: `${index}`, content: action.observation ?? '' })),
      },
    }));
    await service.importRun(dataset, {
      schema_version: 'ATIF-v1.6',
      session_id: instance,
      agent: { name: 'openhands', version: 'unknown' },
      // The source omits the issue text.
      steps: [{ step_id: 1, source: 'user', message: 'Resolve the issue in the repository.' }, ...turns],
      extra: { task: instance, kind: 'repair' },
    });
    for (const [offset, label] of run.getLabels('A').entries()) {
      if (label !== null) rows.push(`${instance},turn-phase,${offset + 1},${label},published`);
    }
  }
  await service.post(`/v1/datasets/${dataset}/labels`, rows.join('\n'));
}

try {
  await importStudy('published');
  const path = '/v1/datasets/published/alignments';
  const { id } = await service.post(path, { taxonomy: 'turn-phase', model: 'recorded' });
  const alignment = await waitUntil(async () => {
    const current = await service.get(`${path}/${id}`);
    return !isAlignmentActive(current) && current;
  });
  if (unanswered.size > 0) console.log(`${unanswered.size} ${unansweredStage} requests in ${directory} need answers`);
  else console.log(alignment);
} finally {
  await service.close();
  await endpoint.close();
}
