export type InputErrorKind = 'invalid' | 'not-found' | 'conflict' | 'too-large' | 'forbidden';

/** Request parameter values that would resolve an error. Each interface presents them as its own control. */
export interface Remedy {
  parameter: string;
  values: string[];
}

/** An error in user input. The message is displayed verbatim, so it names the file, row or field. */
export class InputError extends Error {
  override name = 'InputError';
  readonly kind: InputErrorKind;
  readonly remedy: Remedy | undefined;

  constructor(message: string, kind: InputErrorKind = 'invalid', remedy?: Remedy) {
    super(message);
    this.kind = kind;
    this.remedy = remedy;
  }
}

/** Prefixes an `InputError` message with `location` (a file, line or row). Rethrows any other error. */
export function prefixErrorLocation(location: string, error: unknown): InputError {
  if (!(error instanceof InputError)) throw error;
  return new InputError(`${location}: ${error.message}`, error.kind, error.remedy);
}
