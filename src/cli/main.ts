#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';
import type { Remedy } from '../util/input-error.ts';
import { createProgram } from './commands/index.ts';
import { logMessage } from './terminal/output.ts';

// By default V8 optimises much of the embedded database's code that runs only briefly, at a fifth of a short command's time.
setFlagsFromString('--wasm-tiering-budget=20000000');

// A reader such as `head` may close the pipe early. That is not an error, and the store must still close.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

try {
  await createProgram().parseAsync();
} catch (error) {
  const { remedy } = error as { remedy?: Remedy };
  const options = remedy?.values.map((value) => `--${remedy.parameter.replaceAll('_', '-')} ${value}`).join(' ');
  logMessage(
    `turnmark: ${error instanceof Error ? error.message : String(error)}${options ? `. If that is intended, add ${options}` : ''}`,
  );
  process.exitCode = 1;
}
