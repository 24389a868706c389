import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeRecord, encodeRecord } from '../../src/journal/encoding.js';

const PLAIN = {
  type: 'attempt',
  entries: [7],
  atMs: 1_800_000_000_000,
  durationMs: 12,
  host: 'https://api.example',
  route: 'POST /refunds',
  url: 'https://api.example/refunds?order=7',
  tokens: 9,
  status: 201,
  answers: [{ entries: [7], outcome: 'ok', reply: { status: 201, json: '{"id":"r-7"}' } }],
} as const;
const HEAD = '7,1800000000000,12,"https://api.example","POST /refunds","/refunds?order=7",9,201';

/** Up to two of these changes to an object. */
const changes = (choices: Record<string, unknown[]>) =>
  fc
    .subarray(
      Object.entries(choices).flatMap(([name, values]) => values.map((value) => [name, value])),
      { maxLength: 2 },
    )
    .map(Object.fromEntries);

function expectRoundTrip(record) {
  const line = [encodeRecord(record)].flat().join('');
  expect(line).not.toContain('\n');
  expect(() => JSON.parse(line)).not.toThrow();
  expect(decodeRecord(line)).toEqual(record);
}

test('a write that succeeds takes two short lines', () => {
  const intent = { type: 'intent', entries: [7], atMs: 5, effect: 'create', keyTag: 42, key: 'k' } as const;
  const lines = ['["intent",7,5,42,"k"]', `["ok",${HEAD},null,\t{"id":"r-7"}]`];
  expect([intent, PLAIN].map(encodeRecord)).toEqual(lines);
  expect(lines.map(decodeRecord)).toEqual([intent, PLAIN]);
});

test('so does a step, after the line that gives it an entry', () => {
  const step = { type: 'step', row: 2, name: 'pay', digests: { identity: 3, filled: 4 } } as const;
  const own = { ...PLAIN.answers[0], interim: true } as const;
  const records = [step, { ...PLAIN, answers: [own] }, { ...PLAIN, answers: [own, { entries: [2], outcome: 'ok' }] }];
  const lines = ['["step",2,"pay",3,4]', ...[null, 2].map((row) => `["ok",${HEAD},null,${row},\t{"id":"r-7"}]`)];
  expect(records.map(encodeRecord)).toEqual(lines);
  expect(lines.map(decodeRecord)).toEqual(records);
  for (const ofRow of [{ outcome: 'failed' }, { outcome: 'ok', warnings: ['odd'] }])
    expectRoundTrip({ ...PLAIN, answers: [own, { entries: [2], ...ofRow }] });
});

test('a long body is read back as it was', () => {
  const reply = { ...PLAIN.answers[0].reply, json: JSON.stringify('é'.repeat(5000)) };
  for (const outcome of ['ok', 'failed']) expectRoundTrip({ ...PLAIN, answers: [{ entries: [7], outcome, reply }] });
});

test('the short form of format 1 is still read', () => {
  expect(decodeRecord(String.raw`[${HEAD},"{\"id\":\"r-7\"}"]`)).toEqual(PLAIN);
});

test('an attempt that differs from a plain success in any way is read back as it was', () => {
  const entries = [[8], [7, 8], []];
  const property = fc.property(
    changes({
      entries,
      url: ['https://other.example/', 'https://api.example/"\t\\'],
      tokens: [undefined],
      cost: [2],
      follows: [true],
      retry: [{ waitedMs: 1, source: 'backoff' }],
      thrift: [{ cacheMiss: 1 }],
    }),
    changes({ entries, outcome: ['failed'], interim: [true], pages: [2], warnings: [['odd']] }),
    changes({
      status: [200],
      json: [undefined, '[1,\t2]', '[1,\n2]', '9007199254740993.10', '"né 😀"'],
      text: ['done'],
      location: ['/refunds/7', ''],
      headers: [{ etag: 'a' }],
      truncated: [true],
    }),
    fc.nat(2),
    (ofAttempt, ofAnswer, ofReply, answerCount) => {
      const [answer] = PLAIN.answers;
      const changed = { ...answer, ...ofAnswer, reply: { ...answer.reply, ...ofReply } };
      const answers = answerCount === 0 ? undefined : [changed, answer].slice(0, answerCount);
      expectRoundTrip({ ...PLAIN, ...ofAttempt, answers });
      expectRoundTrip({ type: 'answers', atMs: 1, answers: answers ?? [] });
      expectRoundTrip({ type: 'page', entries: changed.entries, number: 2, reply: changed.reply, next: '/3' });
    },
  );
  fc.assert(property, { seed: 3, numRuns: 1000 });
});

test('any intent is read back as it was', () => {
  const choices = { entries: [[7, 8]], effect: ['set'], keyTag: [0], key: [undefined, 'a"\tb'] };
  const plain = { type: 'intent', entries: [7], atMs: 5, effect: 'create', keyTag: 42, key: 'k' };
  fc.assert(
    fc.property(changes(choices), (change) => expectRoundTrip({ ...plain, ...change })),
    { seed: 3 },
  );
});
