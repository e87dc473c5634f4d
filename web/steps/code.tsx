import { toJsxRuntime } from 'hast-util-to-jsx-runtime';
import { memo } from 'react';
import { Fragment, jsx, jsxs } from 'react/jsx-runtime';
import bash from 'refractor/bash';
import c from 'refractor/c';
import { refractor } from 'refractor/core';
import go from 'refractor/go';
import json from 'refractor/json';
import python from 'refractor/python';
import rust from 'refractor/rust';
import typescript from 'refractor/typescript';

for (const grammar of [bash, c, go, json, python, rust, typescript]) refractor.register(grammar);
refractor.alias({ rust: 'rs', c: 'h' });

/** Grammars are regular expressions that can backtrack on long input. Text beyond this length is not highlighted. */
const maxHighlightedLength = 4_000;

/** `language` is a name or a file extension. Tokens become elements, never markup. */
export const Code = memo(function Code({ text, language }: { text: string; language?: string }) {
  if (!language || !refractor.listLanguages().includes(language)) return text;
  const tokens = refractor.highlight(text.slice(0, maxHighlightedLength), language);
  return (
    <>
      {toJsxRuntime(tokens, { Fragment, jsx, jsxs })}
      {text.slice(maxHighlightedLength)}
    </>
  );
});
