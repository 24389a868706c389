import { type LimitState, retryAfterSeconds } from './dialects.js';
import type { LimiterReading } from './limiter.js';
import type { SandboxAnswer } from './options.js';
import { describeRate } from './policy.js';

/** The limit that refuses for longest comes first, or else the one with the least left. */
export function tightestFirst(readings: readonly LimiterReading[]): LimiterReading[] {
  return readings.toSorted((a, b) => b.waitMs - a.waitMs || a.remaining - b.remaining || b.moreMs - a.moreMs);
}

/** A reading as it is told to the caller, `elapsedMs` after it was taken. */
export function stateOf(reading: LimiterReading, elapsedMs: number): LimitState {
  const { scope, rate } = reading.counter;
  return {
    ...rate,
    name: `${scope}-${rate.count}-per-${rate.windowMs / 1000}s`,
    remaining: reading.remaining,
    resetMs: Math.max(0, (reading.waitMs || reading.moreMs) - elapsedMs),
    fullMs: Math.max(0, reading.fullMs - elapsedMs),
  };
}

export function tooManyRequests(reading: LimiterReading, cost: number, elapsedMs: number): SandboxAnswer {
  const { scope, rate } = reading.counter;
  return {
    status: 429,
    body: {
      error: 'rate_limit_exceeded',
      message: `Rate limit exceeded: ${describeRate(rate)}.`,
      limit: rate.count,
      windowSeconds: rate.windowMs / 1000,
      scope,
      cost,
      remaining: reading.remaining,
      retryAfterSeconds: retryAfterSeconds(reading.waitMs - elapsedMs),
    },
  };
}

/** `Retry-After` in every dialect: it is what tells a client that a 503 did nothing. */
export const LIMITER_UNAVAILABLE: SandboxAnswer = {
  status: 503,
  headers: { 'Retry-After': '1' },
  body: { error: 'limiter_unavailable', message: 'The counters are out of reach, and this route fails closed.' },
};
