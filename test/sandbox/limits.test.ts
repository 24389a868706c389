import { describe, expect, it } from 'vitest';
import { memoryLimiter } from '../../src/sandbox/limiter.js';
import { RecentMap } from '../../src/sandbox/recent-map.js';
import { startSandbox } from '../../src/sandbox/server.js';
import { VirtualClock } from '../support/virtual-clock.js';
import { as, eventually, rates, rehearse } from './harness.js';

/** Status, limit, remaining, reset and Retry-After. */
const summary = ({ status, headers }) =>
  [
    status,
    ...['limit', 'remaining', 'reset'].map((name) => headers[`ratelimit-${name}`]),
    headers['retry-after'] ?? '-',
  ].join(' ');

describe('the threshold', () => {
  it.each([
    ['fixed', 60, '200 3 2 60 -'],
    ['sliding', 60, '200 3 2 60 -'],
    ['bucket', 20, '200 3 0 20 -'],
  ])('%s admits exactly the limit, and again exactly when it said', async (algorithm, waitS, afterwards) => {
    const api = await rehearse({ algorithm, limits: rates('3/min') });
    for (const remaining of [2, 1, 0]) expect(summary(await api.send())).toBe(`200 3 ${remaining} ${waitS} -`);
    const refusal = await api.send();
    expect(summary(refusal)).toBe(`429 3 0 ${waitS} ${waitS}`);
    expect(refusal.body).toMatchObject({ limit: 3, windowSeconds: 60, scope: 'ip', retryAfterSeconds: waitS });

    await api.advance(waitS * 1000 - 1);
    expect(summary(await api.send())).toBe('429 3 0 1 1');
    await api.advance(1);
    expect(summary(await api.send())).toBe(afterwards);
    expect((await api.send('/_stats')).body).toEqual({ accepted: 4, refused: 2, duplicates: 0, limiterErrors: 0 });
  });

  it('leaky delays up to the limit, evenly, and refuses once its queue is full', async () => {
    const doneAtMs = [];
    const api = await rehearse({
      algorithm: 'leaky',
      limits: rates('3/min'),
      respond: () => void doneAtMs.push(api.clock.nowMs()),
    });
    expect(summary(await api.send())).toBe('200 3 2 20 -');
    const queued = Promise.all([api.send(), api.send()]);
    await eventually(() => expect(api.stats().accepted).toBe(3));
    expect(summary(await api.send())).toBe('429 3 0 20 20');
    await api.advance(40_001);
    expect((await queued).map(summary).sort()).toEqual(['200 3 0 0 -', '200 3 1 0 -']);
    expect(doneAtMs).toEqual([0, 20_000, 40_000]);
  });

  it.each([
    ['fixed', 'lets nearly twice the limit through', 9],
    ['sliding', 'lets only the limit through', 5],
  ])('%s %s around the edge of a window', async (algorithm, _title, admitted) => {
    const api = await rehearse({ algorithm, limits: rates('5/min') });
    await api.send();
    await api.advance(59_999);
    const before = await api.statuses(10);
    await api.advance(1);
    const after = await api.statuses(10);
    expect([...before, ...after].filter((status) => status === 200)).toHaveLength(admitted);
  });
});

describe('who pays what', () => {
  it('counts a key the same in either header, apart from other keys and from the address', async () => {
    const api = await rehearse({ limits: rates('2/min'), anonymousLimits: rates('1/min') });
    expect(await api.statuses(1, '/', as('a'))).toEqual([200]);
    expect(await api.statuses(2, '/', { headers: { 'x-api-key': 'a' } })).toEqual([200, 429]);
    expect(await api.statuses(3, '/', as('b'))).toEqual([200, 200, 429]);
    expect(await api.statuses(2)).toEqual([200, 429]);
    expect(await api.statuses(1, '/', as(''))).toEqual([429]);
    expect(await api.statuses(1, '/', as('127.0.0.1'))).toEqual([200]);
  });

  it('spends on every limit or on none, and reports the tightest', async () => {
    const api = await rehearse({ limits: rates('2/s', '3/min') });
    expect(await api.statuses(4)).toEqual([200, 200, 429, 429]);
    await api.advance(1000);
    const reply = await api.send();
    expect(summary(reply)).toBe('200 3 0 59 -');
    expect(reply.headers['ratelimit-policy']).toBe('3;w=60, 2;w=1');
  });

  it('names the longest wait when several limits refuse', async () => {
    const api = await rehearse({ limits: rates('1/s', '1/min') });
    await api.send();
    expect(summary(await api.send())).toBe('429 1 0 60 60');
  });

  it('charges a limit stated twice only once', async () => {
    const api = await rehearse({ limits: rates('2/min', '2/60s') });
    expect(await api.statuses(3)).toEqual([200, 200, 429]);
  });

  it('gives a tier its own limit, under the backstop that holds for everyone', async () => {
    const tiers = [{ name: 'pro', keys: ['p'], limits: rates('3/min') }];
    const api = await rehearse({ limits: rates('1/min'), tiers, globalLimits: rates('4/min') });
    expect(await api.statuses(4, '/', as('p'))).toEqual([200, 200, 200, 429]);
    expect(await api.statuses(2, '/', as('a'))).toEqual([200, 429]);
    expect((await api.send('/', as('b'))).body).toMatchObject({ scope: 'global', limit: 4 });
  });

  it("charges the first matching route's cost, and leaves what a refused request could not use", async () => {
    const routes = [
      { pattern: '/search/free', cost: 0 },
      { pattern: 'GET /search/*', cost: 3 },
    ];
    const api = await rehearse({ limits: rates('5/min'), routes });
    expect(summary(await api.send('/search/a?q=1'))).toBe('200 5 2 60 -');
    expect(summary(await api.send('/search/a'))).toBe('429 5 2 60 60');
    expect(await api.statuses(3, '/search/a', { method: 'POST' })).toEqual([200, 200, 429]);
    expect(summary(await api.send('/search/free'))).toBe('200 5 0 60 -');
  });

  it('does not start with a cost that can never fit, or a key in two tiers', async () => {
    await expect(startSandbox({ limits: rates('2/s'), routes: [{ pattern: '/big', cost: 3 }] })).rejects.toThrow(
      'routes./big.cost is 3, which can never fit the limit of 2 per 1s',
    );
    const tiers = ['a', 'b'].map((name) => ({ name, keys: ['secret'], limits: [] }));
    await expect(startSandbox({ tiers })).rejects.toThrow('tiers.b.keys[0] is also in tiers.a.');
  });
});

describe('memory', () => {
  it('holds no more than its size, and always the latest half', () => {
    const map = new RecentMap<number>(1000);
    const keys = Array.from({ length: 5003 }, (_, index) => `${index}`);
    for (const key of keys) map.set(key, 1, 10);
    expect(keys.slice(0, -100).filter((key) => map.get(key))).toEqual([]);
    expect(keys.slice(-50).filter((key) => map.get(key))).toHaveLength(50);
  });

  it('forgets an idle caller in a flood of keys, but not one that keeps being refused', async () => {
    const limiter = memoryLimiter('fixed', new VirtualClock());
    const [rate] = rates('1/h');
    const admits = async (id) => (await limiter.charge([{ id, scope: 'key', rate }], 1))[0].waitMs === 0;
    await admits('idle');
    await admits('busy');
    for (let index = 0; index < 60_000; index++) {
      await admits(`key-${index}`);
      if (index % 10_000 === 0) expect(await admits('busy')).toBe(false);
    }
    expect(await admits('idle')).toBe(true);
  });
});
