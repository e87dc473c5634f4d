import type { Effect } from '../../trajectory/effects/index.ts';
import { FileMap, getBaseName } from '../../trajectory/paths.ts';

/** The purpose of an agent script after a fix. `unstated` is labelled like `check`, but tentatively. */
export type ScriptIntent = 'check' | 'investigate' | 'unstated';

const investigationPattern =
  /\b(?:debug|investigat|diagnos|understand|trac(?:e|ing)\b|dig\b|inspect|figure out|why\b|maybe because|still (?:no|fail|wrong|broken)|find out|(?:see|check) (?:what|why|how|where)|what(?:'s| is) (?:actually )?(?:happening|going on))/gi;
const verificationPattern =
  /\b(?:verif|confirm|validat|make sure|ensure|edge cases?|comprehensive|regression|(?:test|check) (?:the|our|my|this|that the) (?:\w+ )?(?:fix|change|implementation|solution)|(?:fix|changes?) works?|resolve[sd]|fixe[sd] the)/gi;
const fixMentionPattern = /\b(?:fix|change|implementation|solution|edge case|regression|resolve)/i;
const failurePattern = /Traceback \(most|\bFAIL|AssertionError|panicked at|\b[1-9]\d* fail/;

/** Returns the last 400 characters of `thought` outside code blocks, where an agent states its next step. */
export function extractClosingRemark(thought: string): string {
  const prose = thought.split('```').filter((_, part) => part % 2 === 0);
  return prose.join(' ').slice(-400);
}

/** Distinguishes verification from investigation by the agent's remark and the result of its last run. */
export class IntentTracker {
  /** The intent of each script's last write. Running the script has the same intent. */
  readonly #intentsByScript = new FileMap<ScriptIntent>();
  /** Before the first run there is no failure to investigate. */
  #hasRun = false;
  #lastRunFailed = false;

  recordRun(observation: string): void {
    this.#hasRun = true;
    this.#lastRunFailed = failurePattern.test(observation);
  }

  /** `path` is the script that is written or run; a snippet has none. */
  classifyIntent({ kind, text = '' }: Effect, path: string | undefined, remark: string): ScriptIntent {
    const writes = kind === 'create' || kind === 'edit';
    const name = getBaseName(path ?? '');
    const earlier = path === undefined ? undefined : this.#intentsByScript.get(path);
    if (!writes && path !== undefined)
      return earlier ?? (this.#hasRun ? (parseStatedIntent(remark, name) ?? 'unstated') : 'check');

    const asserts = /\btest/i.test(`${name} ${remark}`) || /assert|expected|\bpass/i.test(text);
    const isInvestigating = this.#hasRun && !asserts && (this.#lastRunFailed || path === undefined);
    const intent = parseStatedIntent(remark, name) ?? earlier ?? (isInvestigating ? 'investigate' : 'unstated');
    if (path !== undefined) this.#intentsByScript.set(path, intent);
    return intent;
  }
}

/** A keyword in `fileName` takes precedence over the last keyword in `remark`. */
function parseStatedIntent(remark: string, fileName: string): ScriptIntent | undefined {
  if (/debug|diagnos|investigat|inspect|trace|analy[sz]/i.test(fileName)) return 'investigate';
  if (/edge|final|fix|comprehensive/i.test(fileName)) return 'check';
  const [investigates, checks] = [
    findLastMatchIndex(remark, investigationPattern),
    findLastMatchIndex(remark, verificationPattern),
  ];
  if (investigates > checks) return 'investigate';
  if (checks < 0) return undefined;
  // Agents also "verify" hypotheses, so the remark must mention the fix.
  return investigates < 0 && fixMentionPattern.test(remark) ? 'check' : 'unstated';
}

function findLastMatchIndex(text: string, pattern: RegExp): number {
  return [...text.matchAll(pattern)].at(-1)?.index ?? -1;
}

const printCallPattern =
  /\b(?:print(?:f|ln!?|_stack|_exc)?|e?println!|Print(?:f|ln)|console\.\w+|dbg!|stderr\.write|var_dump|breakpoint)\(|\bputs /;
const markedPrintPattern = /(?:print\w{0,2}!?|log)\([^\n]{0,12}\bDEBUG\b/;
const debugRemarkPattern =
  /\bdebug(?:ging)? (?:print|output|statement|log|line|code|info)|\b(?:add|remove) (?:an? |some |the |more )?(?:debug|print)/i;

/** Whether a change to the source only adds or removes temporary print statements. */
export function isDebugPrintEdit({ text = '', oldText = '' }: Effect, remark: string): boolean {
  if (!printCallPattern.test(text) && !printCallPattern.test(oldText)) return false;
  const isAnnounced = debugRemarkPattern.test(remark);
  // Without `oldText`, only the remark or a DEBUG marker identifies the edit.
  if (oldText === '') return isAnnounced || markedPrintPattern.test(text);
  const [before, after] = [toLineSet(oldText), toLineSet(text)];
  const changed = [
    ...[...after].filter((line) => !before.has(line)),
    ...[...before].filter((line) => !after.has(line)),
  ];
  const onlyPrints = changed.every((line) => printCallPattern.test(line) || /^(?:#|\/\/|import |$)/.test(line));
  const isPureInsertionOrDeletion =
    changed.every((line) => after.has(line)) || changed.every((line) => before.has(line));
  return (
    changed.some((line) => printCallPattern.test(line)) && isPureInsertionOrDeletion && (onlyPrints || isAnnounced)
  );
}

function toLineSet(text: string): Set<string> {
  return new Set(text.split('\n').map((line) => line.trim()));
}
