import { describe, expect, test } from 'vitest';
import { TWISTED_SERVERS } from './pacing-cases.js';
import { drawServer } from './pacing-draw.js';
import { play, type Score } from './pacing-play.js';

/** PACING_SERVERS=FIRST-LAST draws others. */
const [FIRST_SEED, LAST_SEED] = (process.env.PACING_SERVERS ?? '5001-5200').split('-').map(Number);

const percent = (share: number) => `${(share * 100).toFixed(1)}%`;
const sum = (scores: Score[], key: 'efficiency' | 'refusals' | 'requests' | 'early') =>
  scores.reduce((total, score) => total + score[key], 0);
const summed = (scores: Score[]) => ({
  efficiency: sum(scores, 'efficiency') / scores.length,
  worst: Math.min(...scores.map(({ efficiency }) => efficiency)),
  refused: sum(scores, 'refusals') / sum(scores, 'requests'),
});

function report(groups: Record<string, Score[]>) {
  const totals = Object.entries(groups).map(([name, scores]) => {
    const { efficiency, worst, refused } = summed(scores);
    return `${scores.length} ${name}: mean ${percent(efficiency)}, worst ${percent(worst)}, ${percent(refused)} refused`;
  });
  const worstTen = Object.values(groups)
    .flat()
    .sort((one, other) => one.efficiency - other.efficiency)
    .slice(0, 10)
    .map(
      ({ name, efficiency, refusals, requests }) => `${percent(efficiency)}  ${name}, ${refusals}/${requests} refused`,
    );
  return [...totals, ...worstTen].join('\n');
}

test('servers drawn at random are served near the ideal, and seldom refuse', { timeout: 900_000 }, async () => {
  const scores: Score[] = [];
  for (let seed = FIRST_SEED; seed <= LAST_SEED; seed++) scores.push(await play(drawServer(seed)));
  const informed = scores.filter(({ isBlind }) => !isBlind);
  const blind = scores.filter(({ isBlind }) => isBlind);
  console.log(report({ 'with quota headers': informed, without: blind }));

  expect(summed(informed).efficiency).toBeGreaterThan(0.97);
  expect(summed(informed).refused).toBeLessThan(0.002);
  expect(summed(blind).efficiency).toBeGreaterThan(0.9);
  expect(summed(blind).refused).toBeLessThan(0.02);
  expect(summed(scores).worst).toBeGreaterThan(0.7);
  expect(sum(scores, 'early')).toBe(0);
});

describe('in a short run against', () => {
  test.each(TWISTED_SERVERS)('$name', async ({ expected, ...spec }) => {
    const { efficiency, refused, early } = await play(spec);
    console.log(`${percent(efficiency)} of ideal, ${percent(refused)} refused`);
    expect(efficiency).toBeGreaterThan(expected.efficiency);
    expect(refused).toBeLessThan(expected.refused);
    expect(early).toBe(0);
  });
});

test.each([2, 5, 7])('refusals by chance do not keep a long run slow, with seed %i', async (seed) => {
  const spec = { rows: 30_000, limiters: [], latencyMs: [20, 60], concurrency: 16, strays: 0.03 };
  const { efficiency } = await play({ ...spec, name: `three 429s in a hundred by chance${seed}`, dialect: 'silent' });
  expect(efficiency).toBeGreaterThan(0.82);
});
