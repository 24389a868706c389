import { RatebatchError } from '../errors.js';
import type { Fault } from '../exchange.js';
import { quoted } from '../input/missing-columns.js';

/** A problem with one row. Its message follows "row N: ", and holds no credential. */
export class RowFault extends Error implements Fault {
  readonly code: string;

  constructor(code: string, message: string) {
    // A file may have a million faults, and a stack is most of an error's cost.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super(message);
    Error.stackTraceLimit = stackTraceLimit;
    this.code = code;
  }

  /** As plain data, fit to be stored. */
  toFault(): Fault {
    return { code: this.code, message: this.message };
  }
}

/** What `make` gives, or the fault that it found. */
export function orFault<T>(make: () => T): T | RowFault {
  try {
    return make();
  } catch (error) {
    if (error instanceof RowFault) return error;
    throw error;
  }
}

/** What `make` gives, or undefined for a row too broken to give it. */
export function unlessFault<T>(make: () => T): T | undefined {
  const result = orFault(make);
  return result instanceof RowFault ? undefined : result;
}

/** For what is the same in every row: its fault is an option's, and is said once. */
export function blameOption<T>(option: string | undefined, make: () => T): T {
  const result = orFault(make);
  if (result instanceof RowFault) throw new RatebatchError(result.message.replace(/^the /, 'The '), { option });
  return result;
}

/** The subject of a fault about a value. Only an ordinary cell is quoted, since anything else may be a credential. */
export function holding(label: string, value: string): string {
  return label.startsWith('column') ? `${label} holds ${quoted(value.trim())}, which` : label;
}
