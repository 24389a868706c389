/** A reply, or `lost` for one that never comes, or `unsent` for a connection that fails. */
export type Reply =
  | {
      status: number;
      headers?: Record<string, string>;
      body?: string | object;
      /** The connection breaks in the body, or the body is longer than what is read of it. */
      ends?: 'broken' | 'cut';
      delayMs?: number;
    }
  | 'lost'
  | 'unsent';

export interface Mishap {
  readonly name: string;
  /** What the server really did with the request. */
  readonly acted: 'no' | 'yes' | 'either';
  /** `own` is the success that it takes the place of, if the server acted. */
  reply(own: Exclude<Reply, string>): Reply;
  /** A client can see through it only if it needs JSON, or has already had some from the host. */
  readonly only?: 'needs-json' | 'after-json';
}

const HTML = { 'content-type': 'text/html' };
const WAIT = { 'retry-after': '1' };
const LIMIT = { message: 'API rate limit exceeded' };
export const LOGIN_PAGE = { status: 200, headers: HTML, body: '<html><form><input type="password"></form></html>' };

const fixed = (name: string, acted: Mishap['acted'], reply: Reply, only?: Mishap['only']): Mishap => ({
  name,
  acted,
  reply: () => reply,
  only,
});
const beside = (name: string, more: object): Mishap => ({
  name,
  acted: 'yes',
  reply: (own) => ({
    ...own,
    status: own.status === 200 ? 201 : own.status,
    body: { ...(own.body as object), ...more },
  }),
});
const endingEarly = (ends: 'broken' | 'cut'): Mishap => ({
  name: `a success that is ${ends}`,
  acted: 'yes',
  reply: (own) => ({ ...own, body: JSON.stringify(own.body).slice(0, 5), ends }),
});

/** Each row of the table of replies in the docs, with what may lie behind it. */
export const MISHAPS: readonly Mishap[] = [
  fixed('no connection', 'no', 'unsent'),
  fixed('429', 'no', { status: 429, headers: WAIT }),
  fixed('425', 'no', { status: 425 }),
  fixed('529', 'no', { status: 529 }),
  fixed('403 that names a limit', 'no', { status: 403, body: LIMIT }),
  fixed('400 that names a limit', 'no', { status: 400, body: { __type: 'ThrottlingException' } }),
  fixed('503 with a wait', 'no', { status: 503, headers: WAIT }),
  fixed('200 that is a bare limit error', 'no', { status: 200, body: { ok: false, error: 'ratelimited' } }),
  fixed('200 that is a bare error', 'no', { status: 200, body: { ok: false, error: 'account_inactive' } }),
  fixed('200 with userErrors', 'no', { status: 200, body: { data: { pay: { userErrors: [{ message: 'No' }] } } } }),
  fixed('XML error', 'no', {
    status: 200,
    headers: { 'content-type': 'text/xml' },
    body: '<Error><Code>No</Code></Error>',
  }),

  fixed('lost reply', 'either', 'lost'),
  fixed('408', 'either', { status: 408 }),
  fixed('500 that names a limit', 'either', { status: 500, body: LIMIT }),
  fixed('502', 'either', { status: 502, headers: HTML, body: '<html>Bad gateway</html>' }),
  fixed('503', 'either', { status: 503 }),
  fixed('504 with a wait', 'either', { status: 504, headers: WAIT }),
  fixed("a proxy's 503", 'either', {
    status: 503,
    headers: { ...HTML, ...WAIT, 'x-varnish': '7' },
    body: '<html></html>',
  }),
  fixed('slow 503', 'either', { status: 503, headers: WAIT, delayMs: 6000 }),
  fixed('200 with a limit error beside data', 'either', {
    status: 200,
    body: { data: { pay: null }, errors: [{ ...LIMIT, type: 'RATE_LIMITED', path: ['pay'] }] },
  }),
  fixed('302 to a login', 'either', { status: 302, headers: { location: '/login' } }),
  fixed('303 to a login', 'either', { status: 303, headers: { location: '/login' } }),
  fixed('login page', 'either', LOGIN_PAGE, 'after-json'),
  fixed(
    'HTML in a 200',
    'either',
    { status: 200, headers: HTML, body: '<html>Down for maintenance</html>' },
    'needs-json',
  ),
  fixed('broken JSON', 'either', { status: 200, body: '{"id":' }, 'needs-json'),

  beside('201 with a note of a limit', { notification: { error: 'rate_limited' } }),
  beside('errors beside content', { errors: [{ message: 'The receipt could not be mailed' }] }),
  endingEarly('broken'),
  endingEarly('cut'),
];

/** What may stand in a pack's results in place of one row's. */
export const ELEMENT_MISHAPS = [
  { name: 'element 429', acted: 'no', element: { status: 429 } },
  { name: 'element that names a limit', acted: 'no', element: { error: 'rate limit exceeded' } },
  { name: 'element 422', acted: 'no', element: { status: 422 } },
  { name: 'element that is a bare error', acted: 'no', element: { error: 'account_inactive' } },
  { name: 'element 408', acted: 'either', element: { status: 408 } },
  { name: 'element 500', acted: 'either', element: { status: 500, error: LIMIT } },
] as const;
