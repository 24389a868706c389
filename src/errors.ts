/** What an error says of itself besides its message. */
export interface ErrorFacts {
  readonly code?: string | undefined;
  readonly option?: string | undefined;
  readonly step?: string | undefined;
  readonly column?: string | undefined;
}

/** A problem that the user can mend. Its message names the cause and the fix, and is shown with no stack trace. */
export class RatebatchError extends Error {
  override readonly name = 'RatebatchError';
  /** The kind of problem, for programs. */
  readonly code: string;
  /** The option at fault, in camel case, if it is one. A message that begins with a flag names it by that. */
  readonly option: string | undefined;
  /** The step whose option it is. */
  readonly step: string | undefined;
  /** The column that a placeholder names, and the input lacks. */
  readonly column: string | undefined;

  constructor(message: string, { code, option = leadingOption(message), step, column }: ErrorFacts = {}) {
    super(message);
    this.code = code ?? (option ? 'bad-option' : 'refused');
    this.option = option;
    this.step = step;
    this.column = column;
  }
}

function leadingOption(message: string): string | undefined {
  if (message.startsWith('-H ')) return 'header';
  return /^--([a-z-]+)/.exec(message)?.[1]?.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
}

type Prefixed = ErrorFacts & { readonly prefix?: string };

/** Adds to a RatebatchError what it does not say itself. */
export function blamed(error: unknown, { prefix = '', ...blame }: Prefixed): unknown {
  if (!(error instanceof RatebatchError)) return error;
  return new RatebatchError(prefix + error.message, {
    code: error.code === 'refused' ? blame.code : error.code,
    option: error.option ?? blame.option,
    step: error.step ?? blame.step,
    column: error.column,
  });
}

export function blaming<T>(blame: Prefixed, action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw blamed(error, blame);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or library error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

/** Thrown by a read that finds the input file changed. */
export class InputChanged extends RatebatchError {}
