import { posix } from 'node:path';
import { getLowercaseName, getParentDirectory, joinSourcePath, type SourceFile } from './source-file.ts';

/** Scans without parsing, because files are grouped into bundles before worker threads parse them. */
export function findReferences(bytes: Buffer): string[] {
  return ['"trajectory_path"', '"continued_trajectory_ref"'].flatMap((key) => {
    const references = [];
    for (let offset = bytes.indexOf(key); offset >= 0; offset = bytes.indexOf(key, offset + key.length)) {
      const value = /^\s*:\s*"([^"]+)"/.exec(bytes.toString('utf8', offset + key.length, offset + 1024))?.[1];
      if (value) references.push(value);
    }
    return references;
  });
}

type FileRelations = Pick<
  SourceFile,
  'session' | 'parentSession' | 'firstMessageId' | 'storedMessageId' | 'belongsToTrial'
>;

/** Detects from the start of a file which other files it belongs with. */
export function detectFileRelations(head: string, path: string): FileRelations {
  if (isTrialRecord({ path })) return { belongsToTrial: head.includes('"trial_name"') };
  const firstLine = head.split('\n', 1)[0] ?? '';
  if (/"type":\s*"session_meta"/.test(firstLine)) {
    return { session: findField(firstLine, 'id'), parentSession: findField(firstLine, 'parent_thread_id') };
  }
  if (/^\s*\{\s*(?:"info":\s*\{\s*)?"id":\s*"ses_/.test(head)) {
    // Messages also have a `parentID`, which is a message id.
    return { session: findField(head, 'id'), parentSession: /"parentID":\s*"(ses_[^"]+)"/.exec(head)?.[1] };
  }
  if (path.includes('/message/') && head.includes('"sessionID"')) return { storedMessageId: findField(head, 'id') };
  const parentSession = findParentSession(head, firstLine, path);
  const isSessionLog = !parentSession && head.includes('"parentUuid"');
  return { parentSession, firstMessageId: isSessionLog ? findField(head, 'uuid') : undefined };
}

function findField(text: string, key: string): string | undefined {
  return new RegExp(`"${key}":\\s*"([^"]+)"`).exec(text)?.[1];
}

export const isTrialRecord = (file: Pick<SourceFile, 'path'>): boolean =>
  ['result.json', 'config.json'].includes(getLowercaseName(file));

/** Claude Code, Qwen Code, Cursor and Gemini CLI store a subagent's log in a directory named after the parent's id. */
function findParentSession(head: string, firstLine: string, path: string): string | undefined {
  const directorySession = /\/([^/]+)\/subagents\//.exec(path)?.[1];
  if (/"isSidechain":\s*true/.test(firstLine)) {
    const isQwen = /"parts":/.test(firstLine);
    return (isQwen ? undefined : directorySession) ?? findField(firstLine, 'sessionId');
  }
  if (/^\{"role":\s*"\w+",\s*"message":/.test(firstLine)) return directorySession;
  const isGeminiSubagent = /"kind":\s*"subagent"/.test(head) && head.includes('"projectHash"');
  return isGeminiSubagent ? posix.basename(getParentDirectory(path)) : undefined;
}

/** Lists candidate paths for `reference`. Files that were renamed together share a prefix that references lack. */
export function resolveCandidatePaths(reference: string, sourcePath: string): string[] {
  const prefix = /^(.*?)trajectory[^/]*$/.exec(posix.basename(sourcePath))?.[1] ?? '';
  const name = posix.basename(reference);
  return [prefix + name, reference, name].map((candidate) => joinSourcePath(getParentDirectory(sourcePath), candidate));
}
