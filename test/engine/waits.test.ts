import { expect, test } from 'vitest';
import { numberedRows, simulate } from '../support/simulated-run.js';
import { VirtualClock } from '../support/virtual-clock.js';

const HOUR_MS = 3_600_000;

test.each([undefined, '{}'])('--only-between opens when the wall clock jumps into it (body: %s)', async (body) => {
  const clock = new VirtualClock(new Date(2026, 2, 4, 10).getTime());
  clock.after(5000, () => {
    clock.epochMs += 12.5 * HOUR_MS;
  });
  const rows = numberedRows(3, () => ({ body }));
  const { counts, elapsedMs } = await simulate({
    rows,
    server: () => ({}),
    flags: { onlyBetween: '22:00-06:00' },
    clock,
  });
  expect(counts.ok).toBe(3);
  expect(elapsedMs).toBeGreaterThanOrEqual(5000);
  expect(elapsedMs).toBeLessThan(7000);
});
