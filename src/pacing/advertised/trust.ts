import { CLOCK_GRAIN_MS, NEVER, SECOND_MS } from '../ask.js';
import { jitterMs } from '../traffic.js';
import type { Modelled } from './models.js';
import type { Reading } from './reading.js';

/** What a counter has shown of its honesty. One that is not believed is obeyed all the same, but under the guard. */
export interface Trust {
  /** The first reply or, until the reset has kept time, the first since the count last rose. */
  first: { resetMs: number | null; remaining: number; sentMs: number; nowMs: number };
  hasFallen: boolean;
  hasRisen: boolean;
  /** Its reset is an instant, has a unit, or has been seen to run down with the clock. */
  keepsTime: boolean;
  /** So many replies must go as predicted before it is believed again. */
  doubts: number;
}

/** Each surprise doubles the doubts, up to this many replies. */
const MOST_DOUBTS = 16;
/** A reset read as seconds that is off by this factor, or that falls this far in a moment, counts milliseconds. */
const TELLING_FACTOR = 100;

export function newTrust({ quota, remaining, amount, arrival }: Reading): Trust {
  const { resetMs, resetAtMs, windowMs, refills, refillPerMs, limit } = quota;
  const isClear = resetAtMs !== null || refills || (resetMs ?? 0) <= (windowMs ?? -1);
  return {
    first: { resetMs, remaining, sentMs: arrival.request.sentMs, nowMs: arrival.nowMs },
    hasFallen: limit !== null && limit - remaining === amount,
    hasRisen: false,
    keepsTime: isClear && (resetMs ?? windowMs ?? refillPerMs) !== null,
    doubts: 0,
  };
}

/** It is known that the quota comes back, and about when. */
export function returns({ keepsTime, hasRisen, first }: Trust): boolean {
  return keepsTime || (hasRisen && first.resetMs === null);
}

export function isBelieved(trust: Trust): boolean {
  return trust.hasFallen && returns(trust) && trust.doubts === 0;
}

/** Since the first reply, the reset has run down with the clock. A bucket's has also grown with what is used. */
function hasKeptTime({ first }: Trust, limit: number, { quota, remaining, arrival }: Reading): boolean {
  const { resetMs, resetStepMs } = quota;
  // A bucket that is kept at one level shows one reset, whatever its unit.
  if (resetMs === null || first.resetMs === null || remaining === first.remaining) return false;
  return [1, (limit - remaining) / Math.max(1, limit - first.remaining)].some((growth) => {
    const offMs = Math.abs((first.resetMs ?? 0) * growth - (arrival.nowMs - first.nowMs) - resetMs);
    const isTelling = arrival.request.sentMs > first.nowMs + CLOCK_GRAIN_MS * growth;
    return isTelling && offMs <= resetStepMs * Math.max(1, growth) + jitterMs(arrival.traffic);
  });
}

/** `before` is the count of the reply before. A surprise is a count that should have moved, or that is too high. */
export function weigh(trust: Trust, limit: number, reading: Reading, before: number, isSurprise: boolean): void {
  const { remaining, overlap, arrival } = reading;
  trust.hasFallen ||= remaining < before && !arrival.refused;
  trust.keepsTime ||= hasKeptTime(trust, limit, reading);
  if (remaining > before + overlap)
    Object.assign(trust, { hasRisen: true }, trust.keepsTime || { first: newTrust(reading).first });
  trust.doubts = isSurprise ? Math.min(MOST_DOUBTS, 2 * trust.doubts + 1) : Math.max(0, trust.doubts - 1);
}

/** A bare number that outlasts the stated window, falls by one each millisecond, or implies a far too slow refill. */
export function countsMilliseconds(
  { models }: Modelled,
  { first, keepsTime, hasRisen }: Trust,
  { quota, arrival }: Reading,
): boolean {
  if (quota.resetMs === null || quota.resetAtMs !== null || keepsTime) return false;
  if (quota.resetMs > 2 * (quota.windowMs ?? NEVER)) return true;
  // A stale count looks like a refill too, but never rises.
  const { drift, bucket } = models;
  if (hasRisen && drift.overMs > SECOND_MS / 4 && drift.refillPerMs > TELLING_FACTOR * (bucket.refillPerMs || NEVER))
    return true;
  const fall = ((first.resetMs ?? 0) - quota.resetMs) / SECOND_MS;
  const leastMs = arrival.request.sentMs - first.nowMs - CLOCK_GRAIN_MS;
  return leastMs >= TELLING_FACTOR && fall >= leastMs && fall <= arrival.nowMs - first.sentMs + CLOCK_GRAIN_MS;
}
