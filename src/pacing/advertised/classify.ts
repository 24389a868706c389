import { clamp, NEVER } from '../step.js';
import { inFlight } from '../traffic.js';
import { refillPerMs } from './bucket.js';
import { EDGE_TOLERANCE_MS, earliestEndMs, latestEndMs, narrow, newEdge, turnOver } from './edge.js';
import { amountOf, type Meter } from './meter.js';
import type { Reading } from './reading.js';
import { leftByLog, logSliceMs, logWindowMs } from './sliding.js';

/** No header says how a quota comes back. This works it out from how the counter and the reset move. */

/** A fixed window gives back everything. Other programs may be quick to take some, so over half counts. */
const WHOLE_RETURN_SHARE = 0.6;
/** The log is as good as right if it is this close, beside the requests that were in flight. */
const LOG_TOLERANCE_SHARE = 0.05;
/** A refill is sure once its bounds are this close. */
const SURE_RATIO = 1.3;
/** A reset that proves early is put off by this, doubling, up to the second that rounding down can hide. */
const FIRST_LATENESS_MS = 50;
const MOST_LATENESS_MS = 1000;
/** In a smaller sliding window, one request leaving can move the reset as far. */
const LEAST_LIMIT_TO_SEE_FADING = 12;
/** In a window this short, whole seconds hide that sign, and only refusals show that the log is wrong. */
const LONGEST_UNSEEN_FADE_MS = 2000;

/** How a reading differs from the one before it. */
export interface Change {
  /** The server gave something back. */
  readonly rose: boolean;
  /** How much, and how much had been spent before, if requests were counted in the order that they were sent. */
  readonly returned: number;
  readonly wasUsed: number;
}

/** A bucket's reset grows as it empties. No window's does. */
function resetGrewWithUse(meter: Meter, reading: Reading, isEarly: boolean, isWhole: boolean): boolean {
  const { resetMs, resetAtMs } = reading.quota;
  // Against a `Date` header, the same instant looks up to a second further off.
  const noiseMs = resetAtMs === null ? EDGE_TOLERANCE_MS : 1000;
  const grew = resetMs !== null && meter.longestResetMs > 0 && resetMs > meter.longestResetMs + noiseMs;
  return grew && !reading.refused && reading.remaining < meter.last.remaining && (isEarly || !isWhole);
}

/** A request puts a bucket's reset off by the time that it takes to come back. This one did not. */
function resetStoodStill(meter: Meter, { quota, flight, earliestMs, refused }: Reading): boolean {
  if (!meter.fillsByReset || quota.refills || quota.resetMs === null || refused) return false;
  const putOffMs = (quota.resetMs * flight[meter.measure]) / Math.max(1, meter.limit - meter.last.remaining);
  return putOffMs > 3000 && earliestMs < meter.edge.latestMs && meter.edge.latestMs < NEVER / 2;
}

/** A new window has begun, and the counter is as low as before. */
function resetJumpedAlone({ last, limit, longestResetMs }: Meter, { quota, remaining, flight }: Reading): boolean {
  if (quota.resetMs === null || last.resetMs === null || quota.refills || limit < LEAST_LIMIT_TO_SEE_FADING)
    return false;
  const jumped = quota.resetMs - last.resetMs > Math.max(longestResetMs / 2, quota.resetAtMs === null ? 0 : 1000);
  return jumped && Math.max(remaining, last.remaining) < limit / 4 && flight.sentMs - last.sentMs < quota.resetMs / 2;
}

function isWaitShorterThanReset({ refused, remaining, retryAfterMs, earliestMs, nowMs }: Reading): boolean {
  return refused && remaining === 0 && Boolean(retryAfterMs) && nowMs + (retryAfterMs ?? 0) + 1000 < earliestMs;
}

/**
 * Sets what others have spent, which is the counter's shortfall from our own log. Returns false if that cannot be the
 * story: more is back than the log allows, or much less than it promised.
 */
function reconcileLog(meter: Meter, reading: Reading): boolean {
  const { flight, traffic, remaining, nowMs } = reading;
  const unsure = (flight.beside[meter.measure] + inFlight(traffic, meter.measure)) * meter.scale;
  const most = leftByLog(meter, nowMs + traffic.typicalMs + logSliceMs(meter)) - remaining;
  const least = leftByLog(meter, flight.sentMs) - remaining - (reading.refused ? 0 : unsure);
  const rise = least - meter.foreign;
  // Requests that left later may be in the log already, and not in the counter.
  const later = (traffic.sent[meter.measure] - flight.through[meter.measure]) * meter.scale;
  meter.foreign = Math.max(0, rise > 0 ? most : Math.min(most + later, meter.foreign));
  const tolerance = meter.limit * LOG_TOLERANCE_SHARE;
  return most >= -tolerance - unsure && (meter.kind !== 'sliding' || rise <= tolerance + 1);
}

/** Of the two gradual kinds, a sliding window is believed for as long as our own log explains the counter. */
function followGradual(meter: Meter, reading: Reading): void {
  const windowMs = logWindowMs(meter);
  const mayBeLog = !meter.fillsByReset && !meter.fades;
  const hasFailed = reading.refused && meter.kind === 'sliding' && windowMs <= LONGEST_UNSEEN_FADE_MS;
  if (hasFailed) meter.logFailures += 1;
  if (mayBeLog && (!reconcileLog(meter, reading) || (hasFailed && meter.logFailures > 1)))
    meter.logDoubtedUntilMs = reading.nowMs + windowMs * 4 ** Math.min(meter.logFailures, 8);
  const slides = mayBeLog && windowMs > 0 && reading.nowMs > meter.logDoubtedUntilMs;
  meter.kind = slides ? 'sliding' : 'bucket';
  const { earliestMs, latestMs, nowMs } = reading;
  meter.edge = newEdge(
    meter.fades ? { earliestMs: nowMs, latestMs: NEVER } : { earliestMs, latestMs },
    meter.edge.statedPeriodMs,
    nowMs,
  );
}

/** A bucket that lacks `used` and is full in `resetMs` refills at their ratio. The counter is rounded down. */
function followRefill(meter: Meter, reading: Reading): void {
  const { quota, remaining, flight, nowMs } = reading;
  const statedPerMs = quota.refillPerMs ?? (quota.windowMs === null ? 0 : meter.limit / quota.windowMs);
  if (quota.refillPerMs !== null || quota.resetMs === null || quota.limit === null) {
    meter.refillPerMs = statedPerMs;
    meter.isRefillSure = statedPerMs > 0;
    return;
  }
  const used = meter.limit - remaining;
  const roundedTo = remaining % 1000 === 0 && meter.measure === 'tokens' && used >= 1000 ? 1000 : 1;
  const longestMs = Math.min(quota.resetMs, reading.latestMs - flight.sentMs);
  const leastPerMs = Math.max(Math.min(1, used), used - roundedTo) / Math.max(1, longestMs);
  const shortestMs = quota.resetAtMs === null ? quota.resetMs - quota.resetStepMs : reading.earliestMs - nowMs;
  const mostPerMs = shortestMs > 0 ? (used + roundedTo - 1) / shortestMs : NEVER;
  if (used <= 0) return;
  meter.refillPerMs = clamp(meter.refillPerMs || statedPerMs, leastPerMs, mostPerMs);
  meter.isRefillSure ||= statedPerMs > 0 || mostPerMs < meter.refillPerMs * SURE_RATIO;
}

/** The request was refused after the edge, by a window that had not ended. */
function allowForLateEdge(meter: Meter, { quota }: Reading): void {
  const roundsDown = quota.resetMs === 0 || (quota.resetMs === null && meter.last.resetMs !== null);
  meter.lateMs = roundsDown ? MOST_LATENESS_MS : clamp(meter.lateMs * 2, FIRST_LATENESS_MS, MOST_LATENESS_MS);
}

/** Brings the meter's kind and edge up to date. Returns whether a new window has begun. */
export function classify(meter: Meter, reading: Reading, { rose, returned, wasUsed }: Change): boolean {
  const { edge } = meter;
  const { nowMs, refused } = reading;
  const isEarly = nowMs < earliestEndMs(edge) - EDGE_TOLERANCE_MS;
  const moved = reading.earliestMs > latestEndMs(edge) + EDGE_TOLERANCE_MS && reading.quota.resetMs !== null;

  const isWhole = returned > wasUsed * WHOLE_RETURN_SHARE;
  if (resetStoodStill(meter, reading))
    Object.assign(meter, { kind: 'window', fillsByReset: false, refillPerMs: 0, isRefillSure: false });
  if (resetJumpedAlone(meter, reading) && (!refused || isWaitShorterThanReset(reading)))
    Object.assign(meter, { fades: true, fillsByReset: false, refillPerMs: 0, roseMs: nowMs });
  else if (!meter.fades && (resetGrewWithUse(meter, reading, isEarly, isWhole) || isWaitShorterThanReset(reading)))
    meter.fillsByReset = true;

  // Much more at once than either gradual kind would give.
  const expired = leftByLog(meter, nowMs + logSliceMs(meter)) - leftByLog(meter, meter.last.sentMs);
  const refilled = refillPerMs(meter) * (nowMs - meter.last.sentMs);
  const unsure = (reading.flight.beside[meter.measure] * meter.scale + amountOf(meter, reading.flight)) * 2;
  const jumped = isWhole && returned > 2 * (meter.kind === 'sliding' ? expired : refilled) + unsure;
  const mayBeWindow = !meter.fillsByReset && !meter.fades && (meter.kind === 'window' || jumped);
  const seen = { earliestMs: reading.earliestMs, latestMs: Math.min(NEVER, reading.latestMs + meter.lateMs) };

  if (mayBeWindow && !rose && (!moved || refused)) {
    if (refused && meter.pastEdge > 0 && !moved) allowForLateEdge(meter, reading);
    const toldMs = reading.remaining === 0 && reading.retryAfterMs && refused ? nowMs + reading.retryAfterMs : NEVER;
    narrow(edge, {
      ...seen,
      latestMs: clamp(toldMs, seen.earliestMs, Math.min(NEVER, reading.latestMs + meter.lateMs)),
    });
    return false;
  }
  if (mayBeWindow && !isEarly && (isWhole || (moved && meter.edgesSeen > 1 && !meter.isExact))) {
    if (meter.kind === 'window') turnOver(edge, seen, nowMs);
    else meter.edge = newEdge(seen, edge.statedPeriodMs, nowMs);
    meter.kind = 'window';
    meter.edgesSeen += 1;
    return true;
  }
  followGradual(meter, reading);
  if (meter.fillsByReset) followRefill(meter, reading);
  return false;
}

export function classifyFirst(meter: Meter, reading: Reading): void {
  if (!reading.quota.refills && !isWaitShorterThanReset(reading)) return;
  meter.fillsByReset = true;
  meter.kind = 'bucket';
  followRefill(meter, reading);
}
