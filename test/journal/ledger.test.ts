import { describe, expect, test } from 'vitest';
import { memoryDisk } from '../../src/journal/disk.js';
import { earlierSends } from '../../src/journal/earlier-sends.js';
import { Fingerprints } from '../../src/journal/fingerprints.js';
import { Journal } from '../../src/journal/journal.js';
import { JOURNAL_FORMAT } from '../../src/journal/records.js';
import { settlementRecords } from '../../src/journal/settlement.js';

const START = { type: 'start', input: { path: '', absolutePath: '', stamp: '' }, options: {}, withheld: [] };
const DIGESTS = { identity: 1, filled: 1 };

/** A journal of so many rows, with shorthands for what a run appends. */
function batchOf(rowCount: number) {
  const memory = memoryDisk();
  memory.truncate(0);
  const disk = { ...memory, truncate() {}, bytesRead: 0 };
  disk.read = (into, position) => {
    const count = memory.read(into, position);
    disk.bytesRead += count;
    return count;
  };
  const batch = {
    disk,
    journal: new Journal(disk),
    add: (...records) => records.map((record) => batch.journal.append(record)),
    intend: (entries, effect = 'create') =>
      batch.add({ type: 'intent', entries, atMs: 10, effect, keyTag: 1, key: `key-${entries}` }),
    attempt: (entries, more) =>
      batch.add({ type: 'attempt', entries, atMs: 10, durationMs: 5, host: 'h', route: 'r', url: 'h/u', ...more }),
    succeed(entry, json = '{}') {
      batch.intend([entry]);
      batch.attempt([entry], {
        status: 200,
        answers: [{ entries: [entry], outcome: 'ok', reply: { status: 200, json } }],
      });
    },
    /** As the next process finds it. */
    reopen() {
      batch.journal.log.flush();
      batch.journal = new Journal(disk);
      return batch.journal;
    },
  };
  batch.add(
    { type: 'batch', format: JOURNAL_FORMAT, salt: 's' },
    { ...START, atMs: 1 },
    { type: 'rows', ...new Fingerprints().encode([...Array(rowCount).keys()]) },
    { type: 'layout', runs: [0, rowCount] },
  );
  return batch;
}

describe('a row with steps', () => {
  function killedInSecondWrite() {
    const batch = batchOf(1);
    batch.add({ type: 'steps', names: ['issue', 'label', 'comment'] });
    const issue = batch.journal.stepEntry(0, 'issue', DIGESTS);
    batch.succeed(issue, '{"id":5}');
    batch.journal.passOver(0, 'label');
    const comment = batch.journal.stepEntry(0, 'comment', DIGESTS);
    batch.intend([comment]);
    batch.reopen();
    return { batch, issue, comment };
  }

  test('is unknown at the step that a kill caught, and keeps what the others did', () => {
    const { journal } = killedInSecondWrite().batch;
    expect(journal.stateOf(0)).toMatchObject({ outcome: 'unknown', step: 'comment', attempts: 2 });
    expect(journal.stateOf(0).error.message).toMatch(/^step comment: /);
    expect([...journal.stepsOf(0)].map(([name, { outcome, reply }]) => [name, outcome, reply?.json])).toEqual([
      ['issue', 'ok', '{"id":5}'],
      ['label', 'passed-over', undefined],
      ['comment', 'unknown', undefined],
    ]);
  });

  test('stays in doubt when another of its steps is answered', () => {
    const { batch, issue } = killedInSecondWrite();
    batch.add({ type: 'answers', atMs: 20, answers: [{ entries: [issue], outcome: 'ok' }] });
    batch.add({ type: 'answers', atMs: 20, answers: [{ entries: [0], outcome: 'failed' }] });
    expect(batch.journal.stateOf(0)).toMatchObject({ outcome: 'unknown', step: 'comment' });
  });

  test.each([
    [[0], [], 'ok'],
    [[], [0], 'pending'],
  ])('is settled at that step: done %j, not done %j', (done, notDone, outcome) => {
    const { batch, issue } = killedInSecondWrite();
    for (const record of settlementRecords(batch.journal.ledger, done, notDone, 20)) batch.add(record);
    const journal = batch.reopen();
    expect(journal.stateOf(0)).toMatchObject({ outcome, settled: { by: 'user', atMs: 20 } });
    expect([journal.ledger.isDoubtful(0), journal.ledger.outcomeOf(issue)]).toEqual([false, 'ok']);
  });

  test('gives a corrected step a new entry, unless the step has written', () => {
    const { batch, issue, comment } = killedInSecondWrite();
    const corrected = (name) => batch.journal.stepEntry(0, name, { identity: 2, filled: 2 });
    expect([corrected('issue'), corrected('comment')]).toEqual([issue, comment]);
    for (const record of settlementRecords(batch.journal.ledger, [], [0], 20)) batch.add(record);
    expect(batch.journal.stepEntry(0, 'comment', DIGESTS)).toBe(comment);
    expect(corrected('comment')).toBeGreaterThan(comment);
    expect([...batch.journal.stepsOf(0).keys()]).toEqual(['issue', 'label', 'comment']);
  });
});

test('a write that was accepted is pending through a kill, and keeps its address until the job has ended', () => {
  const batch = batchOf(2);
  const accepted = { entries: [0, 1], outcome: 'pending', poll: { url: '/jobs/7' }, reply: { status: 202 } };
  batch.intend([0, 1]);
  batch.attempt([0, 1], { status: 202, answers: [accepted] });
  batch.attempt([0, 1], { status: 202, follows: true });
  const journal = batch.reopen();
  expect([journal.ledger.outcomeOf(1), journal.ledger.hasWritten(1), journal.pollOf(1)]).toEqual([
    'pending',
    true,
    accepted,
  ]);
  batch.attempt([0, 1], { status: 200, follows: true, answers: [{ entries: [0, 1], outcome: 'ok' }] });
  expect([journal.pollOf(1), journal.ledger.attemptsOf(1)]).toEqual([undefined, 1]);
});

test('verifying one write gives up no other that is in flight', () => {
  const batch = batchOf(2);
  batch.intend([0]);
  batch.attempt([0], { doubtful: true });
  expect(batch.journal.ledger.doubtOf(0).endedMs).toBe(15);
  batch.intend([1]);
  batch.add({ type: 'answers', atMs: 20, answers: [{ entries: [0], outcome: 'ok', settled: 'verify' }] });
  batch.attempt([1], { status: 422, answers: [{ entries: [1], outcome: 'failed' }] });
  expect(batch.reopen().ledger.counts()).toMatchObject({ ok: 1, failed: 1 });
});

test('a killed attempt ends when the next invocation starts, and a killed set is not in doubt', () => {
  const batch = batchOf(2);
  batch.intend([0]);
  batch.intend([1], 'set');
  batch.reopen();
  batch.add({ ...START, atMs: 500 }, { ...START, atMs: 900 });
  const { ledger } = batch.reopen();
  expect([ledger.doubtOf(0).endedMs, ledger.outcomeOf(1), ledger.mayHaveSet(1)]).toEqual([500, 'pending', true]);
  expect(batch.journal.lastWriteOf(0)).toEqual({ atMs: 10, key: 'key-0' });
});

test('rows keep their numbers in the file when others are left out', () => {
  const batch = batchOf(3);
  batch.add({ type: 'layout', runs: [2, 1, 0, 1], omitted: Buffer.of(0b11101).toString('base64') });
  const { ledger } = batch.journal;
  expect([ledger.rowNumberAt(0), ledger.rowNumberAt(1), ledger.rowIndexOf(0), ledger.omittedCount]).toEqual([
    2, 6, 1, 4,
  ]);
});

test('rows that share records and take turns are each read back in bounded work', () => {
  const rowCount = 40_000;
  const batch = batchOf(rowCount);
  const [even, odd] = [0, 1].map((first) => Array.from({ length: rowCount / 2 }, (_, at) => first + 2 * at));
  const replyOf = (entry) => ({ status: 200, json: `{"for":${entry},"pad":"${'é'.repeat(50)}"}` });
  batch.attempt(even, { status: 200, answers: [{ entries: even, outcome: 'ok', reply: replyOf(0) }] });
  const answers = odd.slice(1).map((entry) => ({ entries: [entry], outcome: 'ok', reply: replyOf(entry) }));
  batch.attempt(odd, { status: 200, answers });
  const journal = batch.reopen();
  expect([0, 1].map((entry) => journal.stateOf(entry).reply)).toEqual([replyOf(0), { status: 200 }]);

  batch.disk.bytesRead = 0;
  for (let entry = rowCount - 100; entry < rowCount; entry++) {
    expect(journal.stateOf(entry)).toMatchObject({ url: 'h/u', reply: replyOf(entry % 2 === 0 ? 0 : entry) });
  }
  // The second record alone is 4 MB.
  expect(batch.disk.bytesRead / 100).toBeLessThan(200_000);
});

test('requests that left, or may have, are listed for the stated limits', () => {
  const batch = batchOf(3);
  batch.attempt([0], { unsent: true });
  batch.attempt([0], { status: 429, throttled: true, cost: 3, scope: 'tenant' });
  batch.succeed(1);
  batch.intend([2]);
  batch.reopen();
  batch.add({ ...START, atMs: 500 });
  expect([...earlierSends(batch.journal)]).toEqual([
    { owner: 'tenant', atWallMs: 15, cost: 3, tokens: 0, throttled: true },
    { owner: 'h', atWallMs: 15, cost: 1, tokens: 0, throttled: false },
    { owner: 'h', atWallMs: 10, cost: 1, tokens: 0, throttled: false },
  ]);
});
