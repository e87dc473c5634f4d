// npm run bench [TOPIC...] [-- --small] [--runs=N]: each topic is a file in this directory, run in its own process.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { resolvePackagePath } from '../src/util/package-path.ts';

const topics = readdirSync(resolvePackagePath('bench')).flatMap((file) => /^(?!run\.)(.+)\.ts$/.exec(file)?.[1] ?? []);
const flags = process.argv.slice(2).filter((argument) => argument.startsWith('-'));
const topicNames = process.argv.slice(2).filter((argument) => !argument.startsWith('-'));
const unknown = topicNames.find((topic) => !topics.includes(topic));
if (unknown) throw new Error(`Unknown benchmark "${unknown}"; expected one of: ${topics.join(', ')}`);

for (const topic of topicNames.length > 0 ? topicNames : topics) {
  console.log(`\n== ${topic}`);
  const args = [...process.execArgv, resolvePackagePath('bench', `${topic}.ts`), ...flags];
  if (spawnSync(process.execPath, args, { stdio: 'inherit' }).status !== 0) process.exitCode = 1;
}
