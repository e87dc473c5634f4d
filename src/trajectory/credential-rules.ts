import { createRequire } from 'node:module';
import { once } from 'es-toolkit';

/** The range of a credential in a text. `kind` is a provider name such as `github`, or a class such as `password`. */
export interface CredentialMatch {
  start: number;
  end: number;
  kind: string;
}

/** Masks the group `secret` of `pattern`, or else the whole match. */
interface CredentialRule {
  kind: string;
  pattern: RegExp;
}

interface KeywordRule extends CredentialRule {
  /** The rule runs only on a text that contains one of these, in any letter case. */
  keywords: string[];
}

/** These secretlint rules match a whole URL or need a whole file. The rules below cover the same credentials. */
const replacedRuleIds = /-(?:basicauth|database-connection-string|privatekey|pattern)$/;

const base64Line = String.raw`(?:[ \t\r\n"',+|>-]|\d{1,6}[:\t→|]){0,40}[A-Za-z0-9+/=]`;
const keyMarker = String.raw`[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----`;

/** Credentials that are identified by their context, or that secretlint accepts only at their exact length. */
const contextRules: KeywordRule[] = [
  {
    kind: 'private-key',
    keywords: ['PRIVATE KEY'],
    // Either marker is enough, because tools truncate their output.
    pattern: new RegExp(
      String.raw`-----BEGIN${keyMarker}(?:\s{1,9}[\w-]{1,20}: [^\n]{1,80}){0,3}(?<secret>(?:${base64Line}{16,4000}){1,200}(?:${base64Line}{1,15}(?=\s{0,9}\W{0,9}-----END))?)`,
      'dg',
    ),
  },
  {
    kind: 'private-key',
    keywords: ['PRIVATE KEY'],
    pattern: new RegExp(
      String.raw`-----END${keyMarker}(?<=(?<secret>(?:[A-Za-z0-9+/]{16,80}\s{1,9}){1,200}(?:[A-Za-z0-9+/=]{1,80}\s{1,9})?)-----END${keyMarker})`,
      'dg',
    ),
  },
  {
    kind: 'api-key',
    keywords: ['sk-', 'ghp_', 'gho_', 'ghu_', 'ghs_', 'ghr_', 'github_pat_', 'glpat-', 'hf_', 'AIza', 'xox', '_live_'],
    pattern:
      /(?<![\w-])(?:sk-|gh[pousr]_|github_pat_|glpat-|hf_|AIza|xox[abpr]-|[sr]k_live_)(?=[\w-]{0,80}(?:[a-z][A-Z]|\d[A-Za-z]|[A-Za-z\d]{20}))[\w-]{20,}/dg,
  },
  { kind: 'jwt', keywords: ['eyJ'], pattern: /(?<![\w-])eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}/dg },
  {
    kind: 'token',
    keywords: ['bearer ', 'authorization'],
    pattern:
      /\b(?:authorization\W{1,8}(?:bearer|basic|token) +(?=[a-z+/._-]{0,200}[\d=]|[a-z]{20})|bearer +(?=[a-z+/._-]{0,200}\d)(?=\S{16}))(?<secret>[\w.~+/-]{8,}=*)/dgi,
  },
  {
    kind: 'password',
    keywords: [
      '--pass',
      '--token',
      '--api-key',
      '--secret',
      '--client-secret',
      'sshpass',
      'identified by',
      "password '",
    ],
    pattern:
      /(?:--(?:password|passphrase|token|api-key|(?:client-)?secret) +["']?(?=[^\s"']{0,80}[\d@!#])|sshpass +-p *["']?|(?:identified by|with password) +')(?<secret>[^\s"'$<{[-][^\s"']{3,})/dgi,
  },
  {
    kind: 'password',
    keywords: ['mysql', 'mariadb', 'curl ', 'machine ', ' login '],
    pattern:
      /\b(?:(?:mysql\w{0,5}|mariadb) [^\n|;&]{0,200}?(?<= )-p["']?|curl [^\n|;&]{0,300}?(?<= )(?:-u|--user) *["']?[\w.@-]{1,80}:|(?:docker|podman) login [^\n|;&]{0,200}?(?<= )-p +["']?|machine \S{1,200}\s{1,9}login \S{1,200}\s{1,9}password )(?<secret>[^\s"'$<{[][^\s"']{3,})/dg,
  },
];

/** Matches the separator first, which is several times faster than matching the name first. */
const assignmentPattern =
  /[:=](?:\/\/(?<user>[^\s/:@"'<>[]{0,200})(?::(?<urlPassword>[^\s/"'<>]{1,200}))?@|(?<=(?<name>pass(?:word|wd|phrase)?|pwd|secret|token|key|key_base|credentials?|_auth|_pat)["'\]]{0,2}[ \t]{0,20}.))/gi;
const valuePattern = /[> \t]{0,20}(?:[bru]?["'](?<quoted>[^"'\n]{1,5000})|(?<bare>[^\s"'`]{1,5000}))/y;
const absolutePathPattern = /^\/(?:[a-z._-]+|Users)(?:\/|$)/;
const assignedNamePattern = /(?=$)(?<=(^|\n|export |declare -x |env )?([\w-]+)(["'\] \t]*))/;
/** A call, a subscript or an attribute access. */
const codePattern = /^[A-Za-z_][\w.]{0,80}[[(](?![^\])]*$)|^[A-Za-z_][\w.]{0,80}[[(]$|^[a-z_]+(?:\.[a-z_]\w*)+\W*$/;
/** A variable name or a test value such as `password1` or `new_secret`. */
const descriptivePattern = /^[a-z_-]{0,40}(?:pass|secret|token|key)[a-z_-]{0,40}\d?$/;
const placeholderPattern =
  /^(?:[$%<{[(~\\]|\.\.?\/|\w+:\/\/|\W+$|(.)\1*$|\d{1,5}$|(?:true|false|none|null|yes|no|pass(?:word|wd)?|pwd|secret|token)$|your[_ -])|\$[{(]|\{\w*\}|\.\.\.|REDACTED/i;
const passwordNamePattern = /passw(?:or)?d$|passphrase$|(?:^|_)pass$|_pwd$/i;
const keyNamePattern =
  /(?:(?:api|access|secret|private|auth|account|master|license|encryption|signing|app|service|subscription)[_-]?key(?:_base)?|secret|token|credentials?|_auth|_pat)$/i;

/** Loads secretlint on first use: its 140 modules would delay the start of every command and thread. */
const getKeywordScanner = once(() => {
  const require = createRequire(import.meta.url);
  const { getKeywordScanPlan } = require('@secretlint/core') as typeof import('@secretlint/core');
  const { builtinRules } = require('@secretlint/core/builtin') as typeof import('@secretlint/core/builtin');
  const { createKeywordScanner } =
    require('@secretlint/core/keyword-scan') as typeof import('@secretlint/core/keyword-scan');
  const providerRules = builtinRules
    .filter(({ meta }) => !replacedRuleIds.test(meta.id))
    .flatMap(({ meta, patterns = [] }) =>
      // The remaining file-scoped patterns are assignments, which `findAssignedCredentials` covers.
      patterns
        .filter(({ scope }) => scope === 'line')
        .map(({ pattern, keywords }) => ({
          kind: meta.id.replace('@secretlint/secretlint-rule-', ''),
          pattern: new RegExp(pattern.source, [...new Set(`${pattern.flags}dgm`)].join('')),
          keywords,
        })),
    );
  const rules = [...providerRules, ...contextRules];
  const patterns = rules.map(({ pattern, keywords }) => ({ pattern, keywords, scope: 'line' as const, report() {} }));
  const meta = {
    id: 'credentials',
    type: 'scanner' as const,
    recommended: true,
    supportedContentTypes: ['text' as const],
  };
  const plan = getKeywordScanPlan({ config: { rules: [{ id: meta.id, rule: { meta, messages: {}, patterns } }] } });
  if (!plan) throw new Error('secretlint returned no keyword scan plan');
  const scanner = createKeywordScanner({ ...plan, ruleCheck: { contentKeywordIndexes: [], linePatterns: [] } });
  return (text: string): CredentialRule[] => {
    const { hasKeyword, found } = scanner.scan(Buffer.from(text, 'latin1'));
    if (!hasKeyword) return [];
    return rules.filter((_, index) =>
      plan.ruleCheck.linePatterns[index]?.keywordIndexes.some((keyword) => found[keyword]),
    );
  };
});

/** Returns the credentials in `text`, unordered and possibly overlapping. */
export function findCredentials(text: string): CredentialMatch[] {
  const plainText = blankEscapes(text);
  const matches = findAssignedCredentials(plainText);
  for (const { kind, pattern } of getKeywordScanner()(plainText)) {
    for (const { indices } of plainText.matchAll(pattern)) {
      const [start, end] = indices?.groups?.secret ?? indices?.[0] ?? [0, 0];
      matches.push({ start, end, kind });
    }
  }
  return matches;
}

/** Replaces JSON escapes and terminal colour codes, which hide word boundaries. Every offset is preserved. */
function blankEscapes(text: string): string {
  if (!text.includes('\\') && !text.includes('\u001b')) return text;
  // oxlint-disable-next-line no-control-regex
  return text.replace(/\\{1,4}[nrt"]|(?:\u001b|\\u001b)\[[\d;]{0,20}[a-zA-Z]/g, (escape) =>
    escape.endsWith('"') ? '"'.padEnd(escape.length) : (escape.endsWith('\\n') ? '\n' : '').padEnd(escape.length),
  );
}

/** Finds the password of a URL, and values assigned to a name such as `DB_PASSWORD` or `"api_key"`. */
function findAssignedCredentials(text: string): CredentialMatch[] {
  const matches: CredentialMatch[] = [];
  // `matchAll` copies the pattern, which costs more than searching a short text.
  if (text.search(assignmentPattern) < 0) return matches;
  let scannedTo = 0;
  for (const { 0: matched, index, groups = {} } of text.matchAll(assignmentPattern)) {
    if (index < scannedTo) continue;
    const match = groups.name ? matchAssignment(text, index) : matchUserInfo(index + matched.length - 1, groups);
    if (match) {
      matches.push(match);
      scannedTo = match.end;
    }
  }
  return matches;
}

function matchUserInfo(end: number, { user = '', urlPassword }: Partial<Record<string, string>>) {
  const isTokenUser = user.length >= 20 && /^[\w-]+$/.test(user) && isKeyLike(user);
  if (isTokenUser) return { start: end - user.length - (urlPassword ? urlPassword.length + 1 : 0), end, kind: 'token' };
  if (!urlPassword || placeholderPattern.test(urlPassword)) return undefined;
  return { start: end - urlPassword.length, end, kind: 'password' };
}

function matchAssignment(text: string, separatorIndex: number): CredentialMatch | undefined {
  const precedingText = text.slice(Math.max(0, separatorIndex - 100), separatorIndex);
  const [, lineStart, name = '', padding] = assignedNamePattern.exec(precedingText) ?? [];
  // Test runners print `PASS: name`.
  const isPassword = passwordNamePattern.test(name) && !(name === 'PASS' && text[separatorIndex] === ':');
  const isVariable = /^[A-Z][A-Z\d_]*$/.test(name);
  const isKey = keyNamePattern.test(name);
  if (!isPassword && !isKey && !(isVariable && /(?<!GPG|PUBLIC)_KEY$/.test(name))) return undefined;

  valuePattern.lastIndex = separatorIndex + 1;
  const { quoted, bare = '' } = valuePattern.exec(text)?.groups ?? {};
  const value = quoted?.trim() ?? bare.replace(isVariable ? /[,;)]{1,3}$/ : /[&,;)}].*/, '');
  if (value.length < 4 || value.startsWith('=') || placeholderPattern.test(value) || absolutePathPattern.test(value))
    return undefined;

  // In environment syntax the name is evidence enough. In source code and prose the value must look like a credential.
  const isEnvironmentSyntax =
    isVariable && text[separatorIndex] === '=' && !padding && (quoted === undefined || lineStart !== undefined);
  const isCredential =
    isEnvironmentSyntax && (isPassword || (isKey && value.length >= 8))
      ? !codePattern.test(bare)
      : !value.includes(' ') &&
        !codePattern.test(bare) &&
        !descriptivePattern.test(value) &&
        (isPassword ? isPasswordLike(value) : isKeyLike(value));
  const rawValue = quoted ?? bare;
  const start = valuePattern.lastIndex - rawValue.length + rawValue.indexOf(value);
  return isCredential ? { start, end: start + value.length, kind: isPassword ? 'password' : 'secret' } : undefined;
}

const isPasswordLike = (value: string): boolean =>
  value.length >= 6 && /[\d!@#$%^&*]/.test(value) && /[a-z]/i.test(value);
const isKeyLike = (value: string): boolean =>
  value.length >= 16 && /[a-z]/i.test(value) && (/\d/.test(value) || value.split(/[a-z][A-Z]/).length > 6);
