import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { connectRedis } from '../../src/fleet/redis.js';
import { memoryLimiter } from '../../src/sandbox/limiter.js';
import { ALGORITHM_NAMES } from '../../src/sandbox/options.js';
import { redisLimiter } from '../../src/sandbox/redis-limiter.js';
import { seeded } from '../support/random.js';
import { describeWithRedis, freePort, startRedis } from '../support/redis.js';
import { as, call, eventually, rates, rehearse, serveProcess } from './harness.js';

describe('connecting', () => {
  it('names the address of a Redis that is out of reach, and not the password', async () => {
    const port = await freePort();
    await expect(connectRedis(`redis://:hunter2@127.0.0.1:${port}`)).rejects.toMatchObject({
      name: 'RatebatchError',
      message: `Cannot use Redis at 127.0.0.1:${port}: ECONNREFUSED. Check that server, and check --redis.`,
    });
  });

  it.each([
    '127.0.0.1:1',
    'http://127.0.0.1:1',
    'redis://',
    'redis://127.0.0.1:1/hunter2@127.0.0.1',
    'redis://:hunter2%@127.0.0.1:1',
  ])('refuses %s without repeating it', async (url) => {
    const { message } = await connectRedis(url).catch((error) => error);
    expect(message).toMatch(/^--redis needs a URL/);
    expect(message).not.toContain('hunter2');
  });
});

describeWithRedis('counters in Redis', () => {
  let server: Awaited<ReturnType<typeof startRedis>>;
  beforeAll(async () => {
    server = await startRedis();
  });
  beforeEach(() => server.restart());
  afterAll(() => server.close());

  async function connected(url = server.url) {
    const redis = await connectRedis(url);
    onTestFinished(() => redis.disconnect());
    return redis;
  }

  it('says when the password or the database number is wrong', async () => {
    await expect(connectRedis(`${server.url}/99`)).rejects.toThrow('it has no database of that number');
    await (await connected()).config('SET', 'requirepass', 'a/b#c');
    for (const login of ['', ':hunter2@']) {
      await expect(connectRedis(`redis://${login}127.0.0.1:${server.port}`)).rejects.toThrow('did not accept');
    }
    expect(await (await connected(`redis://:a%2Fb%23c@127.0.0.1:${server.port}`)).ping()).toBe('PONG');
  });

  it.each(ALGORITHM_NAMES)('two serve processes under load together admit exactly the limit: %s', async (algorithm) => {
    const args = ['--redis', server.url, '--algorithm', algorithm, '--limit', '100/30d'];
    const urls = (await Promise.all([serveProcess(...args), serveProcess(...args)])).map(({ url }) => url);
    const replies = [];
    // A leaky queue holds what it admits for hours, so the count is taken from the servers.
    for (let index = 0; index < 300; index++)
      call(urls[index % 2], as('k')).then(
        (reply) => replies.push(reply),
        () => {},
      );
    await eventually(() => expect(replies).toHaveLength(algorithm === 'leaky' ? 201 : 300));

    const [first, second] = await Promise.all(urls.map(async (url) => (await call(`${url}/_stats`)).body));
    expect([first.accepted + second.accepted, first.refused + second.refused]).toEqual([100, 200]);
    const admitted = replies.filter(({ status }) => status === 200);
    expect(new Set(admitted.map(({ headers }) => headers['ratelimit-remaining'])).size).toBe(admitted.length);
  });

  describe.each(ALGORITHM_NAMES)('%s', (algorithm) => {
    it.each([
      ['small limits', rates('7/h', '20/5h'), 400, [0, 0, 1, 60_000, 600_000, 3_600_000]],
      ['a limit past the exact log', rates('2500/h'), 3000, [1, 700, 2500]],
    ])('gives the same readings in Lua as in memory, under %s', async (_title, limits, steps, gapsMs) => {
      const redis = await connected();
      let nowMs = 1_800_000_000_000;
      // The script runs as it is, except that the test tells it the time.
      const define = redis.defineCommand.bind(redis);
      redis.defineCommand = (name, { lua }) =>
        define(name, {
          lua: lua.replace("redis.call('TIME')", "{0, redis.call('GET', 'now')}").replace('PEXPIRE', 'EXISTS'),
        });
      const inLua = redisLimiter(algorithm, redis);
      const inMemory = memoryLimiter(algorithm, { nowMs: () => nowMs });
      const counters = limits.map((rate, index) => ({ id: `${index}`, scope: 'key', rate }));
      const random = seeded(algorithm);
      for (let step = 0; step < steps; step++) {
        nowMs += random.pick(gapsMs);
        const cost = random.pick([0, 1, 1, 1, 2, 5]);
        const [, actual] = await Promise.all([redis.set('now', `${nowMs}000`), inLua.charge(counters, cost)]);
        for (const [index, expected] of (await inMemory.charge(counters, cost)).entries()) {
          const differing = ['waitMs', 'delayMs', 'remaining', 'moreMs', 'fullMs'].filter(
            (field) => !(Math.abs(actual[index][field] - expected[field]) < 0.01),
          );
          expect(differing, `step ${step}`).toEqual([]);
        }
      }
    });

    it('stores keys that expire with their window, and hold no API key', async () => {
      const api = await rehearse({ algorithm, redisUrl: server.url, limits: rates('5/h'), globalLimits: rates('9/h') });
      expect((await api.send('/', as('sk-secret'))).headers['ratelimit-remaining']).toBe('4');
      const redis = await connected();
      const keys = await redis.keys('*');
      expect(keys).toHaveLength(2);
      for (const key of keys) {
        expect(key).not.toContain('secret');
        expect(await redis.pttl(key)).toSatisfy((ms) => ms > 300_000 && ms <= 3_600_001);
      }
    });
  });

  it.each([
    ['dies', () => server.stop(), () => server.restart()],
    ['hangs', () => server.freeze(), () => server.thaw()],
  ])(
    'fails open or closed by route while Redis %s, counts it, and limits again afterwards',
    async (_how, fault, mend) => {
      const routes = [{ pattern: '/pay', fail: 'closed' }];
      const api = await rehearse({ redisUrl: server.url, limits: rates('1/h'), routes });
      expect(await api.statuses(2)).toEqual([200, 429]);

      await fault();
      const [open, closed] = await Promise.all([api.send(), api.send('/pay')]);
      expect([open.status, open.headers['ratelimit-limit']]).toEqual([200, undefined]);
      expect([closed.status, closed.headers['retry-after']]).toEqual([503, '1']);
      expect(api.stats()).toEqual({ accepted: 2, refused: 2, duplicates: 0, limiterErrors: 2 });

      await mend();
      await eventually(async () => expect((await api.send('/pay')).status).not.toBe(503));
      expect(await api.statuses(2, '/', as('new'))).toEqual([200, 429]);
    },
  );

  it('fails closed everywhere if told to, but for a route that fails open', async () => {
    const routes = [{ pattern: '/health', fail: 'open' }];
    const api = await rehearse({ redisUrl: server.url, limits: rates('1/h'), fail: 'closed', routes });
    await server.stop();
    expect([(await api.send()).status, (await api.send('/health')).status]).toEqual([503, 200]);
  });
});
