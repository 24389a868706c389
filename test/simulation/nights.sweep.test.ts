import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { Journal } from '../../src/journal/journal.js';
import { run } from '../../src/run/commands.js';
import { workspace } from '../support/cli.js';
import { seeded } from '../support/random.js';
import { sweepSize } from '../support/sweep.js';
import { VirtualClock } from '../support/virtual-clock.js';
import { CrashableFile } from './crash-disk.js';

const NIGHTS = 30;
const PLANS = ['free', 'gold', 'team'];
/** `07` and `7` are two customers. */
const IDS = Array.from({ length: 24 }, (_, at) => (at < 20 ? `${at}` : `0${at - 15}`));
const FLAGS = {
  sync: true,
  id: '{{id}}',
  method: 'PUT',
  url: 'https://api.test/{{id}}',
  json: '"{{plan}}"',
  maxAttempts: '2',
};

/** Plays one export, night after night, through the real application. Gives what went wrong, and what was tried. */
async function playNights(seed: number, inputPath: string) {
  const random = seeded(`nights ${seed}`);
  const clock = new VirtualClock();
  const rows = new Map<string, string>();
  const server = new Map<string, string>();
  const replays = new Map<string, string>();
  /** By id: the plan of its last request, if the journal is known to hold that as `ok`. */
  const confirmed = new Map<string, string>();
  const faults: string[] = [];
  const tally = { finished: 0, killed: 0, lost: 0, sent: 0 };
  const file = new CrashableFile(random, true);

  for (let night = 1; night <= NIGHTS; night++) {
    for (const id of IDS) {
      if (random.chance(night === 1 ? 0.7 : 0.15)) rows.set(id, random.pick(PLANS));
      else if (random.chance(0.05) && rows.size > 1) rows.delete(id);
      // A row that has gone mostly returns as it was.
      else if (!rows.has(id) && server.has(id) && random.chance(0.3)) rows.set(id, server.get(id));
    }
    const lines = [...rows].map(([id, plan]) => `${id},${plan},${night}\n`);
    if (random.chance(0.3)) lines.sort(() => random() - 0.5);
    writeFileSync(inputPath, `id,plan,exported\n${lines.join('')}`);

    // A killed process is one whose writes and requests reach nobody any more.
    const killed = new AbortController();
    let stepsLeft = random.chance(0.35) ? random.int(0, 25) : Number.POSITIVE_INFINITY;
    const isAlive = () => {
      if (stepsLeft-- <= 0) killed.abort();
      return !killed.signal.aborted;
    };
    const send = async ({ path, body, headers }) => {
      const lost = { sent: true, reply: undefined, fault: { code: 'connection-lost', message: 'lost' } };
      if (!isAlive()) return lost;
      const [id, plan, key] = [path.slice(1), JSON.parse(body), headers['idempotency-key']];
      tally.sent += 1;
      if (confirmed.get(id) === plan) faults.push(`night ${night}: ${id} was ok and unchanged`);
      confirmed.delete(id);
      const fate = random.pick([...Array(9).fill('answered'), 'lost on the way back', 'lost on the way there']);
      // It honours keys, so a value that comes back under an old one would do nothing.
      if (fate !== 'lost on the way there' && !replays.has(key)) server.set(id, replays.set(key, plan).get(key));
      await clock.sleep(random.between(1, 40));
      if (fate !== 'answered') tally.lost += 1;
      const reply = { status: 200, headers: {}, body: Buffer.from('{}'), truncated: false };
      return fate === 'answered' ? { sent: true, reply, fault: undefined } : lost;
    };
    let journal: Journal;
    const openFolder = (path, listeners) => {
      journal = new Journal(file.open(clock, isAlive), { listeners });
      return { path, journal, live: false, check() {}, close() {} };
    };
    const context = { env: {}, cwd: '/', clock, random, signal: killed.signal, say() {}, sender: { send }, openFolder };
    const { verdict } = await clock.run(run(inputPath, FLAGS, context as never));

    if (killed.signal.aborted) {
      tally.killed += 1;
      // Its journal may say that a change was about to leave, and then the server may hold that.
      for (const [id, plan] of rows) if (confirmed.get(id) !== plan) confirmed.delete(id);
      if (random.chance(0.5)) file.cutPower();
    } else {
      journal.ledger.layout.forEach((entry, row) => {
        const [id, plan] = lines[row].split(',');
        if (journal.ledger.outcomeOf(entry) !== 'ok') return;
        confirmed.set(id, plan);
        if (server.get(id) !== plan) faults.push(`night ${night}: ${id} is ok as ${plan}, but ${server.get(id)}`);
      });
      if (verdict === 'ok') tally.finished += 1;
    }
    await clock.run(clock.sleep(24 * 3600_000));
  }
  return { faults, tally };
}

test('after each night that finishes the server equals the file, and no unchanged row was sent', async () => {
  const { path } = workspace();
  const totals = { finished: 0, killed: 0, lost: 0, sent: 0 };
  const seeds = sweepSize(4, 200);
  for (let seed = 1; seed <= seeds; seed++) {
    const { faults, tally } = await playNights(seed, path('export.csv'));
    expect(faults, `seed ${seed}`).toEqual([]);
    for (const name in totals) totals[name] += tally[name] / seeds;
  }
  expect(totals.finished).toBeGreaterThan(NIGHTS / 2);
  expect(Math.min(totals.killed, totals.lost)).toBeGreaterThan(3);
});
