import { expect, test } from 'vitest';
import { Hash } from '../../src/request/hash.js';
import { API, ndjson, post, read } from './support.js';

const printOf = (...args) => read(...args).rows[0].fingerprint;
const requestOf = (...args) => printOf(...args).slice(0, 3);
/** The last word only breaks ties between equal rows. */
const identityOf = (...args) => printOf(...args).slice(0, -1);
const hex = (words: number[]) => words.map((word) => word.toString(16).padStart(8, '0')).join(' ');

// Run folders hold these for ever. If this test fails, mend the code and not the figures.
test('fingerprints never change', () => {
  const templated = {
    url: '{{env.BASE}}/c/{{id}}?api_key=abcdef&v=2',
    header: ['X-B: {{id}}-{{env.T}}', 'Authorization: Bearer {{env.T}}', 'X-A: 1'],
    json: '{"n":"{{n|number}}","token":"abcdef","t":"{{env.T}}"}',
  };
  const prints = [
    printOf(`${API}/a\n`),
    printOf(`id,method,url,header.X-Team,body,note\n7,put,${API}/é?q=1,red,"{""n"":1.10}","😀\r\n"\n`),
    printOf(ndjson({ url: API, body: { a: [1] }, headers: { B: '2', A: '1', Cookie: 'c=1' } })),
    printOf('id,n\n7,4.50\n', templated, { BASE: API, T: 'secret' }),
    printOf('id,url\n7,nowhere\n'),
  ];
  expect(prints.map(hex)).toMatchInlineSnapshot(`
    [
      "4d7f67ac a5e65655 bc7ca989 ae7caf66 095e7d1b 00000000 6d793e7e",
      "d2e8788a 897e642e 42eab2d5 e95c667d e0042337 f4b3891e 6d793e7e",
      "fa272638 69c7417a 2fe6138d c4e22c03 2614a317 00000000 02c73f24",
      "7643e97c 244d2ab6 74b73f1a ada88d1b e53f759d 00000000 67c72aa2",
      "6c27d2ed dcd91206 e87b7495 6b86815f b6f524de f4b3891e 6d793e7e",
    ]
  `);
});

test('each part of the request, and the id, changes the first three words', () => {
  const row = { url: `${API}/a?b=1`, method: 'POST', body: 'x', 'header.X-A': '1', id: '1' };
  const edits = [
    {},
    { url: 'https://other.test/a?b=1' },
    { url: `${API}/a?b=2` },
    { method: 'PUT' },
    { body: 'y' },
    { 'header.X-A': '2' },
    { id: '2' },
  ];
  const { rows } = read(ndjson(...edits.map((edit) => ({ ...row, ...edit }))));
  expect(new Set(rows.map(({ fingerprint }) => hex(fingerprint.slice(0, 3)))).size).toBe(edits.length);
});

test('a note or a key changes only the words for the cells, and the last word is the id alone', () => {
  const [plain, noted, keyed, named] = read(
    ndjson({ url: API }, { url: API, note: 'n' }, { url: API, idempotency_key: 'k' }, { url: API, id: 'a' }),
  ).rows;
  for (const { fingerprint } of [noted, keyed]) {
    expect(fingerprint.slice(0, 3)).toEqual(plain.fingerprint.slice(0, 3));
    expect(fingerprint.slice(3, 5)).not.toEqual(plain.fingerprint.slice(3, 5));
  }
  expect([plain.fingerprint[5], named.fingerprint[5]]).toEqual([0, printOf('id,url\na,invalid\n')[5]]);
  expect(named.fingerprint[5]).not.toBe(0);
});

test.each([
  [{ header: ['Authorization: Bearer one'] }],
  [{ header: ['X-Api-Key: {{env.T}}', 'X-Account: {{env.T}}'] }],
  [{ user: 'me:{{env.T}}' }],
  [{ url: 'https://me:pass@api.test/é/{{v}}' }],
  [{ url: `${API}/é/{{v}}?access_token=typed` }],
  [{ url: '{{env.BASE}}/é/{{v}}?key={{env.T}}' }],
  [{ url: '/é/{{v}}', baseUrl: '{{env.BASE}}' }],
  [{ json: '{"api_key":"typed", "v":"{{v}}", "secret":"{{env.T}}"}' }],
])('the credentials in %j change only the last word', (flags) => {
  const bare = { url: `${API}/é/{{v}}`, json: '{"v":"{{v}}"}' };
  expect(identityOf('v\n1\n', { ...bare, ...flags }, { T: 'token', BASE: API })).toEqual(identityOf('v\n1\n', bare));
});

test('credentials in cells change only the last word', () => {
  const withCredentials = {
    url: 'https://me:pass@api.test/',
    'header.Authorization': 'x',
    headers: { 'X-Token': 'y' },
  };
  expect(identityOf(ndjson(withCredentials))).toEqual(identityOf(ndjson({ url: `${API}/` })));
});

test("a variable's origin counts, and its value in a path or a body does not", () => {
  const flags = { url: '{{env.BASE}}/bot{{env.T}}/{{v}}', body: 'to {{env.T}}' };
  const first = requestOf('v\n1\n', flags, { BASE: API, T: 'one' });
  expect(requestOf('v\n1\n', flags, { BASE: API, T: 'two' })).toEqual(first);
  expect(requestOf('v\n1\n', flags, { BASE: 'https://other.test', T: 'one' })).not.toEqual(first);
});

test.each([
  [{ url: '{{env.BASE}}{{v}}' }],
  [{ url: `${API}/x?token={{v}}` }],
  [post('{"token":"{{v}}"}')],
  [{ url: API, header: ['X-A: {{env.BASE}} {{v}}'] }],
])('a cell beside a credential, or under its name, still tells rows apart in %j', (flags) => {
  const [first, second] = read('v\n1\n2\n', flags, { BASE: `${API}/users/` }).rows;
  expect(first.fingerprint.slice(0, 3)).not.toEqual(second.fingerprint.slice(0, 3));
});

test('line ends inside a cell, and the spacing and escapes of NDJSON, change only the last word', () => {
  expect(printOf('v\r\n"a\r\nb"\r\n', post('"{{v}}"'))).toEqual(printOf('v\n"a\nb"\n', post('"{{v}}"')));
  expect(printOf(`{"url": "${API}", "body": {"a": [1, "\\u00e9 "]}}`)).toEqual(
    printOf(`{"body":{"a":[1,"é "]},"url":"${API}"}`),
  );
});

test('similar texts do not collide, even in two words of the hash', () => {
  const hash = new Hash();
  const seen = new Set<string>();
  for (let index = 0; index < 200_000; index++) {
    const { a, b } = hash
      .start()
      .add(`/items/${index >> 8}`)
      .add(`${index & 255}`)
      .finish();
    seen.add(`${a} ${b}`);
  }
  expect(seen.size).toBe(200_000);
});
