import { expect, test } from 'vitest';
import { Schedule } from './crash-schedule.js';

const SCHEDULES = Number(process.env.RATEBATCH_SCHEDULES ?? 2000);

async function playAll(count: number, options?) {
  const broken: string[] = [];
  const reached = new Map<string, number>();
  for (let seed = 1; seed <= count; seed++) {
    const schedule = new Schedule(seed, options);
    await schedule.play().catch((error) => broken.push(`seed ${seed}, ${schedule.kind}: ${error.message}`));
    for (const event of [schedule.kind, ...schedule.events]) reached.set(event, (reached.get(event) ?? 0) + 1);
  }
  return { broken, reached };
}

test('through crashes, lost replies and edits, nothing is paid twice, every outcome is true and all rows end ok', async () => {
  const { broken, reached } = await playAll(SCHEDULES);
  expect(broken.slice(0, 10)).toEqual([]);
  const wanted = ['killed', 'ended', 'unknown', 'failed', 'skipped', 'settled', 'refused as edited', 'packs', 'pages'];
  for (const event of wanted) expect(reached.get(event), event).toBeGreaterThan(5);
});

test('with the sync taken out, the same schedules pay refunds twice', async () => {
  const { broken } = await playAll(200, { syncs: false });
  expect(broken.filter((message) => /was paid \d+ times/.test(message)).length).toBeGreaterThan(10);
});
