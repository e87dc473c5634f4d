import { isNil, omitBy } from 'es-toolkit';
import { z } from 'zod';
import type { ToolCall, ToolDefinition } from '../../llm/types.ts';
import { isObject, parseJson } from '../../util/json.ts';
import { truncateToChars } from '../text.ts';
import type { Permissions } from './permissions.ts';
import { FileReadTracker, type Tool, type ToolContext, ToolError, type ToolResult, type WebAccess } from './tool.ts';

export interface ToolAccess {
  permissions?: Permissions;
  web?: WebAccess;
  /** Redacted from every tool result. */
  secrets?: string[];
}

/** Shorter keys are placeholders such as "none"; redacting them would corrupt ordinary output. */
const minSecretLength = 12;

/** Null unless the text is a JSON object. */
export function parseToolArguments(argumentsJson: string): Record<string, unknown> | null {
  const args = parseJson(argumentsJson.trim() || '{}');
  return isObject(args) ? args : null;
}

/** Executes the tool calls of one run, subject to its permissions. */
export class Toolbox {
  readonly definitions: ToolDefinition[];
  private readonly context: ToolContext;
  private readonly tools: Tool[];
  private readonly access: ToolAccess;

  constructor(tools: Tool[], context: Omit<ToolContext, 'reads' | 'web'>, access: ToolAccess = {}) {
    this.tools = tools;
    this.access = access;
    this.context = { ...context, reads: new FileReadTracker(), web: access.web ?? { taskHosts: [], privateHosts: [] } };
    this.definitions = tools.map(({ name, description, parameters }) => {
      const { $schema: _, ...schema } = z.toJSONSchema(parameters);
      return { name, description, parameters: schema };
    });
  }

  /** Yields exactly one result per call, in order. Calls are skipped once `shouldStop` returns true. */
  async *runCalls(
    calls: ToolCall[],
    shouldStop: () => boolean,
  ): AsyncGenerator<{ call: ToolCall; result: ToolResult }> {
    const skipped: ToolResult = { content: 'Not run: the session has ended.', status: 'denied' };
    for (const batch of this.groupIntoBatches(calls)) {
      yield* await Promise.all(
        batch.map(async (call) => ({
          call,
          result: shouldStop() ? skipped : this.sanitiseResult(await this.executeCall(call)),
        })),
      );
    }
  }

  private groupIntoBatches(calls: ToolCall[]): ToolCall[][] {
    const batches: ToolCall[][] = [];
    let readBatch: ToolCall[] | undefined;
    for (const call of calls) {
      const readOnly = this.findTool(call)?.readOnly;
      if (readOnly && readBatch && readBatch.length < this.context.limits.parallel_reads) {
        readBatch.push(call);
      } else {
        batches.push([call]);
        readBatch = readOnly ? batches.at(-1) : undefined;
      }
    }
    return batches;
  }

  private findTool(call: ToolCall): Tool | undefined {
    return this.tools.find((tool) => tool.name === call.name);
  }

  private async executeCall(call: ToolCall): Promise<ToolResult> {
    const createFailure = (message: string): ToolResult => ({ content: `Error: ${message}`, status: 'failed' });
    const tool = this.findTool(call);
    if (!tool)
      return createFailure(`There is no tool "${call.name}". Use ${this.tools.map(({ name }) => name).join(', ')}.`);
    const args = parseToolArguments(call.arguments);
    if (!args) return createFailure(`The arguments are not a JSON object: ${truncateToChars(call.arguments, 300)}`);
    if ((await this.access.permissions?.isAllowed(tool.name, args, this.context.sandbox.root)) === false) {
      return { content: 'Permission denied: this call is not allowed here. Find another way.', status: 'denied' };
    }
    try {
      return await tool.run(omitBy(args, isNil), this.context);
    } catch (error) {
      if (error instanceof ToolError) return createFailure(error.message);
      throw error;
    }
  }

  private sanitiseResult(result: ToolResult): ToolResult {
    const secrets = (this.access.secrets ?? []).filter((secret) => secret.length >= minSecretLength);
    const content = secrets.reduce((text, secret) => text.replaceAll(secret, '[secret]'), result.content);
    return { ...result, content: truncateToChars(content, this.context.limits.tool_result_chars) };
  }
}
