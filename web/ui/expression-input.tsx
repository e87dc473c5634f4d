import { type KeyboardEvent, useId } from 'react';

interface ExpressionInputProps {
  label: string;
  placeholder: string;
  suggestions: readonly string[];
  onAdd: (expression: string) => void;
}

/** A text input for the selection language. Enter or leaving the input adds its text, and never submits a form. */
export function ExpressionInput({ label, placeholder, suggestions, onAdd }: ExpressionInputProps) {
  const listId = useId();
  function commitText(input: HTMLInputElement): void {
    const expression = input.value.trim();
    input.value = '';
    if (expression !== '') onAdd(expression);
  }
  function handleKey(event: KeyboardEvent<HTMLInputElement>): void {
    if (event.key !== 'Enter') return;
    event.preventDefault();
    commitText(event.currentTarget);
  }
  return (
    <>
      <input
        type="search"
        aria-label={label}
        placeholder={placeholder}
        list={listId}
        spellCheck={false}
        onKeyDown={handleKey}
        onBlur={(event) => commitText(event.currentTarget)}
      />
      <datalist id={listId}>
        {suggestions.map((suggestion) => (
          <option key={suggestion} value={suggestion} />
        ))}
      </datalist>
    </>
  );
}
