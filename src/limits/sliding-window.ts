import { type Algorithm, COST_SLACK, msUntil } from './algorithm.js';

/** A log, oldest first: when each spend leaves the window, and the sum of the costs up to and including it. */
export interface SlidingState {
  endsMs: number[];
  totals: number[];
}

/**
 * Past this many spends in one window, those within the same 1/1000 of it share an entry and leave with the last of
 * them. So the log is bounded whatever the limit, the limit still holds, and a wait is at most that slice too long.
 */
export const EXACT_ENTRIES = 1000;

/** The first index that passes, or the length. Those that pass are all at the end. */
export function firstIndex(values: readonly number[], passes: (value: number) => boolean): number {
  let low = 0;
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(values[middle] ?? 0)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function expiredEntries(state: Readonly<SlidingState>, nowMs: number): number {
  return firstIndex(state.endsMs, (endMs) => msUntil(endMs, nowMs) > 0);
}

function totalOfFirst(entries: number, state: Readonly<SlidingState>): number {
  return entries === 0 ? 0 : (state.totals[entries - 1] ?? 0);
}

function dropFirst(entries: number, state: SlidingState): void {
  const dropped = totalOfFirst(entries, state);
  state.endsMs = state.endsMs.slice(entries);
  state.totals = state.totals.slice(entries).map((total) => total - dropped);
}

/** Takes back a cost that would have left the window at `endMs` or just after. */
export function refund({ endsMs, totals }: SlidingState, cost: number, endMs: number): void {
  for (let index = firstIndex(endsMs, (ms) => ms >= endMs); index < totals.length; index++)
    totals[index] = Math.max(totals[index - 1] ?? 0, (totals[index] as number) - cost);
}

/** No stretch of time as long as the window holds more than `count`, wherever it starts. */
export const slidingWindow: Algorithm<SlidingState> = {
  start: () => ({ endsMs: [], totals: [] }),
  waitMs(limit, state, cost, nowMs) {
    if (cost > limit.count) return Number.POSITIVE_INFINITY;
    const mustLeave = (state.totals.at(-1) ?? 0) + cost - limit.count - COST_SLACK;
    if (mustLeave <= 0) return 0;
    return msUntil(state.endsMs[firstIndex(state.totals, (total) => total >= mustLeave)] ?? nowMs, nowMs);
  },
  spend(limit, state, cost, nowMs) {
    if (cost === 0) return;
    const expired = expiredEntries(state, nowMs);
    const live = state.endsMs.length - expired;
    // Copying only when a fifth of the log is dead keeps the cost of a spend constant on average.
    if (expired > live / 4) dropFirst(expired, state);

    const lastEndMs = state.endsMs.at(-1);
    const endMs = Math.max(nowMs + limit.windowMs, lastEndMs ?? nowMs);
    const total = (state.totals.at(-1) ?? 0) + cost;
    const slice = (ms: number): number =>
      live < EXACT_ENTRIES ? ms : Math.floor((ms * EXACT_ENTRIES) / limit.windowMs);
    if (lastEndMs !== undefined && slice(lastEndMs) === slice(endMs)) {
      state.endsMs.pop();
      state.totals.pop();
    }
    state.endsMs.push(endMs);
    state.totals.push(total);
  },
  remaining(limit, state, nowMs) {
    const used = (state.totals.at(-1) ?? 0) - totalOfFirst(expiredEntries(state, nowMs), state);
    return Math.max(0, limit.count - used);
  },
};
