/** An annotator's answer for one unit. An unanswered unit has a null `label` and is not `skipped`. */
export interface Answer {
  label: string | null;
  skipped: boolean;
  note: string | null;
}

/** 32-bit FNV-1a. Browsers have no synchronous hash function, and none at all over plain HTTP. */
function hashText(text: string): string {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return (hash >>> 0).toString(16).padStart(8, '0');
}

const hashLabel = ({ label, skipped }: Answer): string => hashText(JSON.stringify([label, skipped]));
// Spreadsheets change line endings and surrounding whitespace.
const hashNote = ({ note }: Answer): string => hashText((note ?? '').replace(/\s+/g, ' ').trim());

/**
 * The version of an answer is a hash of its label followed by a hash of its note. Because it depends only on content,
 * a client can compute it offline, and a sheet's edited cells can be told from those that are merely out of date.
 */
export const computeAnswerVersion = (answer: Answer): string => `v${hashLabel(answer)}${hashNote(answer)}`;

export const answerVersionPattern = /^v[\da-f]{16}$/;
export const emptyAnswer: Answer = { label: null, skipped: false, note: null };

/** What to do with a sheet's row if both the row and the stored answer changed since the sheet was exported. */
export const conflictPolicies = ['fail', 'keep', 'overwrite'] as const;
export type ConflictPolicy = (typeof conflictPolicies)[number];

export interface MergedAnswer {
  answer: Answer;
  /** `outdated`: a newer stored value was kept over an unedited cell. `conflict`: both were edited. */
  status: 'applied' | 'outdated' | 'conflict';
}

/** Three-way merge by field. `baseVersion` is the version that `incoming` was edited from. */
export function mergeAnswer(
  baseVersion: string,
  stored: Answer,
  incoming: Answer,
  policy: ConflictPolicy,
): MergedAnswer {
  function compareField(hashField: (answer: Answer) => string, baseHash: string): MergedAnswer['status'] {
    if (policy === 'overwrite' || [baseHash, hashField(incoming)].includes(hashField(stored))) return 'applied';
    return hashField(incoming) === baseHash ? 'outdated' : 'conflict';
  }
  const statuses = [compareField(hashLabel, baseVersion.slice(1, 9)), compareField(hashNote, baseVersion.slice(9))];
  if (statuses.includes('conflict')) return { answer: stored, status: 'conflict' };
  const [{ label, skipped } = stored, { note } = stored] = statuses.map((status) =>
    status === 'applied' ? incoming : stored,
  );
  return { answer: { label, skipped, note }, status: statuses.includes('outdated') ? 'outdated' : 'applied' };
}

export function describeAnswer({ label, skipped, note }: Answer): string {
  const labelText = skipped ? 'a skip' : label === null ? 'no label' : `"${label}"`;
  return note ? `${labelText} with the note "${note.slice(0, 80)}"` : labelText;
}
