import { describe, expect, test } from 'vitest';
import { SheddingMap } from '../../src/collections/shedding-map.js';
import { beginTrial, confirm, guardedWait, newGuard } from '../../src/pacing/guard.js';
import { isPassedOver, noteAccepted } from '../../src/pacing/learned/chance.js';
import { newLearner } from '../../src/pacing/learned/learner.js';
import { newTraffic } from '../../src/pacing/traffic.js';
import { createLimiter, type LimiterSpec } from '../simulation/pacing-limiters.js';
import { pacerAlone } from './support.js';

const counter = (limit: number, remaining: number, reset: number) => ({
  headers: { 'ratelimit-limit': limit, 'ratelimit-remaining': remaining, 'ratelimit-reset': reset },
});
const secondsOf = (sends: { atMs: number }[]) => sends.map(({ atMs }) => Math.round(atMs / 100) / 10);
const refusalsIn = (sends: { status: number }[]) => sends.filter(({ status }) => status !== 200).length;

/** Nodes that take turns, each with this limiter. `tell` words what it says. */
function serving(spec: LimiterSpec, tell, nodeCount = 1) {
  const nodes = Array.from({ length: nodeCount }, () => createLimiter(spec));
  return (nth: number, nowMs: number) => {
    const node = nodes[nth % nodeCount];
    const { waitMs } = node.look(nowMs, 1);
    if (waitMs === 0) node.spend(nowMs, 1);
    return { status: waitMs ? 429 : 200, ...tell(node.look(nowMs, 0), waitMs) };
  };
}
const inSeconds = ({ limit, remaining, resetMs }) => counter(limit, remaining, Math.ceil(resetMs / 1000));
const inMs = ({ limit, remaining, resetMs }) => counter(limit, remaining, Math.ceil(resetMs));
const retryAfter = (_state, waitMs: number) => waitMs && { headers: { 'retry-after': Math.ceil(waitMs / 1000) } };
const silent = () => ({});

describe('advertised', () => {
  test.each([
    // kind, limit, window, requests, when the last can leave at best, and the window that is shown
    ['fixed', 50, 10_000, 160, 30_180, 10_000],
    ['first-request', 20, 60_000, 70, 180_180, 60_000],
    ['sliding', 50, 10_000, 160, 30_180, expect.anything()],
    ['bucket', 50, 10_000, 160, 22_000, expect.closeTo(10_000, -4)],
  ] as const)('a %s quota of %i in %i ms is kept to', (kind, limit, windowMs, count, idealMs, shownMs) => {
    const { send, limits, notices } = pacerAlone();
    const sends = send(count, serving({ kind, limit, windowMs }, inSeconds));
    expect([refusalsIn(sends), notices]).toEqual([0, []]);
    expect(sends.at(-1).atMs).toBeLessThan(idealMs * 1.08);
    expect(limits()).toMatchObject([{ basis: 'advertised', limit, windowMs: shownMs }]);
  });

  test.each([
    ['its zero', undefined, 30],
    ['--reserve', { count: 10 }, 20],
  ])('a counter that falls and keeps time is believed, and %s is never tested', (_name, reserve, count) => {
    const sends = pacerAlone({ reserve }).send(
      31,
      serving({ kind: 'fixed', limit: 30, windowMs: 3_600_000 }, inSeconds),
    );
    expect(sends.filter(({ atMs }) => atMs < 3_599_000)).toHaveLength(count);
  });

  test.each([
    ['is stuck at 0', () => counter(60, 0, 3600), 100, 4000, 'did not move'],
    ['is stuck half way', () => counter(60, 30, 3600), 100, 4000, 'did not move'],
    [
      'counts milliseconds',
      serving({ kind: 'fixed', limit: 20, windowMs: 1000 }, inMs),
      100,
      5000,
      'counts milliseconds',
    ],
    ['is three', serving({ kind: 'fixed', limit: 30, windowMs: 10_000 }, inSeconds, 3), 260, 23_000, 'take turns'],
  ])('a counter that %s is overruled, in plain words', (_name, answer, count, mostMs, words) => {
    const { send, notices } = pacerAlone();
    const sends = send(count, answer);
    expect(sends.at(-1).atMs).toBeLessThan(mostMs);
    expect(refusalsIn(sends)).toBeLessThan(2);
    expect(notices).toEqual([expect.stringMatching(new RegExp(`^api.test: .*${words}`))]);
  });

  test("one drop is another program's burst, and not the price of each request", () => {
    const answer = (nth: number, nowMs: number) =>
      counter(5000, 4999 - nth - (nth > 100 ? 2000 : 0), Math.ceil(3600 - nowMs / 1000));
    const { send, limits } = pacerAlone();
    expect(send(1000, answer).at(-1).atMs).toBe(999 * 20);
    expect(limits()).toMatchObject([{ remaining: 2000 }]);
  });
});

describe('learned', () => {
  const perSecond = (rate: number) => ({ limit: expect.toSatisfy((limit) => Math.abs(limit / rate - 1) < 0.25) });

  test.each([
    ['fixed', 40, 10_000, 'nothing', silent, { limit: 40, windowMs: 10_000 }],
    ['fixed', 40, 10_000, 'Retry-After', retryAfter, { limit: 40, windowMs: 10_000 }],
    ['sliding', 100, 60_000, 'nothing', silent, { limit: 100, windowMs: 60_000 }],
    ['sliding', 100, 60_000, 'Retry-After', retryAfter, { limit: 100, windowMs: 60_000 }],
    ['bucket', 40, 4000, 'nothing', silent, perSecond(10)],
    ['bucket', 40, 4000, 'Retry-After', retryAfter, perSecond(10)],
  ] as const)('a %s limit of %i in %i ms is found from %s', (kind, limit, windowMs, _name, tell, found) => {
    const { send, limits } = pacerAlone();
    const answer = serving({ kind, limit, windowMs }, tell);
    send(6 * limit, answer);
    const later = send(10 * limit, answer);
    expect(refusalsIn(later) / later.length).toBeLessThan(0.02);
    expect(later.at(-1).atMs - later[0].atMs).toBeLessThan(10.5 * windowMs);
    // The pace is shown as it stands on its ramp, so it is read just after a refusal.
    while (kind === 'bucket' && refusalsIn(send(1, answer)) === 0);
    send(2, answer);
    expect(limits()).toContainEqual(expect.objectContaining({ basis: 'learned', ...found }));
  });

  test.each([
    // outlook, one refusal in how many requests, and whether that is put down to a limit
    ['safe', 20, false],
    ['safe', 8, false],
    ['safe', 3, true],
    ['unsure', 1, true],
    ['expected', 200, true],
  ] as const)('where a refusal is %s, one in %i shows a limit: %s', (outlook, every, isLimit) => {
    const { chance } = newLearner();
    let isPassed = true;
    for (let nth = 1; nth <= 400; nth++) {
      if (nth % every) noteAccepted(chance, outlook);
      else isPassed &&= isPassedOver(chance, outlook);
    }
    expect(!isPassed).toBe(isLimit);
  });
});

describe('stated', () => {
  const threeInTen = { limits: [{ count: 3, windowMs: 10_000 }] };

  test.each([
    [{ qps: 2 }, [0, 0.5, 1, 1.5, 2]],
    [{ qps: 1, burst: 3 }, [0, 0, 0, 1, 2]],
    [threeInTen, [0, 0, 0, 10, 10]],
    [{ limits: [...threeInTen.limits, { count: 2, windowMs: 1000 }] }, [0, 0, 1, 10, 10]],
  ])('%j lets requests go at %j s', (stated, seconds) => {
    expect(secondsOf(pacerAlone({}, stated).send(5))).toEqual(seconds.map((second) => expect.closeTo(second, 0.5)));
  });

  test.each([
    // how long ago an earlier invocation sent three, and when the next may go
    [4000, 6],
    [11_000, 0],
    [-5000, 10],
  ])('what was sent %i ms ago holds the first request for %i s', (agoMs, second) => {
    const sent = { owner: 'api.test', atWallMs: Date.UTC(2027, 0, 1) - agoMs, cost: 1, tokens: 0, throttled: false };
    const { send } = pacerAlone({ earlierSends: () => [sent, sent, sent] }, threeInTen);
    expect(secondsOf(send(1))).toEqual([second]);
  });

  test('120 a minute is spread evenly once a burst has been refused', () => {
    const { send } = pacerAlone({ pace: 'steady' }, { limits: [{ count: 120, windowMs: 60_000 }] });
    const sends = send(240, serving({ kind: 'fixed', limit: 2, windowMs: 1000 }, retryAfter));
    expect(refusalsIn(sends)).toBeLessThan(3);
    expect(sends.at(-1).atMs).toBeLessThan(130_000);
  });
});

describe('the guard', () => {
  const traffic = { ...newTraffic(), typicalMs: 20, lastSentMs: 0 };

  test.each([
    // trials so far, the window, the wait, and when the next request goes
    [0, 0, 3_600_000, 250],
    [1, 0, 3_600_000, 425],
    [10, 0, 3_600_000, 50_400],
    [0, 0, 50, 50],
    [10, 0, 10_000, 10_000],
    [0, 60_000, 50_000, 250],
    [0, 60_000, 5000, 5000],
  ])('after %i trials, in a window of %i ms, cuts a wait of %i ms to %i', (trials, spanMs, untilMs, goesMs) => {
    const guard = newGuard(0, spanMs);
    const wait = { untilMs, source: 'quota' } as const;
    for (let trial = 0; trial < trials; trial++) beginTrial(guard, wait, guard.dueMs);
    guard.dueMs = trials && guard.gapMs;
    expect(guardedWait(guard, wait, traffic, 0).untilMs).toBeCloseTo(goesMs, -1);
  });

  test.each([
    // the window, what the refusal cost, the longest rest that the estimator wants, and when the next trial is due
    [0, 0, undefined, 250],
    [10_000, 0, undefined, 30_000],
    [10_000, 0, 12_000, 12_000],
    [1000, 500, 2000, 15_000],
  ])(
    'in a window of %i ms, a refused trial that cost %i ms, under a cap of %s, rests for %i',
    (spanMs, lostMs, longestMs, dueMs) => {
      const guard = newGuard(0, spanMs);
      confirm(guard, lostMs, 0, longestMs);
      expect(guard.dueMs).toBe(dueMs);
    },
  );
});

test('the states of idle quotas are shed, and those with work are kept', () => {
  const states = new SheddingMap<number>((key) => key !== 7);
  for (let key = 0; key < 100_000; key++) states.obtain(String(key), () => key);
  expect(states.size).toBeLessThanOrEqual(1000);
  expect(states.get('7')).toBe(7);
});
