import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { expect, test } from 'vitest';

const base = ['taxonomies', 'stats', 'util'];
const model = ['trajectory', 'settings', 'api', 'charts', ...base];
const storage = ['store', 'formats', ...model];
const analysis = ['ingest', 'labels', 'audits', 'agreement', 'reports', ...storage];
const domain = ['queue', 'judge', 'harness', 'llm', ...analysis];

const mayImport = {
  'src/index.ts': ['client.ts', 'judge', 'formats', ...model],
  'src/client.ts': ['api'],
  'src/cli': ['server', 'jobs', 'sweeps', ...domain],
  'src/server': ['jobs', 'sweeps', ...domain],
  web: ['api', 'charts', 'settings', 'util'],
  'src/sweeps': ['jobs', ...domain],
  'src/jobs': domain,
  'src/ingest': ['labels', ...storage],
  'src/reports': ['labels', 'audits', 'agreement', ...storage],
  'src/audits': ['labels', 'agreement', ...storage],
  'src/agreement': ['labels', ...storage],
  'src/labels': storage,
  'src/queue': storage,
  'src/judge': ['llm', ...model],
  'src/harness': ['formats', 'llm', ...model],
  'src/store': model,
  'src/formats': model,
  'src/llm': model,
  'src/api': ['settings', 'trajectory', ...base],
  'src/charts': ['api', 'settings', ...base],
  'src/trajectory': ['settings', ...base],
  'src/settings': base,
  'src/taxonomies': ['util'],
  'src/stats': ['util'],
  'src/util': [],
};
const freeOfNode = ['web', 'src/api', 'src/charts', 'src/taxonomies', 'src/stats'];

const getDirectory = (path) => (path.startsWith('src/') ? path.split('/', 2).join('/') : path.split('/')[0]);

const imports = readdirSync('.')
  .filter((root) => root === 'src' || root === 'web')
  .flatMap((root) => readdirSync(root, { recursive: true }).map((name) => join(root, String(name))))
  .filter((file) => /(?<!\.config)\.tsx?$/.test(file) && !file.includes('/generated/'))
  .flatMap((file) =>
    [...readFileSync(file, 'utf8').matchAll(/(?:from |import ?\(?)'([^']+)'/g)].map(([, target]) => ({ file, target })),
  );

test('imports point only down the list of directories', () => {
  const upward = imports.filter(({ file, target }) => {
    if (!target.startsWith('.')) return false;
    const [from, to] = [getDirectory(file), getDirectory(normalize(join(dirname(file), target)))];
    return from !== to && !mayImport[from]?.includes(to.replace('src/', ''));
  });
  expect(imports).not.toEqual([]);
  expect(upward).toEqual([]);
});

test('what the browser loads is free of Node', () => {
  const fromNode = imports.filter(
    ({ file, target }) => freeOfNode.includes(getDirectory(file)) && target.startsWith('node:'),
  );
  expect(fromNode).toEqual([]);
});

test('only the store writes SQL', () => {
  const writers = imports.filter(({ target }) => target === 'sql-template-tag').map(({ file }) => getDirectory(file));
  expect(new Set(writers)).toEqual(new Set(['src/store']));
});
