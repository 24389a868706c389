import { expect } from 'vitest';
import { startApi } from '../support/api.js';
import { until } from '../support/cli.js';
import { describeWithRedis } from '../support/redis.js';
import { itInSoak } from '../support/sweep.js';
import { csv, fleetWorkspace, gate } from './support.js';

const ROWS = 5000;

describeWithRedis('a distributed batch in chaos', () => {
  itInSoak.each([
    ['loses everything', false],
    ['goes back to an old snapshot', true],
  ])(
    'makes each change once when a worker and the coordinator are killed, and Redis %s',
    async (_, hasSnapshot) => {
      const effectsOf = new Map<number, number>();
      const repliesByKey = new Map<unknown, object>();
      // Replies wait at each mishap, so that it meets requests in flight however fast or slow the machine is.
      const mishaps = [1000, 2000, 2700, 3500].map((atEffect) => ({ atEffect, ...gate() }));
      const api = await startApi(async ({ headers, body }) => {
        const { order } = JSON.parse(body);
        const key = headers['idempotency-key'];
        if (!repliesByKey.has(key)) {
          effectsOf.set(order, (effectsOf.get(order) ?? 0) + 1);
          repliesByKey.set(key, { refunded: order });
        }
        await mishaps.findLast(({ atEffect }) => atEffect <= effectsOf.size)?.opened;
        return { status: 201, body: repliesByKey.get(key) };
      });
      const during = async (index: number, mishap: () => unknown) => {
        const { atEffect } = mishaps[index];
        await until(() => effectsOf.size >= atEffect);
        const deadlineMs = performance.now() + 2000;
        await until(() => effectsOf.size >= atEffect + 40 || performance.now() > deadlineMs);
        await mishap();
        mishaps[index].open();
      };
      const space = await fleetWorkspace();
      space.write(
        'jobs.csv',
        csv('order', ROWS, (number) => `${number}`),
      );
      const workers = await Promise.all([1, 2, 3].map(() => space.worker(api.origin)));
      const request = ['--url', `${api.origin}/refunds`, '--json', '{"order":"{{order|number}}"}', '--idempotent'];
      const first = space.start(space.distribute(...request));

      await during(0, () => workers[0].child.kill('SIGKILL'));
      await space.worker(api.origin);
      await during(1, () => first.child.kill('SIGKILL') && first.ended);
      const second = space.start(['resume', 'jobs.csv']);
      await during(2, () => hasSnapshot && space.client.save());
      await during(3, space.redis.restart);
      const { code, stderr } = await second.ended;

      expect(code, stderr).toBe(0);
      expect(effectsOf.size).toBe(ROWS);
      expect([...effectsOf].filter(([, count]) => count !== 1)).toEqual([]);
      expect(api.seen.length).toBeGreaterThan(ROWS);
      expect(space.results().map(({ row, outcome, body }) => `${row} ${outcome} ${body.refunded}`)).toEqual(
        Array.from({ length: ROWS }, (_, index) => `${index + 1} ok ${index + 1}`),
      );
      expect(JSON.parse(space.read('jobs.ratebatch/report.json')).notices).toContainEqual(
        expect.objectContaining({ code: 'redis-down' }),
      );
      await until(async () => (await space.client.dbsize()) === 0);
    },
    240_000,
  );
});
