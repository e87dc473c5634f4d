import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { openSandbox, testSandboxContract } from './sandbox-contract.ts';

testSandboxContract('none');

test('absolute task paths map to a temporary directory, which close removes', async () => {
  const { sandbox, execText } = await openSandbox('none', { 'environment/make.sh': 'echo hi > /app/made' });
  expect(await execText('sh /app/make.sh; cat make.sh; echo; cat made')).toBe('echo hi > /app/made\nhi\n');
  const onHost = (await execText('pwd | tr / :')).trim().replaceAll(':', '/');
  expect(existsSync(`${onHost}/made`)).toBe(true);
  await sandbox.close();
  expect(existsSync(onHost)).toBe(false);
});
