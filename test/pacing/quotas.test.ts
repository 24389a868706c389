import { describe, expect, test } from 'vitest';
import { numberedRows, reusableDisk, simulate } from '../support/simulated-run.js';
import { lastMs, recording, windows } from './support.js';

const isSearch = ({ path }) => path.startsWith('/search');
const rowsOf = (count: number, url: (number: number) => string) =>
  numberedRows(count, (number) => ({ url: url(number) }));
const searchesFirst = (searches: number, items: number) => [
  ...rowsOf(searches, (n) => `/search?q=${n}`),
  ...numberedRows(items),
];

describe('one host has separate quotas for', () => {
  const slowSearch = (request) =>
    isSearch(request) ? { limit: 10, windowMs: 60_000 } : { limit: 100, windowMs: 2000 };
  const resourceOf = (request) => (isSearch(request) ? 'search' : 'core');

  test.each([
    [
      'resources that it names',
      (request) => ({ ...slowSearch(request), headers: { 'x-ratelimit-resource': resourceOf(request) } }),
    ],
    ['routes with different limits', slowSearch],
  ])('%s', async (_name, quotaOf) => {
    const { server, visits, refusals } = recording(
      windows((request) => ({ name: resourceOf(request), ...quotaOf(request) })),
    );
    await simulate({ rows: searchesFirst(35, 950), server });
    expect(refusals()).toBe(0);
    expect(lastMs(visits, '/items')).toBeLessThan(18_500);
    expect(lastMs(visits, '/search')).toBeLessThan(181_500);
  });

  test.each([
    ['routes with equal limits', (number) => ({ url: `/${number % 2 ? 'search' : 'items'}/${number}` }), {}],
    ['credentials', (number) => ({ url: `/items/${number}`, credential: String(number % 2) }), {}],
  ])('%s', async (_name, rowOf) => {
    const parity = ({ path }) => String(Number(path.split('/').pop()) % 2);
    const { server, visits, refusals } = recording(
      windows((request) => ({ name: parity(request), limit: 50, windowMs: 3000 })),
    );
    await simulate({ rows: numberedRows(950, rowOf), server });
    expect(refusals()).toBe(0);
    expect(lastMs(visits)).toBeLessThan(27_500);
  });
});

test('routes that share a counter share its quota', async () => {
  const { server, visits, refusals } = recording(windows(() => ({ limit: 50, windowMs: 3000 })));
  await simulate({ rows: rowsOf(480, (number) => `/${['search', 'items', 'users'][number % 3]}/${number}`), server });
  expect(refusals()).toBe(0);
  expect(lastMs(visits)).toBeLessThan(27_500);
});

describe('50,000 paused rows hold up no', () => {
  const spent = { 'x-ratelimit-limit': 30, 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': 86_000 };

  test('other host', async () => {
    const { server, visits } = recording(({ origin }) =>
      origin.includes('spent') ? { status: 429, headers: { 'retry-after': 86_000 } } : {},
    );
    const { counts } = await simulate({
      rows: [...rowsOf(50_000, (n) => `https://spent.test/${n}`), ...numberedRows(500)],
      server,
    });
    expect(counts).toMatchObject({ ok: 500, pending: 50_000 });
    expect(lastMs(visits)).toBeLessThan(1200);
  });

  test('other resource', async () => {
    const roomy = {
      ...spent,
      'x-ratelimit-limit': 5000,
      'x-ratelimit-remaining': 4000,
      'x-ratelimit-resource': 'core',
    };
    const { server, visits } = recording((request) =>
      isSearch(request) ? { status: 403, headers: { ...spent, 'x-ratelimit-resource': 'search' } } : { headers: roomy },
    );
    const { counts } = await simulate({ rows: searchesFirst(50_000, 500), server });
    expect(counts).toMatchObject({ ok: 500, pending: 50_000 });
    expect(lastMs(visits)).toBeLessThan(1200);
  });
});

test("a server's wait outlives the run, unless --retry-now", async () => {
  const disk = reusableDisk();
  const refusing = recording(() => ({ status: 429, headers: { 'retry-after': 7200 } }));
  await simulate({ rows: numberedRows(20), server: refusing.server, disk });
  const { server, visits } = recording();
  await simulate({ rows: numberedRows(20), server, disk });
  expect(visits).toEqual([]);
  const { counts } = await simulate({ rows: numberedRows(20), server, disk, flags: { retryNow: true } });
  expect(counts.ok).toBe(20);
});

describe('a stray refusal costs little more than its own wait', () => {
  test.each([
    ['as the second request of a slow batch', 8, 2, { 'retry-after': 1 }, { qps: '0.9', concurrency: '1' }, 2500],
    ['at the start', 3000, 3, { 'retry-after-ms': 20 }, {}, 700],
    ['with no hint', 3000, 20, {}, {}, 700],
    ['in full flow', 3000, 1500, { 'retry-after': 1 }, {}, 1100],
    ['one at a time', 500, 30, { 'retry-after': 1 }, { concurrency: '1' }, 2500],
  ])('%s', async (_name, count, nth, headers, flags, mostLostMs) => {
    let seen = 0;
    const { server } = recording(() => (++seen === nth ? { status: 429, headers } : {}));
    const healthy = await simulate({ rows: numberedRows(count), server: recording().server, flags });
    const { elapsedMs } = await simulate({ rows: numberedRows(count), server, flags });
    expect(elapsedMs - healthy.elapsedMs).toBeLessThan(mostLostMs);
  });
});
