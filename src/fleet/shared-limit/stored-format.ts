import type { BudgetState } from './state.js';

/**
 * A budget as Redis holds it. Releases whose states differ cannot take turns request by request, yet each must not
 * spend the whole quota. So they keep their states side by side in one value, and whichever is sending has the budget
 * to itself until it has been idle for a while. Release 0.1 owns the top level, and writes back what it does not know.
 */
export interface StoredBudget {
  readonly format2?: BudgetState;
  /** A process other than a worker has drawn on it, so it does not end with a distributed batch. */
  readonly outlivesBatch?: boolean;
  /** When release 0.1 last sent a request or heard a reply, and the pauses that it obeys. */
  readonly steppedMs?: number;
  readonly scope?: { readonly pauses?: readonly { readonly source: string }[] };
}

/** Stores our state, and a pause that keeps the other release waiting until `busyUntilMs`. */
export function withOwnState(stored: StoredBudget, state: BudgetState, busyUntilMs: number): StoredBudget {
  const pause = { routes: null, untilMs: busyUntilMs, source: 'redis' };
  const pauses = [...(stored.scope?.pauses?.filter(({ source }) => source !== pause.source) ?? []), pause];
  const outlivesBatch = stored.outlivesBatch === true || state.outlivesBatch;
  return { ...stored, scope: { ...stored.scope, pauses }, outlivesBatch, format2: state };
}
