import { ByteWriter, ParquetWriter, schemaFromColumnData } from 'hyparquet-writer';

const parquetTypes = { string: 'STRING', integer: 'INT64', number: 'DOUBLE', boolean: 'BOOLEAN' } as const;

export interface TypedColumn {
  name: string;
  type: keyof typeof parquetTypes;
}

export type TableCell = string | number | boolean | null;

/** Streams a Parquet file with one row group per batch. Every column is nullable. */
export async function* writeParquet(
  columns: readonly TypedColumn[],
  batches: AsyncIterable<readonly Record<string, TableCell>[]>,
): AsyncGenerator<Uint8Array> {
  const buffer = new ByteWriter();
  const columnData = columns.map(({ name, type }) => ({ name, type: parquetTypes[type], nullable: true, data: [] }));
  const writer = new ParquetWriter({ writer: buffer, schema: schemaFromColumnData({ columnData }) });
  function takeBytes(): Uint8Array {
    const bytes = buffer.getBytes().slice();
    // `offset` keeps counting, so the footer has the right positions.
    buffer.index = 0;
    return bytes;
  }
  for await (const rows of batches) {
    const group = columns.map(({ name, type }) => ({
      name,
      data: rows.map(({ [name]: cell = null }) => (type === 'integer' && cell !== null ? BigInt(cell) : cell)),
    }));
    await writer.write({ columnData: group, rowGroupSize: Math.max(rows.length, 1) });
    yield takeBytes();
  }
  await writer.finish();
  yield takeBytes();
}
