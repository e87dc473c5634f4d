import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { startTestService } from '../support/service.ts';

test.each([0, 30, 100, 200, 400])(
  'a service that is closed %i ms after its start leaves nothing running',
  async (ms) => {
    const service = await startTestService({ TURNMARK_LOG: 'warn' });
    const warnings: unknown[] = [];
    service.running.service.log.warn = (...args) => warnings.push(args);
    await sleep(ms);
    await service.close();
    await sleep(1_500);
    expect(warnings).toEqual([]);
  },
);
