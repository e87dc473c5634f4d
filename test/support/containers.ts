import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, vi } from 'vitest';
import { createTemporaryDirectory } from './temporary-directory.ts';

export const toolsDirectory = process.env.TURNMARK_TEST_TOOLS ?? '/var/tmp/turnmark-test-tools';
export const baseImage = 'localhost/turnmark-test-base';
export const nodeImage = `localhost/turnmark-test-node:${process.version}`;

/**
 * Points `podman` at the image store of `.ci/install-containers` for the current file. Podman runs in a network
 * namespace of its own, so its bridge and firewall rules do not touch the host's. Returns the unwrapped program's path.
 */
export function setUpPodman(): string {
  const configDirectory = join(toolsDirectory, 'containers');
  if (!existsSync(configDirectory)) throw new Error(`${configDirectory} is missing; run .ci/install-containers`);
  const podmanPath = execFileSync('sh', ['-c', 'command -v podman'], { encoding: 'utf8' }).trim();
  const namespace = `turnmark-test-${process.pid}`;
  const wrapperDirectory = createTemporaryDirectory({
    podman: `#!/bin/sh\nexec nsenter --net=/run/netns/${namespace} ${podmanPath} "$@"\n`,
  });

  beforeAll(() => {
    execFileSync('ip', ['netns', 'add', namespace]);
    execFileSync('ip', ['-n', namespace, 'link', 'set', 'lo', 'up']);
    chmodSync(join(wrapperDirectory.path, 'podman'), 0o755);
    vi.stubEnv('CONTAINERS_CONF', join(configDirectory, 'containers.conf'));
    vi.stubEnv('CONTAINERS_STORAGE_CONF', join(configDirectory, 'storage.conf'));
    vi.stubEnv('PATH', `${wrapperDirectory.path}:${process.env.PATH}`);
  });
  afterAll(() => {
    execFileSync('ip', ['netns', 'delete', namespace]);
    wrapperDirectory.remove();
  });
  return podmanPath;
}
