import { describe, expect, test } from 'vitest';
import { workspace } from '../support/cli.js';
import { numberedRows, simulate, startSimulation } from '../support/simulated-run.js';
import { VirtualClock } from '../support/virtual-clock.js';
import { lastMs, peak, recording, windows } from './support.js';

const HOUR_MS = 3_600_000;
const numberOf = ({ path }) => Number(path.split('/').pop());
const hundredPerTen = () => recording(windows(() => ({ limit: 100, windowMs: 10_000 })));

describe('--qps', () => {
  test('spaces requests evenly, at fractions too', async () => {
    const { server, visits } = recording();
    await simulate({ rows: numberedRows(20), server, flags: { qps: '0.5' } });
    expect(peak(visits, 1990)).toBe(1);
    expect(lastMs(visits)).toBeCloseTo(38_000, -2);
  });

  test('lets --burst go at once', async () => {
    const { server, visits } = recording();
    await simulate({ rows: numberedRows(30), server, flags: { qps: '1', burst: '10' } });
    expect(peak(visits, 900)).toBe(10);
    expect(lastMs(visits)).toBeCloseTo(20_000, -2);
  });
});

describe('--limit', () => {
  test('holds over every stretch, with the strictest winning', async () => {
    const { server, visits } = recording();
    await simulate({ rows: numberedRows(250), server, flags: { limit: ['10/s', '50/min'] } });
    expect([peak(visits, 1000), peak(visits, 60_000)]).toEqual([10, 50]);
    expect(lastMs(visits)).toBeLessThan(245_000);
  });

  test('weighs rows by cost, and --token-limit by tokens', async () => {
    const weigh = (number: number) => 1 + (number % 7);
    for (const [measure, flags] of [
      ['cost', { limit: ['40/s'] }],
      ['tokens', { tokenLimit: ['40/s'] }],
    ] as const) {
      const { server, visits } = recording();
      await simulate({ rows: numberedRows(200, (number) => ({ [measure]: weigh(number) })), server, flags });
      expect(peak(visits, 1000, (visit) => weigh(numberOf(visit)))).toBe(40);
      expect(lastMs(visits)).toBeLessThan(22_000);
    }
  });

  test('is for each host, or for each --quota-key across hosts', async () => {
    const onTwoHosts = (number: number) => ({ url: `https://${number % 2 ? 'a' : 'b'}.test/${number}` });
    const peakWith = async (quotaKeyOf: (number: number) => string | undefined) => {
      const { server, visits } = recording();
      const rows = numberedRows(120, (number) => ({ ...onTwoHosts(number), quotaKey: quotaKeyOf(number) }));
      await simulate({ rows, server, flags: { limit: ['5/s'] } });
      return peak(visits, 1000);
    };
    expect(await peakWith(() => undefined)).toBe(10);
    expect(await peakWith(() => 'one account')).toBe(5);
    expect(await peakWith((number) => `account ${number % 3}`)).toBe(15);
  });
});

test.each(['30', '30%'])('--reserve %s leaves that much of each window', async (reserve) => {
  const { server, visits } = hundredPerTen();
  await simulate({ rows: numberedRows(350), server, flags: { reserve } });
  const counts = [0, 1, 2, 3, 4].map((nth) => visits.filter(({ atMs }) => Math.floor(atMs / 10_000) === nth).length);
  expect(counts).toEqual([70, 70, 70, 70, 70]);
});

describe('--pace', () => {
  const run = async (count: number, pace: string) => {
    const { server, visits, refusals } = hundredPerTen();
    await simulate({ rows: numberedRows(count), server, flags: { pace } });
    expect(refusals()).toBe(0);
    return visits;
  };

  test('steady spreads a window, and burst spends it, for the same finish', async () => {
    const [steady, burst] = [await run(350, 'steady'), await run(350, 'burst')];
    expect(peak(steady.slice(0, 300), 1000)).toBeLessThan(16);
    expect(peak(burst, 1000)).toBe(100);
    expect(Math.max(lastMs(steady), lastMs(burst))).toBeLessThan(30_500);
  });

  test('steady does not spread a batch that fits', async () => {
    expect(lastMs(await run(100, 'steady'))).toBeLessThan(200);
  });
});

describe('--only-between', () => {
  const at = (hour: number, minute = 0) => new VirtualClock(new Date(2027, 0, 12, hour, minute).getTime());

  test('follows the wall clock through a jump', async () => {
    const clock = at(12);
    clock.after(60_000, () => Object.assign(clock, { epochMs: clock.epochMs + 11 * HOUR_MS }));
    const { server, visits } = recording();
    await simulate({ rows: numberedRows(1), server, flags: { onlyBetween: '23:00-01:00' }, clock });
    expect(lastMs(visits)).toBeLessThan(62_000);
  });

  test('waits for the hours, however long, and stops when they end', async () => {
    const clock = at(12);
    const { server, visits } = recording();
    const flags = { onlyBetween: '23:00-01:00', qps: '0.011' };
    const { counts } = await simulate({ rows: numberedRows(100), server, flags, clock });
    expect(counts.ok).toBe(100);
    expect(new Set(visits.map(({ atMs }) => Math.floor(atMs / HOUR_MS)))).toEqual(new Set([11, 12, 35]));
  });
});

test('--throttle-if makes a 200 a throttle, which is waited out and fails no row', async () => {
  const { server, visits } = recording((_, nowMs) => ({
    body: { state: nowMs > 100 && nowMs < 5000 ? 'busy' : 'done' },
  }));
  const flags = { throttleIf: ['$.state==busy'], maxAttempts: '2' };
  const { counts } = await simulate({ rows: numberedRows(300, () => ({ body: '{}' })), server, flags });
  expect(counts.ok).toBe(300);
  expect(visits.filter(({ atMs }) => atMs <= 100 || atMs >= 5000)).toHaveLength(300);
  expect(visits.length).toBeLessThan(325);
});

describe('the time to go is within 10% of the truth under', () => {
  test.each([
    ['--qps', recording(), { qps: '20' }],
    ['--limit', recording(), { limit: ['100/min'] }],
    ['--only-between', recording(), { qps: '0.05', onlyBetween: '12:00-13:00' }],
    ['an advertised quota', hundredPerTen(), {}],
    ['an advertised quota with --reserve', hundredPerTen(), { reserve: '50%' }],
  ])('%s', async (_name, { server }, flags) => {
    const clock = new VirtualClock(new Date(2027, 0, 12, 12).getTime());
    const { engine, ended } = startSimulation({ rows: numberedRows(650), server, flags, clock });
    const estimate = clock.sleep(3000).then(() => engine.status().timeNeededMs);
    const { elapsedMs } = await clock.run(ended);
    expect(Math.abs((await estimate) / (elapsedMs - 3000) - 1)).toBeLessThan(0.1);
  });
});

test('--dry-run gives the time that the stated limits need', async () => {
  const { write, exits } = workspace();
  write(
    'jobs.csv',
    `url\n${numberedRows(250)
      .map(({ url }) => `http://127.0.0.1:9${url}`)
      .join('\n')}\n`,
  );
  const { stdout } = await exits(0, ['run', 'jobs.csv', '--dry-run', '--limit', '100/h']);
  expect(stdout).toMatch(/takes at least 2h/);
});
