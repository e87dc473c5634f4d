import { posix } from 'node:path';
import pLimit from 'p-limit';
import type { PermissionRules } from '../../api/harness.ts';
import { InputError } from '../../util/input-error.ts';
import { toolTexts } from '../prompts/tools.ts';

/** Asks the user to approve a call. If undefined, calls that match an `ask` rule are denied. */
export type RequestApproval = (tool: string, args: Record<string, unknown>) => Promise<boolean>;

export interface Permissions {
  isAllowed(tool: string, args: Record<string, unknown>, root: string): Promise<boolean>;
}

const compileWildcard = (pattern: string) =>
  new RegExp(
    `^${pattern
      .split('*')
      .map((part) => RegExp.escape(part))
      .join('.*')}$`,
    's',
  );

function parsePermissionRule(rule: string) {
  const [name = '', ...pattern] = rule.split(':');
  const tool = compileWildcard(name.trim());
  // A rule that matches no tool would silently allow what the user meant to deny.
  if (!Object.keys(toolTexts).some((known) => tool.test(known))) {
    throw new InputError(`The permission rule "${rule}" names no tool. Write TOOL or TOOL:PATTERN, as in "bash:rm *"`);
  }
  return { tool, subject: compileWildcard(pattern.join(':').trim() || '*') };
}

/** Strings matched against a rule's pattern: a command and its subcommands, a URL, or an absolute and relative path. */
function getMatchSubjects({ command, url, path }: Record<string, unknown>, tool: string, root: string): string[] {
  if (tool === 'bash') return [String(command), ...String(command).split(/[;&|\n()`]/)].map((part) => part.trim());
  if (tool === 'web_fetch') return [String(url)];
  const absolute = posix.resolve(root, typeof path === 'string' ? path : '.');
  return [absolute, posix.relative(root, absolute)];
}

/** `deny` takes precedence over `ask`. A call that matches neither is allowed. */
export function createPermissions(rules: PermissionRules, ask?: RequestApproval): Permissions {
  const [denyRules, askRules] = [rules.deny.map(parsePermissionRule), rules.ask.map(parsePermissionRule)];
  const serialise = pLimit(1);
  return {
    async isAllowed(tool, args, root) {
      const subjects = getMatchSubjects(args, tool, root);
      const matchesRule = (rule: ReturnType<typeof parsePermissionRule>) =>
        rule.tool.test(tool) && subjects.some((subject) => rule.subject.test(subject));
      if (denyRules.some(matchesRule)) return false;
      if (!askRules.some(matchesRule)) return true;
      return ask ? serialise(() => ask(tool, args)) : false;
    },
  };
}
