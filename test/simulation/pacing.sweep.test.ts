import { describe, expect, test } from 'vitest';
import { sweepSize } from '../support/sweep.js';
import { BOUND_NOT_MET, NAMED_SERVERS } from './pacing-cases.js';
import { drawServer, drawTwistedServer } from './pacing-draw.js';
import { play, type Score } from './pacing-play.js';
import type { ServerSpec } from './pacing-server.js';

/** The pacer was tuned on other seeds than 70001 to 70200. PACING_SERVERS=FIRST-LAST draws others. */
function seedsOr(range: string) {
  const [first, last] = (process.env.PACING_SERVERS ?? range).split('-').map(Number);
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}
/** The quick form plays only short batches, in which the refusals that learning costs are a larger share. */
const MOST_ROWS = sweepSize(250, Number.POSITIVE_INFINITY);
const IS_FULL = MOST_ROWS === Number.POSITIVE_INFINITY;

const percent = (share: number) => `${(share * 100).toFixed(2)}%`;
const sum = (scores: Score[], key: 'efficiency' | 'refusals' | 'requests' | 'early') =>
  scores.reduce((total, score) => total + score[key], 0);

function summed(title: string, scores: Score[]) {
  const efficiency = sum(scores, 'efficiency') / scores.length;
  const refused = sum(scores, 'refusals') / sum(scores, 'requests');
  const worst = scores.toSorted((one, other) => one.efficiency - other.efficiency).slice(0, 5);
  const lines = worst.map((score) => `${percent(score.efficiency)}  ${score.name}, ${score.refusals} refused`);
  if (IS_FULL)
    console.log(
      [`${scores.length} ${title}: mean ${percent(efficiency)}, ${percent(refused)} refused`, ...lines].join('\n'),
    );
  return { efficiency, refused, worst: worst[0].efficiency };
}

async function playAll(specs: ServerSpec[]) {
  const scores: Score[] = [];
  for (const spec of specs) if (spec.rows <= MOST_ROWS) scores.push(await play(spec));
  return scores;
}

test('honest servers are served near the ideal, and seldom refuse', { timeout: 900_000 }, async () => {
  const scores = await playAll(seedsOr('5001-5200').map(drawServer));
  const informed = summed(
    'with quota headers',
    scores.filter(({ isBlind }) => !isBlind),
  );
  const blind = summed(
    'without',
    scores.filter(({ isBlind }) => isBlind),
  );

  expect(informed.efficiency).toBeGreaterThan(IS_FULL ? 0.99 : 0.97);
  expect(informed.refused).toBeLessThan(IS_FULL ? 0.001 : 0.01);
  expect(blind.efficiency).toBeGreaterThan(IS_FULL ? 0.97 : 0.95);
  expect(blind.refused).toBeLessThan(IS_FULL ? 0.012 : 0.2);
  expect(Math.min(informed.worst, blind.worst)).toBeGreaterThan(0.7);
  expect(sum(scores, 'early')).toBe(0);
  expect(scores.flatMap(({ notices }) => notices)).toEqual([]);
});

let twistedScores: Promise<Score[]> | undefined;
const playTwisted = () => (twistedScores ??= playAll(seedsOr('70001-70200').map(drawTwistedServer)));

test('servers with one or two twists hold no batch to a crawl', { timeout: 900_000 }, async () => {
  const scores = await playTwisted();
  const { efficiency, worst } = summed('twisted', scores);

  expect(efficiency).toBeGreaterThan(IS_FULL ? 0.93 : 0.9);
  expect(worst).toBeGreaterThan(0.7);
  expect(sum(scores, 'early')).toBe(0);
});

test.each([
  ['a stale count with no reset, which never shows its last requests', drawTwistedServer(20717), 0.85],
  ['a reset in milliseconds that is found out in the second window', drawTwistedServer(26071), 0.95],
  ['a reset in milliseconds on a bucket of two', drawTwistedServer(21071), 0.9],
  ['a stuck counter over a minute that names no wait', drawTwistedServer(51024), 0.95],
  ['nodes that each take two a second', drawTwistedServer(33870), 0.85],
  ['a count that is stale for a tenth of its window', drawTwistedServer(63681), 0.9],
  ['a stale counter that falls only in its refusals', drawTwistedServer(32644), 0.95],
  ['a window whose first edge is missed', drawTwistedServer(47341), 0.85],
  ['a hidden bucket within a hidden window', drawTwistedServer(43505), 0.9],
  ['a bucket with no reset that is full after each wait', drawServer(21429), 0.95],
  ['a window that shows its reset only in refusals', drawServer(20663), 0.8],
])('%s holds no batch to a crawl', async (_name, spec, least) => {
  expect((await play(spec)).efficiency).toBeGreaterThan(least);
});

test.runIf(IS_FULL)('a large bucket whose reset counts milliseconds refuses nothing', async () => {
  expect(await play(drawTwistedServer(70686))).toMatchObject({ refusals: 0 });
});

test('servers with twists seldom refuse', { timeout: 900_000 }, async () => {
  const scores = await playTwisted();
  expect(sum(scores, 'refusals') / sum(scores, 'requests')).toBeLessThan(IS_FULL ? 0.03 : 0.1);
});

test.runIf(IS_FULL)('hundreds of rows that always fail keep no others waiting', { timeout: 120_000 }, async () => {
  const spec = drawTwistedServer(71280);
  for (const seed of [1, 2, 3])
    expect((await play({ ...spec, name: `${spec.name} ${seed}` })).efficiency).toBeGreaterThan(0.8);
});

describe('in a short run against', () => {
  for (const { expected, ...spec } of NAMED_SERVERS.filter((_, index) => index % sweepSize(12, 1) === 0)) {
    const isMet = !BOUND_NOT_MET.has(spec.name);
    test(spec.name, { fails: !isMet }, async () => {
      const { efficiency, refused, early } = await play(spec);
      expect(efficiency).toBeGreaterThan(expected.efficiency);
      expect(refused).toBeLessThan(expected.refused);
      expect(early).toBe(0);
    });
  }
});

test.runIf(IS_FULL).each([2, 5, 7])('refusals by chance do not keep a long run slow, with seed %i', async (seed) => {
  const spec = { rows: 30_000, limiters: [], latencyMs: [20, 60], concurrency: 16, strays: 0.03 };
  const { efficiency } = await play({ ...spec, name: `three 429s in a hundred by chance${seed}`, dialect: 'silent' });
  expect(efficiency).toBeGreaterThan(0.82);
});

describe.each([
  ['a fifth refused by chance', { rows: 1500, limiters: [], strays: 0.2, latencyMs: [100, 200] }, 0.4],
  [
    'a silent window that doubles, on a machine that keeps stalling',
    {
      rows: 1500,
      limiters: [{ kind: 'fixed', limit: 60, windowMs: 2000, change: { atMs: 10_000, limit: 120 } }],
      freezes: { everyMs: 35, forMs: 25 },
      spikes: { share: 0.3, ms: 100 },
    },
    0.7,
  ],
  [
    'two nodes that chance fills unevenly',
    {
      rows: 2000,
      limiters: [{ kind: 'first-request', limit: 95, windowMs: 1000 }],
      nodes: 2,
      strays: 0.07,
      dialect: 'fraction',
      concurrency: 48,
    },
    0.75,
  ],
  [
    'a stale counter with no reset, whose every window shows the same count',
    {
      rows: 1100,
      limiters: [{ kind: 'first-request', limit: 75, windowMs: 1000 }],
      staleMs: 290,
      latencyMs: [15, 25],
      dialect: 'laravel',
    },
    0.7,
  ],
  [
    'a sliding window whose reset counts milliseconds',
    {
      rows: 300,
      limiters: [{ kind: 'sliding', limit: 21, windowMs: 60_000 }],
      resetInMs: true,
      strays: 0.05,
      dialect: 'seconds',
    },
    0.9,
  ],
])('%s', (name, more, least) => {
  test('holds no batch to a crawl', async () => {
    const usual = { dialect: 'silent', latencyMs: [20, 60], concurrency: 16 };
    const scores: Score[] = [];
    for (let seed = 1; seed <= sweepSize(2, 10); seed++)
      scores.push(await play({ ...usual, ...more, name: `${name} ${seed}` }));
    expect(summed(name, scores).efficiency).toBeGreaterThan(least);
  });
});
