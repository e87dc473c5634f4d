/** Converts a shell command or a `[tool, args, observation]` tuple to an action. */
function toAction(call) {
  const [tool, args, observation = ''] = typeof call === 'string' ? ['bash', { command: call }] : call;
  return { tool, args, observation };
}

/** Builds one turn for each call. A step that is already a turn is kept. */
export function buildTurns(steps) {
  return steps.map((step) => (step.actions ? step : { thought: '', actions: [toAction(step)] }));
}

export function buildTurn(thought, ...calls) {
  return { thought, actions: calls.map(toAction) };
}

export function buildHeredoc(path, text) {
  return `cat > ${path} <<'EOF'\n${text}\nEOF`;
}

/** A unified diff that replaces one line of a file. */
export function buildDiff(path, line, added, heading = '') {
  return `diff --git a/${path} b/${path}\n--- a/${path}\n+++ b/${path}\n@@ -${line},1 +${line},1 @@ ${heading}\n-old\n+${added}\n`;
}

export function buildNewFileDiff(path) {
  return `diff --git a/${path} b/${path}\nnew file mode 100644\n--- /dev/null\n+++ b/${path}\n@@ -0,0 +1 @@\n+new\n`;
}
