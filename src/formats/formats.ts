import type { Format } from './format.ts';
import { atif, atifDraft, wrappedAtif } from './readers/atif.ts';
import { chatDocument, chatMessages } from './readers/chat.ts';
import { claudeCode, qwenCode } from './readers/claude-code.ts';
import { codexExec, codexRollout } from './readers/codex.ts';
import { copilotCli } from './readers/copilot-cli.ts';
import { callEventStream } from './readers/event-streams.ts';
import { geminiLines, geminiSession } from './readers/gemini-cli.ts';
import { harborResult } from './readers/harbor-result.ts';
import { inspectLog, inspectSample } from './readers/inspect.ts';
import { cursorTranscript, messageEvents, pi } from './readers/message-envelopes.ts';
import { miniSweAgent } from './readers/mini-swe-agent.ts';
import { openCodeExport, openCodeStorage, openCodeStream } from './readers/opencode.ts';
import { openHandsEvents, openHandsOutput, openHandsSdk } from './readers/openhands.ts';
import { responseItems, responsesDocument } from './readers/responses.ts';
import { sweAgent } from './readers/swe-agent.ts';

/** The first matching format reads a file, so generic formats come last. */
export const formats: readonly Format[] = [
  atif,
  wrappedAtif,
  atifDraft,
  miniSweAgent,
  sweAgent,
  openHandsOutput,
  openHandsSdk,
  openHandsEvents,
  callEventStream,
  qwenCode,
  claudeCode,
  copilotCli,
  pi,
  codexRollout,
  codexExec,
  geminiSession,
  geminiLines,
  openCodeExport,
  openCodeStream,
  openCodeStorage,
  inspectLog,
  inspectSample,
  harborResult,
  responsesDocument,
  chatDocument,
  responseItems,
  cursorTranscript,
  messageEvents,
  chatMessages,
];
