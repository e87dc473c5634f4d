import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { InputError } from '../util/input-error.ts';
import { decodeText } from './records.ts';

/** Reads a hand-written configuration file with `parse` and validates it against `schema`. Errors include `path`. */
export function readConfigFile<Schema extends z.ZodType>(
  path: string,
  parse: (text: string) => unknown,
  schema: Schema,
): z.output<Schema> {
  try {
    return schema.parse(parse(decodeText(readFileSync(path))));
  } catch (error) {
    throw new InputError(`${path}: ${error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message}`);
  }
}
