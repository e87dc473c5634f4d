import { createStudy, generateArray } from '../audits/study.ts';
import { buildLabelsResponse, type Handler } from '../support/scripted-endpoint.ts';

export const addedRule = 'Label a command that echoes R as R.';
const isRulesRequest = (request) => request.messages[0].content.startsWith('You improve');
export const listRulesRequests = (endpoint) => endpoint.requests.filter(isRulesRequest);

/** A scripted model that labels R as V unless its prompt has `addedRule`, and that writes `rule` when asked for rules. */
export const createAlignHandler =
  (rule = addedRule): Handler =>
  (request) => {
    const examples = [{ case: 1, description: 'A command that only echoes a letter' }];
    if (isRulesRequest(request)) return { content: JSON.stringify({ rules: [rule], examples }) };
    const hasRule = request.messages[0].content.includes(addedRule);
    return buildLabelsResponse(request, ({ text }) => /echo (\w)/.exec(text)[1].replace('R', hasRule ? 'R' : 'V'));
  };

/** Twelve tasks of one run each, with a person's labels and a note on each R. */
export async function createAlignStudy(service, dataset: string) {
  const study = createStudy(service, dataset);
  const rows = ['trajectory,taxonomy,unit,label,rater,note'];
  for (const index of generateArray(12, (n) => n)) {
    const [name, truth] = [`task-${index}`, `LRRFV${'L'.repeat(index)}`];
    await study.addRun(name, truth);
    rows.push(
      ...truth
        .split('')
        .map(
          (label, offset) =>
            `${name},turn-phase,${offset + 1},${label},first,${label === 'R' ? `seen in ${name}.` : ''}`,
        ),
    );
  }
  await service.post(`${study.path}/labels`, rows.join('\n'));
  return study;
}
