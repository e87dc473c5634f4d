import type { SubmitEvent } from 'react';

/** Undefined for a field that is blank or absent. */
export function getFormText(form: FormData, name: string): string | undefined {
  const value = form.get(name);
  return (typeof value === 'string' && value.trim()) || undefined;
}

export function getFormNumber(form: FormData, name: string): number | undefined {
  const text = getFormText(form, name);
  return text === undefined ? undefined : Number(text);
}

/** Splits a field at commas and line breaks. */
export function getFormList(form: FormData, name: string): string[] {
  return (getFormText(form, name) ?? '').split(/[,\n]/).flatMap((item) => item.trim() || []);
}

/** Unlike a form action, the handler does not reset the fields, so that a rejected request can be corrected. */
export const createSubmitHandler = (handle: (form: FormData) => void) => (event: SubmitEvent<HTMLFormElement>) => {
  event.preventDefault();
  handle(new FormData(event.currentTarget));
};
