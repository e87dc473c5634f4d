import { execFileSync } from 'node:child_process';

/** Worker threads and the CLI run from dist/, so it must match the source under test. */
export default function buildService() {
  execFileSync(process.execPath, ['scripts/build.ts'], { stdio: 'inherit' });
}
