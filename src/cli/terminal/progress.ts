import { SingleBar } from 'cli-progress';
import { formatDuration } from '../../charts/format.ts';

export interface Progress {
  update(done: number, total: number, note?: string): void;
  stop(): void;
}

export const toMegabytes = (bytes: number): number => Math.ceil(bytes / 1024 ** 2);

const displayDelayMs = 500;

/** Shows a bar on stderr after `displayDelayMs`. If stderr is not a terminal, prints a line every ten seconds. */
export function showProgress(unitName: string): Progress {
  const displayTime = performance.now() + (process.stderr.isTTY ? displayDelayMs : 10_000);
  const bar = new SingleBar({
    format: `{bar} {percentage}% | {value}/{total} ${unitName} {note}`,
    barsize: 24,
    barCompleteChar: '█',
    barIncompleteChar: '░',
    clearOnComplete: true,
    noTTYOutput: true,
    notTTYSchedule: 10_000,
    linewrap: true,
  });
  let stageStart: { done: number; now: number } | undefined;
  let previousDone = 0;
  return {
    update(done, total, note = '') {
      const now = performance.now();
      // A decreasing count marks the start of another stage.
      if (!stageStart || done < previousDone) stageStart = { done, now };
      previousDone = done;
      if (now < displayTime) return;
      // The library's ETA is invalid while the count does not change.
      const seconds = ((total - done) * (now - stageStart.now)) / (done - stageStart.done) / 1000;
      const remainingText = Number.isFinite(seconds) ? `| ${formatDuration(Math.ceil(seconds))} left ` : '';
      if (!bar.isActive) bar.start(total, done, { note: remainingText + note });
      bar.setTotal(total);
      bar.update(done, { note: remainingText + note });
    },
    stop: () => bar.stop(),
  };
}
