import { z } from 'zod';
import { truncateToChars } from '../text.ts';
import { coerceNumber, defineTool, pathSchema, shellArgumentSchema } from './tool.ts';
import { execAtPath } from './workspace.ts';

const maxTimeoutSeconds = 3600;

export const bashTool = defineTool({
  name: 'bash',
  readOnly: false,
  parameters: z.object({
    command: shellArgumentSchema.min(1),
    timeout_seconds: coerceNumber(z.number().positive()).optional().describe('Raise it for a long build or test run'),
    cwd: pathSchema.optional().describe('A folder in the workspace. The default is its root'),
  }),
  async run({ command, timeout_seconds, cwd }, context) {
    const { sandbox, limits, signal } = context;
    const directory = cwd
      ? await execAtPath(context, cwd, `[ -d "$real" ] || { echo 'is not a folder'; exit 1; }`)
      : undefined;
    const seconds = timeout_seconds ? Math.min(timeout_seconds, maxTimeoutSeconds) : limits.command_seconds;
    const timeoutMs = Math.max(0, Math.min(seconds * 1000, context.getRemainingMs()));
    // UTF-8 uses at most four bytes per character, so dropped bytes are within the range truncated below.
    const maxBytes = limits.tool_result_chars * 8;
    const { output, droppedBytes, exitCode } = await sandbox.exec(command, {
      cwd: directory?.real,
      timeoutMs,
      maxBytes,
      signal,
    });

    const statusLine =
      exitCode === null ? '[Killed: it did not finish within its time limit.]' : `[Exit code ${exitCode}]`;
    const text = truncateToChars(output.toString(), limits.tool_result_chars - statusLine.length - 1, droppedBytes);
    return {
      content: text === '' || text.endsWith('\n') ? text + statusLine : `${text}\n${statusLine}`,
      status: exitCode === 0 ? 'ok' : 'failed',
      exitCode: exitCode ?? undefined,
    };
  },
});
