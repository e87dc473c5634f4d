import { createReadStream } from 'node:fs';
import { InputError } from '../../util/input-error.ts';
import { sanitizeText } from '../../util/text.ts';
import { createLimitError, importLimits } from '../limits.ts';
import { detectBinaryTable } from '../table.ts';
import { type ByteChunks, detectUnpacker } from './archives.ts';
import { describeUnreadableFile, isBinaryFile, isIgnoredPath } from './file-detection.ts';
import { detectFileRelations, findReferences } from './file-relations.ts';
import { type FileMessage, toFileError } from './read-bundle.ts';
import { decodeFileHead, joinSourcePath, normalisePath, type SourceFile } from './source-file.ts';
import { coalesceChunks, drainChunks, readFromDisk, Spool } from './spool.ts';

const maxDirectReadBytes = 8 * 1024 ** 2;
const typicalTableCompression = 20;

/** Only ATIF refers to other files. */
const mayContainReferences = (head: string): boolean => /"(?:schema_version|steps|agent)"/.test(head);

/** The input stream failed. Aborts the import instead of being recorded as an error in the file. */
class UploadInterruptedError extends Error {}

/** Stages the files of one import: extracts archives, skips files that cannot be logs, and spools the rest to disk. */
export class ImportStaging {
  readonly files: SourceFile[] = [];
  readonly errors: FileMessage[] = [];
  readonly spool: Spool;
  skipped = 0;
  #unpackedBytes = 0;
  #readBuffer: Buffer | undefined;
  readonly #temporaryDirectory: string;

  constructor(temporaryDirectory: string) {
    this.#temporaryDirectory = temporaryDirectory;
    this.spool = new Spool(temporaryDirectory);
  }

  /** Estimated size of the content to parse. */
  get bytes(): number {
    return this.files.reduce((sum, file) => sum + file.size * (file.tableFormat ? typicalTableCompression : 1), 0);
  }

  /** On an error in the file or in any archive entry, records the error and discards the whole file. */
  async addStream(path: string, chunks: ByteChunks, isExplicit: boolean): Promise<void> {
    const before = { files: this.files.length, skipped: this.skipped, unpacked: this.#unpackedBytes };
    let receivedBytes = 0;
    async function* countChunks(): ByteChunks {
      try {
        for await (const chunk of chunks) {
          receivedBytes += chunk.length;
          yield chunk;
        }
      } catch (cause) {
        throw new UploadInterruptedError('The upload was interrupted', { cause });
      }
    }
    const checkUnpackedSize = (): void => {
      if (this.#unpackedBytes > importLimits.importBytes)
        throw createLimitError('the import', importLimits.importBytes, 'bytes');
      const maxBytes = Math.max(importLimits.runBytes, receivedBytes * importLimits.unpackRatio);
      if (this.#unpackedBytes - before.unpacked <= maxBytes) return;
      throw new InputError(
        `the archive unpacks to more than the limit of ${importLimits.unpackRatio} times its size`,
        'too-large',
      );
    };
    try {
      await this.#stageFile(
        { path: normalisePath(sanitizeText(path)), isExplicit },
        countChunks(),
        0,
        checkUnpackedSize,
      );
    } catch (error) {
      if (error instanceof UploadInterruptedError) throw new InputError(`${error.message} in ${path}`);
      if (error instanceof Error && 'syscall' in error) throw error;
      const inputError =
        error instanceof InputError
          ? error
          : new InputError(`the archive is damaged or cut off (${(error as Error).message})`);
      this.errors.push(toFileError(normalisePath(path), inputError));
      this.files.length = before.files;
      this.skipped = before.skipped;
    }
  }

  /** A small uncompressed file is read from `diskPath` later. Any other file is spooled like an upload. */
  async addFromDisk(diskPath: string, isExplicit: boolean): Promise<void> {
    const path = normalisePath(sanitizeText(diskPath));
    try {
      this.#readBuffer ??= Buffer.allocUnsafe(maxDirectReadBytes);
      const bytes = readFromDisk(diskPath, 0, this.#readBuffer);
      const head = decodeFileHead(bytes);
      if (bytes.length === maxDirectReadBytes || detectUnpacker(bytes) || detectBinaryTable(bytes)) {
        await this.addStream(path, createReadStream(diskPath, { highWaterMark: 1024 ** 2 }), isExplicit);
      } else if (isIgnoredPath(path) || isBinaryFile(path, head)) {
        this.#skipFile({ path, isExplicit });
      } else {
        const references = mayContainReferences(head) ? findReferences(bytes) : undefined;
        this.files.push({
          path,
          isExplicit,
          diskPath,
          offset: 0,
          size: bytes.length,
          references,
          ...detectFileRelations(head, path),
        });
      }
    } catch (error) {
      this.errors.push(toFileError(path, error));
    }
  }

  async #stageFile(
    file: Pick<SourceFile, 'path' | 'isExplicit'>,
    chunks: ByteChunks,
    depth: number,
    checkUnpackedSize: () => void,
  ) {
    if (this.files.length + this.skipped >= importLimits.importFiles)
      throw createLimitError('the import', importLimits.importFiles, 'files');
    if (file.path.length > importLimits.pathLength)
      throw new InputError(`a path is over ${importLimits.pathLength} characters long`);
    const source = coalesceChunks(chunks, (size) => {
      this.#unpackedBytes += size;
      checkUnpackedSize();
    });
    const first = (await source.next()).value ?? Buffer.alloc(0);
    async function* readBlocks(): ByteChunks {
      yield first;
      yield* source;
    }
    const table = detectBinaryTable(first);
    const tableFormat = table === 'xlsx' && !/\.xls[xm]$/i.test(file.path) ? undefined : table;
    if (tableFormat) return this.#spoolTable({ ...file, tableFormat }, readBlocks());
    const unpack = /\.(?:ods|numbers|xlsb|docx|pptx|whl|jar|npz|pt)$/i.test(file.path)
      ? undefined
      : detectUnpacker(first);
    if (!unpack) return this.#spoolFile(file, decodeFileHead(first), readBlocks());

    if (depth >= importLimits.archiveDepth)
      throw createLimitError('the nesting of archives', importLimits.archiveDepth, 'levels');
    for await (const { name, chunks: inner } of unpack(readBlocks(), this.#temporaryDirectory)) {
      // Resolve `..` against the archive root, so that an entry cannot escape the archive.
      const path = name ? joinSourcePath(file.path, normalisePath(`/${sanitizeText(name)}`)) : file.path;
      const unzipped = { ...file, path: /\.tar\.(?:gz|zst)$/i.test(path) ? path : path.replace(/\.(?:gz|zst)$/i, '') };
      await this.#stageFile(name ? { path } : unzipped, inner, depth + 1, checkUnpackedSize);
    }
  }

  async #spoolFile(
    { path, isExplicit }: Pick<SourceFile, 'path' | 'isExplicit'>,
    head: string,
    blocks: ByteChunks,
  ): Promise<void> {
    if (isIgnoredPath(path) || isBinaryFile(path, head)) {
      await drainChunks(blocks);
      return this.#skipFile({ path, isExplicit });
    }
    const file: SourceFile = { path, isExplicit, offset: this.spool.size, size: 0, ...detectFileRelations(head, path) };
    const isJsonLines = /^\s*\{.*"/.test(head);
    let lineStart = 0;
    let tail: Buffer = Buffer.alloc(0);
    for await (const block of blocks) {
      const lastBreak = isJsonLines ? block.lastIndexOf(10) : -1;
      if (lastBreak >= 0) lineStart = file.size + lastBreak;
      file.size += block.length;
      if (file.size - lineStart > importLimits.runBytes) {
        if (/^\s*[[{]/.test(head) || /\.[ct]sv$/i.test(path))
          throw createLimitError('the file', importLimits.runBytes, 'bytes');
        await drainChunks(blocks);
        return this.#skipFile({ path, isExplicit });
      }
      this.spool.append(block);
      const references = mayContainReferences(head)
        ? findReferences(tail.length > 0 ? Buffer.concat([tail, block]) : block)
        : [];
      if (references.length > 0) file.references = [...new Set([...(file.references ?? []), ...references])];
      tail = block.subarray(-1024);
    }
    this.files.push(file);
  }

  async #spoolTable(file: Omit<SourceFile, 'offset' | 'size'>, blocks: ByteChunks): Promise<void> {
    const offset = this.spool.size;
    for await (const block of blocks) this.spool.append(block);
    if (isIgnoredPath(file.path)) this.skipped += 1;
    else this.files.push({ ...file, offset, size: this.spool.size - offset });
  }

  /** Keeps an empty entry for a file that may contain runs or outcomes, so that the import names it. */
  #skipFile(file: Pick<SourceFile, 'path' | 'isExplicit'>): void {
    const message = isIgnoredPath(file.path) ? undefined : describeUnreadableFile(file.path);
    if (message) this.files.push({ ...file, offset: 0, size: 0, unreadable: { message } });
    else this.skipped += 1;
  }
}
