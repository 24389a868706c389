import { expect, test } from 'vitest';
import { startApi } from '../support/api.js';
import { until, workspace } from '../support/cli.js';

const ACCEPTED = { status: 202, headers: { location: '/jobs/7' }, body: { job: 7 } };

async function setUp(answer: Parameters<typeof startApi>[0], rows = '1') {
  const api = await startApi(answer);
  const w = workspace();
  w.write('jobs.csv', `v\n${rows}\n`);
  const args = (...flags: string[]) => [
    'run',
    'jobs.csv',
    '--url',
    `${api.origin}/x`,
    '--poll-every',
    '2ms',
    '--backoff-base',
    '1ms',
    ...flags,
  ];
  const post = (...flags: string[]) => args('--json', '{"v":"{{v}}"}', ...flags);
  return { api, w, args, post, calls: () => api.seen.map(({ method, url }) => `${method} ${url}`) };
}

test('a job is followed to its file across a kill, and submitted once', async () => {
  let isDone = false;
  const { api, w, post, calls } = await setUp(({ method }) =>
    method === 'POST' || !isDone ? ACCEPTED : { body: 'a,b\n' },
  );
  const { child, ended } = w.start(post('--poll', '--save', 'got/{{v}}.csv'));
  await until(() => api.seen.length >= 3);
  child.kill('SIGKILL');
  await ended;
  isDone = true;
  await w.exits(0, ['resume', 'jobs.csv']);
  expect(calls().filter((call) => call === 'POST /x')).toHaveLength(1);
  expect([w.read('got/1.csv'), w.results()[0].attempts]).toEqual(['a,b\n', 1]);
});

test('a read with no Location is asked again', async () => {
  const { w, args, calls } = await setUp(({ nth }) => (nth < 3 ? { status: 202 } : { body: { ready: true } }));
  await w.exits(0, args('--poll'));
  expect([calls(), w.results()[0].body]).toEqual([['GET /x', 'GET /x', 'GET /x'], { ready: true }]);
});

test('--until follows Operation-Location, is not fooled by a reply that lacks its field, and saves the last reply', async () => {
  const { w, post, calls } = await setUp(({ method, nth }) =>
    method === 'POST'
      ? { status: 202, headers: { 'operation-location': '/ops/7', location: '/things/7' }, body: { job: 7 } }
      : { body: { status: nth < 2 ? 'running' : 'succeeded' } },
  );
  await w.exits(0, post('--until', '$.status!=running', '--pick', 'job=$.job', '--save', 'got/{{v}}.json'));
  expect(calls()).toEqual(['POST /x', 'GET /ops/7', 'GET /ops/7']);
  expect([w.read('got/1.json'), w.results()[0].picks]).toEqual(['{"status":"succeeded"}', { job: 7 }]);
});

test('a job that --fail-if ends is failed, and is not submitted again', async () => {
  const { api, w, post } = await setUp(({ method }) => (method === 'POST' ? ACCEPTED : { body: { state: 'failed' } }));
  await w.exits(1, post('--until', '$.state==done', '--fail-if', '$.state==failed'));
  await w.exits(1, ['resume', 'jobs.csv']);
  expect([w.outcomes(), api.seen.length]).toEqual([['failed'], 2]);
});

test('a write with no address is unknown, until resume is given one', async () => {
  const { api, w, post, calls } = await setUp(({ method }) => ({
    status: method === 'POST' ? 202 : 200,
    body: { job: 7 },
  }));
  await w.exits(1, post('--poll', '--idempotent'));
  expect(w.results()[0]).toMatchObject({ outcome: 'unknown', error: { code: 'no-poll-address' } });
  await w.exits(0, ['resume', 'jobs.csv', '--pick', 'job=$.job', '--poll-url', `${api.origin}/jobs/{{picks.job}}`]);
  expect(calls()).toEqual(['POST /x', 'GET /jobs/7']);
});

test('a write whose polls fail is unknown, and resume polls on', async () => {
  const { w, post, calls } = await setUp(({ method, nth }) =>
    method === 'POST' ? ACCEPTED : nth === 1 && { status: 404 },
  );
  await w.exits(1, post('--poll'));
  expect(w.outcomes()).toEqual(['unknown']);
  await w.exits(0, ['resume', 'jobs.csv', '--resend-unknown']);
  expect(calls()).toEqual(['POST /x', 'GET /jobs/7', 'GET /jobs/7']);
});

test('a Retry-After that outlasts --poll-timeout leaves the row pending', async () => {
  const { w, post, calls } = await setUp(
    ({ method }) => method === 'POST' && { ...ACCEPTED, headers: { ...ACCEPTED.headers, 'retry-after': 2 } },
  );
  await w.exits(3, post('--poll', '--poll-timeout', '1s'));
  expect([w.outcomes(), calls()]).toEqual([['pending'], ['POST /x']]);
  await w.exits(0, ['resume', 'jobs.csv']);
  expect(calls()).toEqual(['POST /x', 'GET /jobs/7']);
});

test('an address on another origin is polled without the credentials', async () => {
  const other = await startApi();
  const { w, post } = await setUp(() => ({ status: 202, headers: { location: `${other.origin}/jobs/7` } }));
  await w.exits(0, post('--poll', '-H', 'X-Api-Key: {{env.KEY}}'), { env: { KEY: 'hush-12345' } });
  expect(other.seen.map(({ headers }) => headers['x-api-key'])).toEqual([undefined]);
});

test('the pages of a result are read where it was polled, and one that fails does not repeat the write', async () => {
  const { w, post, calls } = await setUp(({ method, url, nth }) => {
    if (method === 'POST') return ACCEPTED;
    if (url === '/jobs/7') return { headers: { link: '</jobs/7?page=2>; rel="next"' }, body: [1] };
    return nth === 1 ? { status: 409 } : { body: [2] };
  });
  await w.exits(1, post('--poll', '--paginate'));
  await w.exits(0, ['resume', 'jobs.csv']);
  expect([calls().filter((call) => call.startsWith('POST')), w.results()[0].body]).toEqual([['POST /x'], [[1], [2]]]);
});

test('a pack is polled once for all its rows, and read as it was sent though a row has left the file', async () => {
  let isDone = false;
  const { w, post, calls } = await setUp(
    ({ method }) => (method === 'POST' || !isDone ? ACCEPTED : { body: [{ n: 1 }, { n: 2 }, { n: 3 }] }),
    '1\n2\n3',
  );
  await w.exits(3, post('--poll', '--batch', '3', '--poll-timeout', '10ms'));
  const before = calls().length;
  isDone = true;
  w.write('jobs.csv', 'v\n3\n2\n');
  await w.exits(0, ['resume', 'jobs.csv']);
  expect([calls().slice(before), w.results().map(({ body }) => body.n)]).toEqual([['GET /jobs/7'], [3, 2]]);
});

test("an address that echoes the request's credential is stored without it, and polled with it on resume", async () => {
  let isDone = false;
  const { api, w, post, calls } = await setUp(() =>
    isDone ? {} : { status: 202, headers: { location: '/jobs/7?api_key=hush-12345&full=1' } },
  );
  const args = post('--url', `${api.origin}/x?api_key={{env.KEY}}`, '--poll', '--poll-timeout', '20ms');
  await w.exits(3, args, { env: { KEY: 'hush-12345' } });
  expect(w.everythingIn('jobs.ratebatch')).not.toContain('hush');
  isDone = true;
  await w.exits(0, args, { env: { KEY: 'hush-12345' } });
  expect(calls().at(-1)).toBe('GET /jobs/7?full=1&api_key=hush-12345');
});

test.each([
  ['failed', 'failed'],
  ['done', 'ok'],
])('when the rule that failed a job in the state %s is taken back, the row is %s', async (state, outcome) => {
  const { api, w, post } = await setUp(({ method }) =>
    method === 'POST' ? ACCEPTED : { body: { state, late: true } },
  );
  await w.exits(1, post('--until', '$.state==done', '--fail-if', '$.late'));
  await w.call(post('--until', '$.state==done'));
  expect([w.outcomes(), api.seen.length]).toEqual([[outcome], 2]);
});

test('a login page is not the end of a job', async () => {
  const page = { headers: { 'content-type': 'text/html' }, body: '<html><input type="password"></html>' };
  const { w, post } = await setUp(({ method }) => (method === 'POST' ? ACCEPTED : page));
  await w.exits(1, post('--poll'));
  expect(w.results()[0]).toMatchObject({ outcome: 'unknown', error: { code: 'login-page' } });
});

test.each([
  ['its results', { body: [{ status: 422 }, { status: 500 }] }, []],
  ['the user', { status: 404 }, ['--not-done', '1']],
])('of a polled pack that %s parted, the row left in doubt is not submitted again', async (_, result, settling) => {
  const { api, w, post } = await setUp(({ method }) => (method === 'POST' ? ACCEPTED : result), '1\n2');
  await w.exits(1, post('--poll', '--batch', '2'));
  if (settling.length > 0) await w.exits(0, ['settle', 'jobs.csv', ...settling]);
  await w.exits(1, post('--poll', '--batch', '2'));
  expect(api.seen.map(({ body }) => body).filter(Boolean)).toEqual(['[{"v":"1"},{"v":"2"}]', '[{"v":"1"}]']);
  expect(w.outcomes()[1]).toBe('unknown');
});
