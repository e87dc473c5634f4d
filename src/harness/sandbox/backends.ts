import { InputError } from '../../util/input-error.ts';
import { getNamedEntry } from '../../util/named-entry.ts';
import { bwrapBackend } from './bwrap.ts';
import { dockerBackend, podmanBackend } from './container.ts';
import { unisolatedBackend } from './none.ts';
import type { SandboxBackend, TaskEnvironment } from './sandbox.ts';

export const getSandboxBackend = (name: string): SandboxBackend =>
  getNamedEntry(
    { bwrap: bwrapBackend, docker: dockerBackend, podman: podmanBackend, none: unisolatedBackend },
    name,
    'sandbox',
  );

/**
 * Returns the first available sandbox that supports all `environments`. Docker comes first, because it
 * provides a task's own image. `none` is used only if requested by name.
 */
export async function selectSandbox(environments: TaskEnvironment[], requestedName?: string): Promise<string> {
  const problems: string[] = [];
  for (const name of requestedName ? [requestedName] : ['docker', 'bwrap', 'podman']) {
    const backend = getSandboxBackend(name);
    const problem = findIncompatibility(backend, environments) ?? (await backend.probe());
    if (problem === null) return name;
    problems.push(`  ${name}: ${problem}.`);
  }
  const fallbackHint = requestedName
    ? []
    : ['The sandbox "none" runs the model\'s commands as you, with no isolation.'];
  throw new InputError(['No sandbox can run this.', ...problems, ...fallbackHint].join('\n'));
}

function findIncompatibility(backend: SandboxBackend, environments: TaskEnvironment[]): string | undefined {
  try {
    for (const environment of environments) backend.checkEnvironment(environment);
    return undefined;
  } catch (error) {
    if (error instanceof InputError) return error.message;
    throw error;
  }
}
