import { z } from 'zod';
import { defineEndpoint } from './endpoint.ts';

const tag = 'Operations';

export const getBackup = defineEndpoint({
  method: 'GET',
  path: '/v1/backup',
  tag,
  summary: 'Stream a consistent snapshot of the store',
});

export const restoreBackup = defineEndpoint({
  method: 'POST',
  path: '/v1/restore',
  tag,
  summary: 'Fill an empty store from a backup',
  upload: 'A backup',
  response: z.object({ datasets: z.int(), runs: z.int() }),
});
