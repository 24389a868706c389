import { expect, test } from 'vitest';
import { numberedRows, simulate } from '../support/simulated-run.js';
import { recording } from './support.js';

const lastOkMs = (visits) => visits.findLast(({ status }) => status === 200).atMs;

test.each([
  ['a bare 429', { status: 429 }, 1500],
  ['a 503', { status: 503 }, 1500],
  // Each one's first wait holds the quota, since nothing yet shows whose it is.
  ['a wait of a second', { status: 429, headers: { 'retry-after': 1 } }, 13_000],
])('ten rows that always get %s use up their attempts, and slow no others', async (_name, reply, mostMs) => {
  const { server, visits } = recording(({ path }) => (/[27]5$/.test(path) ? reply : {}));
  const { counts, elapsedMs } = await simulate({ rows: numberedRows(500), server });
  expect(counts).toMatchObject({ ok: 490, failed: 10 });
  expect(lastOkMs(visits)).toBeLessThan(mostMs);
  expect(elapsedMs).toBeLessThan(200_000);
});

test.each([1, 2, 3, 6])('a limit that takes every other request fails no row, with seed %i', async (seed) => {
  let count = 0;
  const { server } = recording(() => ({ status: ++count % 2 ? 200 : 429 }));
  const { counts } = await simulate({ rows: numberedRows(100), server, seed, flags: { concurrency: '1' } });
  expect(counts.ok).toBe(100);
});

test.each([
  [429, {}, 21],
  [429, { maxAttempts: '6' }, 20],
  [503, {}, 20],
])('a last row that gets %i for 100 s, with %j, leaves %i ok', async (status, flags, ok) => {
  const { server } = recording(({ path }, nowMs) => (path === '/items/21' && nowMs < 100_000 ? { status } : {}));
  expect((await simulate({ rows: numberedRows(21), server, flags })).counts.ok).toBe(ok);
});

test('a status of 999 is a final answer, and no outage', async () => {
  const { server, visits } = recording(() => ({ status: 999 }));
  const { counts, stops } = await simulate({ rows: numberedRows(100), server });
  expect([counts.failed, visits.length, stops]).toEqual([100, 100, []]);
});

test("a redirect's Retry-After is waited out", async () => {
  const moved = { status: 302, headers: { location: '/there', 'retry-after': 30 } };
  const { server, visits } = recording(({ path }) => (path === '/there' ? {} : moved));
  await simulate({ rows: numberedRows(1), server });
  expect(visits.map(({ atMs }) => Math.round(atMs / 1000))).toEqual([0, 30]);
});
