import { CLOCK_GRAIN_MS, NEVER, SECOND_MS } from '../ask.js';
import { leftAt, type Modelled, misfit } from './models.js';
import type { Reading } from './reading.js';

/** What a counter has shown of its honesty. One that is not believed is obeyed all the same, but under the guard. */
export interface Trust {
  /** The first reply or, until the reset has kept time, the first since the count last rose. */
  first: { resetMs: number | null; remaining: number; number: number; sentMs: number; nowMs: number };
  /** The newest count, when it last changed, and how many replies in a row have shown it where it should have moved. */
  still: { remaining: number; sinceMs: number; replies: number };
  /** When the first request left, or the last that saw the count rise to full. Long ago if it last rose only part way. */
  fullMs: number;
  /** It has fallen with our requests, and has not stood still since. */
  hasFallen: boolean;
  hasRisen: boolean;
  /** Its reset is an instant, has a unit, or has been seen to run down with the clock. */
  keepsTime: boolean;
  /** It has stood still before, so a count that has not moved is behind. */
  isStale: boolean;
  /** It is ignored until it falls. */
  isStuck: boolean;
}

type Trusted = Modelled & { readonly trust: Trust };

/** Nodes that take turns show one count for a few replies. After more, the count is stale or stuck. */
const MOST_STILL_REPLIES = 3;
/** A counter that has moved before may be one that is brought up to date only this often. */
const LONGEST_STALE_MS = 3000;
/** A reset that falls by one each millisecond for this long counts milliseconds. */
const TELLING_MS = 100;

function firstOf({ quota: { resetMs }, remaining, arrival: { request, nowMs } }: Reading): Trust['first'] {
  return { resetMs, remaining, number: request.number, sentMs: request.sentMs, nowMs };
}

export function newTrust(reading: Reading): Trust {
  const { quota, remaining, amount, arrival } = reading;
  const { resetMs, resetAtMs, windowMs, refills, refillPerMs, limit } = quota;
  const isClear = resetAtMs !== null || refills || (resetMs ?? 0) <= (windowMs ?? -1);
  return {
    first: firstOf(reading),
    still: { remaining, sinceMs: arrival.nowMs, replies: 0 },
    fullMs: arrival.request.sentMs,
    hasFallen: limit !== null && limit - remaining === amount,
    hasRisen: false,
    keepsTime: isClear && (resetMs ?? windowMs ?? refillPerMs) !== null,
    isStale: false,
    isStuck: false,
  };
}

/** It is known that the quota comes back, and about when. */
export const returns = ({ keepsTime, hasRisen, first }: Trust): boolean =>
  keepsTime || (hasRisen && first.resetMs === null);

export const isBelieved = (trust: Trust): boolean => trust.hasFallen && returns(trust);

/** The reset has run down with the clock. Or, as a bucket's does not, less has come back than milliseconds would give. */
export function hasKeptTime({ trust: { first }, limit }: Trusted, reading: Reading): boolean {
  const { quota, remaining, amount, arrival } = reading;
  const { resetMs, resetStepMs } = quota;
  const [leastMs, mostMs] = [arrival.request.sentMs - first.nowMs - CLOCK_GRAIN_MS, arrival.nowMs - first.sentMs];
  if (resetMs === null || first.resetMs === null || remaining === first.remaining || leastMs <= 0) return false;
  const fallMs = first.resetMs - resetMs;
  if (fallMs > leastMs - resetStepMs && fallMs < mostMs + resetStepMs + CLOCK_GRAIN_MS) return true;
  const used = limit - remaining || 1;
  const returned = remaining - first.remaining + (arrival.traffic.sent.requests - first.number) * amount;
  return (
    amount > 0 && leastMs > (3 * resetMs) / used / SECOND_MS && (returned * (resetMs - resetStepMs)) / used <= mostMs
  );
}

/** Takes in the reply to the latest-sent request so far. */
export function weigh(counter: Trusted, reading: Reading): void {
  const { trust } = counter;
  const { still } = trust;
  const { remaining, amount, overlap, arrival } = reading;
  trust.keepsTime ||= hasKeptTime(counter, reading);
  const fullMs = remaining + amount >= counter.limit ? arrival.request.sentMs : -NEVER;
  if (remaining > still.remaining + overlap)
    Object.assign(trust, { hasRisen: true, fullMs }, trust.keepsTime || { first: firstOf(reading) });
  if (remaining < still.remaining && !arrival.refused) Object.assign(trust, { hasFallen: true, isStuck: false });
  if (remaining !== still.remaining) trust.still = { remaining, sinceMs: arrival.nowMs, replies: 0 };
  if (remaining !== still.remaining || arrival.refused) return;
  const off = misfit(counter, reading);
  still.replies = Math.max(0, still.replies + (off === 0 ? -1 / 2 : 1));
  const hasStood = still.replies > MOST_STILL_REPLIES;
  if (off > 0 || (off < 0 && hasStood)) trust.hasFallen = false;
  // Under a small limit, the few replies that nodes may show alike are much of the window.
  trust.isStale ||= off > 0 && (hasStood || counter.limit > 3 * MOST_STILL_REPLIES);
}

/** A count that should have moved and has not is then too old to correct ours by. */
export const isDoubted = ({ still, isStale }: Trust): boolean => isStale || still.replies > MOST_STILL_REPLIES;

/** Whether a reply shows that the counter does not count. That takes a trial, unless it has stood for a whole limit. */
export function isStuck(counter: Trusted, reading: Reading, isTrial: boolean): boolean {
  const { still, first, hasFallen } = counter.trust;
  const { remaining, amount, arrival } = reading;
  if (arrival.refused || remaining !== still.remaining || counter.trust.isStuck) return false;
  const hasMoved = still.sinceMs > first.nowMs;
  if (!isTrial && (hasMoved || still.replies <= counter.limit)) return false;
  if (!hasMoved && !hasFallen && arrival.request.number - first.number >= counter.limit) return true;
  if (leftAt(counter, arrival.nowMs) >= amount && misfit(counter, reading) === 0) return false;
  const hasStood = still.replies > MOST_STILL_REPLIES;
  return hasMoved ? hasStood && arrival.nowMs > still.sinceMs + LONGEST_STALE_MS : hasStood || remaining === 0;
}

/** A bare number that is far too long for the stated window, a named wait or the refill, or falls by one each millisecond. */
export function countsMilliseconds({ models, trust, limit }: Trusted, { quota, arrival }: Reading): boolean {
  const { first, keepsTime, hasRisen } = trust;
  if (quota.resetMs === null || quota.resetAtMs !== null || keepsTime || trust.isStuck) return false;
  if (quota.resetMs > 2 * (quota.windowMs ?? NEVER)) return true;
  if (quota.resetMs / limit > 100 * (arrival.retryAfterMs || NEVER)) return true;
  // A stale count and several nodes look like a refill too, but they never rise, and seldom by just that factor.
  const factor = models.drift.refillPerMs / (models.bucket.refillPerMs || NEVER) / SECOND_MS;
  const isMeasured =
    trust.still.sinceMs > first.nowMs && models.drift.overMs > 2 * TELLING_MS && quota.resetMs > 5 * SECOND_MS;
  if (isMeasured && quota.resetStepMs === SECOND_MS && factor > 1 / 4 && (hasRisen || factor < 2)) return true;
  const fall = ((first.resetMs ?? 0) - quota.resetMs) / SECOND_MS;
  const leastMs = arrival.request.sentMs - first.nowMs - CLOCK_GRAIN_MS;
  return leastMs >= TELLING_MS && fall >= leastMs && fall <= arrival.nowMs - first.sentMs + CLOCK_GRAIN_MS;
}
