import { type ComponentProps, type ReactNode, useEffect, useId, useRef, useState } from 'react';

export type Option = string | { value: string; name: string };

const normaliseOption = (option: Option) => (typeof option === 'string' ? { value: option, name: option } : option);

export function Options({ of }: { of: readonly Option[] }) {
  return of.map(normaliseOption).map(({ value, name }) => (
    <option key={value} value={value}>
      {name}
    </option>
  ));
}

interface ToolbarSelectProps {
  label: string;
  value: string | undefined;
  options: readonly Option[];
  onChange: (value: string) => void;
}

/** A compact select for toolbars. `none` is the text of the empty option. */
export function ToolbarSelect({ label, value = '', options, onChange, none }: ToolbarSelectProps & { none?: string }) {
  const id = useId();
  // The URL can hold a value that is not in `options`; the select must still display it.
  const unlisted = value && !options.some((option) => normaliseOption(option).value === value) ? [value] : [];
  return (
    <span className="choice" data-set={Boolean(none && value)}>
      <label htmlFor={id}>{label}</label>
      <select id={id} value={value} onChange={(event) => onChange(event.target.value)}>
        {none && <option value="">{none}</option>}
        <Options of={[...options, ...unlisted]} />
      </select>
    </span>
  );
}

interface TogglesProps extends Omit<ToolbarSelectProps, 'value'> {
  pressed: readonly (string | undefined)[];
}

/** A row of toggle buttons; `pressed` lists the selected values. */
export function Toggles({ label, pressed, options, onChange }: TogglesProps) {
  return (
    <div className="toggles" role="group" aria-label={label}>
      {options.map(normaliseOption).map(({ value, name }) => (
        <button key={value} type="button" aria-pressed={pressed.includes(value)} onClick={() => onChange(value)}>
          {name}
        </button>
      ))}
    </div>
  );
}

export function Field({ label, hint, children }: { label: string; hint?: ReactNode; children: ReactNode }) {
  return (
    <div className="field">
      <label>
        <span>{label}</span>
        {children}
      </label>
      {hint && <small>{hint}</small>}
    </div>
  );
}

export function Checkbox({ children, ...input }: ComponentProps<'input'>) {
  return (
    <label className="check">
      <input type="checkbox" {...input} /> {children}
    </label>
  );
}

const debounceMs = 250;

interface TextFilterProps extends Omit<ComponentProps<'input'>, 'value' | 'onChange'> {
  value: string | undefined;
  onChange: (value: string) => void;
}

/** A debounced search input that also follows external changes to `value`. */
export function TextFilter({ value = '', onChange, ...input }: TextFilterProps) {
  const [draft, setDraft] = useState(value);
  const reported = useRef(value);
  const timer = useRef(0);
  useEffect(() => () => clearTimeout(timer.current), []);
  useEffect(() => {
    if (value !== reported.current) setDraft(value);
    reported.current = value;
  }, [value]);

  function handleInput(text: string): void {
    setDraft(text);
    clearTimeout(timer.current);
    timer.current = window.setTimeout(() => {
      reported.current = text.trim();
      onChange(reported.current);
    }, debounceMs);
  }
  return (
    <input
      type="search"
      maxLength={100}
      spellCheck={false}
      {...input}
      value={draft}
      onChange={(event) => handleInput(event.target.value)}
    />
  );
}
