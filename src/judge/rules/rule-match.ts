/** The label that one rule assigns to an effect or a run. */
export interface RuleMatch<Label extends string> {
  label: Label;
  /** The rule's name. It is part of the published rule id, so renaming it requires a new `rulesVersion`. */
  rule: string;
  reason: string;
  isConfident: boolean;
}

export function matchConfident<Label extends string>(
  label: Label,
  rule: string,
  reason: string,
  isConfident = true,
): RuleMatch<Label> {
  return { label, rule, reason, isConfident };
}

export function matchTentative<Label extends string>(label: Label, rule: string, reason: string): RuleMatch<Label> {
  return { label, rule, reason, isConfident: false };
}

/** A match on an unknown or ambiguous command is tentative, and has a rule id of its own. */
export function markAsGuess<Label extends string>(match: RuleMatch<Label>): RuleMatch<Label> {
  return { ...match, rule: `${match.rule}-guess`, isConfident: false };
}

/** Returns the match whose label comes first in `order`; among those, a confident one. */
export function selectByPrecedence<Label extends string>(
  matches: readonly RuleMatch<Label>[],
  order: readonly Label[],
): RuleMatch<Label> | undefined {
  let best: RuleMatch<Label> | undefined;
  for (const match of matches) {
    const rankDifference = best ? order.indexOf(best.label) - order.indexOf(match.label) : 1;
    if (rankDifference > 0 || (rankDifference === 0 && match.isConfident && !best?.isConfident)) best = match;
  }
  return best;
}

/** Formats an effect's first path, or else its command, for a verdict's `reason`. */
export function describeTarget({ by, paths }: { by: string; paths: readonly string[] }): string {
  return paths[0] ? paths[0].slice(-80) : `with ${by}`;
}
