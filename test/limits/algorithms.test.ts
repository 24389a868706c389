import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { fixedWindow } from '../../src/limits/fixed-window.js';
import { EXACT_ENTRIES, slidingWindow } from '../../src/limits/sliding-window.js';
import { tokenBucket } from '../../src/limits/token-bucket.js';

const SEEDED = { seed: 1, numRuns: 150 };
const limits = fc.record({ count: fc.integer({ min: 4, max: 30 }), windowMs: fc.integer({ min: 10, max: 5000 }) });
const starts = fc.constantFrom(0, 0.123, 1_800_000_000_000);
const steps = fc.array(
  fc.record({
    gap: fc.constantFrom(0, 0, 0, 0.01, 0.07, 0.3, 1, 2),
    cost: fc.constantFrom(0, 0.1, 0.5, 1, 1, 1, 3, 4),
  }),
  { minLength: 20, maxLength: 80 },
);

/** A caller that waits as long as it is told to, then spends. `look` sees the state before each wait. */
function obey(algorithm, limit, startMs, script, look = (_state, _cost, _nowMs, _spent) => {}) {
  const state = algorithm.start();
  const spent = [];
  let nowMs = startMs;
  for (const { gap, cost } of script) {
    nowMs += Math.round(gap * limit.windowMs);
    look(state, cost, nowMs, spent);
    nowMs += algorithm.waitMs(limit, state, cost, nowMs);
    const delayMs = algorithm.waitMs(limit, state, limit.burst ?? limit.count, nowMs);
    algorithm.spend(limit, state, cost, nowMs);
    spent.push({ atMs: nowMs, cost, delayMs });
  }
  return { state, spent, nowMs };
}

const costOf = (spends) => spends.reduce((sum, { cost }) => sum + cost, 0);
const repeat = (times, cost) => Array.from({ length: times }, () => ({ gap: 0, cost }));
const forAnyUse = (check) => fc.assert(fc.property(limits, starts, steps, check), SEEDED);

describe.each(Object.entries({ fixedWindow, slidingWindow, tokenBucket }))('%s', (_name, algorithm) => {
  const threePerSecond = { count: 3, windowMs: 1000 };

  it('refuses a cost just before the promised instant, and admits it then', () => {
    forAnyUse((limit, startMs, script) => {
      obey(algorithm, limit, startMs, script, (state, cost, nowMs) => {
        const waitMs = algorithm.waitMs(limit, state, cost, nowMs);
        expect(algorithm.waitMs(limit, state, cost, nowMs + waitMs)).toBe(0);
        if (waitMs > 0) expect(algorithm.waitMs(limit, state, cost, nowMs + waitMs - 0.01)).toBeGreaterThan(0);
      });
    });
  });

  it('has room for what remains and no more, and for everything after the reset', () => {
    forAnyUse((limit, startMs, script) => {
      obey(algorithm, limit, startMs, script, (state, _cost, nowMs) => {
        const remaining = algorithm.remaining(limit, state, nowMs);
        expect(algorithm.waitMs(limit, state, remaining, nowMs)).toBeLessThan(0.001);
        expect(algorithm.waitMs(limit, state, remaining + 0.01, nowMs)).toBeGreaterThan(0);
        const resetAtMs = nowMs + algorithm.waitMs(limit, state, limit.burst ?? limit.count, nowMs);
        expect(algorithm.remaining(limit, state, resetAtMs)).toBeCloseTo(limit.count, 2);
      });
    });
  });

  it('keeps a state that survives JSON, and that questions leave alone', () => {
    forAnyUse((limit, startMs, script) => {
      const { state, nowMs } = obey(algorithm, limit, startMs, script);
      const copy = JSON.parse(JSON.stringify(state));
      algorithm.waitMs(limit, state, 1, nowMs + 1e6);
      algorithm.remaining(limit, state, nowMs + 1e6);
      algorithm.waitMs(limit, state, limit.burst ?? limit.count, nowMs + 1e6);
      expect(state).toStrictEqual(copy);
    });
  });

  it('fits thirty costs of 0.1 in a limit of 3, and not one more', () => {
    expect(obey(algorithm, threePerSecond, 0, repeat(30, 0.1)).nowMs).toBe(0);
    expect(obey(algorithm, threePerSecond, 0, repeat(31, 0.1)).nowMs).toBeGreaterThan(0);
  });

  it('says that a cost over the limit never fits', () => {
    expect(algorithm.waitMs(threePerSecond, algorithm.start(), 4, 0)).toBe(Number.POSITIVE_INFINITY);
  });

  it('frees nothing when the clock steps back', () => {
    const { state } = obey(algorithm, threePerSecond, 5000, repeat(2, 1));
    algorithm.spend(threePerSecond, state, 1, 1000);
    expect(algorithm.remaining(threePerSecond, state, 5000)).toBe(0);
  });
});

describe('the sliding window', () => {
  it('agrees with a plain sum over the last window', () => {
    forAnyUse((limit, startMs, script) => {
      obey(slidingWindow, limit, startMs, script, (state, _cost, nowMs, spent) => {
        const used = costOf(spent.filter(({ atMs }) => atMs + limit.windowMs > nowMs + 1e-6));
        expect(used).toBeLessThanOrEqual(limit.count + 1e-6);
        expect(slidingWindow.remaining(limit, state, nowMs)).toBeCloseTo(limit.count - used, 6);
      });
    });
  });

  it('keeps a short log under a large limit, never exceeds it, and is late by a thousandth at most', () => {
    const limit = { count: 20_000, windowMs: 60_000 };
    const state = slidingWindow.start();
    const times = [];
    let longestLog = 0;
    for (let nowMs = 0; times.length < 100_000; nowMs += 1) {
      nowMs += slidingWindow.waitMs(limit, state, 1, nowMs);
      slidingWindow.spend(limit, state, 1, nowMs);
      times.push(nowMs);
      longestLog = Math.max(longestLog, state.endsMs.length);
    }
    const spansMs = times.slice(limit.count).map((atMs, index) => atMs - times[index]);
    expect(spansMs.filter((spanMs) => spanMs < 60_000 || spanMs > 60_060)).toEqual([]);
    expect(longestLog).toBeLessThanOrEqual(2.5 * EXACT_ENTRIES + 2);
  });
});

describe('the token bucket', () => {
  it('admits no more than its burst plus the refill, over any stretch', () => {
    forAnyUse((rate, startMs, script) => {
      const { spent } = obey(tokenBucket, { ...rate, burst: 4 }, startMs, script);
      const excesses = spent.flatMap((first, from) =>
        spent.slice(from).map((last, more) => {
          const refill = ((last.atMs - first.atMs) * rate.count) / rate.windowMs;
          return costOf(spent.slice(from, from + more + 1)) - refill;
        }),
      );
      expect(Math.max(...excesses)).toBeLessThan(4.01);
    });
  });

  it('spaces requests evenly with a burst of 1, at a fractional rate too', () => {
    const { spent } = obey(tokenBucket, { count: 0.5, windowMs: 1000, burst: 1 }, 0, repeat(4, 1));
    expect(spent.map(({ atMs }) => atMs)).toEqual([0, 2000, 4000, 6000]);
  });
});

describe('a token bucket whose reset is the delay, as in a leaky queue', () => {
  it('lets each cost out only once the one before has had its share of the window', () => {
    forAnyUse((limit, startMs, script) => {
      const { spent } = obey(tokenBucket, limit, startMs, script);
      for (const [index, next] of spent.slice(1).entries()) {
        const { atMs, delayMs, cost } = spent[index];
        const shareMs = (cost * limit.windowMs) / limit.count;
        expect(next.atMs + next.delayMs - atMs - delayMs).toBeGreaterThan(shareMs - 0.01);
      }
    });
  });
});
