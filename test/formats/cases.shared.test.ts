import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pick, sumBy } from 'es-toolkit';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { runCli, spawnServer } from '../support/cli.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

const casesDirectory = resolve('../shared/cases');
const dataDirectory = createTemporaryDirectory();
const env = { TURNMARK_DATA: dataDirectory.path };

let server: Awaited<ReturnType<typeof spawnServer>>;
beforeAll(async () => {
  server = await spawnServer(env);
});
afterAll(async () => {
  await server.stop();
  dataDirectory.remove();
});

const parseJsonLines = (text: string) => text.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));

/** Every quantity that an `expected.json` may name, computed from the dataset's export. */
async function measureDataset(dataset: string) {
  const runs = parseJsonLines((await runCli(['export', '--dataset', dataset], { env })).stdout);
  const turns = runs.flatMap((run) => run.steps.filter((step) => step.source === 'agent'));
  return {
    runs: runs.length,
    subagents: sumBy(runs, (run) => run.subagent_trajectories?.length ?? 0),
    turns: turns.length,
    actions: sumBy(turns, (turn) => turn.tool_calls?.length ?? 0),
    input_tokens: sumBy(runs, (run) => run.final_metrics.total_prompt_tokens ?? 0),
    resolved: runs.filter((run) => run.extra.outcome === 'resolved').length,
    patches: runs.filter((run) => run.extra.patch).length,
    harness: runs[0]?.extra.setting.harness,
  };
}

test.each(readdirSync(casesDirectory))('%s', async (name) => {
  const cwd = join(casesDirectory, name);
  const { command, expected } = JSON.parse(readFileSync(join(cwd, 'expected.json'), 'utf8'));
  const { code, stdout, stderr } = await runCli(command.with(command.indexOf('--dataset') + 1, name), { env, cwd });
  // Where a case allows either refusing or reading its input, the input must be read.
  const { labels, or: alternative, ...quantities } = expected;
  const expectedQuantities = expected.exit ? { runs: Number.parseInt(alternative, 10) } : quantities;
  expect(code, stderr).toBe(0);
  expect(pick(await measureDataset(name), Object.keys(expectedQuantities))).toEqual(expectedQuantities);
  if (labels) {
    const actualLabels = parseJsonLines(stdout).map((row) => row.label);
    expect(actualLabels.join('')).toMatch(new RegExp(`^${labels}$`));
  }
});
