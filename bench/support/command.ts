import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { resolvePackagePath } from '../../src/util/package-path.ts';

export const currentBuild = resolvePackagePath('dist', 'turnmark.js');

const usageReporter = resolvePackagePath('bench', 'support', 'report-usage.cjs');

export interface Usage {
  ms: number;
  cpuMs: number;
  peakMb: number;
}

interface ProgramOptions {
  env: Record<string, string>;
  cwd?: string;
}

/** Counts the lines of stdout and discards them, because an export exceeds the maximum string length. */
async function countLines(stream: AsyncIterable<Buffer>): Promise<number> {
  let lineCount = 0;
  for await (const bytes of stream)
    for (let index = bytes.indexOf(10); index >= 0; index = bytes.indexOf(10, index + 1)) lineCount += 1;
  return lineCount;
}

/** Measures a program from spawn to exit. It must print `usage {...}` to stderr, as report-usage.cjs does. */
export async function measureProgram(program: string, args: string[], options: ProgramOptions) {
  const start = performance.now();
  const child = spawn(program, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
  const [lineCount, stderr, [code]] = await Promise.all([
    countLines(child.stdout),
    text(child.stderr),
    once(child, 'exit'),
  ]);
  const ms = performance.now() - start;
  if (code !== 0) throw new Error(`${args.join(' ')} exited with code ${code}: ${stderr}`);
  const usage = JSON.parse(/^usage (.*)$/m.exec(stderr)?.[1] ?? '');
  return { ms, cpuMs: (usage.userCPUTime + usage.systemCPUTime) / 1000, peakMb: usage.maxRSS / 1024, lineCount };
}

export const measureNodeScript = (script: string, args: string[], options: ProgramOptions) =>
  measureProgram(process.execPath, ['--require', usageReporter, script, ...args], options);
