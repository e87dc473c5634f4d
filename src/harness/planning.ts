import { z } from 'zod';
import type { Message } from '../llm/types.ts';
import { parseJson } from '../util/json.ts';
import { agentPrompts, fillPromptTemplate } from './prompts/agent.ts';
import { defineTool, type Tool } from './tools/tool.ts';

/** The planning component's additions to a request. */
export interface Planning {
  systemBlocks: string[];
  tools: Tool[];
  /** Appended to each request and never stored in the history. */
  getClosingMessages(): Message[];
}

const statusMarkers = { pending: '[ ]', in_progress: '[>]', completed: '[x]' };
const step = z.object({ step: z.string().min(1), status: z.enum(['pending', 'in_progress', 'completed']) });

/** Small models often send `plan` as a string, or its steps as strings; both are unambiguous. */
function normalisePlanSteps(plan: unknown): unknown {
  if (typeof plan === 'string') {
    return normalisePlanSteps([parseJson(plan) ?? plan.split('\n').filter((line) => line.trim() !== '')].flat());
  }
  if (!Array.isArray(plan)) return plan;
  return plan.map((item: unknown, index) =>
    typeof item === 'string' ? { step: item, status: index === 0 ? 'in_progress' : 'pending' } : item,
  );
}

export const noPlanning: Planning = { systemBlocks: [], tools: [], getClosingMessages: () => [] };

export function createPlanning(): Planning {
  let closing = agentPrompts.noPlanYet;
  const updatePlan = defineTool({
    name: 'update_plan',
    readOnly: false,
    parameters: z.object({ plan: z.preprocess(normalisePlanSteps, z.array(step).min(1)) }),
    async run({ plan }) {
      closing = fillPromptTemplate(agentPrompts.currentPlan, {
        plan: plan.map((item) => `${statusMarkers[item.status]} ${item.step}`).join('\n'),
      });
      const activeCount = plan.filter((item) => item.status === 'in_progress').length;
      const finished = plan.every((item) => item.status === 'completed');
      return activeCount === 1 || finished
        ? 'Plan saved.'
        : `Plan saved, with ${activeCount} steps in progress. Keep exactly one.`;
    },
  });
  return {
    systemBlocks: [agentPrompts.planning],
    tools: [updatePlan],
    getClosingMessages: () => [{ role: 'user', content: closing.toWellFormed() }],
  };
}
