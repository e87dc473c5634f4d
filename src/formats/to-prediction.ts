import type { Trajectory } from '../trajectory/model.ts';

/** Formats one line of a SWE-bench predictions file. */
export function formatPredictionLine({
  task,
  setting,
  patch,
}: Pick<Trajectory, 'task' | 'setting'> & { patch: string }): string {
  const prediction = {
    instance_id: task,
    model_name_or_path: String(setting.model ?? 'unknown'),
    model_patch: patch,
  };
  return `${JSON.stringify(prediction)}\n`;
}
