import { readdirSync, readFileSync } from 'node:fs';
import { PrismaPg } from '@prisma/adapter-pg';
import { bindMigrationAwareSqlAdapterFactory } from '@prisma/driver-adapter-utils';
import { SchemaEngine } from '@prisma/schema-engine-wasm';

export const readSchema = (): string =>
  readdirSync('prisma/schema')
    .sort()
    .map((name) => readFileSync(`prisma/schema/${name}`, 'utf8'))
    .join('\n');

/** The SQL that leads from one schema to another. The engine wants a database, and leaves it unchanged. */
export async function diffSchemas(
  connection: ConstructorParameters<typeof PrismaPg>[0],
  from: string | null,
  to: string,
): Promise<string> {
  const adapter = bindMigrationAwareSqlAdapterFactory(new PrismaPg(connection));
  const engine = await SchemaEngine.new({ datamodels: [['schema.prisma', to]] }, () => {}, adapter);
  const toDiffTarget = (content: string) => ({
    tag: 'schemaDatamodel' as const,
    files: [{ path: 'schema.prisma', content }],
  });
  const { stdout } = await engine.diff({
    from: from === null ? { tag: 'empty' } : toDiffTarget(from),
    to: toDiffTarget(to),
    script: true,
    exitCode: false,
    filters: { externalTables: [], externalEnums: [] },
  });
  return stdout ?? '';
}
