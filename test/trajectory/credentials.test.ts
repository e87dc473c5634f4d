import { hash } from 'node:crypto';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { CredentialMasker, countCredentials } from '../../src/trajectory/credentials.ts';

// Values are generated, so that secret scanners find nothing in this file.
const generateToken = (length: number, seed = ''): string =>
  Array.from({ length: Math.ceil(length / 30) }, (_, index) => hash('sha256', `${seed}${index}`, 'base64'))
    .join('')
    .replace(/\W/g, '')
    .slice(0, length);
const maskValue = <Value>(value: Value): Value => new CredentialMasker().mask(value);

const keyBody = ['a', 'b', 'c'].map((seed) => generateToken(64, seed)).join('\n');
const [keyStart, keyEnd] = ['BEGIN', 'END'].map((word) => `-----${word} RSA PRIVATE KEY-----`);

const credentialCases = [
  ['pushed with %s today', `ghp_${generateToken(36)}`],
  ['pushed with %s today', `ghp_${generateToken(24)}`],
  ['Incorrect key: %s.', `sk-proj-${generateToken(48)}`],
  ['id %s', `AKIA${generateToken(16).toUpperCase()}`],
  ['login %s', `npm_${generateToken(36)}`],
  ['use %s', `gsk_${generateToken(52)}`],
  ['cookie %s', `eyJ${generateToken(20)}.eyJ${generateToken(40)}.${generateToken(43)}`],
  ['HOME=/root\nDB_PASSWORD=%s\nLANG=C', 'correcthorse'],
  ['PGPASSWORD=%s psql', 'p@ss(w0rd&more'],
  ['export SMTP_PASS="%s"', 'two words'],
  ['declare -x VENDOR_API_KEY="%s"', 'onlyletters'],
  ['aws_secret_access_key = %s', `/${generateToken(19)}/${generateToken(19)}`],
  ['//registry.example.org/:_authToken=%s', generateToken(30)],
  ['db:\n  password: %s\n', 'hunter2'],
  ['{"client_secret": "%s"}', generateToken(32)],
  ['connect(user="app", password="%s")', 'Tr0ub4dor&3'],
  ['GET /v1?api_key=%s&page=2', generateToken(32)],
  ['origin https://dev:%s@git.example.org/a.git (push)', 's3cr@t'],
  ['origin https://%s@git.example.org/a.git', generateToken(40)],
  ['DATABASE_URL=postgres://app:%s@localhost/app', 'letmein'],
  ['redis://:%s@cache:6379', 'letmein'],
  ['curl -H "Authorization: Bearer %s" x', generateToken(24)],
  ['curl -u admin:%s https://example.org', 'letmein'],
  ['mysql -u root -p%s app', 'letmein'],
  ['tool login --password %s', 'letmein1'],
  ['machine example.org login dev password %s', 'letmein'],
  [`${keyStart}\n%s\n${keyEnd}`, keyBody],
  [`${keyStart}\n%s`, keyBody],
  [`(truncated)\n%s\n${keyEnd}`, keyBody],
  ['\u001b[01;31m%s\u001b[m', `gsk_${generateToken(52)}`],
];

test.each(credentialCases)('masks the credential in %j, also inside JSON text', (template, credential) => {
  const text = template.replace('%s', () => credential);
  const masked = maskValue(text);
  expect(masked.replace(/\s?\[REDACTED:[\w-]+\]\s?/g, '%s')).toBe(template.replace(/\s?%s\s?/, '%s'));
  expect(countCredentials(text)).toBe(1);
  expect(maskValue(masked)).toBe(masked);
  expect(maskValue(JSON.stringify({ output: `a\n${text}` }))).not.toContain(credential.slice(-7));
});

test.each([
  'PWD=/app\nOLDPWD=/\nTOKENIZERS_PARALLELISM=false\nMAX_TOKEN=4096\nSSH_KEY=/root/.ssh/id_ed25519',
  `GPG_KEY=${generateToken(40).toUpperCase()}`,
  'API_KEY=$OPENAI_API_KEY TOKEN=${TOKEN} PASSWORD=<password> SECRET=**** API_KEY=your-key-here',
  "settings.configure(DEBUG=True, SECRET_KEY='test-secret-key')",
  "self.client.login(username='test', password='password1')",
  'password = self.cleaned_data.get("password1")\ntoken = hashlib.sha256(data).hexdigest()',
  'def login(password: Optional[str] = None, key=operator.itemgetter(0)):',
  'test_login PASS: 12 tests, --- PASS: TestCart2 (0.00s)',
  'https://user:password@example.org and ssh://git@example.org:22/a',
  `commit ${hash('sha1', 'a')} <div class="sk-toggleable__label-arrow sk-estimator-id-1">`,
  'mkdir -p build && mysql -u root -p app; Bearer authentication is required',
])('leaves %j unchanged', (text) => {
  expect(maskValue(text)).toBe(text);
});

test('a credential is masked wherever it recurs in a run, whole or truncated', () => {
  const credential = generateToken(40);
  const run = [
    `I will use ${credential}.`,
    { output: `APP_TOKEN=${credential}` },
    `${credential.slice(0, 15)}...${credential.slice(-15)}`,
  ];
  expect(maskValue(run)).toEqual([
    'I will use [REDACTED:secret].',
    { output: 'APP_TOKEN=[REDACTED:secret]' },
    '[REDACTED:secret]...[REDACTED:secret]',
  ]);
  expect(maskValue(['DB_PASSWORD=postgres', 'start postgres'])).toEqual([
    'DB_PASSWORD=[REDACTED:password]',
    'start postgres',
  ]);
});

test('a tool argument is identified by its key', () => {
  expect(maskValue({ user: 'hunter3', password: 'hunter2', retries: 3 })).toEqual({
    user: 'hunter3',
    password: '[REDACTED:password]',
    retries: 3,
  });
});

test('a value without credentials is returned as it is', () => {
  const value = { turns: [{ thought: 'Read the key function.', observation: null }] };
  expect(maskValue(value)).toBe(value);
});

test('a provider token is masked in any surrounding text', async () => {
  const token = `ghp_${generateToken(36)}`;
  const context = fc.string({
    unit: fc.constantFrom(...Array.from('a=:"\'\\n/@ \n😀'), 'token', 'password', '://', '\\n'),
    maxLength: 20,
  });
  const property = fc.property(context, context, (before, after) => {
    expect(maskValue(`${before} ${token} ${after}`)).not.toContain(token.slice(4, 16));
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

// Quadratic time on these inputs would exceed the test timeout.
test.each([
  'a',
  'token=',
  'key: ',
  '://a:',
  'sk-',
  'xoxb-',
  'eyJ',
  'bearer ',
  'curl ',
  'mysql ',
  '\\',
  ' ',
  keyStart,
  keyEnd,
  `${'A'.repeat(63)}\n`,
])('%j, repeated to 300,000 characters, is scanned', (fragment) => {
  const text = `${keyEnd} PRIVATE KEY ${fragment.repeat(300_000 / fragment.length)} ${keyEnd} DB_PASSWORD=correcthorse`;
  expect(maskValue(text)).not.toContain('correcthorse');
});
