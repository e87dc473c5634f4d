import { randomUUID } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import * as backupApi from '../../api/backup.ts';
import * as api from '../../api/tokens.ts';
import { countDatasetsAndRuns, hasActiveWork } from '../../store/metrics.ts';
import { refreshSummaries } from '../../store/runs/bodies.ts';
import { createToken, listTokens, revokeToken } from '../../store/tokens.ts';
import { InputError } from '../../util/input-error.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';

export const registerTokenRoutes: RouteRegistrar = (app, { db }) => {
  registerRoute(app, api.getCaller, async ({ caller }) => caller);
  registerRoute(app, api.createToken, ({ body }) => createToken(db, body));
  registerRoute(app, api.listTokens, async () => ({ tokens: await listTokens(db) }));
  registerRoute(app, api.revokeToken, ({ params }) => revokeToken(db, params.id));
};

/** A restore is one transaction, which a stalled upload must not keep open. */
const idleTimeoutMs = 120_000;

export const registerBackupRoutes: RouteRegistrar = (app, { db, config }) => {
  registerRoute(app, backupApi.getBackup, async ({ reply }) => {
    if (!config.databaseUrl && (await hasActiveWork(db))) {
      throw new InputError('A backup blocks the embedded database. Pause running jobs and sweeps first', 'conflict');
    }
    const { writeBackup } = await import('../../store/backup.ts');
    // Spooled to disk, so that the transaction does not last as long as a slow client's download.
    const path = join(config.dataDirectory, `backup-${randomUUID()}.tmp`);
    try {
      await writeBackup(db, createWriteStream(path, { mode: 0o600 }));
      const file = await open(path);
      reply.type('application/octet-stream').header('content-length', (await file.stat()).size);
      return file.createReadStream({ highWaterMark: 1024 ** 2 });
    } finally {
      await rm(path, { force: true });
    }
  });

  registerRoute(app, backupApi.restoreBackup, async ({ request, upload }) => {
    const { restoreBackup } = await import('../../store/backup.ts');
    request.socket.setTimeout(idleTimeoutMs);
    upload.once('end', () => request.socket.setTimeout(0));
    await restoreBackup(db, upload);
    await refreshSummaries(db);
    return countDatasetsAndRuns(db);
  });
};
