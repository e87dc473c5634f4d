import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { getBackup, restoreBackup } from '../../api/backup.ts';
import type { ApiClient } from '../../api/client.ts';
import { formatCount } from '../../charts/format.ts';
import { requireReadable, requireWritable, saveResponseBody } from '../files/file-io.ts';
import { printText } from '../terminal/output.ts';
import { showProgress, toMegabytes } from '../terminal/progress.ts';

export async function saveBackupFile(client: ApiClient, file: string): Promise<void> {
  requireWritable(file);
  await saveResponseBody(await client.send(getBackup, {}), file, 0o600);
  printText(`Wrote ${file} (${toMegabytes((await stat(file)).size)} MB)`);
}

export async function restoreBackupFile(client: ApiClient, file: string): Promise<void> {
  requireReadable(file);
  const { size } = await stat(file);
  const source = createReadStream(file, { highWaterMark: 1024 ** 2 });
  const progress = showProgress('MB');
  const progressTimer = setInterval(() => progress.update(toMegabytes(source.bytesRead), toMegabytes(size)), 200);
  try {
    const { datasets, runs } = await client.call(restoreBackup, { upload: source });
    progress.stop();
    printText(`Restored ${formatCount(datasets, 'dataset')} with ${formatCount(runs, 'run')}`);
  } finally {
    clearInterval(progressTimer);
    progress.stop();
  }
}
