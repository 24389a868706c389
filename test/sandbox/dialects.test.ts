import { expect, it } from 'vitest';
import { DIALECT_NAMES } from '../../src/sandbox/dialects.js';
import { rates, rehearse } from './harness.js';

const ORDINARY = new Set(['connection', 'content-length', 'content-type', 'date', 'keep-alive']);
const lines = ({ headers }) =>
  Object.entries(headers)
    .filter(([name]) => !ORDINARY.has(name))
    .map(([name, value]) => `${name}: ${value}`);
const trio = (prefix, reset) => [`${prefix}-limit: 2`, `${prefix}-remaining: 0`, `${prefix}-reset: ${reset}`];

// A bucket of 2 per 3 minutes, emptied at 10:20:30: one token is back in 90 s, and both in 180 s.
const NEXT_TOKEN = Date.UTC(2026, 2, 4, 10, 22, 0) / 1000;
const RETRY = ['retry-after: 90'];
const POLICY = 'ratelimit-policy: 2;w=180';
const NAMED_POLICY = 'ratelimit-policy: "ip-2-per-180s";q=2;w=180';
/** What every reply has, and what a refusal adds. */
const EXPECTED = {
  ietf: [[...trio('ratelimit', 90), POLICY], RETRY],
  'ietf-7': [['ratelimit: limit=2, remaining=0, reset=90', POLICY], RETRY],
  'ietf-10': [['ratelimit: "ip-2-per-180s";r=0;t=90', NAMED_POLICY], RETRY],
  'ietf-12': [['ratelimit: "ip-2-per-180s";a=0;w=90', NAMED_POLICY], RETRY],
  'x-ratelimit': [trio('x-ratelimit', 90), RETRY],
  github: [[...trio('x-ratelimit', NEXT_TOKEN), 'x-ratelimit-used: 2', 'x-ratelimit-resource: core'], []],
  gitlab: [[...trio('ratelimit', NEXT_TOKEN), 'ratelimit-observed: 2'], RETRY],
  openai: [
    ['x-ratelimit-limit-requests: 2', 'x-ratelimit-remaining-requests: 0', 'x-ratelimit-reset-requests: 3m0s'],
    [...RETRY, 'retry-after-ms: 90000'],
  ],
  anthropic: [trio('anthropic-ratelimit-requests', '2026-03-04T10:23:30Z'), RETRY],
  shopify: [['x-shopify-shop-api-call-limit: 2/2'], ['retry-after: 90.0']],
  discord: [
    [
      ...trio('x-ratelimit', `${NEXT_TOKEN}.000`),
      'x-ratelimit-reset-after: 90.000',
      'x-ratelimit-bucket: ip-2-per-180s',
    ],
    RETRY,
  ],
  hubspot: [
    [
      'x-hubspot-ratelimit-max: 2',
      'x-hubspot-ratelimit-remaining: 0',
      'x-hubspot-ratelimit-interval-milliseconds: 180000',
    ],
    [],
  ],
  okta: [trio('x-rate-limit', NEXT_TOKEN), []],
  reddit: [['x-ratelimit-used: 2', 'x-ratelimit-remaining: 0.0', 'x-ratelimit-reset: 90'], []],
  'retry-after': [[], RETRY],
  none: [[], []],
};

it.each(DIALECT_NAMES)('%s sends its own headers and no others, on both sides of the limit', async (dialect) => {
  const api = await rehearse({ dialect, algorithm: 'bucket', limits: rates('2/3m') });
  const [always, onRefusal] = EXPECTED[dialect];
  await api.send();
  expect(lines(await api.send()).sort()).toEqual(always.toSorted());
  const refusal = await api.send();
  expect(lines(refusal).sort()).toEqual([...always, ...onRefusal].sort());
  expect(refusal).toMatchObject({
    status: 429,
    headers: { date: 'Wed, 04 Mar 2026 10:20:30 GMT' },
    body: { limit: 2 },
  });
});

it('rounds a window under a second up in the reset, and leaves it out of the policy', async () => {
  const api = await rehearse({ limits: rates('5/250ms') });
  expect(lines(await api.send())).toEqual(['ratelimit-limit: 5', 'ratelimit-remaining: 4', 'ratelimit-reset: 1']);
});
