import { sumBy } from 'es-toolkit';
import type { Message, ModelRequest, TokenUsage } from './types.ts';

export type CountTokens = (text: string) => number;

/** Counts in o200k_base: exact for OpenAI's models, and an approximation for others. */
export async function loadTokenCounter(): Promise<CountTokens> {
  const { countTokens } = await import('gpt-tokenizer/encoding/o200k_base');
  // Count special-token strings as ordinary text.
  const options = { disallowedSpecial: new Set<string>() };
  return (text) => countTokens(text, options);
}

/** The byte length is an upper bound on the token count, and needs no tokenizer. */
export const countTokensUpperBound: CountTokens = (text) => Buffer.byteLength(text);

const messageOverheadTokens = 4;
const responseOverheadTokens = 3;

export function countMessageTokens(message: Message, count: CountTokens): number {
  if (message.role !== 'assistant') return messageOverheadTokens + count(message.content);
  const reasoning = Object.values(message.reasoningFields ?? {}).find((value) => typeof value === 'string') ?? '';
  return message.toolCalls.reduce(
    (sum, call) => sum + messageOverheadTokens + count(call.name) + count(call.arguments),
    messageOverheadTokens + count(message.content) + count(reasoning),
  );
}

/** Input tokens of a request: messages, tool definitions and the response schema. */
export function countRequestTokens(
  { messages, tools, responseSchema }: Pick<ModelRequest, 'messages' | 'tools' | 'responseSchema'>,
  count: CountTokens,
): number {
  const definitions =
    (tools?.length ? JSON.stringify(tools) : '') + (responseSchema ? JSON.stringify(responseSchema) : '');
  return messages.reduce(
    (sum, message) => sum + countMessageTokens(message, count),
    responseOverheadTokens + count(definitions),
  );
}

export interface InputTruncation {
  /** The server's count. */
  readTokens: number;
  /** The local count, in o200k_base. */
  sentTokens: number;
}

/** No current tokenizer needs a quarter fewer tokens than o200k_base, and Ollama drops at least half. */
const minReadRatio = 0.75;
/** Smaller counts are placeholders, and smaller differences are template variation. */
const minReadTokens = 256;
const minMissingTokens = 512;

/** Needs no tokenizer, and is rarely above a server's count of complete input. Digits and non-ASCII text are denser. */
const estimateTokens: CountTokens = (text) => text.length / 4.2 + text.replace(/[ -/:-~\s]+/g, '').length / 2;

/**
 * Compares the input tokens that the server reports with those sent, because Ollama and SGLang can truncate a prompt
 * without an error. Tools, schema and reasoning are excluded: a chat template may omit them.
 */
export async function detectInputTruncation(
  { messages }: Pick<ModelRequest, 'messages'>,
  usage: TokenUsage | null,
): Promise<InputTruncation | null> {
  const readTokens = usage?.inputTokens ?? 0;
  const countSent = (count: CountTokens): number =>
    sumBy(messages, (message) => countMessageTokens({ ...message, reasoningFields: undefined } as Message, count));
  if (readTokens < minReadTokens || readTokens >= countSent(estimateTokens)) return null;
  // A gateway without the model's tokenizer reports a token for every four characters.
  if (Math.abs(readTokens / (sumBy(messages, ({ content }) => content.length) / 4) - 1) < 0.05) return null;
  const sentTokens = countSent(await loadTokenCounter());
  const isTruncated = readTokens < sentTokens * minReadRatio && sentTokens - readTokens >= minMissingTokens;
  return isTruncated ? { readTokens, sentTokens } : null;
}
