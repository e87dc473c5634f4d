import { InputError } from '../util/input-error.ts';

const bytesPerMegabyte = 1024 ** 2;

export const importLimits = {
  /** Maximum size of one JSON document, one JSON Lines record, or the log of one run. */
  runBytes: 256 * bytesPerMegabyte,
  /** Maximum total size of one import after decompression. */
  importBytes: 64 * 1024 * bytesPerMegabyte,
  importFiles: 2_000_000,
  /** Maximum decompression ratio of an archive whose content exceeds `runBytes`. */
  unpackRatio: 200,
  /** A `.tar.gz` counts as two levels. */
  archiveDepth: 4,
  jsonDepth: 200,
  subagentDepth: 10,
  turns: 20_000,
  turnActions: 1_000,
  invalidLines: 1_000,
  /** Maximum length of a task id. */
  nameLength: 500,
  pathLength: 2_000,
};

export function createLimitError(
  subject: string,
  limit: number,
  unit: 'bytes' | 'levels' | 'turns' | 'actions' | 'files',
) {
  const amount = unit === 'bytes' ? `${limit / bytesPerMegabyte} MB` : `${limit} ${unit}`;
  return new InputError(`${subject} is over the limit of ${amount}`, 'too-large');
}
