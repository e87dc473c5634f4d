import { loopbackAddressPattern } from './command-parsers.ts';
import type { ProgramAnalysis, ProgramPurpose } from './effect.ts';

const maxProgramLength = 40_000;

const pathLiteral = /['"`]((?:[\w.~-]{0,80}\/){0,12}[\w.-]{1,80}\.[a-zA-Z]\w{0,7})['"`]/g;
const writeCall =
  /\bopen\((?:[^\n]{0,160}?, ?(?:mode=)?)?['"](?:[wa][bt+]?|r\+)['"]|\.write_(?:text|bytes|table)\(|writeFile|File\.write|file_put_contents|inplace=True\):|\.to_(?:csv|json|parquet)\(|\.save(?:fig|txt|_model)?\(/g;
const readCall =
  /\bopen\(|\.read(?:_\w+|lines)?\(|readFile|File\.read|\.load\w*\(|\bload_\w+\(|ParquetFile|urlopen|getsource|getfile|imread|Image\.open/;
const readsText = /\.read(?:_text|lines)?\(\)|\.read_text\(|readFile|File\.read|file_get_contents|fileinput/;
const changesText =
  /\.replace(?:All)?\(|\bre\.subn?\(|\.g?sub!?\(|\.insert\(|\.splice\(|writelines\(|lines\[|join\(\w*lines\)/;
const installedCheck =
  /__version__|\.version\b|get_version|VERSION\b|find_spec|__file__|sys\.(?:executable|path\))|__import__|import_module|\.which\(|is_available/;
const computation =
  /\b(?:def|class|while|assert|lambda|function)\b|[-+*]=|\^|\bfor \w+ in [^\n:]{1,80} if |\b(?:sum|max|min|Counter|sorted|zip|mean|fit|execute|run|Popen)\(/;
const quotedText = /"[^"\n]*"|'[^'\n]*'/g;
const callPattern = /\b(\w+)\(/g;
const probeCallPattern =
  /^(?:print|log|bool|str|repr|format|join|getattr|hasattr|require|insert|append|dirname|version|get_version|find_spec|__import__|import_module|which|is_available|type)$/;

/**
 * Infers a short program's purpose from characteristic calls in Python, JavaScript and similar languages. It uses no
 * parser, because `source` may be in any language, truncated or invalid.
 */
export function analyseProgram(source: string): ProgramAnalysis {
  const code = source.slice(0, maxProgramLength);
  const paths = [...new Set(Array.from(code.matchAll(pathLiteral), ([, path = '']) => path))];
  const writes = Array.from(code.matchAll(writeCall), ({ index }) => getLineAtIndex(code, index));
  const written = writes.length === 0 ? [] : findWrittenPaths(code, paths, writes);
  return { purpose: classifyPurpose(code, writes.length > 0), paths, written };
}

function classifyPurpose(code: string, writes: boolean): ProgramPurpose {
  if (writes) {
    if (readsText.test(code)) return changesText.test(code) ? 'rewrite' : 'compute';
    return /\b(?:for|while) |\.load|\.read|subprocess/.test(code) ? 'compute' : 'write';
  }
  if (loopbackAddressPattern.test(code) && /connect|urlopen|requests\.|fetch\(|spawn/.test(code)) return 'connect';
  const prints = /print|urlopen|console\.log|puts /.test(code);
  if (readCall.test(code)) return prints && !computation.test(code.replace(quotedText, '')) ? 'show' : 'compute';
  const onlyImports = code.length < 200 && code.includes('import ') && (prints || !code.trim().includes('\n'));
  return (installedCheck.test(code) || onlyImports) && hasOnlyProbeCalls(code) ? 'probe' : 'compute';
}

function hasOnlyProbeCalls(code: string): boolean {
  for (const [, name = ''] of code.matchAll(callPattern)) if (!probeCallPattern.test(name)) return false;
  return true;
}

/** Returns the `paths` that occur in a write call, directly or through a variable. */
function findWrittenPaths(code: string, paths: string[], writes: string[]): string[] {
  const lines = writes.slice(0, 50).join('\n');
  const names = new Set(lines.split(/\W+/));
  const written = paths.slice(0, 50).filter((path) => {
    const line = getLineAtIndex(code, code.indexOf(path));
    const variable = readCall.test(line) ? undefined : /^\s*(?:const |let |var )?(\w+) ?=/.exec(line)?.[1];
    return lines.includes(path) || (variable !== undefined && names.has(variable));
  });
  return written.length > 0 ? written : paths;
}

function getLineAtIndex(code: string, index: number): string {
  const from = Math.max(0, index - 200);
  const excerpt = code.slice(from, index + 200);
  const end = excerpt.indexOf('\n', index - from);
  return excerpt.slice(excerpt.lastIndexOf('\n', index - from) + 1, end < 0 ? undefined : end);
}
