import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Disk, memoryDisk } from '../../src/journal/disk.js';
import { decodeRecord } from '../../src/journal/encoding.js';
import { Journal } from '../../src/journal/journal.js';
import { JournalDamaged, Log } from '../../src/journal/log.js';
import { JOURNAL_FORMAT } from '../../src/journal/records.js';
import { seeded } from '../support/random.js';
import { numberedRows, reusableDisk, simulate } from '../support/simulated-run.js';
import { sweepSize } from '../support/sweep.js';

const BYTE_STRIDE = sweepSize(7, 1);

function diskOf(bytes: Buffer): Disk {
  const read = (into, position) => bytes.copy(into, 0, Math.min(position, bytes.length));
  return memoryDisk({ read, close() {} } as Disk);
}

function bytesOf(disk: Disk) {
  const buffer = Buffer.alloc(1e6);
  return buffer.subarray(0, disk.read(buffer, 0));
}

/** The journal of a real run of changes, some of which are throttled, rejected or lost. */
async function journalOfRun(seed: number) {
  const random = seeded(seed);
  const disk = reusableDisk();
  const replies = [
    { body: '{"né":"😀"}' },
    {},
    'lost',
    { status: 422 },
    { status: 429, headers: { 'retry-after': 1 } },
  ];
  const server = (_, clock) => clock.sleep(random.between(1, 30)).then(() => random.pick(replies));
  await simulate({ rows: numberedRows(8, () => ({ method: 'POST' })), server, disk, seed });
  return bytesOf(disk);
}

/** What the whole lines say, worked out without the ledger. */
function outcomesIn(bytes: Buffer) {
  const outcomes: string[] = [];
  for (const line of bytes.toString().split('\n').slice(0, -1)) {
    const { type, runs, entries = [], answers = [] } = decodeRecord(line.slice(9));
    if (type === 'layout') outcomes.push(...Array(runs[1]).fill('pending'));
    for (const entry of entries) outcomes[entry] = type === 'intent' ? 'unknown' : 'pending';
    for (const answer of answers) for (const entry of answer.entries) outcomes[entry] = answer.outcome;
  }
  return outcomes;
}

const outcomesOf = ({ ledger }: Journal) => Array.from(ledger.layout, (entry) => ledger.outcomeOf(entry));

test.each([1, 2, 3].slice(0, sweepSize(1, 3)))(
  'journal %i, cut at any byte, replays to what its whole lines say and can be added to',
  async (seed) => {
    const whole = await journalOfRun(seed);
    expect(new Set(outcomesIn(whole)).size).toBeGreaterThan(1);
    for (let length = 0; length <= whole.length; length += BYTE_STRIDE) {
      const cut = whole.subarray(0, length);
      const disk = diskOf(cut);
      const journal = new Journal(disk);
      expect(outcomesOf(journal), `cut at ${length}`).toEqual(outcomesIn(cut));

      journal.append({ type: 'batch', format: JOURNAL_FORMAT, salt: 'added' });
      journal.log.flush();
      expect(new Journal(disk).ledger.batch.salt).toBe('added');
    }
  },
);

test('any altered byte is damage, and so is a line that is lost, doubled or moved', async () => {
  const whole = await journalOfRun(1);
  for (let at = 0; at < whole.length; at += BYTE_STRIDE) {
    const altered = Buffer.from(whole);
    altered[at] ^= 1 << (at % 8);
    expect(() => new Journal(diskOf(altered)), `byte ${at}`).toThrow(JournalDamaged);
  }
  const lines = whole.toString().split(/(?<=\n)/);
  for (let at = 0; at < lines.length - 1; at++) {
    for (const replacement of [[lines[at + 1]], [lines[at], lines[at]], [lines[at + 1], lines[at]]]) {
      const text = lines.toSpliced(at, 2, ...replacement).join('');
      expect(() => new Journal(diskOf(Buffer.from(text)))).toThrow(JournalDamaged);
    }
  }
});

test('any records are read back, in order and by place', () => {
  const record = fc.oneof(
    { weight: 20, arbitrary: fc.json() },
    { weight: 1, arbitrary: fc.nat(200_000).map((length) => `"${'é'.repeat(length)}"`) },
  );
  const property = fc.property(fc.array(record), (records) => {
    const disk = reusableDisk();
    const log = new Log(disk);
    const places = records.map((json) => log.append(json));
    expect(places.toReversed().map((place) => log.read(place))).toEqual(records.toReversed());
    const replayed = [];
    new Log(disk).replay((json, place) => replayed.push([json, place]));
    expect(replayed).toEqual(records.map((json, at) => [json, places[at]]));
  });
  fc.assert(property, { seed: 3, numRuns: 100 });
});

test('a folder of a later format is refused, with the way on', () => {
  const json = '{"type":"batch","format":3}';
  const line = `${crc32(json).toString(16).padStart(8, '0')} ${json}\n`;
  expect(() => new Journal(diskOf(Buffer.from(line)))).toThrow(/format 3.*Upgrade/);
});

test('intents that come together share one sync', async () => {
  let syncs = 0;
  const log = new Log({ ...reusableDisk(), sync: async () => void syncs++ });
  await Promise.all(['1', '2', '3'].map((json) => log.append(json) >= 0 && log.sync()));
  expect(syncs).toBe(1);
});

test('a full group of intents is synced at once, and those after it wait for a sync of their own', async () => {
  const syncs: (() => void)[] = [];
  const log = new Log({ ...reusableDisk(), sync: () => new Promise((done) => syncs.push(done)) });
  let released = 0;
  for (let count = 0; count < 40; count++) {
    log.append('1');
    void log.sync().then(() => released++);
  }
  const afterTurn = () => new Promise(setImmediate).then(() => ({ syncs: syncs.length, released }));
  expect(syncs).toHaveLength(1);
  expect(await afterTurn()).toEqual({ syncs: 1, released: 0 });
  syncs[0]?.();
  expect(await afterTurn()).toEqual({ syncs: 2, released: 32 });
  syncs[1]?.();
  expect(await afterTurn()).toEqual({ syncs: 2, released: 40 });
});

test('a line in pieces is the line that they make, whatever its characters', () => {
  const disk = reusableDisk();
  const log = new Log(disk);
  for (const line of ['"é😀\ud800"', ['"é', '😀', '\ud800"']]) log.append(line);
  log.flush();
  const lines: string[] = [];
  new Log(disk).replay((json) => lines.push(json));
  expect(lines).toEqual(['"é😀\ufffd"', '"é😀\ufffd"']);
});
