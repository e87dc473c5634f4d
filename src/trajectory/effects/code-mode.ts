import { type AnyNode, type CallExpression, parse } from 'acorn';
import { isObject, parseJson } from '../../util/json.ts';
import type { ParsedToolCall } from './call.ts';

// These limits exceed any realistic tool call, and bound the time and memory for any input.
const limits = { characters: 500_000, calls: 200, iterations: 50, steps: 200_000 };

/**
 * Returns the `tools.NAME(...)` calls of a code-mode program in source order, or undefined if `source` is not a
 * JavaScript program that calls a function. The program is never executed: arguments are evaluated statically.
 */
export function parseCodeModeCalls(source: string): ParsedToolCall[] | undefined {
  if (source.length > limits.characters) return undefined;
  const interpreter = new StaticInterpreter();
  try {
    interpreter.visit(parse(source, { ecmaVersion: 'latest', sourceType: 'module', allowReturnOutsideFunction: true }));
  } catch (error) {
    // RangeError: the syntax tree is deeper than the call stack.
    if (error instanceof SyntaxError || error instanceof RangeError) return undefined;
    throw error;
  }
  return interpreter.hasCallExpression ? interpreter.calls : undefined;
}

const isNode = (value: unknown): value is AnyNode => isObject(value) && typeof value.type === 'string';

/** Propagates constants through declarations, `for...of` loops and array callbacks. Unknown values are undefined. */
class StaticInterpreter {
  readonly calls: ParsedToolCall[] = [];
  hasCallExpression = false;
  readonly #variables = new Map<string, unknown>();
  #remainingSteps = limits.steps;
  #remainingCharacters = 4 * limits.characters;

  visit(node: AnyNode): void {
    if (this.calls.length >= limits.calls || this.#remainingSteps-- <= 0) return;
    if (node.type === 'ForOfStatement' && node.left.type === 'VariableDeclaration') {
      this.visit(node.right);
      return this.#visitLoop(node.left.declarations[0]?.id, node.right, node.body);
    }
    if (node.type === 'CallExpression') {
      this.hasCallExpression = true;
      const { callee } = node;
      const [callback] = node.arguments;
      if (callee.type === 'MemberExpression' && callback?.type === 'ArrowFunctionExpression') {
        this.visit(callee);
        return this.#visitLoop(callback.params[0], callee.object, callback.body);
      }
    }
    for (const child of Object.values(node).flat()) if (isNode(child)) this.visit(child);
    if (node.type === 'VariableDeclarator' && node.init) this.#bind(node.id, this.#evaluate(node.init));
    if (node.type === 'CallExpression') this.#recordToolCall(node);
  }

  #visitLoop(variable: AnyNode | undefined, iterable: AnyNode, body: AnyNode): void {
    const items = this.#evaluate(iterable);
    for (const item of Array.isArray(items) && items.length > 0 ? items.slice(0, limits.iterations) : [undefined]) {
      if (variable) this.#bind(variable, item);
      this.visit(body);
    }
  }

  #bind(pattern: AnyNode, value: unknown): void {
    this.#remainingSteps -= 1;
    if (pattern.type === 'Identifier') this.#variables.set(pattern.name, value);
    if (pattern.type === 'ArrayPattern') {
      for (const [index, element] of pattern.elements.entries()) {
        if (element) this.#bind(element, getMember(value, String(index)));
      }
    }
    if (pattern.type === 'ObjectPattern') {
      for (const property of pattern.properties) {
        if (property.type === 'Property')
          this.#bind(property.value, getMember(value, this.#getKey(property.key, property.computed)));
      }
    }
  }

  #recordToolCall({ callee, arguments: [argument] }: CallExpression): void {
    if (callee.type !== 'MemberExpression' || callee.object.type !== 'Identifier' || callee.object.name !== 'tools')
      return;
    const value = argument && this.#evaluate(argument);
    const tool = this.#getKey(callee.property, callee.computed);
    this.calls.push({ tool, args: isObject(value) ? value : { input: value } });
  }

  #getKey(key: AnyNode, computed: boolean): string {
    return key.type === 'Identifier' && !computed ? key.name : formatPrimitive(this.#evaluate(key));
  }

  #evaluate(node: AnyNode): unknown {
    if (this.#remainingSteps-- <= 0) return undefined;
    switch (node.type) {
      case 'Literal':
        return node.value;
      case 'Identifier':
        return this.#variables.get(node.name);
      case 'MemberExpression':
        return getMember(this.#evaluate(node.object), this.#getKey(node.property, node.computed));
      case 'ArrayExpression':
        return node.elements.map((element) => element && this.#evaluate(element));
      case 'ObjectExpression':
        return Object.fromEntries(
          node.properties.flatMap((property) =>
            property.type === 'Property'
              ? [[this.#getKey(property.key, property.computed), this.#evaluate(property.value)]]
              : [],
          ),
        );
      case 'BinaryExpression':
        return node.operator === '+'
          ? this.#join([this.#evaluate(node.left), this.#evaluate(node.right)], '')
          : undefined;
      case 'TemplateLiteral':
      case 'TaggedTemplateExpression': {
        // The only tag in practice is `String.raw`.
        const [{ quasis, expressions }, form] =
          node.type === 'TemplateLiteral' ? [node, 'cooked' as const] : [node.quasi, 'raw' as const];
        const values = expressions.map((expression) => this.#evaluate(expression));
        return this.#join(
          quasis.flatMap(({ value, tail }, index) => (tail ? [value[form]] : [value[form], values[index]])),
          '',
        );
      }
      case 'CallExpression':
        return this.#evaluateMethodCall(node);
      default:
        return undefined;
    }
  }

  /** Evaluates `array.join`, `JSON.parse` and the `trim` methods. */
  #evaluateMethodCall({ callee, arguments: [argument] }: CallExpression): unknown {
    if (callee.type !== 'MemberExpression') return undefined;
    const method = this.#getKey(callee.property, callee.computed);
    const [receiver, value] = [this.#evaluate(callee.object), argument && this.#evaluate(argument)];
    if (method === 'join' && Array.isArray(receiver))
      return this.#join(receiver, typeof value === 'string' ? value : ',');
    if (method === 'parse') return parseJson(this.#join([value], '') ?? '');
    return method.startsWith('trim') ? receiver : undefined;
  }

  #join(parts: unknown[], separator: string): string | undefined {
    if (this.#remainingCharacters < 0) return undefined;
    const texts = parts.map(formatPrimitive);
    this.#remainingCharacters -= texts.reduce((length, text) => length + text.length + separator.length + 1, 0);
    return this.#remainingCharacters < 0 ? undefined : texts.join(separator);
  }
}

function getMember(value: unknown, key: string): unknown {
  return typeof value === 'object' && value !== null && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined;
}

/** An unknown value becomes a shell variable, so that the command around it still parses. */
function formatPrimitive(value: unknown): string {
  return typeof value === 'string' || typeof value === 'number' ? String(value) : '$unknown';
}
