import { describe, expect, it } from 'vitest';
import type { Flags } from '../../src/options/flags.js';
import type { ServerSpec } from '../simulation/pacing-server.js';
import { numberedRows, type SimulatedReply } from '../support/simulated-run.js';
import { sweepSize } from '../support/sweep.js';
import { playTogether, simulatedFleet } from './simulated-fleet.js';

const base = { latencyMs: [20, 60], concurrency: 16 } satisfies Partial<ServerSpec>;
const WINDOW: ServerSpec = {
  ...base,
  name: 'a fixed window',
  rows: 900,
  dialect: 'seconds',
  limiters: [{ kind: 'fixed', limit: 100, windowMs: 3000, phaseMs: 700 }],
};
const SERVERS: [ServerSpec, efficiency: number, refused: number][] = [
  [WINDOW, 0.95, 0],
  [
    {
      ...WINDOW,
      name: 'a sliding window',
      dialect: 'policy',
      limiters: [{ kind: 'sliding', limit: 95, windowMs: 3000 }],
    },
    0.93,
    0.002,
  ],
  [
    { ...WINDOW, name: 'a silent bucket', dialect: 'silent', limiters: [{ kind: 'bucket', limit: 10, windowMs: 250 }] },
    0.9,
    0.03,
  ],
  [
    { ...WINDOW, name: 'a fast window', rows: 6000, limiters: [{ kind: 'fixed', limit: 600, windowMs: 1000 }] },
    0.85,
    0.002,
  ],
  [
    {
      ...WINDOW,
      name: 'a bucket of tokens',
      dialect: 'openai',
      tokens: [50, 950],
      limiters: [{ kind: 'bucket', limit: 35_000, windowMs: 3000, unit: 'tokens' }],
    },
    0.95,
    0.002,
  ],
];

/** Processes with rows of their own, and a server that notes who came when. */
function setUp(latencyMs = 20, answer: (count: number) => SimulatedReply = () => ({})) {
  const fleet = simulatedFleet();
  const arrivals: { name: string; atMs: number; inFlight: number }[] = [];
  let inFlight = 0;
  const start = (name: string, rowCount: number, flags: Flags, more: object = {}) =>
    fleet.start({
      rows: numberedRows(rowCount),
      flags,
      async server() {
        const reply = answer(arrivals.push({ name, atMs: fleet.clock.nowMs(), inFlight: ++inFlight }));
        await fleet.clock.sleep(latencyMs);
        inFlight -= 1;
        return reply;
      },
      ...more,
    });
  const between = (fromMs: number, toMs: number, only?: string) =>
    arrivals.filter(({ name, atMs }) => atMs >= fromMs && atMs < toMs && (only ?? name) === name).length;
  return {
    ...fleet,
    start,
    arrivals,
    between,
    busiest: (windowMs: number) => Math.max(...arrivals.map(({ atMs }) => between(atMs, atMs + windowMs))),
    finish: (...processes: { ended: Promise<unknown> }[]) =>
      fleet.clock.run(Promise.all(processes.map(({ ended }) => ended))),
  };
}

const capOf = (concurrency: number) => ({ hosts: { 'api.test': { concurrency: String(concurrency) } } });

describe('processes that share a budget', () => {
  it.each(
    SERVERS.slice(0, sweepSize(3, SERVERS.length)).map(([spec, ...bounds]) => [spec.name, spec, ...bounds] as const),
  )('together keep the pace of %s', async (_, spec, efficiency, refused) => {
    const score = await playTogether(spec, 4);
    expect(score.okCount).toBe(spec.rows);
    expect(score.efficiency).toBeGreaterThan(efficiency);
    expect(score.refused).toBeLessThanOrEqual(refused);
  });

  it('keep the pace when Redis is far away', async () => {
    const score = await playTogether(WINDOW, 4, {}, 20);
    expect(score.efficiency).toBeGreaterThan(0.9);
    expect(score.refused).toBeLessThan(0.005);
  });

  it.each([
    ['--qps', { qps: '40' }],
    ['a fast --qps', { qps: '300' }],
    ['a slow --qps', { qps: '2' }],
    ['--limit', { limit: ['40/s'] }],
    ['a cap on concurrency', capOf(3)],
    ['a cap of one', capOf(1)],
  ])('take fair turns under %s, near or far, greedy or not', async (_, flags) => {
    const { start, finish, arrivals } = setUp();
    await finish(
      start('greedy', 300, { ...flags, concurrency: '64' }),
      start('modest', 300, flags),
      start('far', 300, flags, { roundTripMs: 5 }),
    );
    for (const one of ['greedy', 'modest', 'far']) {
      expect(arrivals.slice(0, 600).filter(({ name }) => name === one).length / 200, one).toBeGreaterThan(0.75);
    }
  });

  it('leave the whole budget to the one that still has rows', async () => {
    const { start, finish, between, busiest } = setUp();
    await finish(start('short', 20, { qps: '20' }), start('long', 200, { qps: '20' }));
    expect(between(3000, 8000, 'long')).toBeGreaterThanOrEqual(99);
    expect(busiest(1000)).toBeLessThanOrEqual(21);
  });

  it("all sit out one process's Retry-After", async () => {
    const { start, finish, arrivals, between } = setUp(20, (count) =>
      count === 50 ? { status: 429, headers: { 'retry-after': 30 } } : {},
    );
    await finish(...['a', 'b', 'c'].map((name) => start(name, 100, { qps: '50' })));
    const toldMs = arrivals[49].atMs + 20;
    expect(between(toldMs + 30, toldMs + 30_000)).toBe(0);
    expect(arrivals).toHaveLength(301);
  });

  it('get back the places that a dead process held, and never lose count of their own slow requests', async () => {
    const { start, finish, arrivals, clock, between } = setUp(20_000);
    const doomed = start('doomed', 100, capOf(4));
    const living = start('living', 30, capOf(4));
    clock.after(59_000, () => doomed.kill());
    await finish(living);
    expect(Math.max(...arrivals.filter(({ atMs }) => atMs < 59_000).map(({ inFlight }) => inFlight))).toBe(4);
    expect(Math.max(...arrivals.filter(({ atMs }) => atMs > 90_000).map(({ inFlight }) => inFlight))).toBe(4);
    expect(between(120_000, 160_000, 'living')).toBe(8);
  });

  it("keep a host's stated limit over the credentials of one process", async () => {
    const { start, finish, busiest } = setUp();
    await finish(
      start('a', 0, { qps: '20' }, { rows: numberedRows(100, (number) => ({ credential: `${number % 5}` })) }),
    );
    expect(busiest(1000)).toBeLessThanOrEqual(21);
  });

  it('take turns with release 0.1, whose state they cannot read, and keep what it stored', async () => {
    const first = setUp();
    await first.finish(first.start('a', 1, {}));
    const [key] = first.stored.keys();
    const { start, finish, arrivals, stored, clock } = setUp();
    const theirs = { steppedMs: clock.epochMs, scope: { pools: { '': 'theirs' }, pauses: [] } };
    stored.set(key, { version: 'theirs', json: JSON.stringify(theirs) });
    await finish(start('a', 1, { limit: ['10/min'] }));

    expect(arrivals[0].atMs).toBeGreaterThanOrEqual(60_000);
    const { scope } = JSON.parse(stored.get(key).json);
    expect(scope.pools).toEqual(theirs.scope.pools);
    expect(scope.pauses[0].untilMs - clock.epochMs).toBeGreaterThanOrEqual(120_000);
  });

  it('work through more budgets than they have slots', async () => {
    const { start, finish, arrivals, link } = setUp();
    await finish(
      start('a', 0, { concurrency: '4' }, { rows: numberedRows(600, (number) => ({ quotaKey: `${number % 300}` })) }),
    );
    expect(arrivals).toHaveLength(600);
    expect(link.swapCount).toBeLessThan(600 * 4);
  });
});

describe.each([
  ['and loses its data', true],
  ['and keeps its data', false],
])('when Redis goes away %s', (_, losesData) => {
  const outage = ({ clock, link, stored }: Omit<ReturnType<typeof simulatedFleet>, 'start'>) => {
    clock.after(5300, () => Object.assign(link, { isDown: true }));
    clock.after(15_300, () => Object.assign(link, { isDown: false }) && losesData && stored.clear());
  };

  it.each([
    ['--qps', { qps: '40' }, 1000, 45],
    ['--limit', { limit: ['160/4s'] }, 4000, 165],
  ])('each keeps to its share of %s, and joins again without a burst', async (_, flags, windowMs, most) => {
    const fleet = setUp();
    const processes = ['a', 'b', 'c', 'd'].map((name) => fleet.start(name, 300, flags));
    outage(fleet);
    await fleet.finish(...processes);
    expect(fleet.busiest(windowMs)).toBeLessThanOrEqual(most);
    expect(fleet.between(9000, 15_000, 'a')).toBeGreaterThan(56);
    expect(fleet.between(20_000, 28_000)).toBeGreaterThan(300);
    for (const { notices } of processes) expect(notices).toEqual(['down 1/4', 'back']);
  });

  it.each(SERVERS.slice(0, sweepSize(1, 3)).map(([spec]) => [spec.name, spec] as const))(
    'they still keep to %s',
    async (_, spec) => {
      const score = await playTogether(spec, 4, {}, undefined, outage);
      expect(score.efficiency).toBeGreaterThan(0.75);
      expect(score.refused).toBeLessThan(spec.dialect === 'silent' ? 0.05 : 0.015);
    },
  );

  it('each keeps to its share of a cap', async () => {
    const fleet = setUp(200);
    outage(fleet);
    await fleet.finish(...['a', 'b'].map((name) => fleet.start(name, 300, capOf(4))));
    expect(Math.max(...fleet.arrivals.map(({ inFlight }) => inFlight))).toBe(4);
    expect(fleet.between(9000, 15_000)).toBeGreaterThan(100);
  });

  it('a pause that one meets meanwhile holds them all afterwards', async () => {
    let isRefused = false;
    const fleet = setUp(20, () => {
      if (isRefused || fleet.clock.nowMs() < 10_000) return {};
      isRefused = true;
      return { status: 429, headers: { 'retry-after': 60 } };
    });
    outage(fleet);
    await fleet.finish(...['a', 'b', 'c'].map((name) => fleet.start(name, 100, { qps: '10' })));
    expect(fleet.between(17_000, 70_000)).toBe(0);
  });

  it('one that was waiting for a first reply goes on', async () => {
    const fleet = setUp(60_000);
    fleet.clock.after(100, () => Object.assign(fleet.link, { isDown: true }));
    await fleet.finish(fleet.start('a', 40, { qps: '20' }));
    expect(fleet.arrivals).toHaveLength(40);
  });

  it('a pause outlasts it', async () => {
    const fleet = setUp(20, (count) => (count === 10 ? { status: 429, headers: { 'retry-after': 60 } } : {}));
    outage(fleet);
    await fleet.finish(...['a', 'b'].map((name) => fleet.start(name, 50, { qps: '10' })));
    expect(fleet.between(2000, 60_000)).toBe(0);
  });
});
