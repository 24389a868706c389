import { existsSync } from 'node:fs';
import { expect, it, onTestFinished } from 'vitest';
import { systemClock } from '../../src/clock.js';
import { connectRedis } from '../../src/fleet/redis.js';
import { redisStore } from '../../src/fleet/shared-limit/store.js';
import { startApi } from '../support/api.js';
import { until, workspace } from '../support/cli.js';
import { describeWithRedis, freePort } from '../support/redis.js';
import { itInSoak } from '../support/sweep.js';
import { csv, fleetWorkspace, gate } from './support.js';

const urls = (origin: string, count: number) => csv('url', count, (number) => `${origin}/items/${number}`);

describeWithRedis('the store', () => {
  const write = (version: string, claimMs = 0) => ({ version, json: `"${version}"`, keepMs: 60_000, claimMs });
  async function openStore(clock = systemClock) {
    const connection = await connectRedis((await fleetWorkspace()).redis.url, 60_000);
    onTestFinished(() => connection.disconnect());
    return redisStore(connection, clock);
  }

  it('lets one of many writers win, and shows the rest what it wrote', async () => {
    const store = await openStore();
    const results = await Promise.all(['a', 'b', 'c'].map((writer) => store.swap('key', writer, '', write(writer))));
    expect(results).toEqual([undefined, { version: 'a', json: '"a"' }, { version: 'a', json: '"a"' }]);
    expect(await store.swap('key', 'b', 'a')).toBeUndefined();
  });

  it('keeps the next write for a writer that has lost with a claim', async () => {
    const store = await openStore();
    await store.swap('key', 'near', '', write('1'));
    await store.swap('key', 'far', '', write('lost', 60_000));
    expect(await store.swap('key', 'near', '1', write('2'))).toMatchObject({ version: '1' });
    expect(await store.swap('key', 'far', '1', write('3'))).toBeUndefined();
    expect(await store.swap('key', 'near', '3', write('4'))).toBeUndefined();
  });

  it("tells Redis's time, however wrong this machine's is", async () => {
    const store = await openStore({ ...systemClock, nowMs: () => performance.now() + 5e12, wallMs: () => 0 });
    expect(Math.abs(store.clock.nowMs() - Date.now())).toBeLessThan(60_000);
  });
});

describeWithRedis('run --redis', () => {
  const bearer = (token: string) => ['-H', `Authorization: Bearer ${token}`];

  it("makes one process's 429 hold those with its credential or its --budget, and stores no credential", async () => {
    const api = await startApi(() => api.seen.length <= 2 && { status: 429, headers: { 'retry-after': 7200 } });
    const space = await fleetWorkspace();
    const heard = await space.overhear();
    space.write('jobs.csv', urls(api.origin, 1));
    let runCount = 0;
    const run = (code: number, ...flags: string[]) =>
      space.exits(code, ['run', 'jobs.csv', '--out', `out-${++runCount}`, '--redis', space.redis.url, ...flags]);

    await run(3, ...bearer('first-token'));
    await run(3, ...bearer('second-token'), '--budget', 'team');
    expect((await run(3, ...bearer('first-token'))).stderr).toContain('over --max-wait');
    await run(3, ...bearer('third-token'), '--budget', 'team');
    expect(api.seen).toHaveLength(2);
    await run(0, ...bearer('second-token'));
    await run(0, ...bearer('first-token'), '--budget', 'another team');

    const ttlsS = await Promise.all((await space.client.keys('*')).map((key) => space.client.ttl(key)));
    expect(ttlsS.map((ttlS) => (ttlS > 7200 ? 'pause' : ttlS > 0 && 'short')).sort()).toEqual([
      'pause',
      'pause',
      'short',
      'short',
    ]);
    expect(heard()).not.toMatch(/-token/);
    await run(0, ...bearer('first-token'), '--retry-now');
  });

  it('shares a budget between plain runs and workers', async () => {
    const api = await startApi(() => ({ status: 429, headers: { 'retry-after': 7200 } }));
    const space = await fleetWorkspace();
    const launch = { env: { TOKEN: 'one-token' } };
    space.write('jobs.csv', urls(api.origin, 1));
    await space.exits(3, ['run', 'jobs.csv', '--out', 'plain', '--redis', space.redis.url, ...bearer('one-token')]);
    await space.worker(api.origin, ['--allow-env', 'TOKEN'], launch);
    await space.exits(3, space.distribute(...bearer('{{env.TOKEN}}')));
    expect(api.seen).toHaveLength(1);
  });

  it('keeps three processes of changes to one stated limit', async () => {
    const arrivalsMs: number[] = [];
    const api = await startApi(() => void arrivalsMs.push(performance.now()));
    const space = await fleetWorkspace();
    space.write('jobs.csv', urls(api.origin, 90));
    const flags = ['--redis', space.redis.url, '--limit', '30/s', '-X', 'POST'];
    await Promise.all([1, 2, 3].map((index) => space.exits(0, ['run', 'jobs.csv', '--shard', `${index}/3`, ...flags])));
    expect(new Set(api.urls()).size).toBe(90);
    expect(arrivalsMs[89] - arrivalsMs[0]).toBeGreaterThan(1500);
  });

  itInSoak.each(['stop', 'freeze'] as const)(
    'goes on after a %s of Redis, counts it, and joins again',
    async (mishap) => {
      const last = gate();
      const api = await startApi(async ({ url }) => void (url === '/items/1' && (await last.opened)));
      const space = await fleetWorkspace();
      space.write('jobs.csv', urls(api.origin, 60));
      const port = await freePort();
      const run = space.start(['run', 'jobs.csv', '--redis', space.redis.url, '--qps', '20', '--metrics', `${port}`]);
      await until(() => api.seen.length > 0);
      await space.redis[mishap]();
      await until(() => api.seen.length === 60 && run.output.stderr.includes('out of reach'));
      await (mishap === 'stop' ? space.redis.restart() : space.redis.thaw());
      await until(() => run.output.stderr.includes(`${space.redis.port} is back`));

      expect(await (await fetch(`http://127.0.0.1:${port}/metrics`)).text()).toMatch(
        /^ratebatch_notices_total{code="redis-down"} [1-9]/m,
      );
      last.open();
      expect((await run.ended).code).toBe(0);
      const { notices } = JSON.parse(space.read('jobs.ratebatch/report.json'));
      expect(notices.map(({ code }) => code)).toEqual(['redis-down', 'redis-back']);
      expect(await space.client.dbsize()).toBe(1);
    },
  );

  it('stops with --on-redis-error stop, and asks for a password again on resuming', async () => {
    const api = await startApi();
    const space = await fleetWorkspace(['--requirepass', 'hunter22']);
    const url = space.redis.url.replace('//', '//:hunter22@');
    space.write('jobs.csv', urls(api.origin, 1000));
    const run = space.start(['run', 'jobs.csv', '--redis', url, '--qps', '5', '--on-redis-error', 'stop']);
    await until(() => api.seen.length > 0);
    await space.redis.stop();

    const { code, stderr } = await run.ended;
    expect([code, space.outcomes().at(-1)]).toEqual([3, 'pending']);
    expect(stderr + space.everythingIn('jobs.ratebatch')).not.toContain('hunter22');
    expect((await space.exits(2, ['resume', 'jobs.csv'])).stderr).toContain('pass --redis again');
  });
});

it('refuses to start when Redis is out of reach', async () => {
  const api = await startApi();
  const space = workspace();
  space.write('jobs.csv', urls(api.origin, 1));
  const { stderr } = await space.exits(2, ['run', 'jobs.csv', '--redis', `redis://127.0.0.1:${await freePort()}`]);
  expect(stderr).toContain('Cannot use Redis');
  expect([api.seen, existsSync(space.path('jobs.ratebatch'))]).toEqual([[], false]);
});
