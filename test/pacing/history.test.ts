import { expect, test } from 'vitest';
import { record, sentMsOf, totalAt, totalOf } from '../../src/pacing/learned/history.js';
import { seeded } from '../support/random.js';

test('a history stays small, and knows each time to within a small share of its age', () => {
  const random = seeded('history');
  const history = { atMs: [], totals: [] };
  const timesMs: number[] = [];
  for (let nowMs = 0; timesMs.length < 100_000; nowMs += random.chance(0.002) ? 3000 : 5) {
    timesMs.push(nowMs - random() * 20);
    record(history, timesMs.at(-1));
  }
  timesMs.sort((one, other) => one - other);
  expect(history.atMs.length).toBeLessThan(400);
  expect(totalOf(history)).toBe(100_000);
  for (let nth = 1; nth <= timesMs.length; nth += 97) {
    const ageMs = timesMs.at(-1) - timesMs[nth - 1];
    expect(Math.abs(sentMsOf(history, nth) - timesMs[nth - 1])).toBeLessThanOrEqual(ageMs * 0.1 + 1);
    expect(totalAt(history, sentMsOf(history, nth))).toBe(nth);
  }
});
