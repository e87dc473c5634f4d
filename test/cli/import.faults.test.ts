import { expect, onTestFinished, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { buildAtifRun } from '../support/runs.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

test('one cut-off file among 50,000 is named, the rest import, and a repeat adds nothing', {
  timeout: 900_000,
}, async () => {
  const directory = createTemporaryDirectory();
  onTestFinished(directory.remove);
  for (let n = 0; n < 50_000; n++) {
    const text = JSON.stringify(buildAtifRun(`run-${n}`, ['ls']));
    directory.write(`runs/${n % 100}/${n}.json`, n === 31_337 ? text.slice(0, 100) : text);
  }
  const importAll = () => runCli(['import', 'runs', '--dataset', 'many'], { cwd: directory.path });
  const stderr = expect.stringContaining('runs/37/31337.json: the JSON is cut off');
  expect(await importAll()).toEqual({ code: 1, stderr, stdout: 'Imported 49,999 runs; 0 duplicates; 1 error\n' });
  expect(await importAll()).toEqual({ code: 1, stderr, stdout: 'Imported 0 runs; 49,999 duplicates; 1 error\n' });
});
