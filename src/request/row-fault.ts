import { RatebatchError } from '../errors.js';
import type { Fault } from '../exchange.js';

/** A problem with one row. Its message follows "row N: ", and holds no credential. */
export class RowFault extends Error implements Fault {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

/** What `make` gives, or the fault that it found. */
export function attempt<T>(make: () => T): T | RowFault {
  try {
    return make();
  } catch (error) {
    if (error instanceof RowFault) return error;
    throw error;
  }
}

/** For what is the same in every row: its fault is the flags', and is said once. */
export function blameFlags<T>(make: () => T): T {
  const result = attempt(make);
  if (result instanceof RowFault) throw new RatebatchError(result.message.replace(/^the /, 'The '));
  return result;
}
