import type { Turn } from '../trajectory/model.ts';
import { isTruncated } from '../trajectory/outline.ts';
import type { OutputView, TurnView } from './browse.ts';

function toOutputView(text: string | null | undefined): OutputView | null {
  return text == null ? null : { text, cut: isTruncated(text) };
}

/** Converts truncated turns to their API representation, with 1-based turn and action numbers. */
export function toTurnViews(turns: readonly Turn[]): TurnView[] {
  let nextAction = 1;
  return turns.map(({ thought, actions, observation }, index) => {
    const first = nextAction;
    nextAction += actions.length;
    return {
      number: index + 1,
      first_action: first,
      thought,
      actions: actions.map((action) => ({
        tool: action.tool,
        args: action.args,
        observation: toOutputView(action.observation),
        exit_code: action.exitCode ?? null,
      })),
      observation: toOutputView(observation),
    };
  });
}
