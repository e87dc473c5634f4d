import { defineConfig } from 'vitest/config';

const commonOptions = {
  testTimeout: 240_000,
  hookTimeout: 240_000,
  // Optimising the embedded database's WebAssembly costs a short-lived service more than it saves.
  execArgv: ['--wasm-tiering-budget=2000000000', '--wasm-lazy-validation'],
};

// A file's suffix says what it needs beyond Node, bash and git. A suite fails when that is absent; none skips.
const suites = [
  'slow',
  'shared',
  'servers',
  'sandbox',
  'browser',
  'faults',
  'containers',
  'harbor',
  'producers',
  'model',
  'package',
];

export default defineConfig({
  test: {
    maxWorkers: 2,
    globalSetup: ['test/support/build.ts'],
    projects: [
      {
        test: {
          name: 'core',
          include: ['test/**/*.test.ts'],
          exclude: suites.map((suite) => `test/**/*.${suite}.test.ts`),
          ...commonOptions,
        },
      },
      ...suites.map((name) => ({
        test: {
          name,
          include: [`test/**/*.${name}.test.ts`],
          globalSetup: name === 'browser' ? ['test/support/build-web.ts'] : [],
          ...commonOptions,
        },
      })),
    ],
  },
});
