import { hash } from 'node:crypto';
import { mapValues } from 'es-toolkit';
import { z } from 'zod';
import { type HarnessLimits, harnessLimits } from '../api/harness.ts';
import type { ModelRequest } from '../llm/types.ts';
import { normaliseSetting, normaliseSettingValue, type Setting, type SettingValue } from '../settings/setting.ts';
import { InputError } from '../util/input-error.ts';
import { getNamedEntry } from '../util/named-entry.ts';
import { contextPolicies } from './context/policies.ts';
import { agentPrompts } from './prompts/agent.ts';
import { toolTexts } from './prompts/tools.ts';
import { bashTool } from './tools/bash.ts';
import { editFileTool, readFileTool, writeFileTool } from './tools/files.ts';
import { globFilesTool, grepTextTool, listFilesTool } from './tools/search.ts';
import type { Tool } from './tools/tool.ts';
import { webFetchTool } from './tools/web-fetch.ts';

export interface ActionSpace {
  systemPrompt: string;
  tools: Tool[];
}

export const actionSpaces: Record<string, ActionSpace> = {
  tools: {
    systemPrompt: agentPrompts.system.tools,
    tools: [
      readFileTool,
      writeFileTool,
      editFileTool,
      listFilesTool,
      globFilesTool,
      grepTextTool,
      bashTool,
      webFetchTool,
    ],
  },
  bash: { systemPrompt: agentPrompts.system.bash, tools: [{ ...bashTool, ...toolTexts.bash_alone }] },
};

/** The four independent variables of the experiment. */
export interface HarnessComponents {
  tier: string;
  /** The budget for one request's input, in tokens. */
  window: number;
  planning: boolean;
  action_space: string;
}

export interface AgentModel {
  name: string;
  api?: ModelRequest['api'];
  reasoningEffort?: string;
}

export interface HarnessConfig extends HarnessComponents {
  model: AgentModel;
  limits: HarnessLimits;
  /** Replaces the action space's system prompt. The tool rules and the planning block are still appended. */
  systemPrompt?: string;
  /** True if the user specified no window. A smaller server context is then an error only once the run reaches it. */
  isWindowDefault?: boolean;
}

const defaultComponents: HarnessComponents = { tier: 'T4', window: 131_072, planning: true, action_space: 'tools' };

export function parseHarnessComponents(input: Record<string, SettingValue>): HarnessComponents {
  const { tier, window, planning, action_space, ...others } = { ...defaultComponents, ...normaliseSetting(input) };
  const [unknownKey] = Object.keys(others);
  if (unknownKey)
    throw new InputError(
      `Unknown component "${unknownKey}"; expected one of ${Object.keys(defaultComponents).join(', ')}`,
    );
  if (!Number.isInteger(window) || window < 1024) {
    throw new InputError(`window ("${window}") must be an integer of at least 1024 tokens, such as 32k`);
  }
  if (typeof planning !== 'boolean') throw new InputError(`planning must be on or off, not "${String(planning)}"`);
  getNamedEntry(contextPolicies, tier, 'tier');
  getNamedEntry(actionSpaces, action_space, 'action space');
  return { tier, window, planning, action_space };
}

/** Accepts command-line strings: `none` parses as null, and `128k` as a token count. */
export function parseHarnessLimits(input: Record<string, SettingValue | null> = {}): HarnessLimits {
  const values = mapValues(input, (value) =>
    value === null || value === 'none' ? null : typeof value === 'string' ? parseLimitNumber(value) : value,
  );
  const { data, error } = harnessLimits.safeParse(values);
  if (data) return data;
  throw new InputError(`${z.prettifyError(error)}\nThe limits are ${Object.keys(harnessLimits.shape).join(', ')}`);
}

const parseLimitNumber = (text: string) => (/k$/i.test(text) ? normaliseSettingValue('window', text) : Number(text));

/** Parses additional setting keys. Rejects keys that the harness records from its configuration. */
export function parseExtraSettingKeys(input: Record<string, SettingValue>): Setting {
  const extraKeys = normaliseSetting(input);
  const reservedKeys = {
    model: '',
    reasoning_effort: '',
    system_prompt: '',
    ...defaultComponents,
    ...harnessLimits.shape,
  };
  const reservedKey = Object.keys(extraKeys).find((key) => Object.hasOwn(reservedKeys, key));
  if (reservedKey)
    throw new InputError(`Setting key "${reservedKey}" is recorded by the harness; set it with its own option`);
  return extraKeys;
}

/** Non-default limits are part of the setting, so reports never pool runs with different limits. */
export function buildHarnessSetting(config: HarnessConfig, extraKeys: Setting = {}): Setting {
  const { model, limits, systemPrompt, isWindowDefault: _, ...components } = config;
  const defaults: Record<string, unknown> = parseHarnessLimits();
  const changed = Object.entries(limits).filter(([key, value]) => value !== defaults[key]);
  return normaliseSetting({
    harness: 'turnmark',
    model: model.name,
    ...(model.reasoningEffort && { reasoning_effort: model.reasoningEffort }),
    ...components,
    // The prefix prevents a digest of decimal digits from being normalised to a number.
    ...(systemPrompt !== undefined && { system_prompt: `sha256-${hash('sha256', systemPrompt).slice(0, 12)}` }),
    ...Object.fromEntries(changed.map(([key, value]) => [key, value ?? 'none'])),
    ...extraKeys,
  });
}
