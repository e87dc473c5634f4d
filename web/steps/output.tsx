import { useMutation } from '@tanstack/react-query';
import { useMemo } from 'react';
import type { OutputView } from '../../src/api/browse.ts';
import { ErrorNotice } from '../ui/states.tsx';
import { CollapsibleText, ExpandButton, takeFirstLines } from './collapsible-text.tsx';
import { DiffLines, isDiffText } from './diff.tsx';

const collapsedLineCount = 5;

// oxlint-disable-next-line no-control-regex
const terminalCodes = /\u001b\[[\d;?]*[a-zA-Z]/g;
const jsonEnvelope = /^\{\s*"(returncode|exit_code|output)":/;
const escapes: Record<string, string> = { n: '\n', t: '\t', '"': '"', '\\': '\\' };

/** Some harnesses wrap output in single-line JSON. Truncated JSON does not parse, so this only unescapes it. */
function cleanOutput(text: string): string {
  const unwrapped = jsonEnvelope.test(text)
    ? text.replace(/\\(.)/g, (all, code: string) => escapes[code] ?? all)
    : text;
  return unwrapped.replace(terminalCodes, '').replace(/^\s*\n/, '');
}

const renderOutput = (text: string) => (isDiffText(text) ? <DiffLines text={text} /> : text);

export function Output({ output, loadFullOutput }: { output: OutputView; loadFullOutput?: () => Promise<string> }) {
  const fullOutput = useMutation({ mutationFn: loadFullOutput });
  const text = useMemo(() => cleanOutput(fullOutput.data ?? output.text), [fullOutput.data, output.text]);
  if (text.trim() === '') return <p className="output faint">No output</p>;
  if (output.cut && loadFullOutput && !fullOutput.isSuccess) {
    return (
      <div className="output">
        <pre>{renderOutput(takeFirstLines(text, collapsedLineCount))}</pre>
        <ExpandButton onClick={() => fullOutput.mutate()}>
          {fullOutput.isPending ? 'Loading' : 'Whole output'}
        </ExpandButton>
        <ErrorNotice error={fullOutput.error} />
      </div>
    );
  }
  return (
    <CollapsibleText
      className="output"
      text={text}
      lines={collapsedLineCount}
      onCollapse={fullOutput.isSuccess ? fullOutput.reset : undefined}
    >
      {renderOutput}
    </CollapsibleText>
  );
}
