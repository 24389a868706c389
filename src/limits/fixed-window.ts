import { type Algorithm, COST_SLACK, msUntil } from './algorithm.js';

export interface FixedState {
  used: number;
  endMs: number;
}

function usedAt(state: Readonly<FixedState>, nowMs: number): number {
  return msUntil(state.endMs, nowMs) > 0 ? state.used : 0;
}

/** A window opens at the first spend, and all its allowance returns when it ends. Twice the limit can straddle that edge. */
export const fixedWindow: Algorithm<FixedState> = {
  start: () => ({ used: 0, endMs: 0 }),
  waitMs(limit, state, cost, nowMs) {
    if (cost > limit.count) return Number.POSITIVE_INFINITY;
    return state.used + cost <= limit.count + COST_SLACK ? 0 : msUntil(state.endMs, nowMs);
  },
  spend(limit, state, cost, nowMs) {
    if (cost === 0) return;
    const used = usedAt(state, nowMs);
    if (used === 0) state.endMs = nowMs + limit.windowMs;
    state.used = used + cost;
  },
  remaining: (limit, state, nowMs) => Math.max(0, limit.count - usedAt(state, nowMs)),
};
