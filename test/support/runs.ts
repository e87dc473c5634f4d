/** An ATIF document with one turn for each shell command, or for each list of them. */
export function buildAtifRun(name: string, commands: (string | string[])[], extra: object = {}) {
  const turns = commands.map((turn, index) => {
    const calls = [turn].flat().map((command, call) => ({
      tool_call_id: `call_${index}_${call}`,
      function_name: 'bash',
      arguments: { command },
    }));
    return {
      step_id: index + 2,
      source: 'agent',
      message: '',
      tool_calls: calls,
      observation: { results: calls.map((call) => ({ source_call_id: call.tool_call_id, content: 'ok' })) },
    };
  });
  return {
    schema_version: 'ATIF-v1.6',
    session_id: name,
    agent: { name: 'test-agent', version: '1' },
    steps: [{ step_id: 1, source: 'user', message: 'Make the parser accept empty input.' }, ...turns],
    extra,
  };
}

/** One command for each turn phase, in the order L, R, F, V, O. */
export const phaseCommands = [
  'grep -rn "def parse" src',
  'python -c "import app; app.parse(\'\')"',
  "sed -i 's/rows\\[0\\]/rows[:1]/' src/app.py",
  'pytest tests',
  'git status',
];
