import { describe, expect, test } from 'vitest';
import { readSignals } from '../../src/signals/read-signals.js';

const NOW_MS = Date.UTC(2027, 0, 12, 8, 0, 0);
const epochIn = (seconds: number) => String(NOW_MS / 1000 + seconds);

function read(headers: Record<string, string>, status = 200, body: string | object = '') {
  const text = typeof body === 'string' ? body : JSON.stringify(body);
  return readSignals({ status, headers, body: Buffer.from(text), truncated: false }, NOW_MS);
}

const trio = (prefix: string, limit: string, remaining: string, reset: string) => ({
  [`${prefix}-limit`]: limit,
  [`${prefix}-remaining`]: remaining,
  [`${prefix}-reset`]: reset,
});

describe('quotas are read from', () => {
  const usual = [{ unit: 'requests', limit: 250, remaining: 73, resetMs: 45_000 }];
  test.each([
    ['IETF drafts up to 6', trio('ratelimit', '250', '73', '45'), usual],
    [
      'IETF draft 7',
      { ratelimit: 'limit=250, remaining=73, reset=45', 'ratelimit-policy': '250;w=90' },
      [{ ...usual[0], windowMs: 90_000 }],
    ],
    [
      'IETF draft 8, joined by name',
      {
        ratelimit: '"hour";r=900;t=1200, "burst";r=3;t=1',
        'ratelimit-policy': '"burst";q=8;w=1, "hour";q=2000;w=3600',
      },
      [
        { name: 'hour', limit: 2000, remaining: 900, resetMs: 1_200_000, windowMs: 3_600_000 },
        { name: 'burst', limit: 8, remaining: 3, resetMs: 1000, windowMs: 1000 },
      ],
    ],
    ['IETF draft 12', { ratelimit: '"api";a=73;w=45', 'ratelimit-policy': '"api";q=250;w=90' }, usual],
    [
      'a cap on concurrency',
      { 'ratelimit-policy': '"c";q=6;qu="concurrent-requests"' },
      [{ unit: 'concurrent-requests', limit: 6 }],
    ],
    ['GitHub', trio('x-ratelimit', '250', '73', epochIn(45)), usual],
    ['GitLab', trio('ratelimit', '250', '73', epochIn(45)), usual],
    ['X and Okta', trio('x-rate-limit', '250', '73', epochIn(45)), usual],
    ['Mastodon', trio('x-ratelimit', '250', '73', '2027-01-12T08:00:45.000000Z'), usual],
    ['an unknown vendor, in milliseconds', trio('x-quince-ratelimit', '250', '73', `${epochIn(45)}000`), usual],
    ['Discord', { ...trio('x-ratelimit', '250', '73', epochIn(900)), 'x-ratelimit-reset-after': '45.000' }, usual],
    ['Reddit', { 'x-ratelimit-used': '177', 'x-ratelimit-remaining': '73.0', 'x-ratelimit-reset': '45' }, usual],
    [
      'one quota under two names',
      { ...trio('ratelimit', '250', '73', '45'), ...trio('x-ratelimit', '250', '73', epochIn(46)) },
      usual,
    ],
    [
      'OpenAI',
      {
        'x-ratelimit-limit-tokens': '90000',
        'x-ratelimit-remaining-tokens': '100',
        'x-ratelimit-reset-tokens': '1m2.5s',
      },
      [{ unit: 'tokens', limit: 90_000, remaining: 100, resetMs: 62_500, refills: true }],
    ],
    [
      'Anthropic',
      trio('anthropic-ratelimit-input-tokens', '8000', '7000', '2027-01-12T08:00:07Z'),
      [{ unit: 'input-tokens', limit: 8000, remaining: 7000, resetMs: 7000, refills: true }],
    ],
    [
      'Shopify',
      { 'x-shopify-shop-api-call-limit': '71/80' },
      [{ limit: 80, remaining: 9, resetMs: null, refills: true }],
    ],
    ['Salesforce', { 'sforce-limit-info': 'api-usage=400/9000' }, [{ limit: 9000, remaining: 8600 }]],
    [
      'Docker Hub',
      { 'ratelimit-limit': '200;w=600', 'ratelimit-remaining': '9;w=600' },
      [{ limit: 200, remaining: 9, windowMs: 600_000 }],
    ],
    [
      'Kong',
      { 'x-ratelimit-limit-hour': '700', 'x-ratelimit-remaining-hour': '6' },
      [{ limit: 700, remaining: 6, windowMs: 3_600_000 }],
    ],
    [
      'HubSpot, without the pair that it does not enforce',
      {
        'x-hubspot-ratelimit-max': '190',
        'x-hubspot-ratelimit-remaining': '60',
        'x-hubspot-ratelimit-interval-milliseconds': '10000',
        'x-hubspot-ratelimit-secondly': '19',
      },
      [{ limit: 190, remaining: 60, windowMs: 10_000 }],
    ],
    [
      'Zendesk',
      { 'zendesk-ratelimit-exports': 'total=12; remaining=5; resets=33' },
      [{ limit: 12, remaining: 5, resetMs: 33_000 }],
    ],
    [
      'Atlassian Data Center',
      {
        'x-ratelimit-limit': '90',
        'x-ratelimit-remaining': '8',
        'x-ratelimit-fillrate': '20',
        'x-ratelimit-interval-seconds': '4',
      },
      [{ limit: 90, remaining: 8, refillPerMs: 0.005 }],
    ],
  ])('%s', (_name, headers, quotas) => {
    expect(read(headers).quotas).toMatchObject(quotas);
  });

  test("the cost report in a GraphQL reply's body", () => {
    const throttleStatus = { maximumAvailable: 2000, currentlyAvailable: 1400, restoreRate: 100 };
    const { quotas } = read({}, 200, { data: {}, extensions: { cost: { requestedQueryCost: 30, throttleStatus } } });
    expect(quotas).toMatchObject([{ unit: 'points', limit: 2000, remaining: 1400, refillPerMs: 0.1, required: 30 }]);
  });
});

test("an instant is judged by the server's clock", () => {
  const date = new Date(NOW_MS - 300_000).toUTCString();
  const signals = read(
    { ...trio('x-ratelimit', '9', '0', epochIn(-280)), date, 'retry-after': new Date(NOW_MS).toUTCString() },
    429,
  );
  expect(signals).toMatchObject({ retryAfterMs: 300_000, quotas: [{ resetMs: 20_000 }] });
});

test("a cached reply's counters are dropped", () => {
  expect(read({ ...trio('ratelimit', '9', '0', '60'), age: '14' }).quotas).toEqual([]);
});

test.each([
  [{ 'retry-after': '7' }, 7000],
  [{ 'retry-after': '1.5' }, 1500],
  [{ 'retry-after': '7', 'retry-after-ms': '6400' }, 6400],
  [{ 'retry-after': 'Tue, 12 Jan 2027 08:01:00 GMT' }, 60_000],
  [{ 'retry-after': 'Tuesday, 12-Jan-27 08:01:00 GMT' }, 60_000],
  [{ 'retry-after': 'Tue Jan 12 08:01:00 2027' }, 60_000],
  ...[
    '',
    '-4',
    '1e2',
    '0x10',
    '3, 3',
    'soon',
    '99999999999',
    'Tue, 12 Jan 2027 07:00:00 GMT',
    'Sat, 31 Apr 2027 08:00:00 GMT',
  ].map((text) => [{ 'retry-after': text }, null]),
])('the wait in %j is %s', (headers, waitMs) => {
  expect(read(headers, 429).retryAfterMs).toBe(waitMs);
});

describe('a refusal', () => {
  const throttle = { throttled: true, retryable: true, outOfCredit: false };
  const final = { throttled: false, retryable: false };
  const SALESFORCE_LIMIT = [{ errorCode: 'REQUEST_LIMIT_EXCEEDED' }];
  const broke = { retryable: false, outOfCredit: true };
  test.each([
    ['a bare 429', 429, {}, '', throttle],
    ['403 with nothing left', 403, trio('x-ratelimit', '60', '0', '30'), '', throttle],
    ['403 with quota left', 403, trio('x-ratelimit', '60', '59', '30'), { message: 'Not your repository' }, final],
    ['403 that names a rate limit', 403, {}, { message: 'You hit a secondary rate limit.' }, throttle],
    ["403 with Google's reason", 403, {}, { error: { errors: [{ reason: 'userRateLimitExceeded' }] } }, throttle],
    ["400 with Stripe's code", 400, {}, { error: { code: 'rate_limit' } }, throttle],
    ['200 with a GraphQL error', 200, {}, { errors: [{ extensions: { code: 'THROTTLED' } }] }, throttle],
    ['200 whose data only mentions one', 200, {}, { id: 4, title: 'rate_limit' }, final],
    ['201 with a note of one', 201, {}, { id: 4, error: { code: 'rate_limit' } }, final],
    ['403 with a counter that is stuck at 0', 403, trio('x-ratelimit', '0', '0', '0'), '', final],
    ["GitHub's secondary limit", 403, {}, { message: 'A secondary rate limit' }, { ...throttle, retryAfterMs: 60_000 }],
    ["Meta's code", 400, {}, { error: { message: 'Later', type: 'OAuthException', code: 4 } }, throttle],
    ["AWS's type", 400, {}, { __type: 'com.amazon#ThrottlingException' }, throttle],
    ["AWS's header", 400, { 'x-amzn-errortype': 'ThrottlingException:http://internal' }, '', throttle],
    ["YouTube's day", 403, {}, { error: { errors: [{ domain: 'youtube.quota', reason: 'quotaExceeded' }] } }, broke],
    ["Anthropic's spend limit", 400, {}, { error: { message: 'You have reached your API usage limits.' } }, broke],
    [
      "Gemini's minute",
      429,
      {},
      { error: { message: 'You exceeded your current quota.', details: [{ retryDelay: '2.5s' }] } },
      { ...throttle, retryAfterMs: 2500 },
    ],
    ["Salesforce's day", 403, { 'sforce-limit-info': 'api-usage=9/9' }, SALESFORCE_LIMIT, broke],
    ["Salesforce's long calls", 403, { 'sforce-limit-info': 'api-usage=1/9' }, SALESFORCE_LIMIT, throttle],
    ['503, which is capacity', 503, {}, '', { throttled: false, retryable: true }],
    ['429 for a locked object', 429, {}, { error: { code: 'lock_timeout' } }, { throttled: false, retryable: true }],
    ['429 for an empty balance', 429, {}, { error: { type: 'insufficient_quota' } }, broke],
    ['429 for a daily cap with no end', 429, {}, { policyName: 'DAILY' }, broke],
    ['429 for a daily cap that says when it ends', 429, { 'retry-after': '600' }, { policyName: 'DAILY' }, throttle],
    ['500 that says not to retry', 500, { 'x-should-retry': 'false' }, '', final],
  ])('%s', (_name, status, headers, body, expected) => {
    expect(read(headers, status, body)).toMatchObject(expected);
  });
});
