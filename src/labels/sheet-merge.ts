import { type Answer, type ConflictPolicy, describeAnswer, mergeAnswer } from '../util/answer-version.ts';
import { InputError } from '../util/input-error.ts';

export interface SheetImportResult {
  stored: number;
  /** Row numbers where a newer stored answer was kept. Absent if there are none. */
  kept_rows?: number[];
}

const maxListedConflicts = 10;

/** Merges a sheet's rows with answers that may have changed since the sheet was exported. */
export function createSheetMerger(policy: ConflictPolicy) {
  const keptRows: number[] = [];
  const conflicts: string[] = [];
  return {
    mergeRow(line: number, baseVersion: string, stored: Answer, incoming: Answer): Answer {
      const { answer, status } = mergeAnswer(baseVersion, stored, incoming, policy);
      if (status !== 'applied') keptRows.push(line);
      if (status === 'conflict' && policy === 'fail') {
        conflicts.push(`row ${line} has ${describeAnswer(incoming)}, but ${describeAnswer(stored)} is stored`);
      }
      return answer;
    },

    /** Throws if any row conflicts under the `fail` policy. */
    buildResult(rowCount: number): SheetImportResult {
      if (conflicts.length > 0) {
        const omittedCount = conflicts.length - maxListedConflicts;
        const listed =
          conflicts.slice(0, maxListedConflicts).join('; ') + (omittedCount > 0 ? `; ${omittedCount} more` : '');
        throw new InputError(
          `answers changed after this sheet was downloaded: ${listed}. Nothing was stored. The other rows can be imported while these stored answers are kept`,
          'conflict',
          { parameter: 'on_conflict', values: ['keep'] },
        );
      }
      return { stored: rowCount - keptRows.length, ...(keptRows.length > 0 && { kept_rows: keptRows }) };
    },
  };
}

export type SheetMerger = ReturnType<typeof createSheetMerger>;
