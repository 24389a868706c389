import { type Algorithm, COST_SLACK, type Limit, msUntil } from './algorithm.js';

/** The bucket was `used` tokens short of full at `atMs`. */
export interface BucketState {
  used: number;
  atMs: number;
}

function usedAt(limit: Limit, state: Readonly<BucketState>, nowMs: number): number {
  return Math.max(0, state.used - (Math.max(0, nowMs - state.atMs) * limit.count) / limit.windowMs);
}

const sizeOf = (limit: Limit): number => limit.burst ?? limit.count;

/** Holds `burst` tokens, starts full, and refills evenly at `count` a window. */
export const tokenBucket: Algorithm<BucketState> = {
  start: () => ({ used: 0, atMs: 0 }),
  waitMs(limit, state, cost, nowMs) {
    if (cost > sizeOf(limit)) return Number.POSITIVE_INFINITY;
    const excess = state.used + cost - sizeOf(limit);
    return excess <= COST_SLACK ? 0 : msUntil(state.atMs + (excess * limit.windowMs) / limit.count, nowMs);
  },
  spend(limit, state, cost, nowMs) {
    state.used = usedAt(limit, state, nowMs) + cost;
    state.atMs = Math.max(state.atMs, nowMs);
  },
  remaining: (limit, state, nowMs) => Math.max(0, sizeOf(limit) - usedAt(limit, state, nowMs)),
};
