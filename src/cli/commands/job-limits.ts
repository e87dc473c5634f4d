import type { Command } from 'commander';
import { createTokenCountParser, parseAmount, parseInteger } from './options.ts';

/** Adds the options of `jobLimits`, which `label`, `jobs resume` and `jobs retry` share. */
export const addJobLimitOptions = (command: Command): Command =>
  command
    .optionsGroup('Limits:')
    .option('--budget <usd>', 'maximum total cost of the job (default: 5)', parseAmount)
    .option('--budget-tokens <n>', 'the cap for a model with no price (default: 5m)', createTokenCountParser(1000))
    .option('--concurrency <n>', 'maximum calls in flight per process (default: 16)', parseInteger)
    .option('--rpm <n>', 'maximum requests per minute, across all processes', parseAmount)
    .option('--timeout <seconds>', 'timeout of one call (default: 300, or 900 at high effort)', parseAmount)
    .option(
      '--window <tokens>',
      "the model's context window (default: as listed, or else 32k)",
      createTokenCountParser(1024),
    )
    .option(
      '--max-output-tokens <n>',
      'per response, including reasoning (default: as needed)',
      createTokenCountParser(1024),
    );
