import { expect, test } from 'vitest';
import { startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';

const ISSUE = { name: 'issue', url: '/issues', json: { title: '{{title}}' }, pick: ['id=$.id'] };
const COMMENT = { name: 'comment', url: '/issues/{{steps.issue.id}}/comments', json: { text: '{{note}}' } };
const FIND = { name: 'find', url: '/search?q={{title}}', pick: ['id=$.id'] };

async function setUp(answer: Parameters<typeof startApi>[0], rows = 'A,hi') {
  const api = await startApi(answer);
  const w = workspace();
  const file = (lines: string) => w.write('jobs.csv', `title,note\n${lines}\n`);
  file(rows);
  const run = (code: number, job: object, ...flags: string[]) => {
    w.write('job.yaml', JSON.stringify({ input: 'jobs.csv', 'base-url': api.origin, 'backoff-base': '1ms', ...job }));
    return w.exits(code, ['run', 'job.yaml', ...flags], { env: { KEY: 'hush-12345' } });
  };
  return { api, w, file, run, calls: () => api.seen.map(({ method, url }) => `${method} ${url}`) };
}

test('a pick goes on digit for digit, and the results show each step', async () => {
  const { w, run, calls } = await setUp(() => ({ status: 201, body: '{"id":9007199254740993}' }), 'A,hi\nB,');
  await run(0, { steps: [ISSUE, { ...COMMENT, if: '{{note}}' }], concurrency: 1 });
  expect(calls().sort()).toEqual(['POST /issues', 'POST /issues', 'POST /issues/9007199254740993/comments']);
  expect(w.results()[1].steps).toMatchObject({
    issue: { outcome: 'ok', status: 201, attempts: 1 },
    comment: { outcome: 'passed-over' },
  });
  expect(w.read('jobs.ratebatch/results.csv')).toMatch(/,issue\.id\r?\n.*,9007199254740993/);
});

test('a corrected row goes on from its failed step, under a new key and with the picks that it had', async () => {
  const { api, w, file, run, calls } = await setUp(
    ({ body, nth }) => (body.includes('bad') ? { status: 422 } : { body: { id: nth } }),
    'A,bad',
  );
  const job = { steps: [FIND, ISSUE, { ...COMMENT, json: { text: '{{note}}', found: '{{steps.find.id}}' } }] };
  await run(1, job);
  expect(w.results()[0].error.message).toMatch(/^step comment: 422/);
  file('A,good');
  await run(0, job);
  expect(calls()).toEqual(['GET /search?q=A', 'POST /issues', 'POST /issues/1/comments', 'POST /issues/1/comments']);
  expect(api.seen[3].body).toBe('{"text":"good","found":1}');
  expect(new Set(api.seen.slice(1).map(({ headers }) => headers['idempotency-key'])).size).toBe(3);
});

test('a row that has written nothing reads afresh, and may take the other branch', async () => {
  const { run, calls } = await setUp(({ method, nth }) =>
    method === 'GET' ? { body: nth > 1 ? { id: 7 } : {} } : method === 'POST' && { status: 409 },
  );
  const update = { name: 'update', if: '{{steps.find.id}}', method: 'PUT', url: '/issues/{{steps.find.id}}', json: {} };
  const job = { steps: [FIND, update, { ...ISSUE, unless: '{{steps.find.id}}' }] };
  await run(1, job);
  await run(0, job);
  expect(calls()).toEqual(['GET /search?q=A', 'POST /issues', 'GET /search?q=A', 'PUT /issues/7']);
});

test('a step in doubt stays so, goes again under its own key when that is honoured, and never jumps back', async () => {
  const { api, w, run, calls } = await setUp(({ url, nth }) =>
    url.endsWith('comments') && nth === 1 ? 'drop' : { body: { id: 5 } },
  );
  const label = { name: 'label', url: '/labels', json: {} };
  await run(1, { steps: [ISSUE, { ...label, if: 'false' }, COMMENT] });
  await run(1, { steps: [ISSUE, { ...label, if: 'false' }, COMMENT] });
  expect([w.outcomes(), api.seen.length]).toEqual([['unknown'], 2]);
  await run(0, { steps: [ISSUE, label, { ...COMMENT, if: 'false' }] }, '--idempotent');
  expect(calls()).toEqual(['POST /issues', 'POST /issues/5/comments', 'POST /issues/5/comments']);
  expect(api.seen[2].headers['idempotency-key']).toBe(api.seen[1].headers['idempotency-key']);
});

test('a write that a rule failed goes again only once it is corrected', async () => {
  const { api, file, run } = await setUp(({ body }) => ({ body: { id: 5, declined: body.includes('bad') } }), 'A,bad');
  const job = { 'fail-if': '$.declined', steps: [ISSUE, COMMENT] };
  await run(1, job);
  await run(1, job);
  expect(api.seen.length).toBe(2);
  file('A,good');
  await run(0, job);
  expect(api.seen.length).toBe(3);
});

test('a blank that would empty a path segment fails the row there, unsent', async () => {
  const { w, run, calls } = await setUp(() => ({ body: {} }));
  await run(1, { steps: [FIND, { name: 'drop', method: 'DELETE', url: '/issues/{{steps.find.id}}' }] });
  expect(calls()).toEqual(['GET /search?q=A']);
  expect(w.results()[0]).toMatchObject({ outcome: 'failed', steps: { drop: { outcome: 'failed', attempts: 0 } } });
});

test.each([
  ['read', 0, ['/login', '/issues', '/issues/5/comments', '/login', '/issues/5/comments']],
  ['create', 1, ['/login', '/issues', '/issues/5/comments']],
])('a picked token is never stored, nor sent masked, when its step has the effect %s', async (effect, code, urls) => {
  const { api, w, run } = await setUp(({ url, nth, headers }) => {
    if (url === '/login') return { body: { token: `hush-token-${nth}` } };
    return url.endsWith('comments') && nth === 1
      ? { status: 422, body: { message: headers.authorization } }
      : { body: { id: 5 } };
  });
  const header = ['Authorization: Bearer {{steps.login.token}}'];
  const login = { name: 'login', url: '/login', json: { user: '{{title}}' }, effect, pick: ['token=$.token'] };
  const job = { steps: [login, { ...ISSUE, header }, { ...COMMENT, header }] };
  await run(1, job);
  await run(code, job);
  expect(api.seen.map(({ url }) => url)).toEqual(urls);
  expect(api.seen.at(-1).headers.authorization).toBe(`Bearer hush-token-${code === 0 ? 2 : 1}`);
  expect(w.results()[0].error?.code).toBe(code === 0 ? undefined : 'pick-unavailable');
  expect(w.everythingIn('jobs.ratebatch')).not.toContain('hush');
});

test('a step picks from all its pages, and from a reply that is not kept', async () => {
  const { api, run } = await setUp(({ url }) => {
    if (url === '/tags') return { headers: { link: '</tags?page=2>; rel="next"' }, body: ['a'] };
    return { body: url.startsWith('/tags') ? ['b'] : { id: 5, padding: 'x'.repeat(100) } };
  });
  const tags = { name: 'tags', url: '/tags', paginate: true, pick: ['all=$[*][*]'] };
  await run(0, { steps: [tags, { ...ISSUE, 'max-body': '0' }, { ...COMMENT, json: { tags: '{{steps.tags.all}}' } }] });
  expect(api.seen.at(-1)).toMatchObject({ url: '/issues/5/comments', body: '{"tags":["a","b"]}' });
});

test('a cached read serves the next row', async () => {
  const { run, calls } = await setUp(
    () => ({ headers: { 'cache-control': 'max-age=60' }, body: { id: 5 } }),
    'A,hi\nB,ho',
  );
  await run(0, { 'max-open': 1, concurrency: 1, steps: [{ ...FIND, url: '/team', cache: 'cache' }, ISSUE] });
  expect(calls()).toEqual(['GET /team', 'POST /issues', 'POST /issues']);
});

test.each([
  ['fails unsent', {}, 1, 'pick-unavailable'],
  ['gets it by verifying', { 'verify-url': '/search?q={{title}}', 'verify-found': '$.data' }, 0, undefined],
])('after settle --done, a step that needs the lost pick %s', async (_, verify, code, errorCode) => {
  const { w, run, calls } = await setUp(({ method, url, body }) => {
    if (method === 'GET') return { body: { data: [{ id: url.at(-1) }] } };
    return body.includes('"B"') ? 'drop' : { body: { id: 'A' } };
  }, 'A,hi\nB,ho');
  await run(1, { id: '{{title}}', steps: [ISSUE, COMMENT] });
  await w.exits(0, ['settle', 'job.yaml', '--done-id', 'B']);
  await run(code, { id: '{{title}}', steps: [{ ...ISSUE, ...verify }, COMMENT] });
  const { error, settled } = w.results()[1];
  expect([error?.code, settled.by]).toEqual([errorCode, 'user']);
  expect(
    calls()
      .filter((call) => call.startsWith('POST'))
      .sort(),
  ).toEqual([
    'POST /issues',
    'POST /issues',
    'POST /issues/A/comments',
    ...(code === 0 ? ['POST /issues/B/comments'] : []),
  ]);
});

const LABEL = { name: 'label', if: '{{note}}', url: '/labels?name={{note}}', pick: ['id=$.id'] };
const TAG = { name: 'tag', method: 'PUT', url: '/issues/{{steps.issue.id}}/labels/{{steps.label.id}}', json: {} };

test.each([
  ['before the write', [LABEL, ISSUE, TAG], 'typo'],
  ['after the write', [ISSUE, LABEL, TAG], 'typo'],
  ['that was passed over', [LABEL, ISSUE, TAG], ''],
])('a corrected read %s is made again for the steps that are left', async (_, steps, note) => {
  const { file, run, calls } = await setUp(({ url }) => !url.includes('typo') && { body: { id: 5 } }, `A,${note}`);
  await run(1, { id: '{{title}}', steps });
  const before = calls().length;
  file('A,bug');
  await run(0, { id: '{{title}}', steps });
  expect(calls().slice(before)).toEqual(['GET /labels?name=bug', 'PUT /issues/5/labels/5']);
});

test('a read that led to a write stands, however it is corrected', async () => {
  const { run, calls } = await setUp(({ url, nth }) =>
    url.endsWith('comments') && nth === 1 ? { status: 422 } : { body: { id: url.includes('other') ? 6 : 5 } },
  );
  const issue = { ...ISSUE, url: '/teams/{{steps.find.id}}/issues' };
  const comment = { ...COMMENT, url: '/teams/{{steps.find.id}}/comments' };
  await run(1, { steps: [FIND, issue, comment] });
  await run(0, { steps: [{ ...FIND, url: '/other?q={{title}}' }, issue, comment] });
  expect(calls().slice(2)).toEqual(['POST /teams/5/comments', 'POST /teams/5/comments']);
});

test('a write that is put before one already made fails the row, until it is moved', async () => {
  const { w, run, calls } = await setUp(({ url, nth }) =>
    url.endsWith('comments') && nth === 1 ? { status: 422 } : { body: { id: 5 } },
  );
  const audit = { name: 'audit', url: '/audit', json: {} };
  await run(1, { id: '{{title}}', steps: [ISSUE, COMMENT] });
  await run(1, { id: '{{title}}', steps: [audit, ISSUE, COMMENT] });
  expect(w.results()[0].error.code).toBe('step-order');
  await run(0, { id: '{{title}}', steps: [ISSUE, audit, COMMENT] });
  expect(calls().slice(2)).toEqual(['POST /audit', 'POST /issues/5/comments']);
});

test('rows with other ids and other cells are other work, and one with only another id is an edit', async () => {
  const { api, file, run } = await setUp(() => ({ body: { id: 5 } }), 'A,1');
  const job = { id: '{{note}}', steps: [ISSUE, { ...COMMENT, json: {} }] };
  await run(0, job);
  file('B,2');
  await run(0, job);
  file('B,3');
  await run(2, job);
  expect(api.seen.length).toBe(4);
});

test('a write in doubt from before the job had steps is not made again by one', async () => {
  const { api, file, run, w } = await setUp(({ nth, method }) => method === 'POST' && nth === 1 && 'drop');
  await run(1, { url: ISSUE.url, json: ISSUE.json });
  file('A,hi\nB,ho');
  await run(1, { steps: [FIND, ISSUE] }, '--keep-ok');
  await run(1, { steps: [FIND, ISSUE] });
  expect([w.outcomes(), api.seen.filter(({ body }) => body.includes('A')).length]).toEqual([['unknown', 'ok'], 1]);
});

test('a step in doubt goes again once it is declared a set', async () => {
  const { api, run } = await setUp(({ nth }) => nth === 1 && 'drop');
  await run(1, { id: '{{title}}', steps: [ISSUE] });
  await run(0, { id: '{{title}}', steps: [{ ...ISSUE, effect: 'set' }] });
  expect(api.seen.length).toBe(2);
});

test('--keep-ok keeps a row through a new template, but not through other cells unless it has an id', async () => {
  const { api, w, file, run } = await setUp(() => ({ body: { id: 5 } }));
  const steps = [ISSUE, { ...COMMENT, json: { body: '{{note}}' } }, { name: 'later', url: '/later' }];
  await run(0, { steps: [ISSUE, COMMENT] });
  file('A,other');
  await run(2, { steps }, '--keep-ok');
  file('A,hi');
  await run(0, { steps }, '--keep-ok');
  expect([api.seen.length, w.results()[0].steps.later.outcome]).toEqual([2, 'passed-over']);
});

test('a job file whose id and request both change does not make finished rows new', async () => {
  const { run } = await setUp(() => ({}));
  await run(0, { id: '{{title}}', url: '/issues', json: { title: '{{title}}' } });
  await run(2, { id: '{{note}}', url: '/issues', json: { name: '{{title}}' } });
});

test('the addresses that a pick fills in are one route', async () => {
  const { w, run } = await setUp(({ nth }) => ({ body: { id: `is_${nth}` } }), 'A,hi\nB,ho');
  await run(0, { steps: [ISSUE, COMMENT] });
  expect(w.read('jobs.ratebatch/report.json')).toContain('POST /issues/*/comments');
});

test('a column that the input lacks is named with its line in the job file', async () => {
  const { api, w } = await setUp(() => ({}));
  const lines = [
    'input: jobs.csv',
    `base-url: ${api.origin}`,
    '# {{nope}}',
    'steps:',
    '  - name: a',
    '    url: /{{ nope | trim }}',
  ];
  w.write('job.yaml', lines.join('\n'));
  expect((await w.exits(2, ['run', 'job.yaml'])).stderr).toContain('job.yaml, line 6: The input has no column "nope"');
});

test('resume --no-poll also drops the saved options that need polling', async () => {
  const { api, w } = await setUp(() => ({}), 'A,hi\nB,ho');
  await w.exits(0, [
    'run',
    'jobs.csv',
    '--url',
    `${api.origin}/{{title}}`,
    '--poll',
    '--poll-every',
    '1ms',
    '--max-rows',
    '1',
  ]);
  await w.exits(0, ['resume', 'jobs.csv', '--no-poll']);
  expect(w.outcomes()).toEqual(['ok', 'ok']);
});
