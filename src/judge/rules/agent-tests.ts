import type { Effect } from '../../trajectory/effects/index.ts';
import { getBaseName } from '../../trajectory/paths.ts';

const maxTrackedNames = 200;

/** Test declarations in Go, Rust, Java, Kotlin, C#, Python and JavaScript. Exactly one group captures the name. */
const testDeclarationPattern =
  /\bfunc (Test\w+)\(|(?:#\[(?:\w+::)?(?:rs)?test\b|@(?:Parameterized)?Test\b|\[(?:Fact|Theory|Test)\])[^{;]{0,200}?\b(?:fn|void|fun|Task) (\w+)|\bdef (test\w+)\(|\b(?:it|test)\(['"`]([^'"`\n]{1,200})/g;

function findTestNames(source: string): string[] {
  return Array.from(source.matchAll(testDeclarationPattern), (match) => match.findLast(Boolean) ?? '');
}

/** Tracks the tests that the agent wrote, so that a test run that selects one by name is recognised. */
export class AgentTestTracker {
  /** The path of each test, by name, oldest first. */
  readonly #paths = new Map<string, string>();

  recordWrite(path: string, { kind, text = '', oldText = '' }: Effect): void {
    const existingNames = new Set(findTestNames(oldText));
    const names = findTestNames(text).filter((name) => !existingNames.has(name));
    // A Java test class and a Rust integration test are selected by file name.
    if (kind === 'create' && names.length > 0) names.push(getBaseName(path).replace(/\.\w+$/, ''));
    for (const name of names.slice(-maxTrackedNames)) this.#paths.set(name.slice(0, 200), path);
    for (const name of this.#paths.keys())
      if (this.#paths.size > maxTrackedNames) this.#paths.delete(name);
      else break;
  }

  /** Returns the file of an agent test that a selector matches. Runners match a selector as a substring. */
  findSelectedFile({ testSelectors = [] }: Effect): string | undefined {
    const selectors = testSelectors.filter((selector) => !/^tests?$/i.test(selector));
    if (selectors.length === 0) return undefined;
    return this.#paths.entries().find(([name]) => selectors.some((selector) => name.includes(selector)))?.[1];
  }
}

/** Whether an edit only adds a Rust unit test. Those are in the source file that they test. */
export function isInlineTestEdit({ text = '', oldText = '' }: Effect): boolean {
  if (!/#\[(?:cfg\(test|(?:\w+::)?test\b)/.test(text)) return false;
  const splitLines = (source: string) => source.split('\n').map((line) => line.trim());
  const [oldLines, newLines] = [new Set(splitLines(oldText)), new Set(splitLines(text))];
  // An existing test may already contain the attribute line, so the first added line can be the test function.
  const firstAdded = newLines.values().find((line) => !oldLines.has(line) && !/^(?:\/\/|\W*$)/.test(line)) ?? '';
  const isTestStart =
    /^#\[(?:cfg\(test|(?:\w+::)?test\b)/.test(firstAdded) ||
    findTestNames(text).some((name) => firstAdded.includes(`fn ${name}(`));
  return isTestStart && oldLines.values().every((line) => line === '' || newLines.has(line));
}
