import { builtInTaxonomies } from '../../taxonomies/built-in.ts';
import type { Taxonomy } from '../../taxonomies/taxonomy.ts';
import type { Verdict } from '../../taxonomies/verdict.ts';
import type { Trajectory, Turn } from '../../trajectory/model.ts';
import { truncateObservations } from '../../trajectory/outline.ts';
import { InputError } from '../../util/input-error.ts';
import { sanitizeText } from '../../util/text.ts';
import type { Judge, JudgeInput } from '../judge.ts';
import { classifyFailureStage } from './failure-stage.ts';
import type { RuleMatch } from './rule-match.ts';
import { ActionLabeller } from './terminal-action.ts';
import { PhaseLabeller } from './turn-phase.ts';

/** Increment when a change to the rules or to effect parsing can change a label. Each version is a separate rater. */
export const rulesVersion = 2;

const maxReasonLength = 200;

type Labeller = (input: JudgeInput) => (RuleMatch<string> | { abstain: string })[];

const labellers = new Map<string, Labeller>([
  [
    'turn-phase',
    ({ turns }) => {
      const labeller = new PhaseLabeller();
      return turns.map((turn) => labeller.label(turn));
    },
  ],
  [
    'terminal-action',
    ({ taskText, turns }) => {
      const labeller = new ActionLabeller(taskText);
      return turns.flatMap((turn) => turn.actions.map((action) => labeller.label(action)));
    },
  ],
  ['failure-stage', (input) => [classifyFailureStage(input)]],
]);

function toRulesVerdict(taxonomy: Taxonomy, match: ReturnType<Labeller>[number]): Verdict {
  if ('abstain' in match) return { status: 'abstained', reason: match.abstain };
  const { label, rule, reason, isConfident } = match;
  return {
    status: 'labelled',
    label,
    by: 'rules',
    rule: `${taxonomy.id}/${label}/${rule}${isConfident ? '' : '/unsure'}`,
    reason: sanitizeText(reason.slice(0, maxReasonLength)),
    sure: isConfident,
  };
}

/** Creates the judge that calls no model. `taxonomy` must be built in. */
export function createRulesJudge(taxonomy: Taxonomy): Judge {
  const label = labellers.get(taxonomy.id);
  if (label === undefined) {
    const known = [...labellers.keys()].join(', ');
    throw new InputError(`The rules judge knows only ${known}. Name a model to label with "${taxonomy.id}".`);
  }
  return {
    taxonomy,
    name: 'rules',
    config: { judge: 'rules', rulesVersion },
    label: async (input) => label(input).map((match) => toRulesVerdict(taxonomy, match)),
  };
}

/** Labels a run without a store, as a rules job would. Returns one verdict for each unit, in order. */
export async function labelWithRules(
  run: Trajectory,
  taxonomyId: 'turn-phase' | 'terminal-action' | 'failure-stage',
): Promise<Verdict[]> {
  const taxonomy = builtInTaxonomies.find(({ id }) => id === taxonomyId);
  if (!taxonomy) throw new InputError(`taxonomyId "${taxonomyId}" is not one of: ${[...labellers.keys()].join(', ')}`);
  if (taxonomy.unresolvedOnly && run.outcome !== 'unresolved') {
    throw new InputError(`${taxonomyId} applies only to unresolved runs, and run.outcome is ${run.outcome}`);
  }
  const { turns } = truncateObservations(run.turns);
  return createRulesJudge(taxonomy).label({ taskText: run.taskText, turns, evidence: run });
}

/** The state of a run before a turn, as far as the label definitions depend on it. */
export interface RunState {
  /** Whether an earlier turn changed the project's source. */
  fixed: boolean;
  /** The files that the agent created, oldest first. */
  madeFiles: string[];
}

/** Parses `turns` once, and returns a lookup of the state before a 0-based turn index. */
export function indexRunStates(turns: readonly Turn[]): (turnIndex: number) => RunState {
  const labeller = new PhaseLabeller();
  const statesAfterTurn = turns.map((turn) => {
    labeller.label(turn);
    return { fixed: labeller.hasFix, createdCount: labeller.files.createdPaths.length };
  });
  return (turnIndex) => {
    const { fixed = false, createdCount = 0 } = statesAfterTurn[Math.min(turnIndex, statesAfterTurn.length) - 1] ?? {};
    return { fixed, madeFiles: labeller.files.createdPaths.slice(0, createdCount) };
  };
}
