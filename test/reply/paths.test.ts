import fc from 'fast-check';
import { jsonpath } from 'json-p3';
import { describe, expect, test } from 'vitest';
import { pickFromPages } from '../../src/judge/stored-picks.js';
import { itemsOf } from '../../src/reply/items.js';
import { compileJsonPath, compilePick, pickJson } from '../../src/reply/json-path.js';
import { nextLink } from '../../src/reply/link-header.js';
import { bodyOf } from '../../src/reply/reply-body.js';
import { compileRule } from '../../src/reply/rule.js';
import { replyOf } from '../judge/support.js';

const content = (body, headers = {}) => bodyOf(replyOf(body, { 'content-type': 'application/json', ...headers }));
const pick = (path: string, body, headers = {}) => pickJson(compileJsonPath(path), content(body, headers));

describe('a pick', () => {
  test.each([
    ['$.id', '{"id": 9007199254740993}', '9007199254740993'],
    ['price', '{"price":4.50}', '4.50'],
    ['$.a', '{"a":{ "2": 1,\n "1": [1.0] }}', '{"2":1,"1":[1.0]}'],
    ['$.a', '{"a":1,"a":2}', '2'],
    ['$[-1].n', '[{"n":1},{"n":2}]', '2'],
    ['$.length', '[1]', 'null'],
    ['$.constructor', '{}', 'null'],
    ["$['a|b']", '{"a|b":1}', '1'],
    ['$[?@.n>1 || @.n<0].id', '[{"n":1,"id":1},{"n":2,"id":9007199254740993}]', '[9007199254740993]'],
    ['$[?@.e[0].code=="DUP"].id', '[{"id":1,"e":[{"code":"DUP"}]},{"id":2}]', '[1]'],
    ['$..x', `${'['.repeat(80)}{"x":1}${']'.repeat(80)}`, '[1]'],
    ['$..x', `${'['.repeat(20_000)}${']'.repeat(20_000)}`, 'null'],
    ['$.a | $.b', '{"a":"{\\"b\\":1.10}"}', '1.10'],
    ['$.a | b', JSON.stringify({ a: 'Here:\n```json\n{"b":"x"}\n```\nDone.' }), '"x"'],
    ['$.a | $.b', '{"a":{"b":2}}', '2'],
    ['$.a | $.b', '{"a":"no JSON"}', 'null'],
    ['$[*] | $.b', '["{\\"b\\":1}","{\\"b\\":2}"]', '[1,2]'],
  ])('%s, case %#', (path, body, expected) => {
    expect(pick(path, body)).toBe(expected);
  });

  test.each([
    ['@.id==9007199254740993', '["b"]'],
    ['9007199254740992==@.id', '["a"]'],
    ['@.id==9007199254740995', 'null'],
    ['@.id==$.wanted', '["b"]'],
    ['@.id>9007199254740992', '["b","e"]'],
    ['@.id<-9007199254740992', '["c"]'],
    ['@.id>5 && @.id<9007199254740993', '["a","d"]'],
    ['@.id==100000000000000000000', '["e"]'],
    ["@.id=='9007199254740993'", '["f"]'],
    ['@.k9007199254740993==1', '["f"]'],
  ])('compares long whole numbers by all their digits: %s', (filter, expected) => {
    const body = `{"wanted":9007199254740993,"list":[
      {"n":"a","id":9007199254740992}, {"n":"b","id":9007199254740993}, {"n":"c","id":-9007199254740993},
      {"n":"d","id":7}, {"n":"e","id":1e20}, {"n":"f","id":"9007199254740993","k9007199254740993":1}]}`;
    expect(pick(`$.list[?${filter}].n`, body)).toBe(expected);
  });

  test('reads a header in any letter case', () => {
    expect(pick('header:X-Request-Id', 'text', { 'x-request-id': '7' })).toBe('"7"');
    expect(pick('header:constructor', {})).toBe('null');
  });

  test.each(['id', 'id=$.', 'id=$[', 'id=$.a |', 'id=header:', 'id=header:a b'])('is refused: %s', (text) => {
    expect(() => compilePick(text)).toThrow(/Write it like/);
  });

  test('that needs no library finds what the library would', () => {
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 4 },
        fc.integer(),
        fc.string(),
        fc.array(tie('value'), { maxLength: 3 }),
        tie('object'),
      ),
      object: fc.dictionary(fc.constantFrom('a', 'b'), tie('value')),
    }));
    const segments = fc.array(fc.constantFrom('.a', '.b', '[0]', '[-1]', '[*]', '.*'), { maxLength: 4 });
    const agrees = fc.property(value, segments, (json, parts) => {
      const path = `$${parts.join('')}`;
      const found = compileJsonPath(path).find(content(JSON.stringify(json, null, 1)));
      expect(found.map((one) => one.value)).toEqual(jsonpath.query(path, JSON.parse(JSON.stringify(json))).values());
    });
    fc.assert(agrees, { seed: 1, numRuns: 500 });
  });

  test.each(['$', '$[*].n', '$[0].n', '$[-1].n', '$[1:].n', '$..n', '$[?@.n>1].n', '$.n', '$[*].list[*]'])(
    '%s finds page by page what it would in the list of pages',
    (path) => {
      const pages = [1, 2, 3].map((n) => ({ n, list: [n, -n] }));
      const stored = pages.map((page) => ({ status: 200, json: JSON.stringify(page) }));
      expect(pickFromPages([compileJsonPath(path)], stored, 3)).toEqual([pick(path, pages)]);
    },
  );
});

test.each([
  ['$.ok==false', { ok: false }, true],
  ['$.n==1.0', { n: 1 }, true],
  ['$.id==9007199254740992', '{"id":9007199254740993}', false],
  ['$.state!=done', {}, true],
  ['$.state!=done', '', false],
  ['$.state!=done', 'OK', false],
  ['$.errors', '{"errors":[ ]}', false],
  ['$[?@.a=="x"].b == "y==z"', [{ a: 'x', b: 'y==z' }], true],
  ['$.text | $.mood==sad', { text: '{"mood":"sad"}' }, true],
])('the rule %s on %j: %s', (rule, body, holds) => {
  expect(compileRule(rule).holds(content(body))).toBe(holds);
});

test.each([
  ['$.data', { data: [1, 2] }, ['1', '2']],
  ['$.data[*]', { data: [1, 2] }, ['1', '2']],
  ['$.edges[*].node', { edges: [{ node: 1 }] }, ['1']],
  ['$.edges[*].node', { edges: [] }, []],
  ['$[?@.n>5]', [{ n: 1 }], []],
  ['$.data', { data: null }, undefined],
  ['$.data[*]', { message: 'Back soon' }, undefined],
  ['data[?@.n>5]', {}, undefined],
])('the items at %s of %j are %j', (path, body, items) => {
  expect(itemsOf(compileJsonPath(path), content(body))?.map(({ json }) => json)).toEqual(items);
});

test.each([
  ['<a>; rel="next"; results="true"', 'a'],
  ['<a>; rel="next"; results="false"', undefined],
  ['<a>; rel=prev; rel=next', undefined],
  ['<a>; rel=next; anchor="#other", <b>; rel=next', 'b'],
  ['<a>; title="say \\", <b>; rel=next"; rel=prev, <C>; rel=NEXT', 'C'],
])('the next link in %s is %s', (header, link) => {
  expect(nextLink(header)).toBe(link);
});
