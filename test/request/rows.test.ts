import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { FirstSeen } from '../../src/request/first-seen.js';
import { API, ndjson, post, quote, read } from './support.js';

test("a row's columns make its request", async () => {
  const headers = quote('{"Accept":"text/csv","X-Team":"blue","X-N":1.10}');
  const { prepared } = await read(
    `ID,Method,url,headers,header.X-Team,body,idempotency_key,group,cost,tokens\n007, patch ,${API}/a b#top,${headers},red,[1],k,g,2.5,9\n`,
  );
  expect(prepared).toMatchObject({ id: '007', ownKey: 'k', group: 'g', cost: 2.5, tokens: 9, credential: '' });
  expect(prepared.request).toEqual({
    method: 'PATCH',
    effect: 'create',
    origin: API,
    path: '/a%20b',
    headers: { accept: 'text/csv', 'x-team': 'red', 'x-n': '1.10', 'content-type': 'application/json' },
    body: '[1]',
    shownOrigin: API,
    shownPath: '/a%20b',
    secrets: [],
  });
});

test('a body makes a POST, and gets the type that it looks like unless one is given', async () => {
  const rows = [
    {},
    { body: { a: 1 } },
    { body: 'a=1&b=2' },
    { body: '{"a":' },
    { body: '{}', 'header.Content-Type': 'a/b' },
  ];
  const { requests, warnings } = await read(ndjson(...rows.map((row) => ({ url: API, ...row }))));
  expect(requests.map(({ method, headers }) => `${method} ${headers['content-type']}`)).toEqual([
    'GET undefined',
    'POST application/json',
    'POST application/x-www-form-urlencoded',
    'POST text/plain; charset=utf-8',
    'POST a/b',
  ]);
  expect(warnings).toMatch(/"body" begins like JSON.*row 4/);
});

test('a filled cell beats a flag, and with --url no column has a meaning', async () => {
  const file = `url,method,header.X-A,body,id\n${API}/1,PUT,cell,mine,i\n${API}/2,,,,\n`;
  const flags = { method: 'patch', header: ['X-A: flag', 'x-a: two'], json: '"{{url}}"', id: 'f' };
  const summary = ({ prepared }) => [
    prepared.request.method,
    prepared.request.headers['x-a'],
    prepared.request.body,
    prepared.id,
  ];
  expect((await read(file, flags)).rows.map(summary)).toEqual([
    ['PUT', 'cell', 'mine', 'i'],
    ['PATCH', 'flag, two', `"${API}/2"`, 'f'],
  ]);
  expect(summary((await read(file, { url: API })).rows[0])).toEqual(['GET', undefined, undefined, undefined]);
});

test('--base-url is put before relative URLs only', async () => {
  const { requests } = await read('url\n/a\nb?c=1\nv1:get\nhttp://other.test/d\n', { baseUrl: `${API}/v2/?lang=en` });
  expect(requests.map(({ origin, path }) => origin + path)).toEqual([
    `${API}/v2/a?lang=en`,
    `${API}/v2/b?c=1&lang=en`,
    `${API}/v2/v1:get?lang=en`,
    'http://other.test/d',
  ]);
});

test.each([
  [{ url: '' }, 'bad-url', /column "url" is blank/],
  [{ url: 'api.test/a' }, 'bad-url', /--base-url/],
  [{ url: 'file:///a' }, 'bad-url', /scheme/],
  [{ url: 'https:///a' }, 'bad-url', /host/],
  [{ url: `${API}/a\nb` }, 'bad-url', /line break/],
  [{ url: `${API}/users/..` }, 'bad-path-segment', /"url"/],
  [{ method: 'PSOT' }, 'bad-method', /column "method" gives "PSOT"/],
  [{ method: 'CONNECT' }, 'bad-method', /method/],
  [{ cost: -1 }, 'bad-cost', /column "cost"/],
  [{ tokens: '1,000' }, 'bad-tokens', /column "tokens"/],
  [{ 'header.X-A': 'a\r\nX-B: b' }, 'bad-header', /"header.X-A" puts a line break/],
  [{ 'header.X-A': '5€' }, 'bad-header', /Latin-1/],
  [{ 'header.X A': 'a' }, 'bad-header', /name/],
  [{ headers: { 'Transfer-Encoding': 'chunked' } }, 'bad-header', /transfer-encoding/],
  [{ headers: { Connection: 'a b' } }, 'bad-header', /Connection/],
  [{ headers: 'Accept: x' }, 'bad-header', /JSON object/],
  [{ headers: { 'Content-Length': 1 }, body: 'é' }, 'bad-header', /Content-Length/],
  [{ idempotency_key: 'a\nb' }, 'bad-header', /"idempotency_key"/],
  [{ body: `${'['.repeat(201)}${']'.repeat(201)}` }, 'too-deep', /200/],
])('row %# is a fault that names its cause, and keeps its id and group', async (cells, code, message) => {
  const { rows, shown } = await read(ndjson({ url: API, id: 'i', group: 'g', ...cells }));
  expect(rows[0]).toMatchObject({ fault: { code, message: expect.stringMatching(message) }, group: 'g' });
  expect(shown[0].id).toBe('i');
});

test('an accent typed as two characters still fits a header', async () => {
  expect((await read(ndjson({ url: API, 'header.X-A': 'e\u0301' }))).request.headers).toEqual({ 'x-a': 'é' });
});

test("a header under the idempotency header's name is the row's own key, and no credential", async () => {
  const { prepared, shown } = await read(`url,header.X-Request-Token\n${API},key-123\n`, {
    idempotencyHeader: 'X-Request-Token',
  });
  expect([prepared.ownKey, prepared.request.headers, shown[0].cells[1]]).toEqual(['key-123', {}, 'key-123']);
  expect((await read('v\n1\n', { url: API, header: ['idempotency-key: k-{{v}}'] })).prepared.ownKey).toBe('k-1');
});

test('two rows may share a key only for different origins', async () => {
  const { codes, messages } = await read(`url,idempotency_key\n${API}/1,k\nhttps://other.test/1,k\n${API}/2,k\n`);
  expect([codes, messages[2]]).toEqual([[undefined, undefined, 'duplicate-key'], expect.stringMatching(/row 1/)]);
});

test('the first row of each text is found among many', async () => {
  const seen = new FirstSeen();
  const rows = Array.from({ length: 100_000 }, (_, index) => index + 1);
  expect(rows.filter((row) => seen.claim(`key-${row}`, row) !== 0)).toEqual([]);
  expect(rows.filter((row) => seen.claim(`key-${row}`, 200_000) !== row)).toEqual([]);
});

test("--save gives each row a path of its own inside the template's folder", async () => {
  const names = ['a', 'sub/b', 'a', '../up', '/abs', '..\\up', '', 'x'.repeat(300), 'a\tb'];
  const { rows, codes } = await read(ndjson(...names.map((v) => ({ v }))), {
    url: API,
    save: '../out/{{v}}.pdf',
    cwd: '/home/me',
  });
  expect(rows.slice(0, 2).map(({ prepared }) => prepared.savePath)).toEqual([
    resolve('/home/out/a.pdf'),
    resolve('/home/out/sub/b.pdf'),
  ]);
  expect(codes.slice(2)).toEqual(['duplicate-save-path', ...Array(6).fill('bad-save-path')]);
});

test('tokens are estimated from the length of the body and the reply that it allows', async () => {
  const bodies = [
    { model: 'm', max_tokens: 100 },
    { max_output_tokens: 50, a: { model: 'inner' } },
    'x'.repeat(40),
    null,
  ];
  const { rows } = await read(ndjson(...bodies.map((body) => ({ url: API, body }))));
  expect(rows.map(({ prepared }) => [prepared.model, prepared.tokens])).toEqual([
    ['m', 108],
    ['', 62],
    ['', 10],
    ['', 0],
  ]);
});

test('a column that nearly has a meaning, and flags that use no column, are warned of', async () => {
  expect((await read(`url,Idempotency-Key,methd\n${API},k,PUT\n`)).warnings).toMatch(/"idempotency_key".*"method"/s);
  expect((await read('id\n1\n2\n', { ...post('{}'), url: `${API}/{id}` })).warnings).toMatch(/No flag uses a column/);
});
