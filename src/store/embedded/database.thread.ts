import { parentPort, workerData } from 'node:worker_threads';
import { createDatabaseDirectory, openPglite } from './pglite.ts';
import { createWireExecutor, multiplexSession } from './shared-session.ts';
import type { ThreadRequest, ThreadResponse } from './socket.ts';

const directory = workerData as string;
await createDatabaseDirectory(directory);
const pglite = await openPglite(directory);

const handleMessage = multiplexSession(
  createWireExecutor(pglite, (cause) => {
    parentPort?.postMessage({ crash: cause } satisfies ThreadResponse);
    process.exit(1);
  }),
  (message) => parentPort?.postMessage(message, [message.bytes.buffer]),
);

parentPort?.on('message', (message: ThreadRequest) => {
  if (message === 'stop') void pglite.close().then(() => process.exit(0));
  else handleMessage(message);
});
