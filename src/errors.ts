/** A problem that the user can mend. Its message names the cause and the fix, and is shown with no stack trace. */
export class RatebatchError extends Error {
  override readonly name = 'RatebatchError';
  /** The kind of problem, for programs. */
  readonly code: string;
  /** The option at fault, in camel case, if it is one. */
  readonly option: string | undefined;

  constructor(message: string, { code = 'refused', option }: { code?: string; option?: string } = {}) {
    super(message);
    this.code = code;
    this.option = option;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or library error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}
