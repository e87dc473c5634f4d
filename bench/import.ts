// [BASELINE=/path/to/another/dist/turnmark.js] npm run bench import
// Compares import and rules labelling with a read-parse-gzip loop, and a whole study with the build at BASELINE.
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { range, sumBy } from 'es-toolkit';
import { createTemporaryDirectory } from '../test/support/temporary-directory.ts';
import { currentBuild, measureNodeScript, type Usage } from './support/command.ts';
import { formatDuration, generateLog, getRunCount, measureElapsed, printRow } from './support/measure.ts';

const runCount = getRunCount(5_000, 1_000);
const directory = createTemporaryDirectory();

const runCommand = (build: string, store: string, args: string[]) =>
  measureNodeScript(build, args, { env: { TURNMARK_DATA: join(directory.path, store) }, cwd: directory.path });

const printUsage = (name: string, { ms, cpuMs, peakMb }: Usage): void =>
  printRow(name, formatDuration(ms), formatDuration(cpuMs), `${peakMb.toFixed(0)} MB`);

/** Returns the elapsed time of the three commands, starting with no store. */
async function measureStudy(name: string, build: string): Promise<number> {
  let totalMs = 0;
  for (const args of [['import', 'runs'], ['label', '--format', 'csv'], ['export']]) {
    const usage = await runCommand(build, name, [...args, '--dataset', 'study']);
    if (args[0] === 'export' && usage.lineCount !== runCount)
      throw new Error(`The ${name} build exported ${usage.lineCount} runs; expected ${runCount}`);
    printUsage(`${name} build: ${args.join(' ')}`, usage);
    totalMs += usage.ms;
  }
  return totalMs;
}

try {
  const files = range(runCount).map((index) => directory.write(`runs/${index}.json`, generateLog(index)));
  const megabytes = sumBy(files, (file) => statSync(file).size) / 1024 ** 2;
  printRow(`${runCount} files, ${megabytes.toFixed(0)} MB`, 'time', 'CPU', 'peak memory');
  const loop = await measureElapsed(() => {
    for (const file of files) {
      const content = readFileSync(file);
      JSON.parse(content.toString());
      // The default level would slow the loop and understate the ratio.
      gzipSync(content, { level: 1 });
    }
  });
  printRow('bare loop: read, parse, gzip -1', formatDuration(loop.ms));
  const labelling = await runCommand(currentBuild, 'labelled', ['label', 'runs', '--format', 'csv']);
  printUsage('label runs --format csv', labelling);
  printRow('files to rules labels / bare loop', (labelling.ms / loop.ms).toFixed(2));

  const studyMs = await measureStudy('current', currentBuild);
  if (process.env.BASELINE)
    printRow(
      'whole study, current / baseline',
      (studyMs / (await measureStudy('baseline', process.env.BASELINE))).toFixed(2),
    );
} finally {
  directory.remove();
}
