import { hash } from 'node:crypto';
import type { Trajectory, Turn } from '../trajectory/model.ts';
import type { Json } from '../util/json.ts';

/**
 * Converts a run to an ATIF v1.7 object for `JSON.stringify`. Fields that ATIF lacks go in the root `extra`, so the
 * document round-trips.
 */
export function toAtif(run: Trajectory): Json {
  const { harness, model } = run.setting;
  const { usage, context } = run;
  return {
    schema_version: 'ATIF-v1.7',
    session_id: run.sessionId ?? undefined,
    agent: { name: String(harness ?? 'unknown'), version: 'unknown', model_name: model?.toString() },
    steps: [{ step_id: 1, source: 'user', message: run.taskText }, ...run.turns.map(buildAgentStep)],
    final_metrics: {
      total_prompt_tokens: usage.inputTokens,
      total_completion_tokens: usage.outputTokens,
      total_cached_tokens: usage.cachedTokens,
      total_cost_usd: usage.costUsd,
      total_steps: run.turns.length + 1,
    },
    subagent_trajectories: omitIfEmpty(
      run.children.map((child, index) => ({ ...toAtif(child), trajectory_id: `subagent-${index + 1}` })),
    ),
    extra: {
      turnmark: { version: 1, id: run.id, seal: run.id && computeExportChecksum(run) },
      task: run.task,
      trial: run.trial,
      kind: run.kind,
      setting: run.setting,
      outcome: run.outcome,
      stop_reason: run.stopReason,
      context: {
        peak_tokens: context.peakTokens,
        elisions: context.elisions,
        recalls: context.recalls,
        summaries: context.summaries,
        model_calls: context.modelCalls,
      },
      issue_text: run.issueText,
      patch: run.patch,
      gold_patch: run.goldPatch,
      test_patch: run.testPatch,
      test_results: run.testResults && {
        groups: run.testResults.groups,
        patch_applied: run.testResults.patchApplied,
        output: run.testResults.output,
      },
      task_columns: run.taskColumns,
    },
  };
}

/** An exported run keeps its id on import only if this checksum matches, so an edited copy gets a new id. */
export function computeExportChecksum({ id, sessionId, task, trial, setting, turns }: Trajectory): string {
  const calls = turns.map((turn) => turn.actions.map(({ tool, args }) => [tool, args]));
  const identity = JSON.stringify([
    id,
    sessionId,
    task,
    trial,
    Object.entries(setting).sort(([a], [b]) => (a < b ? -1 : 1)),
    calls,
  ]);
  return hash('sha256', identity).slice(0, 12);
}

function buildAgentStep(turn: Turn, index: number): Json {
  const buildCallId = (action: number) => `call_${index + 1}_${action + 1}`;
  const results = [
    ...turn.actions.flatMap(({ observation }, action) =>
      observation === null ? [] : [{ source_call_id: buildCallId(action), content: observation }],
    ),
    ...(turn.observation === undefined ? [] : [{ content: turn.observation }]),
  ];
  const calls = turn.actions.map(({ tool, args, exitCode }, action) => ({
    tool_call_id: buildCallId(action),
    function_name: tool,
    arguments: args,
    extra: exitCode === undefined ? undefined : { exit_code: exitCode },
  }));
  return {
    step_id: index + 2,
    source: 'agent',
    message: turn.thought,
    tool_calls: omitIfEmpty(calls),
    observation: results.length > 0 ? { results } : undefined,
    metrics: turn.usage && {
      prompt_tokens: turn.usage.inputTokens,
      completion_tokens: turn.usage.outputTokens,
      cached_tokens: turn.usage.cachedTokens,
      cost_usd: turn.usage.costUsd,
    },
  };
}

function omitIfEmpty<T>(items: T[]): T[] | undefined {
  return items.length > 0 ? items : undefined;
}
