import { expect, test } from 'vitest';
import { resolveBudgetLimit } from '../../src/llm/budget.ts';
import { nameControls } from '../../web/ui/option-labels.ts';

test.each([
  [{ budget: 1 }, null, 'Give "$ a million tokens" in dollars per million tokens, or a cap in tokens with "Token cap"'],
  [{ budget_tokens: 1 }, { input: 1, output: 1 }, 'give its cap in dollars with "Budget"'],
])('the error for the limits %j names controls, not options', (limits, price, expected) => {
  const getMessage = () => {
    try {
      return resolveBudgetLimit(limits, 'm', price);
    } catch (error) {
      return nameControls(error.message);
    }
  };
  expect(getMessage()).toContain(expected);
});
