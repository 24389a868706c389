import { expect, test } from 'vitest';
import { Hash } from '../../src/request/hash.js';
import { API, ndjson, post, read } from './support.js';

const printOf = async (...args) => (await read(...args)).rows[0].fingerprint;
const requestOf = async (...args) => (await printOf(...args)).slice(0, 3);
/** The last word only breaks ties between equal rows. */
const identityOf = async (...args) => (await printOf(...args)).slice(0, -1);
const hex = (words: number[]) => words.map((word) => word.toString(16).padStart(8, '0')).join(' ');

// Run folders hold these for ever. If this test fails, mend the code and not the figures.
test('fingerprints never change', async () => {
  const templated = {
    url: '{{env.BASE}}/c/{{id}}?api_key=abcdef&v=2',
    header: ['X-B: {{id}}-{{env.T}}', 'Authorization: Bearer {{env.T}}', 'X-A: 1'],
    json: '{"n":"{{n|number}}","token":"abcdef","t":"{{env.T}}"}',
  };
  const prints = [
    await printOf(`${API}/a\n`),
    await printOf(`id,method,url,header.X-Team,body,note\n7,put,${API}/é?q=1,red,"{""n"":1.10}","😀\r\n"\n`),
    await printOf(ndjson({ url: API, body: { a: [1] }, headers: { B: '2', A: '1', Cookie: 'c=1' } })),
    await printOf('id,n\n7,4.50\n', templated, { BASE: API, T: 'secret' }),
    await printOf('id,url\n7,nowhere\n'),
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

test('each part of the request, and the id, changes the first three words', async () => {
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
  const { rows } = await read(ndjson(...edits.map((edit) => ({ ...row, ...edit }))));
  expect(new Set(rows.map(({ fingerprint }) => hex(fingerprint.slice(0, 3)))).size).toBe(edits.length);
});

test('a note or a key changes only the words for the cells, and the last word is the id alone', async () => {
  const [plain, noted, keyed, named] = (
    await read(ndjson({ url: API }, { url: API, note: 'n' }, { url: API, idempotency_key: 'k' }, { url: API, id: 'a' }))
  ).rows;
  for (const { fingerprint } of [noted, keyed]) {
    expect(fingerprint.slice(0, 3)).toEqual(plain.fingerprint.slice(0, 3));
    expect(fingerprint.slice(3, 5)).not.toEqual(plain.fingerprint.slice(3, 5));
  }
  expect([plain.fingerprint[5], named.fingerprint[5]]).toEqual([0, (await printOf('id,url\na,invalid\n'))[5]]);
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
])('the credentials in %j change only the last word', async (flags) => {
  const bare = { url: `${API}/é/{{v}}`, json: '{"v":"{{v}}"}' };
  expect(await identityOf('v\n1\n', { ...bare, ...flags }, { T: 'token', BASE: API })).toEqual(
    await identityOf('v\n1\n', bare),
  );
});

test('credentials in cells change only the last word', async () => {
  const withCredentials = {
    url: 'https://me:pass@api.test/',
    'header.Authorization': 'x',
    headers: { 'X-Token': 'y' },
  };
  expect(await identityOf(ndjson(withCredentials))).toEqual(await identityOf(ndjson({ url: `${API}/` })));
});

test('no variable can change unnoticed: its origin makes other rows, and the rest of it is listed', async () => {
  const flags = {
    url: '{{env.BASE}}/lists/{{env.LIST}}/{{v}}?api_key={{env.KEY}}',
    header: ['Authorization: Bearer {{env.TOKEN}}', 'X-Token: {{env.BOTH}}'],
    json: '{"note":"{{env.BOTH}}","password":"{{env.PASS}}"}',
  };
  const env = { BASE: `${API}/v1/`, LIST: 'l', KEY: 'k', TOKEN: 't', BOTH: 'b', PASS: 'p' };
  const { opened, rows } = await read('v\n1\n', flags, env);
  expect(opened.variables.map(({ name, value, isCredential }) => [name, value, isCredential])).toEqual([
    ['BASE', '/v1', false],
    ['LIST', 'l', false],
    ['KEY', 'k', true],
    ['TOKEN', 't', true],
    ['BOTH', 'b', false],
    ['PASS', 'p', true],
  ]);
  const elsewhere = await requestOf('v\n1\n', flags, { ...env, BASE: 'https://other.test/v1/' });
  expect(elsewhere).not.toEqual(rows[0].fingerprint.slice(0, 3));
});

test('a --var is a part of the request, and is shown', async () => {
  const flags = (day) => ({ url: `${API}/{{var.day}}`, var: [`day=${day}`] });
  expect(await requestOf('v\n1\n', flags('a=b'))).not.toEqual(await requestOf('v\n1\n', flags('c')));
  expect((await read('v\n1\n', flags('a=b'))).shown[0].url).toBe(`${API}/a%3Db`);
});

test('a credential name that was learned later is masked, and still tells requests apart', async () => {
  const typed = {
    url: `${API}/?X-Amz-Signature=typed-one`,
    header: ['X-Passcode: typed-two'],
    json: '{"passcode":"typed-three"}',
  };
  const { request } = await read('v\n1\n', typed);
  expect([request.shownPath, [...request.secrets].sort()]).toEqual([
    '/?X-Amz-Signature=***',
    ['typed-one', 'typed-three', 'typed-two'],
  ]);
  for (const value of request.secrets) {
    const changed = JSON.parse(JSON.stringify(typed).replace(value, 'other'));
    expect(await requestOf('v\n1\n', changed)).not.toEqual(await requestOf('v\n1\n', typed));
  }
});

test('rows that differ in their id alone share their other digests', async () => {
  const flags = { ...post('"{{v}}"'), id: '{{day}}' };
  const { rows } = await read('day,v\n2024-01-05,1\n1/5/2024,1\n2024-01-05,2\n', flags);
  const alike = (name) => rows.map((row) => row[name] === rows[0][name]);
  expect([alike('requestDigest'), alike('otherCellsWord')]).toEqual(Array(2).fill([true, true, false]));
  expect(alike('idDigest')).toEqual([true, false, true]);
});

test('a cell that used to be read otherwise also gives the fingerprint that was stored for it', async () => {
  const [row] = (await read('n,v\n1,="007"\n', post('"{{v}}"'))).rows;
  expect(row.fingerprint).toEqual(await printOf('n,v\n1,007\n', post('"{{v}}"')));
  expect(hex([...row.formerFingerprint])).toBe('4081e268 971a1561 a9ba0e62 bf67d295 82d6d397 00000000 6d793e7e');
});

test.each([
  [{ url: '{{env.BASE}}{{v}}' }],
  [{ url: `${API}/x?token={{v}}` }],
  [post('{"token":"{{v}}"}')],
  [{ url: API, header: ['X-A: {{env.BASE}} {{v}}'] }],
])('a cell beside a credential, or under its name, still tells rows apart in %j', async (flags) => {
  const [first, second] = (await read('v\n1\n2\n', flags, { BASE: `${API}/users/` })).rows;
  expect(first.fingerprint.slice(0, 3)).not.toEqual(second.fingerprint.slice(0, 3));
});

test('line ends inside a cell, and the spacing and escapes of NDJSON, change only the last word', async () => {
  expect(await printOf('v\r\n"a\r\nb"\r\n', post('"{{v}}"'))).toEqual(await printOf('v\n"a\nb"\n', post('"{{v}}"')));
  expect(await printOf(`{"url": "${API}", "body": {"a": [1, "\\u00e9 "]}}`)).toEqual(
    await printOf(`{"body":{"a":[1,"é "]},"url":"${API}"}`),
  );
});

test('similar texts do not collide, even in two words of the hash', async () => {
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
