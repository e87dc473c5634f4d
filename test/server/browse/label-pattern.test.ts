import * as fc from 'fast-check';
import sql from 'sql-template-tag';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { turnPhase } from '../../../src/taxonomies/built-in.ts';
import { compileLabelPattern } from '../../../src/taxonomies/label-pattern.ts';
import { packLabels } from '../../../src/taxonomies/taxonomy.ts';
import { InputError } from '../../../src/util/input-error.ts';
import { startTestService } from '../../support/service.ts';

let service: Awaited<ReturnType<typeof startTestService>>;
beforeAll(async () => {
  service = await startTestService();
});
afterAll(() => service.close());

async function matchStrips(pattern: string, strips: string[][], taxonomy = turnPhase) {
  const packed = strips.map((symbols) => packLabels(taxonomy, symbols));
  const source = compileLabelPattern(pattern, taxonomy);
  const rows = await service.db.query<{ hit: boolean }>(
    sql`SELECT labels ~ ${source} AS hit FROM unnest(${packed}::text[]) labels`,
  );
  return rows.map(({ hit }) => hit);
}

test('any text is refused with a reason, or matches as a regular expression over the letters does', async () => {
  const tokenArbitrary = fc.constantFrom(
    ...'L R F V O L F V . ( ) (F|V) [LR] [^F] [ ] * + ? | ^ $ {2} {1,3} {2,} \\1'.split(' '),
  );
  const strips = fc.array(fc.array(fc.constantFrom('L', 'R', 'F', 'V', 'O'), { minLength: 1 }), { minLength: 6 });
  let accepted = 0;
  const property = fc.asyncProperty(
    fc.array(tokenArbitrary, { minLength: 1, maxLength: 6 }),
    strips,
    async (tokens, runs) => {
      const pattern = tokens.join('');
      const found = await matchStrips(pattern, runs).catch((error) => expect(error).toBeInstanceOf(InputError));
      if (!Array.isArray(found)) return;
      accepted++;
      expect(found).toEqual(runs.map((symbols) => new RegExp(pattern).test(symbols.join(''))));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 1_000 });
  expect(accepted).toBeGreaterThan(200);
});

test('a pattern that stalls a backtracking matcher is answered', async () => {
  expect(await matchStrips('^(L+)+F$', [Array(5_000).fill('L')])).toEqual([false]);
});

test('long symbols, spaces and letter case', async () => {
  const labels = ['read', 'reread', 'edit'].map((symbol) => ({ symbol, name: symbol, meaning: '' }));
  const strips = [
    ['read', 'read', 'edit'],
    ['reread', 'edit'],
  ];
  expect(await matchStrips('^READ+ edit', strips, { ...turnPhase, labels })).toEqual([true, false]);
});

test.each([
  ['LX', '"x" is not a label of turn-phase. Use L R F V O'],
  ['((L{99}){99}){99}', 'more than 200 labels'],
  ['(^L)*', 'outside brackets'],
  ['L{3,2}', 'smaller count first'],
  ['(L', 'not closed'],
])('%s is refused', (pattern, message) => {
  expect(() => compileLabelPattern(pattern, turnPhase)).toThrow(message);
});
