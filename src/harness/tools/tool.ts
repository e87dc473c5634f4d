import { hash } from 'node:crypto';
import { z } from 'zod';
import type { HarnessLimits } from '../../api/harness.ts';
import type { EventLog, ResultStatus } from '../events.ts';
import { toolTexts } from '../prompts/tools.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';

export interface ToolContext {
  sandbox: Sandbox;
  limits: HarnessLimits;
  log: EventLog;
  reads: FileReadTracker;
  web: WebAccess;
  signal?: AbortSignal;
  getRemainingMs(): number;
}

export interface WebAccess {
  /** The task's `allowed_hosts`, for the `allowlist` network mode. */
  taskHosts: string[];
  /** Hosts from `--allow-host`, which may resolve to private addresses. */
  privateHosts: string[];
}

export interface ToolResult {
  content: string;
  status: ResultStatus;
  exitCode?: number;
}

/** An invalid tool call. The message is returned to the model as the result. */
export class ToolError extends Error {}

export interface Tool {
  name: string;
  description: string;
  rule: string;
  /** Consecutive read-only calls run concurrently. */
  readOnly: boolean;
  parameters: z.ZodObject;
  run(args: Record<string, unknown>, context: ToolContext): Promise<ToolResult>;
}

export function defineTool<Schema extends z.ZodObject>(tool: {
  name: keyof typeof toolTexts;
  readOnly: boolean;
  parameters: Schema;
  run: (args: z.output<Schema>, context: ToolContext) => Promise<string | ToolResult>;
}): Tool {
  return {
    ...tool,
    ...toolTexts[tool.name],
    async run(args, context) {
      const parsed = tool.parameters.safeParse(args);
      if (!parsed.success) throw new ToolError(`Invalid arguments.\n${z.prettifyError(parsed.error)}`);
      const result = await tool.run(parsed.data, context);
      return typeof result === 'string' ? { content: result, status: 'ok' } : result;
    },
  };
}

// Models often quote numbers and booleans. The published JSON Schema stays strict.
export const coerceNumber = (schema: z.ZodNumber) =>
  z.preprocess((value) => (typeof value === 'string' && value.trim() !== '' ? Number(value) : value), schema);
export const coercedBoolean = z.preprocess((value) => z.stringbool().safeParse(value).data ?? value, z.boolean());

/** A string that is valid as one process argument. */
export const shellArgumentSchema = z
  .string()
  .refine((text) => !text.includes('\0'), 'must not hold a NUL character')
  .refine((text) => Buffer.byteLength(text) < 120_000, 'is too long');

export const pathSchema = shellArgumentSchema
  .refine((text) => text.length < 4096, 'is too long')
  .describe('Absolute, or relative to the workspace');

type LineRange = [from: number, until: number];

const hashContent = (bytes: Buffer) => hash('sha256', bytes);

/** Enforces read-before-write by tracking each file's content hash and unread line ranges. */
export class FileReadTracker {
  private readonly files = new Map<string, { hash: string; unread: LineRange[] }>();

  /** Line numbers are 0-based. Reads of the same content accumulate. */
  recordRead(realPath: string, bytes: Buffer, [from, until]: LineRange, lineCount: number): void {
    const version = hashContent(bytes);
    const known = this.files.get(realPath);
    const before: LineRange[] = known?.hash === version ? known.unread : [[0, lineCount]];
    const unread = before
      .flatMap(([start, end]): LineRange[] => [
        [start, Math.min(end, from)],
        [Math.max(start, until), end],
      ])
      .filter(([start, end]) => start < end);
    this.files.set(realPath, { hash: version, unread });
  }

  recordWrite(realPath: string, bytes: Buffer): void {
    this.files.set(realPath, { hash: hashContent(bytes), unread: [] });
  }

  requireRead(path: string, realPath: string, bytes: Buffer): void {
    const known = this.files.get(realPath);
    if (!known) throw new ToolError(`Read ${path} with read_file before you change it.`);
    if (known.hash !== hashContent(bytes)) throw new ToolError(`${path} has changed since you read it. Read it again.`);
    if (known.unread.length === 0) return;
    const missing = known.unread.map(([from, until]) => `${from + 1}-${until}`).join(', ');
    throw new ToolError(`Read all of ${path} before you change it. You have not read lines ${missing}.`);
  }
}
