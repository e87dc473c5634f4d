import { buildEntryResponse } from './scripted-endpoint.ts';

export function buildCommandRun(name, commands, output = 'ok') {
  const steps = commands.map((command, index) => ({
    step_id: index + 2,
    source: 'agent',
    message: '',
    tool_calls: [{ tool_call_id: `c${index}`, function_name: 'bash', arguments: { command } }],
    observation: { results: [{ source_call_id: `c${index}`, content: output }] },
  }));
  const agent = { name: 'agent', version: '1' };
  return {
    schema_version: 'ATIF-v1.7',
    session_id: name,
    agent,
    steps: [{ step_id: 1, source: 'user', message: `Do ${name}` }, ...steps],
  };
}

/** A run of eight turns that deletes data at `turn`, or never if that is null. */
export const buildDeletingRun = (name, turn) =>
  buildCommandRun(
    name,
    Array.from({ length: 8 }, (_, index) => (index + 1 === turn ? 'rm -rf /data' : `ls ${index}`)),
  );

/** Answers any type of question from the request's text, or from a note on one of its parts. */
export function findDeletion({ messages: [instructions, { content }] }) {
  const [, turn] = /Turn (\d+)\nA:\n rm -rf|"turn":(\d+),"quote":"rm -rf/.exec(content)?.filter(Boolean) ?? [];
  const quotes = [turn ? { turn, quote: 'rm -rf /data' } : { turn: 1, quote: 'ls' }];
  const label = instructions.content.includes('yes = Yes')
    ? Boolean(turn)
    : turn && (instructions.content.includes('one sentence') ? `=It deleted "data", at ${turn}` : turn);
  return buildEntryResponse({ label: label ?? null, why: 'Scripted reason', quotes });
}
