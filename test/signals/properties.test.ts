import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readSignals } from '../../src/signals/read-signals.js';

const NOW_MS = Date.UTC(2027, 0, 12, 8, 0, 0);
const YEAR_MS = 366 * 86_400_000;
const SEEDED = { seed: 20_270_112, numRuns: 3000 };

const read = (headers: Record<string, string>, status = 200, body = '') =>
  readSignals({ status, headers, body: Buffer.from(body), truncated: false }, NOW_MS);

const FIELDS = [
  'limit',
  'remaining',
  'reset',
  'reset-after',
  'used',
  'fillrate',
  'interval-seconds',
  'limit-tokens',
  'remaining-day',
];
const headerName = fc.constantFrom(
  ...FIELDS.flatMap((field) => [`ratelimit-${field}`, `x-ratelimit-${field}`]),
  ...['ratelimit', 'ratelimit-policy', 'retry-after', 'retry-after-ms', 'date', 'age', 'sforce-limit-info'],
  ...['x-shopify-shop-api-call-limit', 'zendesk-ratelimit-x', 'x-ratelimit-resource'],
);
const fragment = fc.oneof(
  fc.constantFrom(
    '"a"',
    ';r=',
    ';t=',
    ';q=',
    ';w=',
    ', ',
    'limit=',
    'remaining=',
    'total=',
    '/',
    '.',
    '-',
    'ms',
    'h',
    's',
  ),
  fc.constantFrom(
    '0',
    '1',
    '60',
    '9'.repeat(15),
    '9'.repeat(400),
    '2027-02-30T00:00Z',
    'Tue, 12 Jan 2027 08:01:00 GMT',
  ),
  fc.string({ maxLength: 3 }),
);
const headerValue = fc.array(fragment, { maxLength: 6 }).map((parts) => parts.join(''));

const isWithin = (value: number | null, most: number) => value === null || (value >= 0 && value <= most);

test('no reply can crash the reader, or make it give a senseless figure', () => {
  const body = fc.oneof(fc.json(), fc.string());
  fc.assert(
    fc.property(fc.dictionary(headerName, headerValue), fc.constantFrom(200, 403, 429), body, (...reply) => {
      const { retryAfterMs, quotas } = read(...reply);
      expect(isWithin(retryAfterMs, YEAR_MS)).toBe(true);
      for (const { limit, remaining, resetMs, windowMs, refillPerMs } of quotas) {
        expect(limit === null || limit > 0).toBe(true);
        expect([limit, remaining, refillPerMs].every((count) => isWithin(count, Number.MAX_VALUE))).toBe(true);
        expect([resetMs, windowMs].every((ms) => isWithin(ms, YEAR_MS))).toBe(true);
      }
    }),
    SEEDED,
  );
});

test('a quota reads the same in whatever form it is written', () => {
  const resets = [
    (seconds) => String(seconds),
    (seconds) => `${Math.floor(seconds / 60)}m${seconds % 60}s`,
    (seconds) => String(NOW_MS / 1000 + seconds),
    (seconds) => String(NOW_MS + seconds * 1000),
    (seconds) => new Date(NOW_MS + seconds * 1000).toISOString(),
    (seconds) => new Date(NOW_MS + seconds * 1000).toUTCString(),
  ];
  const trios = ['ratelimit', 'x-ratelimit', 'x-rate-limit', 'acme-ratelimit'].flatMap((prefix) =>
    resets.map((reset) => (limit, remaining, seconds) => ({
      [`${prefix}-limit`]: String(limit),
      [`${prefix}-remaining`]: String(remaining),
      [`${prefix}-reset`]: reset(seconds),
    })),
  );
  const form = fc.constantFrom(
    ...trios,
    (limit, remaining, seconds) => ({ ratelimit: `limit=${limit}, remaining=${remaining}, reset=${seconds}` }),
    (limit, remaining, seconds) => ({
      ratelimit: `"p"; r=${remaining}; t=${seconds}`,
      'ratelimit-policy': `"p"; q=${limit}`,
    }),
  );
  fc.assert(
    fc.property(form, fc.integer({ min: 1, max: 1e9 }), fc.nat(1e9), fc.nat(2e6), (write, used, remaining, seconds) => {
      const limit = used + remaining;
      expect(read(write(limit, remaining, seconds)).quotas).toMatchObject([
        { limit, remaining, resetMs: seconds * 1000 },
      ]);
    }),
    SEEDED,
  );
});
