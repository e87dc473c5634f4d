import type { SimpleCommand } from '../shell.ts';
import { indexByName, toNameSet } from './effect.ts';

const limits = { characters: 500_000, commands: 500, words: 300 };

const cmdletPattern =
  /(?:^|[;|(={&])\s{0,20}(?:Get|Set|New|Add|Remove|Copy|Move|Rename|Select|Test|Invoke|Start|Stop|Write|Out|Push|Where|ForEach|Resolve|Expand)-[A-Z][A-Za-z]{2,}\b/;
const windowsPathPattern = /\$env:\w|(?:^|\s)(?:[A-Za-z]:|\.{1,2})\\\w|\w\\[\w-]{2,80}\.[a-z]{1,4}\b/;

/** Whether the first line of `script` has a cmdlet or a backslash path outside quotes. */
export function isPowerShellScript(script: string): boolean {
  const [firstLine = ''] = script.slice(0, 400).trimStart().split('\n', 1);
  if (/^(?:\$\w+ ?= ?)?@['"]\r?$/.test(firstLine)) return true;
  if (!/\\|-[A-Z][a-z]|\$env:/.test(firstLine) || firstLine.includes('<<')) return false;
  const unquoted = firstLine.replace(/'[^']*'?|"(?:[^"\\]|\\.)*"?/g, '');
  return cmdletPattern.test(unquoted) || windowsPathPattern.test(unquoted);
}

/** The POSIX equivalent of each cmdlet, alias and cmd.exe built-in, by lower-case name. */
const posixCommands = indexByName([
  ['get-content gc type import-csv format-hex', 'cat'],
  ['get-childitem gci dir get-item gi test-path resolve-path get-itemproperty', 'ls'],
  ['select-string sls findstr', 'grep'],
  ['set-content sc out-file export-csv tee-object add-content ac', 'tee'],
  ['new-item ni', 'touch'],
  ['md', 'mkdir'],
  ['remove-item ri del erase rd', 'rm'],
  ['copy-item cpi copy xcopy robocopy move-item mi move rename-item ren', 'cp'],
  ['set-location sl chdir push-location pop-location', 'cd'],
  ['get-location gl', 'pwd'],
  ['get-command gcm where.exe get-module get-computerinfo', 'which'],
  ['get-process gps tasklist get-service get-nettcpconnection get-ciminstance', 'ps'],
  ['get-filehash compare-object fc', 'cmp'],
  ['get-help', 'man'],
  ['invoke-webrequest iwr invoke-restmethod irm', 'curl'],
  ['expand-archive', 'gunzip'],
  ['install-module install-package winget choco scoop', 'install'],
  ['invoke-pester', 'pytest'],
  ['invoke-scriptanalyzer', 'shellcheck'],
  ['write-output write-host write', 'echo'],
  ['start-sleep stop-process taskkill get-date set-executionpolicy import-module', 'true'],
]);
/** Keywords, and cmdlets that only transform the pipeline. */
const ignoredCommandPattern =
  /^(?:if|elseif|else|for|foreach|while|do|switch|try|catch|finally|function|param|throw|in|select|where|measure|[%?]|f[tl]|(?:\w+-object|(?:format|convertto|convertfrom|out|write|join|split)-\w+))$|^[-$[.,+\d!](?![/\\.])/;
/** Named parameters whose value is neither a path nor content. */
const valueParameters = toNameSet(
  '-encoding -erroraction -ea -filter -include -exclude -depth -totalcount -head -tail -first -context -itemtype -type -algorithm -method',
);

const tokenPattern =
  /@(?<hereQuote>['"])\r?\n(?<hereString>[^]*?)(?:\r?\n\k<hereQuote>@|$)|#[^\n]*|`\r?\n|(?<redirect>[\d*]?>>?(?:&\d)?)|(?<separator>\|\||&&|[$@]?[({]|[;|\n)}&])|'(?<single>(?:[^']|'')*)'?|"(?<double>(?:[^"`]|`[^]|"")*)"?|(?<word>[^\s;|(){}&>'",]+)/g;

interface Word {
  text: string;
  isQuoted: boolean;
}

interface Statement {
  words: Word[];
  /** The preceding operator: `|` for a pipe, `&` for the call operator. */
  separator: string;
  output?: SimpleCommand['output'];
}

/** Splits `script` at separators, parentheses and braces. Control flow is ignored: every command counts once. */
function splitStatements(script: string): Statement[] {
  let statement: Statement = { words: [], separator: '' };
  const statements = [statement];
  let [redirect, previousEnd] = ['', -1];
  for (const { 0: token, index, groups = {} } of script.slice(0, limits.characters).matchAll(tokenPattern)) {
    const quoted =
      groups.hereString ?? groups.single?.replaceAll("''", "'") ?? groups.double?.replace(/`(.)/g, unescape);
    const text = quoted ?? groups.word;
    if (groups.separator) {
      if (statements.length >= limits.commands) break;
      statement = { words: [], separator: groups.separator };
      statements.push(statement);
    } else if (groups.redirect) {
      redirect = groups.redirect.includes('&') ? '' : groups.redirect;
    } else if (text !== undefined && redirect) {
      const isDiscarded = redirect.startsWith('2') || /^(?:\$null|nul)$/i.test(text);
      if (!isDiscarded) statement.output = { path: text, append: redirect.endsWith('>>') };
      redirect = '';
    } else if (text !== undefined && statement.words.length < limits.words) {
      const adjacent = index === previousEnd ? statement.words.at(-1) : undefined;
      if (adjacent) adjacent.text += text;
      else statement.words.push({ text, isQuoted: quoted !== undefined });
      previousEnd = index + token.length;
    }
  }
  return statements.filter(({ words }) => words.length > 0);
}

const unescape = (_: string, character: string): string => (character === 'n' ? '\n' : character);

/** Translates a PowerShell or cmd.exe script to the equivalent POSIX commands, in order. */
export function parsePowerShellCommands(script: string): SimpleCommand[] {
  const commands: SimpleCommand[] = [];
  const variables = new Map<string, string>();
  const getText = ({ text }: Word) => variables.get(text.toLowerCase()) ?? text;
  let pipedText: string | undefined;
  for (const { words, separator, output } of splitStatements(script)) {
    const afterPipe = separator === '|';
    const variable = /^(\$[\w:]+)(=?)(.*)/s.exec(words[0]?.text ?? '');
    const isAssignment = variable !== null && (variable[2] === '=' || words[1]?.text === '=');
    const attached = variable?.[3] ? [{ text: variable[3], isQuoted: !/^\w+-[A-Z]/.test(variable[3]) }] : [];
    const [first, ...rest] = !isAssignment ? words : variable[2] ? [...attached, ...words.slice(1)] : words.slice(2);
    const input = afterPipe ? pipedText : undefined;
    pipedText = undefined;
    if (!first) continue;
    const context = { input, inputFile: undefined, output, afterPipe, background: false };
    if (separator !== '&' && (first.isQuoted || variables.has(first.text.toLowerCase()))) {
      // Without the call operator a string is an expression, which outputs its value.
      pipedText = getText(first);
      if (isAssignment) variables.set(variable[1]?.toLowerCase() ?? '', pipedText);
      else if (output) commands.push({ ...context, words: ['echo', pipedText] });
      continue;
    }
    const command = translateCommand(getText(first), rest.map(getText), context);
    if (command) commands.push(command);
  }
  return [...commands, ...parseFileWriteCalls(script, variables)];
}

function translateCommand(
  name: string,
  args: string[],
  context: Omit<SimpleCommand, 'words'>,
): SimpleCommand | undefined {
  const key = name.toLowerCase();
  const posixName = posixCommands.get(key);
  if (posixName === undefined) {
    if (ignoredCommandPattern.test(key)) return undefined;
    const program = name.replaceAll('\\', '/').replace(/\.(?:exe|cmd|bat)$/i, '');
    return {
      ...context,
      words: [program, ...args.map((arg) => (/[\s'"]/.test(arg) ? arg : arg.replaceAll('\\', '/')))],
    };
  }
  const getParameter = (pattern: RegExp) => args.find((_, index) => pattern.test(args[index - 1] ?? ''));
  const operands = args.filter(
    (arg, index) => !/^(?:-|\/[a-z]$)/i.test(arg) && !valueParameters.has(args[index - 1]?.toLowerCase() ?? ''),
  );
  if (posixName === 'tee' || posixName === 'touch') {
    const path = getParameter(/^-(?:literal|file)?path$/i) ?? operands[0] ?? '';
    if (/^dir/i.test(getParameter(/^-(?:item)?type$/i) ?? '')) return { ...context, words: ['mkdir', path] };
    const input = context.input ?? operands.find((operand) => operand !== path);
    const isAppend = /^(?:add-content|ac)$/.test(key) || args.some((arg) => /^-append$/i.test(arg));
    // `Set-Content` after a pipe or a transformation rewrites a file; `Out-File` and `Tee-Object` capture output.
    const isRewrite = /^(?:set-content|sc)$/.test(key) && (input === undefined || /^\$\w+$/.test(input));
    if (isRewrite) return { ...context, afterPipe: false, words: ['ed', path] };
    return { ...context, input, words: ['tee', ...(isAppend ? ['-a'] : []), path] };
  }
  if (posixName === 'grep') {
    const pattern = getParameter(/^-pattern$/i) ?? operands[0];
    return { ...context, words: ['grep', 'pattern', ...operands.filter((operand) => operand !== pattern)] };
  }
  const options = posixName === 'curl' && getParameter(/^-outfile$/i) ? ['-O'] : [];
  return { ...context, words: [posixName, ...options, ...operands] };
}

/** `[IO.File]::WriteAllText(path, text)` is the usual way to write a file without a byte order mark. */
function parseFileWriteCalls(script: string, variables: ReadonlyMap<string, string>): SimpleCommand[] {
  const calls = script.matchAll(/File\]::WriteAll(?:Text|Lines)\((?:\(Resolve-Path )?['"]?([^'",)]{1,300})/gi);
  return Array.from(calls.take(limits.commands), ([, path = '']) => ({
    words: [/\.Replace\(|-c?replace /i.test(script) ? 'ed' : 'touch', variables.get(path.toLowerCase()) ?? path],
    input: undefined,
    inputFile: undefined,
    output: undefined,
    afterPipe: false,
    background: false,
  }));
}
