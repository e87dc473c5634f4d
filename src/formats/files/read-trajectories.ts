import type { Trajectory } from '../../trajectory/model.ts';
import { InputError } from '../../util/input-error.ts';
import { unknownFormatMessage } from '../read-records.ts';
import { createLogBundle } from './bundles.ts';
import { readBundle } from './read-bundle.ts';

/** Reads the runs of one uncompressed log file. Throws an `InputError` prefixed with `filename` on any error. */
export function readTrajectories(bytes: Uint8Array, filename: string): Trajectory[] {
  const file = { path: filename, offset: 0, size: bytes.length, isExplicit: true };
  const [result] = readBundle(createLogBundle(file), () => bytes);
  const error = result?.errors[0];
  if (error || !result?.runs[0])
    throw new InputError(`${filename}: ${error?.message ?? unknownFormatMessage}`, error?.kind);
  return result.runs.map(({ run }) => run);
}
