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
const PLAIN_LINE = String.raw`[7,1800000000000,12,"https://api.example","POST /refunds","/refunds?order=7",9,201,"{\"id\":\"r-7\"}"]`;

test('a plain success has the short form of format 1', () => {
  expect(encodeRecord(PLAIN)).toBe(PLAIN_LINE);
  expect(decodeRecord(PLAIN_LINE)).toEqual(PLAIN);
});

test('an attempt that differs from a plain success in any way is read back as it was', () => {
  const changes = (choices: Record<string, unknown[]>) =>
    fc
      .subarray(
        Object.entries(choices).flatMap(([name, values]) => values.map((value) => [name, value])),
        { maxLength: 2 },
      )
      .map(Object.fromEntries);
  const entries = [[8], [7, 8]];
  const property = fc.property(
    changes({
      entries,
      url: ['https://other.example/'],
      tokens: [undefined],
      cost: [2],
      follows: [true],
      retry: [{ waitedMs: 1, source: 'backoff' }],
      thrift: [{ cacheMiss: 1 }],
    }),
    changes({ entries, outcome: ['failed'], pages: [2] }),
    changes({ status: [200], json: [undefined], text: ['done'], headers: [{ etag: 'a' }], truncated: [true] }),
    (ofAttempt, ofAnswer, ofReply) => {
      const [answer] = PLAIN.answers;
      const answers = [{ ...answer, ...ofAnswer, reply: { ...answer.reply, ...ofReply } }];
      const record = { ...PLAIN, ...ofAttempt, answers };
      expect(decodeRecord(encodeRecord(record))).toEqual(record);
    },
  );
  fc.assert(property, { seed: 3, numRuns: 3000 });
});
