import sql from 'sql-template-tag';
import { listStoreTables, localTables, quoteIdentifier } from '../../src/store/backup.ts';

/** Every row of the study's tables, as text, for comparing two stores. */
export async function dumpStore(db) {
  const dump = {};
  for (const { name } of await listStoreTables(db)) {
    if (name === 'token' || localTables.includes(name)) continue;
    const rows = await db.query(sql`SELECT to_jsonb(r) AS row FROM ${quoteIdentifier(name)} r`);
    const normalizeTimestamp = (_, value) => (/^\d{4}-\d\d-\d\dT/.test(value) ? Date.parse(value) : value);
    dump[name] = rows.map(({ row }) => JSON.stringify(row, normalizeTimestamp)).sort();
  }
  return dump;
}
