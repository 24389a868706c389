import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { sweepSize } from '../support/sweep.js';
import { JOBS } from './crash-jobs.js';
import { ELEMENT_MISHAPS, MISHAPS } from './crash-replies.js';
import { type Faults, Schedule } from './crash-schedule.js';

const SCHEDULES = Number(process.env.RATEBATCH_SCHEDULES ?? sweepSize(90, 2000));
const CONTROL_SCHEDULES = sweepSize(27, 200);

async function playAll(count: number, faults?: Faults) {
  const folder = mkdtempSync(join(tmpdir(), 'ratebatch-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const broken: string[] = [];
  const reached = new Set<string>();
  for (let seed = 1; seed <= count; seed++) {
    const schedule = new Schedule(seed, folder, faults);
    await schedule.play().catch((error) => broken.push(`seed ${seed}, ${schedule.kind}: ${error.message}`));
    for (const event of [schedule.kind, ...schedule.events]) reached.add(event);
  }
  return { broken, reached, twice: broken.filter((message) => message.includes('was made twice')) };
}

test('through crashes, bad replies and edits, nothing is done twice, every outcome is true and all rows end ok', async () => {
  const { broken, reached } = await playAll(SCHEDULES);
  expect(broken.slice(0, 10)).toEqual([]);
  const wanted = [
    ...['killed', 'ended', 'unknown', 'failed', 'skipped', 'refused as edited', 'poll-timeout'],
    ...['settled by user', 'settled by verify'],
    ...Object.keys(JOBS),
    // The quick sample is too small to be sure of meeting each.
    ...(SCHEDULES < 1000 ? [] : [...MISHAPS, ...ELEMENT_MISHAPS].map(({ name }) => name)),
  ];
  expect(wanted.filter((event) => !reached.has(event))).toEqual([]);
});

test('with the sync taken out, the same schedules pay refunds twice', async () => {
  const { twice } = await playAll(CONTROL_SCHEDULES, { syncs: false });
  expect(twice.length).toBeGreaterThan(CONTROL_SCHEDULES / 20);
});

test('and so they do when a 408 is taken for a refusal', async () => {
  const mishaps = MISHAPS.filter(({ name }) => name === '408');
  const { twice } = await playAll(CONTROL_SCHEDULES, { flags: { retryOn: ['408'] }, mishaps });
  expect(twice.length).toBeGreaterThan(CONTROL_SCHEDULES / 20);
});
