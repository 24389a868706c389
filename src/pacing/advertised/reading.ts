import type { Quota } from '../../signals/signals.js';
import { clamp, NEVER } from '../step.js';
import type { Flight, Traffic } from '../traffic.js';
import type { Interval } from './edge.js';

/** Bounds on how far the server's clock is ahead of ours. Each tick of its `Date` header tightens them. */
export interface ClockOffset {
  leastMs: number;
  mostMs: number;
}

/** A reply, as the quotas see it. */
export interface Arrival {
  readonly flight: Flight;
  readonly traffic: Traffic;
  readonly offset: ClockOffset;
  readonly refused: boolean;
  readonly retryAfterMs: number | null;
  readonly nowMs: number;
}

/** What one reply says of one quota, in our own time. The interval holds the reset. */
export interface Reading extends Arrival, Interval {
  readonly quota: Quota;
  readonly remaining: number;
}

const DATE_STEP_MS = 1000;

export function newClockOffset(): ClockOffset {
  return { leastMs: -NEVER, mostMs: NEVER };
}

export function readClock(offset: ClockOffset, dateMs: number, sentMs: number, nowMs: number): void {
  const leastMs = dateMs - nowMs;
  const mostMs = dateMs + DATE_STEP_MS - sentMs;
  offset.leastMs = clamp(offset.leastMs, leastMs, mostMs);
  offset.mostMs = clamp(offset.mostMs, leastMs, mostMs);
}

/** Resets are taken to be rounded up. */
function resetInterval(quota: Quota, arrival: Arrival, hasDate: boolean): Interval {
  const { flight, offset, nowMs, retryAfterMs } = arrival;
  const { resetMs, resetAtMs, resetStepMs } = quota;
  const after = (ms: number, stepMs: number): Interval => ({
    earliestMs: flight.sentMs + Math.max(0, ms - stepMs),
    latestMs: nowMs + ms,
  });
  if (resetMs === null) {
    const isTold = arrival.refused && quota.remaining === 0 && retryAfterMs;
    return isTold ? after(retryAfterMs, DATE_STEP_MS) : { earliestMs: flight.sentMs, latestMs: NEVER };
  }
  // Only rounding down gives a reset of 0 to a quota that is in use.
  if (resetAtMs === null) return after(resetMs === 0 && !quota.refills ? resetStepMs : resetMs, resetStepMs);
  const latestMs = hasDate ? resetAtMs - offset.leastMs : nowMs + resetMs;
  const earliestMs = (hasDate ? resetAtMs - offset.mostMs : nowMs + resetMs) - resetStepMs;
  return { earliestMs: Math.max(flight.sentMs, earliestMs), latestMs };
}

export function readingOf(quota: Quota, remaining: number, arrival: Arrival, hasDate: boolean): Reading {
  return { ...arrival, ...resetInterval(quota, arrival, hasDate), quota, remaining };
}
