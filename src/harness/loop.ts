import type { HarnessLimits } from '../api/harness.ts';
import { type CountTokens, countRequestTokens } from '../llm/tokens.ts';
import type { Message, ToolCall } from '../llm/types.ts';
import { getNamedEntry } from '../util/named-entry.ts';
import { actionSpaces, type HarnessConfig } from './config.ts';
import { History } from './context/history.ts';
import { type CompactionContext, contextPolicies, recallEventTool } from './context/policies.ts';
import type { EventLog, ResultStatus, RunStop } from './events.ts';
import { type AgentClient, AgentModelSession } from './model.ts';
import { createPlanning, noPlanning } from './planning.ts';
import { agentPrompts, fillPromptTemplate } from './prompts/agent.ts';
import type { Sandbox } from './sandbox/sandbox.ts';
import type { Tool } from './tools/tool.ts';
import { type ToolAccess, Toolbox } from './tools/toolbox.ts';

export interface AgentRun {
  task: string;
  config: HarnessConfig;
  client: AgentClient;
  count: CountTokens;
  sandbox: Sandbox;
  log: EventLog;
  access?: ToolAccess;
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** Runs the ReAct loop until a stop condition. Throws `ModelStopError` or `SandboxError` if either dependency fails. */
export async function runAgent(run: AgentRun): Promise<RunStop> {
  const { config, count: countTokens, sandbox, log, signal, timeoutMs = Number.POSITIVE_INFINITY } = run;
  const { window, limits } = config;
  const actionSpace = getNamedEntry(actionSpaces, config.action_space, 'action space');
  const policy = getNamedEntry(contextPolicies, config.tier, 'tier');
  const planning = config.planning ? createPlanning() : noPlanning;
  const tools = [...actionSpace.tools, ...planning.tools, ...(policy.recall ? [recallEventTool] : [])];

  const model = new AgentModelSession(run.client, config, signal);
  await model.checkContextLength();
  const startTime = performance.now();
  const getRemainingMs = () => timeoutMs + model.waitedMs - (performance.now() - startTime);
  const toolbox = new Toolbox(tools, { sandbox, limits, log, signal, getRemainingMs }, run.access);
  const detector = new StuckDetector(limits);
  const assignUniqueId = createIdDeduplicator();

  const history = new History(countTokens);
  log.addListener((event) => history.applyEvent(event));
  const system = [
    fillPromptTemplate(config.systemPrompt ?? actionSpace.systemPrompt, { root: sandbox.root }),
    renderToolRules(tools),
    ...planning.systemBlocks,
  ].join('\n\n');
  log.append({ type: 'start', system, task: run.task });

  const definitionTokens = countTokens(JSON.stringify(toolbox.definitions));
  const countNextRequestTokens = () =>
    definitionTokens + history.tokens + countRequestTokens({ messages: planning.getClosingMessages() }, countTokens);
  const context: CompactionContext = {
    window,
    limits,
    history,
    log,
    model,
    countTokens,
    getWindowUsage: () => model.toEndpointTokens(countNextRequestTokens()) / window,
    getCompactableTurns: () =>
      history.getCompactableTurns({
        tokens: model.toLocalTokens(window * limits.recent_share),
        turns: limits.recent_turns,
      }),
  };

  const getInterruption = (): RunStop | undefined => {
    if (signal?.aborted) return { reason: 'cancelled' };
    if (detector.isStuck) return { reason: 'stuck' };
    return getRemainingMs() <= 0 ? { reason: 'timeout' } : undefined;
  };

  for (let step = 0; step < limits.max_steps; step++) {
    await policy.compact(context);
    const messages = foldUserMessages([...history.getMessages(), ...planning.getClosingMessages()]);
    // A provider's automatic breakpoint would follow the plan, which no later request repeats.
    const cacheAfter = config.planning ? getCacheBreakpoints(messages) : undefined;
    const input = { messages, tools: toolbox.definitions, cacheAfter };
    const { response, cost } = await model.requestCompletion(input, countNextRequestTokens());
    const calls = response.message.toolCalls.map(assignUniqueId);
    log.append({
      type: 'reply',
      message: { ...response.message, toolCalls: calls },
      reasoning: response.reasoning,
      ...cost,
    });

    if (calls.length === 0) {
      if (response.finish !== 'length') return { reason: response.finish === 'refused' ? 'refused' : 'completed' };
      log.append({ type: 'reminder', content: agentPrompts.cutOff });
    }
    for await (const { call, result } of toolbox.runCalls(calls, () => getInterruption() !== undefined)) {
      log.append({ type: 'result', callId: call.id, tool: call.name, ...result });
      if (!detector.isStuck) detector.recordCall(call, result.status);
    }
    const stop = getInterruption();
    if (stop) return stop;
    for (const content of detector.takeReminders()) log.append({ type: 'reminder', content });
  }
  return { reason: 'max_steps' };
}

/**
 * Appends each user message that follows a user or tool message to that message. Mistral's chat templates reject both
 * sequences. Every model gets the same structure, so that results are comparable across models.
 */
function foldUserMessages(messages: Message[]): Message[] {
  const folded: Message[] = [];
  for (const message of messages) {
    const previous = folded.at(-1);
    if (message.role === 'user' && (previous?.role === 'user' || previous?.role === 'tool')) {
      folded[folded.length - 1] = { ...previous, content: `${previous.content}\n\n${message.content}` };
    } else {
      folded.push(message);
    }
  }
  return folded;
}

/**
 * Returns the breakpoint of the previous request (cache read) and of this one (cache write). Each follows the last
 * input message before the one that contains the plan.
 */
function getCacheBreakpoints(messages: Message[]): number[] {
  const previousLength = messages.findLastIndex(({ role }) => role === 'assistant');
  return [previousLength, messages.length]
    .map((length) => messages.findLastIndex(({ role }, index) => index < length - 1 && role !== 'assistant'))
    .filter((index) => index >= 0);
}

function renderToolRules(tools: Tool[]): string {
  return fillPromptTemplate(agentPrompts.toolRules, {
    rules: tools.map((tool) => `- ${tool.name}: ${tool.rule}`).join('\n'),
  });
}

/** Some models reuse one call id, which prevents endpoints from pairing results with calls. */
function createIdDeduplicator(): (call: ToolCall) => ToolCall {
  const seen = new Set<string>();
  return (call) => {
    let { id } = call;
    // Mistral's chat templates accept only ids of nine alphanumeric characters.
    for (let serial = seen.size; seen.has(id); serial++) id = `c${String(serial).padStart(8, '0')}`;
    seen.add(id);
    return { ...call, id };
  };
}

/** Tracks consecutive calls with the same name and byte-identical arguments. */
class StuckDetector {
  private streak = { name: '', arguments: '', calls: 0, failures: 0, reminded: false };
  private reminders: string[] = [];
  private readonly limits: HarnessLimits;

  constructor(limits: HarnessLimits) {
    this.limits = limits;
  }

  recordCall(call: ToolCall, status: ResultStatus): void {
    if (call.name !== this.streak.name || call.arguments !== this.streak.arguments) {
      this.streak = { name: call.name, arguments: call.arguments, calls: 0, failures: 0, reminded: false };
    }
    const { streak, limits } = this;
    streak.calls++;
    streak.failures = status === 'failed' ? streak.failures + 1 : 0;
    if (streak.reminded || streak.calls < limits.stuck_reminder) return;
    streak.reminded = true;
    const template = streak.failures >= limits.stuck_reminder ? agentPrompts.repeatingFailure : agentPrompts.repeating;
    this.reminders.push(fillPromptTemplate(template, { tool: call.name, count: streak.calls }));
  }

  get isStuck(): boolean {
    return this.streak.failures >= this.limits.stuck_stop;
  }

  takeReminders(): string[] {
    return this.reminders.splice(0);
  }
}
