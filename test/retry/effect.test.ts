import { describe, expect, test } from 'vitest';
import { assess } from '../../src/judge/assess.js';
import { replyPolicyOf } from '../../src/judge/policy.js';
import { compileRule } from '../../src/reply/rule.js';
import { effectOf } from '../../src/retry/effect.js';
import { readSignals } from '../../src/signals/read-signals.js';
import { replyOf } from '../judge/support.js';

const HTML = { 'content-type': 'text/html' };
const WAIT = { 'retry-after': '1' };
const PASSWORD_FORM = '<form><input name=p type="password"></form>';
const LIMIT = { extensions: { code: 'THROTTLED' } };

const requestTo = (path: string, more = {}) => {
  const origin = 'https://api.test';
  return {
    method: 'POST',
    effect: 'create',
    origin,
    path,
    headers: {},
    body: '{}',
    shownOrigin: origin,
    shownPath: path,
    secrets: [],
    ...more,
  };
};

/** `acted`, `kind` and any problem, for a POST that creates unless `given` says otherwise. */
function verdict(status: number, body: string | object, headers = {}, given = {}) {
  const {
    accept,
    retryOn,
    doubtOn,
    failIf = [],
    throttleIf = [],
    request,
    redirectedTo,
    truncated = false,
    fault,
    ...rest
  } = given;
  const policy = replyPolicyOf({
    accept: new Set(accept),
    retryOn: new Set(retryOn),
    doubtOn: new Set(doubtOn),
    failIf: failIf.map(compileRule),
    throttleIf: throttleIf.map(compileRule),
    picks: [],
    maxBodyBytes: 1e7,
    isMaxBodyGiven: rest.isMaxBodyGiven,
  });
  const first = requestTo('/orders', request);
  const route = redirectedTo
    ? { request: requestTo(redirectedTo, { effect: 'read' }), redirectedFrom: first }
    : { request: first };
  const reply = { ...replyOf(body, headers, status), truncated };
  const { acted, kind, problem, warning } = assess(
    { sent: true, reply, fault },
    { policy, mayRepeat: false, tookMs: 10, wallMs: 0, ...route, ...rest },
  );
  return [acted, kind, problem ?? warning?.split(':')[0]].filter(Boolean).join(' ');
}

const READ = { request: { effect: 'read' } };
const RULE = { failIf: ['$.bad'] };
const CUT = { truncated: true };
const BROKE = { truncated: true, fault: { code: 'network', message: 'reset' } };

describe.each([
  [
    'none throttled',
    [
      [429, ''],
      [400, { message: 'API rate limit exceeded' }],
      [400, '<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>'],
      [200, { errors: [LIMIT], data: null, extensions: { cost: 1 } }],
      [200, { status: 'OVER_QUERY_LIMIT', results: [], error_message: 'Later' }],
      [200, { ok: false, message: 'Too many requests', request_id: 'r1' }],
      [200, { ok: false, error: 'ratelimited' }, {}, { accept: [200] }],
      [200, { busy: true }, {}, { throttleIf: ['$.busy'] }],
      [500, { busy: true }, {}, { throttleIf: ['$.busy'] }],
    ],
  ],
  [
    'none refused',
    [
      [425, ''],
      [529, ''],
      [503, '', WAIT],
      [503, '<h1>Busy</h1>', { ...WAIT, ...HTML }],
      [503, {}, { ...WAIT, via: '1.1 edge' }],
      [408, '', {}, { retryOn: [408] }],
      [400, [{ errorCode: 'UNABLE_TO_LOCK_ROW' }]],
    ],
  ],
  [
    'maybe doubtful',
    [
      [408, { error: 'rate_limited' }],
      [500, { error: { code: 'billing_error' } }],
      [502, '', WAIT],
      [503, ''],
      [503, '', WAIT, { tookMs: 5000 }],
      ...['via', 'x-varnish', 'x-served-by'].map((name) => [503, '<h1>503</h1>', { ...WAIT, ...HTML, [name]: 'x' }]),
      [429, '', {}, { doubtOn: [429] }],
      [202, '', {}, { doubtOn: [202] }],
      [201, '{"id', {}, { ...BROKE, mayRepeat: true }],
      [201, '', {}, { ...BROKE, ...RULE }],
    ],
  ],
  [
    'maybe doubtful limit-in-body',
    [
      [200, { data: { order: null }, errors: [LIMIT] }],
      [200, { errors: [{ path: ['order'], ...LIMIT }] }],
      [200, { id: 4, error: 'rate_limited' }, {}, { accept: [200] }],
    ],
  ],
  ['maybe throttled limit-in-body', [[200, { data: { a: 1 }, errors: [LIMIT] }, {}, READ]]],
  [
    'done answered error-in-body',
    [
      [200, { ok: false, error: 'channel_not_found', warning: 'w' }],
      [200, { success: false }],
      [200, { status: 'REQUEST_DENIED', results: [] }],
      [201, { error: 'rate_limited' }],
      [200, { data: { a: [{ userErrors: [{ message: 'Taken' }] }] } }],
      [200, '<?xml version="1.0"?>\n<Error><Code>InternalError</Code></Error>'],
      [200, '<s:Envelope xmlns:s="x"><s:Body> <s:Fault><faultstring>No</faultstring></s:Fault></s:Body></s:Envelope>'],
      [200, { error: 'taken', sku: 'A' }, {}, { request: { body: '{"item":{"sku":"A"}}' } }],
      [200, { error: 'other' }, {}, { request: { body: '{"error":"mine"}' } }],
    ],
  ],
  [
    'done answered errors-in-body',
    [
      [201, { id: 7, errors: [{ code: 'rate_limited' }] }],
      [200, { id: 9, success: false }],
      [200, { data: { order: null }, errors: [{ message: 'No' }] }],
      [200, { ok: false }, {}, { accept: [200] }],
      [200, 'data: {"text":"a"}\n\ndata: {"error":"cut"}\n\n'],
    ],
  ],
  [
    'done answered',
    [
      [200, { error: null, errors: [], ok: true, userErrors: [] }],
      [200, { error: 0 }],
      [200, { status: 'ZERO_RESULTS', results: [] }],
      [200, { title: 'rate limit exceeded', run: { error: 'x' } }],
      [200, { error: 'rate_limited' }, {}, { request: { body: '{"error":"rate_limited"}' } }],
      [200, { success: false }, {}, { request: { body: 'success=false' } }],
      [200, '', {}, RULE],
      [200, 'OK', HTML, RULE],
      [200, PASSWORD_FORM, HTML],
      [200, PASSWORD_FORM, HTML, { hostSpeaksJson: true, accept: [200] }],
      [200, PASSWORD_FORM, HTML, { redirectedTo: '/login', ...READ }],
      [200, { id: 1 }, {}, { redirectedTo: '/logins/1' }],
      [200, '<h1>Thanks</h1>', HTML, { redirectedTo: '/authors/1' }],
      [200, '{"a', {}, { ...CUT, ...READ, isMaxBodyGiven: true }],
    ],
  ],
  [
    'maybe answered login-page',
    [
      [200, PASSWORD_FORM, HTML, { hostSpeaksJson: true }],
      [200, PASSWORD_FORM, HTML, { redirectedTo: '/portal' }],
      [200, '<div id=app></div>', HTML, { redirectedTo: '/users/sign_in' }],
      [200, '<div id=app></div>', HTML, { redirectedTo: '/?rd=https%3A%2F%2Fapi.test%2Forders' }],
      [405, '<h1>No</h1>', HTML, { redirectedTo: '/login' }],
      [200, PASSWORD_FORM, HTML, { redirectedTo: '/a', request: { effect: 'read', headers: { cookie: 'a=b' } } }],
    ],
  ],
  [
    'maybe doubtful unreadable-reply',
    ['<h1>Back soon</h1>', '<ok/>', '{"a":', Buffer.from([0xff, 0])].map((body) => [200, body, {}, RULE]),
  ],
  [
    'maybe answered reply-too-long',
    [
      [200, '{"a', {}, { ...CUT, ...READ }],
      [200, '{"a', {}, { ...CUT, ...RULE, isMaxBodyGiven: true }],
    ],
  ],
  ['done answered reply-cut', [[200, '{"a', {}, CUT]]],
  ['done answered reply-broke-off', [[201, '{"a', {}, BROKE]]],
  [
    'maybe in-progress',
    [
      [409, '', {}, { wasInDoubt: true }],
      [409, '', { link: '<https://api.test/docs/idempotency>; rel="describedby"' }],
    ],
  ],
  [
    'none answered',
    [
      [409, ''],
      [422, { message: 'rate_limit must be a number' }],
      [400, { error: { code: 4, message: 'Bad date' } }],
      [429, '', { 'idempotent-replayed': 'true' }],
      [429, '', {}, { accept: [429] }],
      [999, ''],
    ],
  ],
])('%s', (expected, cases) => {
  test.each(cases.map((one) => [one]))('%j', (one) => {
    expect(verdict(...one)).toBe(expected);
  });
});

test('a status and headers are enough to ask', () => {
  const none = new Set<number>();
  const actedOn = (status: number, headers = {}) => {
    const signals = readSignals(replyOf('', headers, status), 0);
    return effectOf(
      { effect: 'create', status, headers, tookMs: 0, signals },
      { accept: none, retryOn: none, doubtOn: none },
    ).acted;
  };
  const answers = [
    actedOn(201),
    actedOn(429),
    actedOn(408),
    actedOn(503, WAIT),
    actedOn(503, { ...WAIT, ...HTML, via: 'x' }),
  ];
  expect(answers).toEqual(['done', 'none', 'maybe', 'none', 'maybe']);
});
