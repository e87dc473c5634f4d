import { InputError } from '../util/input-error.ts';
import { isObject, type Json } from '../util/json.ts';
import { asIdentifier, asObjects, getNested } from './json-fields.ts';

const callTypePattern =
  /^(?:\w*[._-])?(?:tool|function)[._-]?(?:use|call|request|invocation|execution)(?:[._-]?(?:start(?:ed)?|event))?$|_call$/i;
const callKeyPattern = /^(?:tool|function)_?(?:use|call|request|invocation)s?$/i;
const toolNameKeys = ['tool_name', 'toolName', 'function_name', 'tool'];
const argumentKeys = ['arguments', 'args', 'input', 'parameters', 'tool_input', 'state'];
const callIdKeys = ['tool_call_id', 'toolCallId', 'call_id', 'callID', 'tool_use_id', 'tool_id', 'toolId', 'id'];

/** Tool definitions and reference answers have the shape of a call, but the agent did not issue them. */
const definitionKeyPattern = /^(?:tools|functions|tool_definitions|tool_choice|ground_truth|expected\w*)$/;

/** Detects a tool call by its shape, independently of any format. */
function resemblesCall(record: Json): boolean {
  const type = record.type ?? record.kind ?? record.event;
  if (typeof type === 'string' && callTypePattern.test(type)) return true;
  if (typeof (record.name ?? record.function) === 'string' && record.arguments !== undefined) return true;
  if (typeof record.name === 'string' && isObject(record.args)) return true;
  return toolNameKeys.some((key) => typeof record[key] === 'string') && argumentKeys.some((key) => record[key]);
}

/**
 * Verifies that a reader turned every tool call in its source into an action. Readers register what they read, and
 * `findUnreadCall` searches the rest, so a reader cannot drop a call by not knowing its layout.
 */
export class CallAudit {
  readonly #accounted = new Set<unknown>();
  readonly #readIds = new Set<string>();
  readonly #sources: unknown[];

  constructor(source: unknown) {
    this.#sources = [source];
  }

  /** Adds content that the reader obtained from another file or from an embedded JSON string. */
  addSource(source: unknown): void {
    this.#sources.push(source);
  }

  /** Other records with the same `callId` count as copies of `record`. */
  markRead(record: Json, callId: string | undefined): void {
    this.#accounted.add(record);
    if (callId !== undefined) this.#readIds.add(callId);
  }

  /** Excludes values whose calls the agent did not issue in this run, such as copied history and tool output. */
  exclude(values: Iterable<unknown>): void {
    for (const value of values) this.#accounted.add(value);
  }

  /** Returns the first call that is neither read nor excluded. Values under `copyKeys` are not searched. */
  findUnreadCall(copyKeys: readonly string[] = []): Json | undefined {
    const search = (value: unknown, isUnderCallKey: boolean): Json | undefined => {
      if (typeof value !== 'object' || value === null || this.#accounted.has(value)) return undefined;
      if (!isObject(value)) {
        for (const item of value as unknown[]) {
          const call = search(item, isUnderCallKey);
          if (call) return call;
        }
        return undefined;
      }
      if (resemblesCall(value) || (isUnderCallKey && hasCallFields(value))) {
        return callIdKeys.some((key) => this.#readIds.has(asIdentifier(value[key]) ?? '')) ? undefined : value;
      }
      for (const key in value) {
        const child = value[key];
        if (typeof child !== 'object' || copyKeys.includes(key) || definitionKeyPattern.test(key)) continue;
        const call = search(child, callKeyPattern.test(key));
        if (call) return call;
      }
      return undefined;
    };
    return search(this.#sources, false);
  }

  /** Throws an `InputError` that names the first unread call. */
  verifyAllRead(formatName: string, copyKeys?: readonly string[]): void {
    const call = this.findUnreadCall(copyKeys);
    if (!call) return;
    const names = [...toolNameKeys.map((key) => call[key]), call.name, getNested(call, 'function', 'name'), call.type];
    const name = names.find((candidate) => typeof candidate === 'string')?.slice(0, 60);
    throw new InputError(
      `the file was read as ${formatName}, but has a tool call${name ? ` ("${name}")` : ''} in a layout that this ` +
        'format does not have, so its actions would be incomplete; convert the log to ATIF',
    );
  }
}

/** Counters such as `{"toolCalls": {"total": 3}}` and null-filled table cells are not calls. */
function hasCallFields(record: Json): boolean {
  const fields = [record, ...asObjects(Object.values(record))].flatMap((part) => Object.values(part));
  return fields.some((field) => (typeof field === 'string' && field !== '') || isObject(getNested(field, 'args')));
}
