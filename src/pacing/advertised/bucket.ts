import { clamp, NEVER } from '../ask.js';
import { leadMs } from '../traffic.js';
import { type Model, outside, type Scale } from './model.js';
import type { Reading } from './reading.js';

export interface BucketModelState {
  level: number;
  atMs: number;
  /** 0 until something is known of it. */
  refillPerMs: number;
  /** The count of the newest reply, and what has been charged since. */
  shown: number;
  charged: number;
  /** Fading sums of what has come back, and of the time that it took. */
  returned: number;
  overMs: number;
}

export function newBucket({ remaining: shown, arrival }: Reading): BucketModelState {
  return { level: shown, atMs: arrival.nowMs, refillPerMs: 0, shown, charged: 0, returned: 0, overMs: 0 };
}

function left({ level, atMs: fromMs, refillPerMs }: BucketModelState, { limit }: Scale, atMs: number): number {
  return Math.min(limit, level + (atMs - fromMs) * refillPerMs);
}

/** A bucket that lacks `used` and is full in `resetMs` refills at their ratio. Both are rounded, so that gives bounds. */
function refillByHeaders({ refillPerMs }: BucketModelState, { limit }: Scale, reading: Reading): number {
  const { quota, remaining, arrival } = reading;
  const statedPerMs = quota.refillPerMs ?? (quota.windowMs === null ? 0 : limit / quota.windowMs);
  const used = limit - remaining;
  if (quota.refillPerMs !== null || quota.resetMs === null || used <= 0) return statedPerMs || refillPerMs;
  // Anthropic rounds its counts of tokens to thousands.
  const roundedTo = remaining % 1000 === 0 && used >= 1000 && quota.unit !== 'requests' ? 1000 : 1;
  const longestMs = Math.max(1, Math.min(quota.resetMs, reading.latestMs - arrival.request.sentMs));
  const shortestMs = quota.resetAtMs === null ? quota.resetMs - quota.resetStepMs : reading.earliestMs - arrival.nowMs;
  const leastPerMs = Math.max(Math.min(1, used), used - roundedTo) / longestMs;
  return clamp(refillPerMs || statedPerMs, leastPerMs, shortestMs > 0 ? (used + roundedTo - 1) / shortestMs : NEVER);
}

/** What came back over about the last two limits' worth, less what rounding and overtaking can add. */
function refillByCounts(state: BucketModelState, { limit }: Scale, { remaining, overlap, arrival }: Reading): number {
  const kept = Math.exp(-state.charged / (2 * Math.max(limit, overlap)));
  state.returned = state.returned * kept + remaining - state.shown + state.charged;
  state.overMs = state.overMs * kept + arrival.nowMs - state.atMs;
  return Math.max(0, state.returned - 1 - overlap / 4) / Math.max(1, state.overMs);
}

function bucketModel(refillOf: typeof refillByHeaders): Model<BucketModelState> {
  return {
    left,
    misfit(state, scale, reading, amount) {
      const { request, traffic, nowMs } = reading.arrival;
      const most = left(state, scale, nowMs + traffic.typicalMs);
      return outside(reading, left(state, scale, request.sentMs) - amount, most - amount);
    },
    readyMs({ level, atMs, refillPerMs, overMs }, _scale, needed, traffic) {
      const readyMs = refillPerMs > 0 ? atMs - leadMs(traffic) + (needed - level) / refillPerMs : NEVER;
      if (needed <= level) return Math.min(atMs, readyMs);
      // What has been measured over a short time says little of a long wait.
      const lookMs = Math.max(atMs, traffic.lastSentMs) + Math.max(overMs, 2 * traffic.typicalMs);
      return overMs > 0 ? Math.min(readyMs, lookMs) : readyMs;
    },
    charge(state, scale, amount, { nowMs }) {
      // What overflowed from a full bucket is lost.
      state.level = left(state, scale, nowMs) - (nowMs - state.atMs) * state.refillPerMs - amount;
      state.charged += amount;
    },
    correct(state, scale, reading) {
      const { remaining, arrival, overlap } = reading;
      if (!reading.isNewest) return;
      // The count is rounded down. Our own reckoning knows the fraction.
      const level = clamp(left(state, scale, arrival.nowMs), remaining, remaining + (overlap > 0 ? 0 : 0.95));
      const refillPerMs = refillOf(state, scale, reading);
      Object.assign(state, { level, atMs: arrival.nowMs, refillPerMs, shown: remaining, charged: 0 });
    },
  };
}

/** The quota returns evenly, as fast as the headers imply. */
export const statedBucketModel = bucketModel(refillByHeaders);
/** The quota returns about evenly, as fast as it has been seen to. This also fits a window whose old count fades. */
export const measuredBucketModel = bucketModel(refillByCounts);
