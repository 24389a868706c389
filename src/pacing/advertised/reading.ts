import type { Quota } from '../../signals/signals.js';
import { clamp, NEVER, SECOND_MS } from '../ask.js';
import type { History } from '../history.js';
import type { SentRequest, Traffic } from '../traffic.js';
import type { Interval } from './edge.js';

/** Bounds on how far the server's clock is ahead of ours. Each tick of its `Date` header tightens them. */
export interface ClockOffset {
  leastMs: number;
  mostMs: number;
}

/** A reply, as the counters see it. */
export interface Arrival {
  readonly request: SentRequest;
  readonly traffic: Traffic;
  readonly history: History;
  /** Absent if the reply has no `Date`. */
  readonly offset: ClockOffset | undefined;
  readonly refused: boolean;
  readonly retryAfterMs: number | null;
  readonly nowMs: number;
}

/** What one reply says of one counter, in our own time and the server's units. The interval holds the reset. */
export interface Reading extends Interval {
  readonly arrival: Arrival;
  readonly quota: Quota;
  readonly remaining: number;
  /** What its own request took. */
  readonly amount: number;
  /** What the requests that were out at the same time may have added to the count, or not. */
  readonly overlap: number;
  /** No reply to a later request has come before it. */
  readonly isNewest: boolean;
  readonly isStale?: boolean;
}

export function narrowOffset(offset: ClockOffset, dateMs: number, sentMs: number, nowMs: number): void {
  const leastMs = dateMs - nowMs;
  const mostMs = dateMs + SECOND_MS - sentMs;
  offset.leastMs = clamp(offset.leastMs, leastMs, mostMs);
  offset.mostMs = clamp(offset.mostMs, leastMs, mostMs);
}

/** When the reset falls, if it was rounded up, as nearly all are. */
export function resetInterval(quota: Quota, arrival: Arrival): Interval {
  const { request, offset, nowMs, retryAfterMs } = arrival;
  const { resetMs, resetAtMs, resetStepMs } = quota;
  const after = (ms: number, stepMs: number): Interval => ({
    earliestMs: request.sentMs + Math.max(0, ms - stepMs),
    latestMs: nowMs + ms,
  });
  if (resetMs === null) {
    const isTold = arrival.refused && quota.remaining === 0 && retryAfterMs;
    return isTold ? after(retryAfterMs, SECOND_MS) : { earliestMs: request.sentMs, latestMs: NEVER };
  }
  if (resetAtMs === null) return after(resetMs, resetStepMs);
  const latestMs = offset ? resetAtMs - offset.leastMs : nowMs + resetMs;
  const earliestMs = (offset ? resetAtMs - offset.mostMs : nowMs + resetMs) - resetStepMs;
  return { earliestMs: Math.max(request.sentMs, earliestMs), latestMs };
}

/** Against a `Date` header, a whole window looks up to a second longer than it is. */
export function windowShownBy({ windowMs, resetMs, resetAtMs, resetStepMs }: Quota): number {
  if (windowMs !== null || resetMs === null || resetAtMs === null) return windowMs ?? resetMs ?? 0;
  return Math.max(1, Math.floor((resetMs - (resetStepMs === SECOND_MS ? 1 : 0)) / SECOND_MS)) * SECOND_MS;
}
