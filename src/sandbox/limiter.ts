import type { Clock } from '../clock.js';
import { type Algorithm, COST_SLACK } from '../limits/algorithm.js';
import { fixedWindow } from '../limits/fixed-window.js';
import { slidingWindow } from '../limits/sliding-window.js';
import { tokenBucket } from '../limits/token-bucket.js';
import type { Rate } from '../text/units.js';
import type { AlgorithmName } from './options.js';
import type { PolicyCounter } from './policy.js';
import { RecentMap } from './recent-map.js';

/** A counter just after a request was charged to it, or refused. */
export interface LimiterReading {
  readonly counter: PolicyCounter;
  /** Until the request would fit. Above 0 on any counter, it was refused. */
  readonly waitMs: number;
  /** How long the request stands in a leaky queue. */
  readonly delayMs: number;
  /** Whole units. */
  readonly remaining: number;
  /** Until `remaining` next rises. */
  readonly moreMs: number;
  /** Until the whole allowance is back. */
  readonly fullMs: number;
}

export interface Limiter {
  /** Spends the cost on every counter, or on none. Rejects if the counters are out of reach. */
  charge(counters: readonly PolicyCounter[], cost: number): Promise<LimiterReading[]>;
  close(): void;
}

const MOST_COUNTER_BYTES = 20e6;
const COUNTER_BYTES = 400;
const EMPTY_LOG_BYTES = 350;
const LOG_ENTRY_BYTES = 24;

function limiterOver<State>(
  algorithm: Algorithm<State>,
  clock: Clock,
  extras: { delayMs?: (rate: Rate, state: State, nowMs: number) => number; bytes?: (state: State) => number } = {},
): Limiter {
  const states = new RecentMap<State>(MOST_COUNTER_BYTES);
  return {
    async charge(counters, cost) {
      const nowMs = clock.nowMs();
      const asked = counters.map((counter) => {
        const state = states.get(counter.id) ?? algorithm.start();
        return { counter, state, waitMs: algorithm.waitMs(counter.rate, state, cost, nowMs) };
      });
      const spends = cost > 0 && asked.every(({ waitMs }) => waitMs === 0);

      return asked.map(({ counter, state, waitMs }) => {
        const { id, rate } = counter;
        let delayMs = 0;
        if (spends) {
          delayMs = extras.delayMs?.(rate, state, nowMs) ?? 0;
          algorithm.spend(rate, state, cost, nowMs);
          states.set(id, state, COUNTER_BYTES + (extras.bytes?.(state) ?? 0));
        }
        const remaining = Math.floor(algorithm.remaining(rate, state, nowMs) + COST_SLACK);
        const moreMs = algorithm.waitMs(rate, state, Math.min(rate.count, remaining + 1), nowMs);
        const fullMs = algorithm.waitMs(rate, state, rate.count, nowMs);
        return { counter, waitMs, delayMs, remaining, moreMs, fullMs };
      });
    },
    close() {},
  };
}

export function memoryLimiter(name: AlgorithmName, clock: Clock): Limiter {
  switch (name) {
    case 'fixed':
      return limiterOver(fixedWindow, clock);
    case 'sliding':
      return limiterOver(slidingWindow, clock, {
        bytes: (state) => EMPTY_LOG_BYTES + state.endsMs.length * LOG_ENTRY_BYTES,
      });
    case 'bucket':
      return limiterOver(tokenBucket, clock);
    case 'leaky':
      // A leaky queue admits what a bucket does, but each request then stands behind those ahead of it.
      return limiterOver(tokenBucket, clock, {
        delayMs: (rate, state, nowMs) => tokenBucket.waitMs(rate, state, rate.count, nowMs),
      });
  }
}
