import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { resolvePackagePath } from '../../src/util/package-path.ts';
import { createHttpUser, waitUntil } from './http.ts';

interface SpawnOptions {
  env?: Record<string, string>;
  cwd?: string;
  stdin?: string | Uint8Array;
}

/** Whether a command lasts long enough to show its progress depends on the machine. */
const stripProgress = (text: string) => text.replace(/^[█░]+ .*\n/gm, '');

/** Starts the built CLI. None of this process's Turnmark or OpenAI settings reach it. */
export function spawnCli(args: string[], { env = {}, cwd, stdin }: SpawnOptions = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(TURNMARK|OPENAI)_/.test(name));
  const child = spawn(process.execPath, [resolvePackagePath('dist', 'turnmark.js'), ...args], {
    env: { ...Object.fromEntries(inherited), ...env },
    cwd,
  });
  child.stdin.on('error', () => {}).end(stdin);
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  const exited = new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
    child.on('close', (code) => resolve({ code, ...output, stderr: stripProgress(output.stderr) }));
  });
  return {
    child,
    output,
    exited,
    stop(signal: NodeJS.Signals = 'SIGTERM') {
      child.kill(signal);
      return exited;
    },
  };
}

/** Runs a command to its end. */
export const runCli = (args: string[], options?: SpawnOptions) => spawnCli(args, options).exited;

/** `turnmark serve` in a process of its own, once it is listening. */
export async function spawnServer(env: Record<string, string> & { TURNMARK_DATA: string }, ...args: string[]) {
  const server = spawnCli(['serve', '--port', '0', ...args], { env });
  const url = await waitUntil(() => {
    if (server.child.exitCode !== null) throw new Error(`serve ended: ${server.output.stderr}`);
    return /listening at (http:[^"]+)/.exec(server.output.stderr)?.[1];
  });
  return { ...server, ...createHttpUser(url, readFileSync(join(env.TURNMARK_DATA, 'token'), 'utf8').trim()) };
}
