import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseAddress } from '../../src/request/address.js';
import { readRequestTemplate } from '../../src/request/request-template.js';
import { API, fileOf, ndjson, post, quote, read } from './support.js';

const column = (...cells: string[]) => `n,v\n${cells.map((cell) => `1,${quote(cell)}\n`).join('')}`;
const pieces = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units) });

test('the sample contacts become typed JSON', () => {
  const json = '{"zip": "{{post code|omit}}", "owes": "{{Balance|number}}", "on": "{{Subscribed|bool}}"}';
  const { paths, bodies } = read(readFileSync('fixtures/input/contacts.csv'), { url: `${API}/c/{{Contact ID}}`, json });
  expect(paths).toEqual(['/c/101', '/c/102', '/c/103']);
  expect(bodies.slice(0, 2)).toEqual(['{"zip":"00731","owes":1234.50,"on":true}', '{"owes":0,"on":false}']);
});

test('any cell arrives as it is in a path, a query, a form and JSON, and is never expanded', () => {
  const text = fc.oneof(fc.string({ unit: 'binary' }), pieces('{{env.A}}', '{{n}}', '%2e', '$&', ...'/\\?#&=+"\'\n .'));
  const cells = fc.sample(text, { seed: 3, numRuns: 500 }).map((cell) => `x${cell}`);
  const url = `${API}/a/{{v}}/b?q={{v}}&z=1`;
  const asJson = read(column(...cells), { url, json: '{"whole":"{{v}}","{{v}}":"<{{v}}>"}' }, { A: 'no' });
  const asForm = read(column(...cells), { url, form: ['a b={{v}}', 'c=&{{v}}'] });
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

test('any text in any flag is a template or a message for the user', () => {
  const text = pieces('{{', '}}', '{{v}}', '{{env.A}}', '|omit', 'https://', 'token', 'a', ...'{}|"[]:,=?&@/#%\\ .');
  const flag = fc.constantFrom('url', 'baseUrl', 'json', 'body', 'user', 'id', 'save', 'header', 'form');
  const property = fc.property(flag, text, (name, value) => {
    try {
      readRequestTemplate(
        { [name]: name === 'header' || name === 'form' ? [value] : value.replace(/^@+/, '') },
        { A: 'abc' },
      );
    } catch (error) {
      expect(error.name).toBe('RatebatchError');
    }
  });
  fc.assert(property, { seed: 5, numRuns: 5000 });
});

test('any JSON without placeholders is sent as it is, less its spaces', () => {
  const values = fc
    .sample(fc.jsonValue(), { seed: 9, numRuns: 300 })
    .filter((value) => !JSON.stringify(value).includes('{{'));
  for (const value of values) {
    const { body } = readRequestTemplate(post(JSON.stringify(value, null, 2)), {});
    expect(body.fill({ view: 'sent' })).toBe(JSON.stringify(value));
  }
});

test('the short way to a path agrees with the URL standard', () => {
  const property = fc.property(pieces('%2e', '%2E', 'ab', ...'//..??#%\\ \'"[]{}^|`~@:é'), (rest) => {
    parseAddress(API, 'test');
    const url = new URL(`${API}/${rest}`);
    expect(parseAddress(`${API}/${rest}`, 'test').path).toBe(url.pathname + url.search);
  });
  fc.assert(property, { seed: 11, numRuns: 5000 });
});

describe('in a URL', () => {
  test('a segment that comes out empty or dotted is a fault', () => {
    const cells = ['', ' ', '.', '..'];
    expect(read(column(...cells), { url: `${API}/u/{{v}}?a=1` }).codes).toEqual(Array(4).fill('bad-path-segment'));
    const raw = ['a/', '/a', 'a//b', 'a/../b', 'a/%2E%2e', 'a\\..', '?x'];
    expect(read(column(...raw), { url: `${API}/u/{{v|raw}}` }).codes).toEqual(Array(7).fill('bad-path-segment'));
    expect(read(column('.'), { url: `${API}/u/.{{v}}/x` }).codes).toEqual(['bad-path-segment']);
  });

  test('|raw keeps slashes, but cannot cut off what follows', () => {
    const { paths, codes } = read(column('o/r', 'o#r'), { url: `${API}/repos/{{v|raw}}/issues` });
    expect([paths[0], codes[1]]).toEqual(['/repos/o/r/issues', 'bad-url']);
  });

  test('a placeholder at the start is taken as it is, and one in the host cannot leave it', () => {
    expect(read(column(`${API}/a?b=1`), { url: '{{v}}?c={{n}}' }).paths).toEqual(['/a?b=1&c=1']);
    const { requests } = read(column('eu', 'other.test/', 'a@b', ''), { url: 'https://{{v}}.api.test/x' });
    expect(requests.map((request) => request?.origin)).toEqual([
      'https://eu.api.test',
      undefined,
      undefined,
      undefined,
    ]);
    expect(read(column('h.test:8080'), { url: 'http://{{v}}/x' }).request.origin).toBe('http://h.test:8080');
  });

  test('|omit leaves a parameter out, and a blank without it is warned of', () => {
    expect(read(column(''), { url: `${API}/s?a={{v|omit}}&b={{n}}&c={{v|omit}}` }).paths).toEqual(['/s?b=1']);
    expect(read(column('x', ''), { url: `${API}/s?a={{v}}` }).warnings).toMatch(/"v" is blank .*\(row 2\)/);
  });

  test("a sign in a column's name divides nothing", () => {
    expect(read('Paid?,Order #,a=b&c\n1,2,3\n', { url: `${API}/{{Paid?}}/{{Order #}}?x={{a=b&c}}` }).paths).toEqual([
      '/1/2?x=3',
    ]);
  });

  test('ids that a spreadsheet has damaged are warned of', () => {
    const { warnings } = read(column('1.23457E+15', '101.0', '7 '), { url: `${API}/u/{{v}}` });
    expect(warnings).toMatch(/rounded \(row 1\).*101\.0.*\(row 2\).*outer space.*\(row 3\)/s);
  });
});

describe('in --json', () => {
  test('|number keeps every digit, and guesses nothing', () => {
    const good = ['4.50', '9007199254740993', '-0.1', '1e3'];
    expect(read(column(...good, ' 7 '), post('"{{v|number}}"')).bodies).toEqual([...good, '7']);
    const { codes, messages } = read(column('007', '2,50', '1,234', '$5', '1 000', 'NaN', ''), post('"{{v|number}}"'));
    expect(codes).toEqual(Array(7).fill('bad-value'));
    expect(messages.slice(0, 2)).toEqual([
      expect.stringMatching(/"v" holds "007".*leading zeros/),
      expect.stringMatching(/"2,50"/),
    ]);
  });

  test('|bool and |json take what people write', () => {
    expect(read(column('TRUE', 'yes', '1', 'False', 'N', '0', 'maybe'), post('"{{v|bool}}"')).bodies.join()).toBe(
      'true,true,true,false,false,false,',
    );
    expect(read(column('[1.10]', '[1,'), post('{"a":"{{v|json}}"}')).bodies).toEqual(['{"a":[1.10]}', undefined]);
  });

  test('a blank is left out or null as asked, and zero is no blank', () => {
    const json =
      '{"a":"{{v|omit}}","b":"{{v|number|null}}","c":["{{v|omit}}",2],"d":"tel:{{v|omit}}","e":"x{{v|null}}"}';
    expect(read(column('', '0'), post(json)).bodies).toEqual([
      '{"b":null,"c":[2],"e":null}',
      '{"a":"0","b":0,"c":["0",2],"d":"tel:0","e":"x0"}',
    ]);
  });

  test('an NDJSON value that fills a string keeps its type, also at a path', () => {
    const row = '{"n":1.10,"z":null,"user":{"Id":9007199254740993,"tags":["a",{"b":true}]},"a.b":"key"}\n';
    const json = '["{{n}}","#{{n}}","{{z}}","{{z|omit}}","{{user.id}}","{{user.tags[1]}}","{{user.tags.0}}","{{a.b}}"]';
    expect(read(row, post(json)).bodies).toEqual(['[1.10,"#1.10",null,9007199254740993,{"b":true},"a","key"]']);
    expect(read(ndjson({ a: 1 }, { b: 2 }), post('{"b":"{{b|omit}}"}')).bodies).toEqual(['{}', '{"b":2}']);
  });

  test('escaped braces are no placeholder, and the template may come from a file', () => {
    const json = `@${fileOf('\ufeff{\r\n "t": "\\u007b\\u007bname}} {{v}}"\r\n}\r\n')}`;
    expect(JSON.parse(read(column('x'), post(json)).bodies[0])).toEqual({ t: '{{name}} x' });
  });
});

test.each([
  [{ url: `${API}/{{v|upper}}` }, /unknown filter "upper"/],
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
])('the flags %j are refused', (options, message) => {
  const refusal = expect.objectContaining({ name: 'RatebatchError', message: expect.stringMatching(message) });
  expect(() => read(column('x'), options, { EMPTY: '' })).toThrow(refusal);
});
