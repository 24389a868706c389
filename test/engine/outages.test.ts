import { describe, expect, test } from 'vitest';
import { numberedRows, reusableDisk, simulate } from '../support/simulated-run.js';

const numberOf = ({ path }) => Number(path.split('/').pop());
const posts = (count: number) => numberedRows(count, (number) => ({ body: `{"n":${number}}` }));

/** A server that takes 20 ms, and counts the requests that `fails` picks out. */
function failing(fails, reply = { status: 502 }) {
  const server = async (request, clock) => {
    await clock.sleep(20);
    server.sent += 1;
    if (!fails(request, clock.nowMs())) return {};
    server.failed += 1;
    return reply;
  };
  return Object.assign(server, { sent: 0, failed: 0 });
}

describe('an outage', () => {
  test('of five minutes is ridden out with single probes, and fails no row', async () => {
    const server = failing((_, nowMs) => nowMs > 500 && nowMs < 300_000);
    const { counts } = await simulate({ rows: numberedRows(2000), server, flags: { maxAttempts: '2' } });
    expect(counts.ok).toBe(2000);
    expect(server.failed).toBeLessThan(60);
  });

  test('over --max-outage leaves its rows pending, those that met it too, while another host goes on', async () => {
    const server = failing(({ origin }, nowMs) => origin.includes('down') && nowMs > 100);
    const rows = numberedRows(600, (number) => ({ url: `https://${number <= 300 ? 'down' : 'up'}.test/${number}` }));
    const { outcomes, stops, elapsedMs } = await simulate({ rows, server, flags: { maxAttempts: '1' } });
    expect(new Set(outcomes.slice(0, 300))).toEqual(new Set(['ok', 'pending']));
    expect(new Set(outcomes.slice(300))).toEqual(new Set(['ok']));
    expect(stops).toMatchObject([{ reason: 'outage', host: 'https://down.test' }]);
    expect(elapsedMs).toBeGreaterThan(600_000);
    expect(elapsedMs).toBeLessThan(602_000);
  });

  test('is probed with reads while there are any', async () => {
    const rows = numberedRows(400, (number) => (number % 2 ? {} : { body: '{}' }));
    const probes: string[] = [];
    const server = failing(({ method }, nowMs) => {
      if (nowMs > 1000 && nowMs < 60_000) probes.push(method);
      return nowMs > 100 && nowMs < 60_000;
    });
    const { counts } = await simulate({ rows, server, flags: { concurrency: '4' } });
    expect(new Set(probes)).toEqual(new Set(['GET']));
    expect(counts.ok + counts.unknown).toBe(400);
    expect(counts.unknown).toBeLessThan(10);
  });

  test.each([
    ['at the start', 1, 20],
    ['in the middle', 400, 520],
    ['at the end', 981, 1000],
  ])('is not what rows that always fail %s are', async (_, first, last) => {
    const server = failing((request) => numberOf(request) >= first && numberOf(request) <= last, { status: 500 });
    const { counts, stops, elapsedMs } = await simulate({ rows: numberedRows(1000), server });
    expect([counts.failed, counts.ok, stops]).toEqual([last - first + 1, 1000 - (last - first + 1), []]);
    expect(elapsedMs).toBeLessThan(60_000);
  });

  test('is not what bad rows at both ends of the file are', async () => {
    const server = failing((request) => numberOf(request) <= 15 || numberOf(request) > 192, { status: 500 });
    const { counts, stops } = await simulate({ rows: numberedRows(200), server });
    expect([counts.failed, counts.ok, stops]).toEqual([23, 177, []]);
  });

  test.each([
    [3, { status: 502 }],
    [1, 'unsent'],
  ])('is ridden out by a batch of %i groups that meets %j', async (groups, reply) => {
    const server = failing((_, nowMs) => nowMs > 100 && nowMs < 200_000, reply);
    const rows = numberedRows(100, (number) => ({ group: `${number % groups}` }));
    expect((await simulate({ rows, server })).counts.ok).toBe(100);
  });

  test('of the network is ridden out by the last rows too', async () => {
    const server = failing((_, nowMs) => nowMs > 20 * 80 && nowMs < 200_000, 'unsent');
    expect((await simulate({ rows: posts(100), server, flags: { concurrency: '1' } })).counts.ok).toBe(100);
  });

  test('puts few changes in doubt, even when they may be repeated', async () => {
    const server = failing((_, nowMs) => nowMs > 100);
    const { counts } = await simulate({ rows: posts(200), server, flags: { idempotent: true, concurrency: '1' } });
    expect(server.failed).toBeGreaterThan(40);
    expect(counts.unknown).toBeLessThan(25);
  });

  test('is not what the same bad rows are on a resume', async () => {
    const run = {
      rows: numberedRows(1000),
      server: failing((request) => numberOf(request) % 20 === 0),
      disk: reusableDisk(),
    };
    await simulate(run);
    const { counts, stops, standings } = await simulate(run);
    expect([counts.failed, stops, standings()[19].attempts]).toEqual([50, [], 12]);
  });
});

test.each([3, 500])(
  'a host that was never connected to is given up within 30 s, and its %i rows fail',
  async (count) => {
    const server = async (_, clock) => {
      await clock.sleep(10_000);
      return 'unsent' as const;
    };
    const { counts, elapsedMs, stops } = await simulate({ rows: posts(count), server });
    expect([counts.failed, stops]).toEqual([count, []]);
    expect(elapsedMs).toBeLessThanOrEqual(30_000);
  },
);

describe('401s', () => {
  test.each([12, 1000])('from all %i rows leave them pending', async (count) => {
    const server = failing(() => true, { status: 401 });
    const { counts, stops } = await simulate({ rows: posts(count), server });
    expect([counts.pending, stops[0].reason]).toEqual([count, 'unauthorized']);
    expect(server.sent).toBeLessThan(40);
  });

  test('near the end leave the last rows pending', async () => {
    const server = failing((_, nowMs) => nowMs > 20 * 80, { status: 401 });
    const { counts } = await simulate({ rows: numberedRows(100), server, flags: { concurrency: '1' } });
    expect([counts.ok, counts.pending]).toEqual([80, 20]);
  });

  test('from rows that stand together fail only those', async () => {
    const server = failing((request) => numberOf(request) > 100 && numberOf(request) <= 160, { status: 401 });
    const { counts, stops } = await simulate({ rows: numberedRows(1000), server });
    expect([counts.failed, counts.ok, stops, server.sent]).toEqual([60, 940, [], 1000]);
  });
});

test('an empty balance leaves the rows pending', async () => {
  const server = failing((_, nowMs) => nowMs > 100, { status: 429, body: { error: { type: 'insufficient_quota' } } });
  const { counts, stops } = await simulate({ rows: posts(500), server });
  expect([counts.ok + counts.pending, stops[0].reason]).toEqual([500, 'out-of-credit']);
  expect(server.failed).toBeLessThanOrEqual(16);
});

describe.each(['1', '16'])('at concurrency %s', (concurrency) => {
  test('402s to every row leave them pending, and to a few fail those', async () => {
    const spent = failing((_, nowMs) => nowMs > 100, { status: 402 });
    const { counts, stops } = await simulate({ rows: posts(500), server: spent, flags: { concurrency } });
    expect([counts.ok + counts.pending, stops[0].reason]).toEqual([500, 'out-of-credit']);
    expect(spent.failed).toBeLessThanOrEqual(Number(concurrency) + 4);

    const server = failing((request) => [1, 2, 20].includes(numberOf(request)), { status: 402 });
    const some = await simulate({ rows: posts(100), server, flags: { concurrency } });
    expect([some.counts.ok, some.counts.failed, some.stops]).toEqual([97, 3, []]);
  });

  test.each([{ status: 401 }, { status: 402 }, { status: 429, body: { error: { type: 'insufficient_quota' } } }])(
    "%j to one credential does not stop another's rows",
    async (reply) => {
      const rows = numberedRows(100, (number) => ({ credential: number <= 50 ? 'dead' : 'alive' }));
      const server = failing((request) => numberOf(request) <= 50, reply);
      const { outcomes } = await simulate({ rows, server, flags: { concurrency } });
      expect(outcomes.slice(50)).toEqual(Array(50).fill('ok'));
    },
  );
});

test('a long wait that came with an error is remembered too', async () => {
  const server = failing(() => true, { status: 500, headers: { 'retry-after': 7200 } });
  const run = { rows: numberedRows(20), server, disk: reusableDisk() };
  await simulate(run);
  expect([(await simulate(run)).stops[0].reason, server.sent]).toEqual(['long-wait', 1]);
});

test('a host that leaves change after change in doubt is stopped, and the ways on are named', async () => {
  const server = failing((request) => numberOf(request) % 3 === 0);
  const { counts, stops } = await simulate({ rows: posts(1000), server, flags: { concurrency: '1' } });
  expect(counts).toMatchObject({ unknown: 10, ok: 20, pending: 970 });
  expect(stops[0].message).toMatch(/--retry-on.*--idempotent/);
});

test('--max-failures stops every host', async () => {
  const server = failing((request) => numberOf(request) % 2 === 0, { status: 422 });
  const { counts, stops } = await simulate({
    rows: numberedRows(100),
    server,
    flags: { maxFailures: '3', concurrency: '1' },
  });
  expect([counts.failed, counts.pending, stops[0].reason]).toEqual([3, 94, 'max-failures']);
});

describe('throttles', () => {
  test('from a spent quota that no header explains fail no row, and are probed singly', async () => {
    const server = failing((_, nowMs) => nowMs > 300 && nowMs < 3_000_000, { status: 429 });
    const { counts } = await simulate({ rows: posts(1000), server, flags: { maxAttempts: '2' } });
    expect(counts.ok).toBe(1000);
    expect(server.failed).toBeLessThan(250);
  });

  test('that go on past --max-wait leave the rows pending', async () => {
    const server = failing((_, nowMs) => nowMs > 100, { status: 429 });
    const { counts, stops, elapsedMs } = await simulate({ rows: posts(500), server, flags: { maxWait: '10m' } });
    expect([counts.ok + counts.pending, stops[0].reason]).toEqual([500, 'long-wait']);
    expect(elapsedMs).toBeLessThan(700_000);
  });

  test('at random fail no row', async () => {
    let count = 0;
    const server = failing(() => (++count * 7) % 10 < 4, { status: 429 });
    expect((await simulate({ rows: posts(500), server })).counts.ok).toBe(500);
  });

  test.each([
    [[1]],
    [[300]],
    [[500]],
    [[50, 51, 52]],
    [[10, 20, 30, 40, 50, 60, 70, 80]],
    [[201, 202, 203, 204, 205, 206, 207, 208, 209, 210]],
  ])('of only rows %j fail just those', async (bad) => {
    const server = failing((request) => bad.includes(numberOf(request)), { status: 429 });
    const { counts, stops, elapsedMs } = await simulate({ rows: numberedRows(500), server });
    expect([counts.failed, counts.ok, stops]).toEqual([bad.length, 500 - bad.length, []]);
    expect(elapsedMs).toBeLessThan(600_000);
  });

  test('with a wait over --max-wait are remembered by the next invocation, unless --retry-now', async () => {
    const server = failing(() => true, { status: 429, headers: { 'retry-after': 7200 } });
    const run = { rows: posts(20), server, disk: reusableDisk() };
    expect((await simulate(run)).stops[0].message).toMatch(/wait of 2h.*Resume after \d{4}-/);
    expect([(await simulate(run)).stops[0].reason, server.sent]).toEqual(['long-wait', 1]);
    expect((await simulate({ ...run, server: () => ({}), flags: { retryNow: true } })).counts.ok).toBe(20);
  });
});

test('rows that sit out a backoff do not keep the others of a plain job waiting', async () => {
  const sentMs: number[] = [];
  const server = failing((request, nowMs) => {
    sentMs[numberOf(request)] ??= nowMs;
    return numberOf(request) % 10 === 5;
  });
  await simulate({
    rows: numberedRows(3000),
    server,
    flags: { backoffBase: '20s', jitter: 'equal', maxAttempts: '2' },
  });
  expect(sentMs[3000]).toBeLessThan(10_000);
});

test('bad rows that stand together are no outage, though they could fill --max-open', async () => {
  const server = failing((request) => numberOf(request) >= 400 && numberOf(request) <= 520, { status: 500 });
  const { counts, stops } = await simulate({ rows: numberedRows(1000), server, flags: { poll: true } });
  expect([counts.failed, counts.ok, stops]).toEqual([121, 879, []]);
});
