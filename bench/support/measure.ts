import { toAtif } from '../../src/formats/to-atif.ts';
import { generateStudyRun, type StudyShape } from './study.ts';

export const isSmallRun = process.argv.includes('--small');

const requestedRunCount = process.argv.find((argument) => argument.startsWith('--runs='))?.split('=')[1];

/** `--runs=N` overrides both sizes. */
export const getRunCount = (full: number, small: number): number =>
  Number(requestedRunCount ?? (isSmallRun ? small : full));

export const printRow = (name: string, ...values: string[]): void =>
  console.log(
    name.padEnd(58) +
      values
        .map((value) => value.padEnd(18))
        .join('')
        .trimEnd(),
  );

export const formatDuration = (ms: number): string =>
  ms < 1_000 ? `${ms.toFixed(0)} ms` : `${(ms / 1_000).toFixed(1)} s`;

export async function measureElapsed<Result>(operation: () => Result | Promise<Result>) {
  const start = performance.now();
  const result = await operation();
  return { ms: performance.now() - start, result };
}

/** Serialises a generated run without `extra.turnmark`, so that it is imported as third-party ATIF. */
export function generateLog(index: number, shape?: StudyShape): string {
  const { extra, ...document } = toAtif(generateStudyRun(index, shape));
  return JSON.stringify({ ...document, extra: { ...(extra as object), turnmark: undefined } }, null, 2);
}
