import { InputError } from './input-error.ts';

/** Returns `table[name]`, or throws an `InputError` that lists the valid names. */
export function getNamedEntry<Entry>(table: Record<string, Entry>, name: string, entryKind: string): Entry {
  const entry = Object.hasOwn(table, name) ? table[name] : undefined;
  if (!entry) throw new InputError(`Unknown ${entryKind} "${name}"; expected one of ${Object.keys(table).join(', ')}`);
  return entry;
}
