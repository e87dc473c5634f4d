import { constants } from 'node:os';
import { logMessage } from './terminal/output.ts';

const shutdownTimeoutMs = 20_000;

/**
 * Closes and exits on SIGINT or SIGTERM. A second signal, or the deadline, exits at once: all that was acknowledged
 * is on disk already. A service that is told to stop has succeeded; a command has not. Returns a function that
 * removes the handlers.
 */
export function closeOnSignal(close: () => Promise<void>, { success }: { success: boolean }): () => void {
  let closing = false;
  function handleSignal(signal: 'SIGINT' | 'SIGTERM'): void {
    const signalExitCode = 128 + constants.signals[signal];
    if (closing) process.exit(signalExitCode);
    closing = true;
    setTimeout(() => process.exit(signalExitCode), shutdownTimeoutMs);
    void close()
      .catch((error: unknown) => logMessage(`turnmark: ${String(error)}`))
      .then(() => process.exit(success ? 0 : signalExitCode));
  }
  process.on('SIGINT', handleSignal).on('SIGTERM', handleSignal);
  return () => void process.off('SIGINT', handleSignal).off('SIGTERM', handleSignal);
}
