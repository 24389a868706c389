import { describe, expect, test } from 'vitest';
import { numberedRows, type SimulatedReply, simulate } from '../support/simulated-run.js';

/** One row that meets these replies and then success. Gives its outcome and when each request came. */
async function meeting(replies: SimulatedReply[], method: string, flags = {}) {
  const timesMs: number[] = [];
  const keys = new Set<string>();
  const server = (request, clock) => {
    keys.add(request.headers['idempotency-key']);
    return replies[timesMs.push(clock.nowMs()) - 1];
  };
  const { outcomes } = await simulate({ rows: [{ url: '/one', method }], server, flags });
  // Every try of a write has the same key, and a read has none.
  expect([...keys]).toEqual([method === 'GET' ? undefined : expect.stringMatching(/^[\da-f-]{36}$/)]);
  return { timesMs, verdict: `${outcomes[0]} after ${timesMs.length}` };
}

const RETRIED = 'ok after 2';

describe.each([
  ['never sent', 'unsent', RETRIED, RETRIED],
  ['429', { status: 429 }, RETRIED, RETRIED],
  [
    'a 403 with a spent quota',
    { status: 403, headers: { 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': 5 } },
    RETRIED,
    RETRIED,
  ],
  ['408', { status: 408 }, RETRIED, 'unknown after 1'],
  ['425', { status: 425 }, RETRIED, RETRIED],
  ['529', { status: 529 }, RETRIED, RETRIED],
  ['503 with Retry-After', { status: 503, headers: { 'retry-after': 1 } }, RETRIED, RETRIED],
  ['a key in progress', { status: 409, body: { error: { code: 'idempotency_key_in_use' } } }, RETRIED, RETRIED],
  ['a lost connection', 'lost', RETRIED, 'unknown after 1'],
  ['500', { status: 500 }, RETRIED, 'unknown after 1'],
  ['500 that says to retry', { status: 500, headers: { 'x-should-retry': 'true' } }, RETRIED, 'unknown after 1'],
  [
    '500 that says not to',
    { status: 500, headers: { 'x-should-retry': 'false' } },
    'failed after 1',
    'unknown after 1',
  ],
  ['403', { status: 403 }, 'failed after 1', 'failed after 1'],
  ['409', { status: 409 }, 'failed after 1', 'failed after 1'],
] as const)('%s', (_, reply, ifSafe, otherwise) => {
  test.each(['GET', 'PUT'])(`to a %s: ${ifSafe}`, async (method) => {
    expect((await meeting([reply], method)).verdict).toBe(ifSafe);
  });
  test.each(['POST', 'DELETE'])(`to a %s: ${otherwise}`, async (method) => {
    expect((await meeting([reply], method)).verdict).toBe(otherwise);
  });
});

test.each([301, 302, 303])('a change answered by %i with no Location is unknown', async (status) => {
  expect((await meeting([{ status }], 'POST')).verdict).toBe('unknown after 1');
});

test('--retry-on, --doubt-on and --accept change the table', async () => {
  expect((await meeting([{ status: 409 }], 'POST', { doubtOn: ['409'] })).verdict).toBe('unknown after 1');
  expect((await meeting([{ status: 502 }], 'POST', { retryOn: ['502'] })).verdict).toBe(RETRIED);
  expect((await meeting([{ status: 404 }], 'POST', { accept: ['404'] })).verdict).toBe('ok after 1');
});

test('a change that was once in doubt never ends failed, and a 404 to such a DELETE is ok', async () => {
  const flags = { idempotent: true };
  expect((await meeting(['lost'], 'POST', flags)).verdict).toBe(RETRIED);
  expect((await meeting(['lost', { status: 404 }], 'POST', flags)).verdict).toBe('unknown after 2');
  expect((await meeting(['lost', { status: 404 }], 'DELETE', flags)).verdict).toBe(RETRIED);
});

test.each(['full', 'equal', 'decorrelated'])(
  '%s jitter waits within the cap, for --max-attempts tries',
  async (jitter) => {
    const flags = { jitter, maxAttempts: '8', backoffCap: '4s' };
    const { verdict, timesMs } = await meeting(Array(9).fill({ status: 500 }), 'GET', flags);
    const waitsMs = timesMs.slice(1).map((atMs, at) => atMs - timesMs[at]);
    expect(verdict).toBe('failed after 8');
    expect(Math.min(...waitsMs)).toBeGreaterThan(10);
    expect(Math.max(...waitsMs)).toBeLessThan(4000.001);
  },
);

// The simulated clock starts at 10:20:30 on that day.
test.each(['90', 'Wed, 04 Mar 2026 10:22:00 GMT', 'Wednesday, 04-Mar-26 10:22:00 GMT', 'Wed Mar  4 10:22:00 2026'])(
  'Retry-After: %s is waited out',
  async (value) => {
    const { timesMs } = await meeting([{ status: 429, headers: { 'retry-after': value } }], 'GET');
    expect(timesMs[1]).toBeGreaterThanOrEqual(90_000);
    expect(timesMs[1]).toBeLessThan(95_000);
  },
);

test('a group goes one at a time in file order, and a failure skips its later rows only', async () => {
  const busy = new Set<number>();
  const order: number[][] = [[], [], []];
  const server = async ({ path }, clock) => {
    const number = Number(path.split('/').pop());
    expect(busy.has(number % 3)).toBe(false);
    busy.add(number % 3);
    order[number % 3].push(number);
    await clock.sleep(100 - number);
    busy.delete(number % 3);
    return { status: number === 4 ? 422 : 200 };
  };
  const rows = numberedRows(12, (number) => ({ method: 'POST', group: `${number % 3}` }));
  const { outcomes, counts } = await simulate({ rows, server });
  expect(order).toEqual([
    [3, 6, 9, 12],
    [1, 4],
    [2, 5, 8, 11],
  ]);
  expect([outcomes[3], outcomes[6], outcomes[9], counts.ok]).toEqual(['failed', 'skipped', 'skipped', 9]);
});
