import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { NO_ROW } from '../../src/request/fill.js';
import { RowTemplate } from '../../src/request/row-template.js';
import { parseAddress } from '../../src/request/url/address.js';
import { API, column, fileOf, ndjson, post, read } from './support.js';

const pieces = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units) });

test('the sample contacts become typed JSON', async () => {
  const json = '{"zip": "{{post code|omit}}", "owes": "{{Balance|number}}", "on": "{{Subscribed|bool}}"}';
  const { paths, bodies } = await read(readFileSync('fixtures/input/contacts.csv'), {
    url: `${API}/c/{{Contact ID}}`,
    json,
  });
  expect(paths).toEqual(['/c/101', '/c/102', '/c/103']);
  expect(bodies.slice(0, 2)).toEqual(['{"zip":"00731","owes":1234.50,"on":true}', '{"owes":0,"on":false}']);
});

test('any cell arrives as it is in a path, a query, a form and JSON, and is never expanded', async () => {
  const text = fc.oneof(fc.string({ unit: 'binary' }), pieces('{{env.A}}', '{{n}}', '%2e', '$&', ...'/\\?#&=+"\'\n .'));
  const cells = fc.sample(text, { seed: 3, numRuns: 500 }).map((cell) => `x${cell}`);
  const url = `${API}/a/{{v}}/b?q={{v}}&z=1`;
  const asJson = await read(column(...cells), { url, json: '{"whole":"{{v}}","{{v}}":"<{{v}}>"}' }, { A: 'no' });
  const asForm = await read(column(...cells), { url, form: ['a b={{v}}', 'c=&{{v}}'] });
  for (const [index, cell] of cells.entries()) {
    const { pathname, searchParams } = new URL(asJson.paths[index], API);
    expect(pathname.split('/').map(decodeURIComponent)).toEqual(['', 'a', cell, 'b']);
    expect([...searchParams]).toEqual([
      ['q', cell],
      ['z', '1'],
    ]);
    expect(JSON.parse(asJson.bodies[index])).toEqual({ whole: cell, [cell]: `<${cell}>` });
    expect([...new URLSearchParams(asForm.bodies[index])]).toEqual([
      ['a b', cell],
      ['c', `&${cell}`],
    ]);
  }
});

test('any text in any flag is a template or a message for the user', async () => {
  const text = pieces('{{', '}}', '{{v}}', '{{env.A}}', '|omit', 'https://', 'token', 'a', ...'{}|"[]:,=?&@/#%\\ .');
  const flag = fc.constantFrom('url', 'baseUrl', 'json', 'body', 'user', 'id', 'save', 'header', 'form');
  const property = fc.property(flag, text, (name, value) => {
    try {
      new RowTemplate(
        { [name]: name === 'header' || name === 'form' ? [value] : value.replace(/^@+/, '') },
        { A: 'abc' },
      );
    } catch (error) {
      expect(error.name).toBe('RatebatchError');
    }
  });
  fc.assert(property, { seed: 5, numRuns: 5000 });
});

test('any JSON without placeholders is sent as it is, less its spaces', async () => {
  const values = fc
    .sample(fc.jsonValue(), { seed: 9, numRuns: 300 })
    .filter((value) => !JSON.stringify(value).includes('{{'));
  for (const value of values) {
    const [{ request }] = new RowTemplate(post(JSON.stringify(value, null, 2)), {}).steps;
    expect(request.fill(NO_ROW).body).toBe(JSON.stringify(value));
  }
});

test('the short way to a path agrees with the URL standard', async () => {
  const property = fc.property(pieces('%2e', '%2E', 'ab', ...'//..??#%\\ \'"[]{}^|`~@:é'), (rest) => {
    parseAddress(API, 'test');
    const url = new URL(`${API}/${rest}`);
    expect(parseAddress(`${API}/${rest}`, 'test').path).toBe(url.pathname + url.search);
  });
  fc.assert(property, { seed: 11, numRuns: 5000 });
});

describe('in a URL', async () => {
  test('a segment that comes out empty or dotted is a fault', async () => {
    const cells = ['', ' ', '.', '..'];
    expect((await read(column(...cells), { url: `${API}/u/{{v}}?a=1` })).codes).toEqual(
      Array(4).fill('bad-path-segment'),
    );
    const raw = ['a/', '/a', 'a//b', 'a/../b', 'a/%2E%2e', 'a\\..', '?x'];
    expect((await read(column(...raw), { url: `${API}/u/{{v|raw}}` })).codes).toEqual(
      Array(7).fill('bad-path-segment'),
    );
    expect((await read(column('.'), { url: `${API}/u/.{{v}}/x` })).codes).toEqual(['bad-path-segment']);
  });

  test('|raw keeps slashes, but cannot cut off what follows', async () => {
    const { paths, codes } = await read(column('o/r', 'o#r'), { url: `${API}/repos/{{v|raw}}/issues` });
    expect([paths[0], codes[1]]).toEqual(['/repos/o/r/issues', 'bad-url']);
  });

  test('a placeholder at the start is taken as it is, and one in the host cannot leave it', async () => {
    expect((await read(column(`${API}/a?b=1`), { url: '{{v}}?c={{n}}' })).paths).toEqual(['/a?b=1&c=1']);
    const { requests } = await read(column('eu', 'other.test/', 'a@b', ''), { url: 'https://{{v}}.api.test/x' });
    expect(requests.map((request) => request?.origin)).toEqual([
      'https://eu.api.test',
      undefined,
      undefined,
      undefined,
    ]);
    expect((await read(column('h.test:8080'), { url: 'http://{{v}}/x' })).request.origin).toBe('http://h.test:8080');
  });

  test('|omit leaves a parameter out, and a blank without it is warned of', async () => {
    expect((await read(column(''), { url: `${API}/s?a={{v|omit}}&b={{n}}&c={{v|omit}}` })).paths).toEqual(['/s?b=1']);
    expect((await read(column('x', ''), { url: `${API}/s?a={{v}}` })).warnings).toMatch(/"v" is blank .*\(row 2\)/);
  });

  test("a sign in a column's name divides nothing", async () => {
    expect(
      (await read('Paid?,Order #,a=b&c\n1,2,3\n', { url: `${API}/{{Paid?}}/{{Order #}}?x={{a=b&c}}` })).paths,
    ).toEqual(['/1/2?x=3']);
  });

  test('ids that a spreadsheet has damaged are warned of', async () => {
    const { warnings } = await read(column('1.23457E+15', '101.0', '7 '), { url: `${API}/u/{{v}}` });
    expect(warnings).toMatch(/101\.0.*\(row 2\).*outer space.*\(row 3\).*rounded \(row 1\)/s);
  });
});

describe('in --json', async () => {
  test('|number keeps every digit, and guesses nothing', async () => {
    const good = ['4.50', '9007199254740993', '-0.1', '1e3'];
    expect((await read(column(...good, ' 7 '), post('"{{v|number}}"'))).bodies).toEqual([...good, '7']);
    const { codes, messages } = await read(
      column('007', '2,50', '1,234', '$5', '1 000', 'NaN', ''),
      post('"{{v|number}}"'),
    );
    expect(codes).toEqual(Array(7).fill('bad-value'));
    expect(messages.slice(0, 2)).toEqual([
      expect.stringMatching(/"v" holds "007".*leading zeros/),
      expect.stringMatching(/"2,50"/),
    ]);
  });

  test('|bool and |json take what people write', async () => {
    expect(
      (await read(column('TRUE', 'yes', '1', 'False', 'N', '0', 'maybe'), post('"{{v|bool}}"'))).bodies.join(),
    ).toBe('true,true,true,false,false,false,');
    expect((await read(column('[1.10]', '[1,'), post('{"a":"{{v|json}}"}'))).bodies).toEqual([
      '{"a":[1.10]}',
      undefined,
    ]);
  });

  test('a blank is left out or null as asked, and zero is no blank', async () => {
    const json =
      '{"a":"{{v|omit}}","b":"{{v|number|null}}","c":["{{v|omit}}",2],"d":"tel:{{v|omit}}","e":"x{{v|null}}"}';
    expect((await read(column('', '0'), post(json))).bodies).toEqual([
      '{"b":null,"c":[2],"e":null}',
      '{"a":"0","b":0,"c":["0",2],"d":"tel:0","e":"x0"}',
    ]);
  });

  test('an NDJSON value that fills a string keeps its type, also at a path', async () => {
    const row = '{"n":1.10,"z":null,"user":{"Id":9007199254740993,"tags":["a",{"b":true}]},"a.b":"key"}\n';
    const json = '["{{n}}","#{{n}}","{{z}}","{{z|omit}}","{{user.id}}","{{user.tags[1]}}","{{user.tags.0}}","{{a.b}}"]';
    expect((await read(row, post(json))).bodies).toEqual(['[1.10,"#1.10",null,9007199254740993,{"b":true},"a","key"]']);
    expect((await read(ndjson({ a: 1 }, { b: 2 }), post('{"b":"{{b|omit}}"}'))).bodies).toEqual(['{}', '{"b":2}']);
  });

  test('escaped braces are no placeholder, and the template may come from a file', async () => {
    const json = `@${fileOf('\ufeff{\r\n "t": "\\u007b\\u007bname}} {{v}}"\r\n}\r\n')}`;
    expect(JSON.parse((await read(column('x'), post(json))).bodies[0])).toEqual({ t: '{{name}} x' });
  });
});

test.each([
  [{ url: `${API}/{{v|shout}}` }, /unknown filter "shout"/],
  [{ url: `${API}/{{v|omit}}` }, /cannot take \|omit/],
  [{ url: `${API}/{{v}` }, /not closed/],
  [{ url: 'api.test/{{v}}' }, /--url does not begin with http/],
  [{ url: 'ftp://api.test/{{v}}' }, /scheme/],
  [{ url: '/{{v}}', baseUrl: 'api.test' }, /--base-url/],
  [{ url: `${API}/{{env.GONE}}` }, /GONE, which is not set/],
  [{ url: `${API}/{{env.EMPTY}}` }, /EMPTY, which is empty/],
  [post('{"a":{{v}}}'), /inside a string/],
  [post('{"a":"x{{v|number}}"}'), /whole string/],
  [post('"{{v|omit|null}}"'), /both omit and null/],
  [post('@/no/such/file'), /--json cannot read/],
  [{ ...post('{}'), form: ['a=1'] }, /--json and --form/],
  [{ url: API, form: ['a'] }, /NAME=VALUE/],
  [{ url: API, header: ['Bearer abc'] }, /Name: value/],
  [{ url: API, header: ['Expect: 100-continue'] }, /"expect"/],
  [{ url: API, method: 'GET IT' }, /--method/],
  [{ url: API, cost: 'much' }, /--cost/],
  [{ url: API, user: 'alice' }, /USER:PASS/],
  [{ url: API, save: 'out/' }, /--save/],
])('the flags %j are refused', async (options, message) => {
  const refusal = expect.objectContaining({ name: 'RatebatchError', message: expect.stringMatching(message) });
  await expect(read(column('x'), options, { EMPTY: '' })).rejects.toThrow(refusal);
});
