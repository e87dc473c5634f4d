import { useMemo } from 'react';
import type { TurnView } from '../../src/api/browse.ts';
import { parseCallArguments } from './call-arguments.ts';
import { Code } from './code.tsx';
import { CollapsibleText } from './collapsible-text.tsx';
import { DiffLines } from './diff.tsx';
import { Output } from './output.tsx';

interface ActionProps {
  action: TurnView['actions'][number];
  loadFullOutput?: () => Promise<string>;
}

export function ActionView({ action, loadFullOutput }: ActionProps) {
  const { blocks, inline } = useMemo(() => parseCallArguments(action.args), [action.args]);
  return (
    <div className="action">
      <div className="call" data-bare={inline.length === 0 && blocks[0]?.language === 'bash'}>
        <b>{action.tool}</b>
        {inline.map(([name, value]) => (
          <span key={name}>
            <span className="faint">{name}</span> {value}
          </span>
        ))}
        {Boolean(action.exit_code) && <span className="badge bad">exit {action.exit_code}</span>}
      </div>
      {blocks.map(({ name, text, language }, index) => (
        <CollapsibleText key={index} className="code" text={text} lines={14}>
          {(visibleText) => (
            <>
              {name && <span className="faint">{name} </span>}
              {language === 'diff' ? <DiffLines text={visibleText} /> : <Code text={visibleText} language={language} />}
            </>
          )}
        </CollapsibleText>
      ))}
      {action.observation && <Output output={action.observation} loadFullOutput={loadFullOutput} />}
    </div>
  );
}
