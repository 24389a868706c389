import { readFileSync, statSync } from 'node:fs';
import { PassThrough, Readable } from 'node:stream';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { openInput } from '../../src/input/input.js';
import { workspace } from '../support/cli.js';
import { refusal, table } from './support.js';

const text = (content: string, options = {}, needs = []) => table(Buffer.from(content), options, needs);

describe('a JSON array', () => {
  test('keeps its digits, its keys and its lines', async () => {
    const { rows, lines } = await text(
      '\ufeff\r\n[\r\n {"v": 9007199254740993, "2": 1.10},\r\n\r\n {\r\n  "v": [\r\n 1,\r\n "a ,]"]\r\n }\r\n]\r\n',
    );
    expect(rows.map(({ shape, json }) => [shape.names, json])).toEqual([
      [
        ['v', '2'],
        ['9007199254740993', '1.10'],
      ],
      [['v'], ['[1,"a ,]"]']],
    ]);
    expect(lines).toEqual([3, 5]);
  });

  test('of any objects, however it is spaced, gives those objects, and so does its excerpt', async () => {
    const objects = fc.array(fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 2 })), { minLength: 1 });
    const property = fc.asyncProperty(objects, fc.constantFrom(0, 2, '\t'), async (values, indent) => {
      const { rows, file } = await text(JSON.stringify(values, null, indent));
      const plain = JSON.parse(JSON.stringify(values));
      expect(rows.map((_, at) => file.rowAt(at).json.map((value) => JSON.parse(value)))).toEqual(
        plain.map(Object.values),
      );
      expect(JSON.parse([...file.excerpt(rows.keys())].join(''))).toEqual(plain);
    });
    await fc.assert(property, { seed: 7, numRuns: 60 });
  });

  test('is read whole across many buffers', async () => {
    const values = Array.from({ length: 9000 }, (_, at) => ({ v: `\\"},{${at}` }));
    expect((await text(JSON.stringify(values))).cells.flat()).toEqual(values.map(({ v }) => v));
  });

  test.each([
    ['[{"a":1},\n{"a":2}', /cut off/],
    ['[{"a":1},\n{"a":[2]', /Line 1 .*bracket open/],
    ['[{"a":1},\n{"a":2}\n{"a":3}]', /Line 2 .*not valid JSON/],
    ['[{"a":1}]\n[{"a":2}]', /Line 1 .*not valid JSON/],
    ['[{"a":NaN}]', /NaN/],
    ['// Export\n[{"a":1}]', /comment/],
    ['```json\n[{"a":1}]\n```', /Markdown fence/],
    ['[]', /no rows.*--allow-empty/],
    ['{\n "data": [{"a":1}]\n}', /jq \.data/],
  ])('written %j is refused', async (content, cause) => {
    await expect(text(content)).rejects.toMatchObject(refusal(cause));
  });

  test('has a fault for each element that is no object', async () => {
    expect((await text('[1, {"a":1}, ["b"]]')).rows.map(({ fault }) => fault?.code)).toEqual([
      'bad-json',
      undefined,
      'bad-json',
    ]);
  });
});

test.each(['', '\ufeff\n', '[ ]', 'a,b\n'])('--allow-empty takes %j for no rows', async (content) => {
  expect((await text(content, { allowEmpty: true }, ['a'])).rows).toEqual([]);
});

describe('objects', () => {
  test('are rows, with exact digits, and their copy reads alike', async () => {
    async function* objects() {
      yield { id: 2n ** 64n, at: new Date(0), gone: undefined, tags: ['a'] };
    }
    const { cells, input } = await table(objects());
    expect(cells).toEqual([['18446744073709551616', '1970-01-01T00:00:00.000Z', '["a"]']]);
    const copy = workspace().path('copy');
    input.copyTo(copy);
    expect([(await table(copy)).cells, statSync(copy).mode & 0o777]).toEqual([cells, 0o600]);
    expect(Buffer.concat([...input.chunks()])).toEqual(readFileSync(copy));
  });

  const loop = {};
  loop.self = loop;
  test.each([['text'], [[1]], [null], [{ n: Number.NaN }], [{ at: new Date('x') }], [new Map()], [loop]])(
    'that JSON would spoil are refused by their row: %s',
    async (item) => {
      await expect(table([{ a: 1 }, item])).rejects.toMatchObject(refusal(/^Row 2 /));
    },
  );

  test('may come from a stream', async () => {
    expect((await table(Readable.from([{ a: 1 }]))).cells).toEqual([['1']]);
  });
});

test('no file is one row of no columns', async () => {
  expect((await table(undefined)).cells).toEqual([[]]);
});

test.each([
  ['stream', () => new PassThrough()],
  ['iterable', () => ({ [Symbol.asyncIterator]: () => ({ next: () => new Promise(() => {}) }) })],
])('a signal gives up a %s that is waiting', async (_, source) => {
  const stop = new AbortController();
  const opening = openInput(source(), { signal: stop.signal });
  stop.abort();
  await expect(opening).rejects.toMatchObject({ name: 'AbortError' });
});

test('a row knows its line, past titles, blank lines and line breaks in cells, in any order', async () => {
  const { file, lines } = await text('Title\r\na,b\r\n1,"x\r\ny"\r\n\r\n2,z\r3,z', {}, ['a']);
  expect([lines, file.lineOf(1)]).toEqual([[3, 6, 7], 6]);
});

test('="00420" is 00420, and the row remembers how it was written', async () => {
  const { rows } = await text('="a",b\n="00420","=""x, y"""\n=A1,="a"&"b"\n', {}, ['a']);
  expect(rows.map(({ cells, formerCells }) => [cells, formerCells])).toEqual([
    [
      ['00420', 'x, y'],
      ['="00420"', '="x, y"'],
    ],
    [['=A1', '="a"&"b"'], undefined],
  ]);
});

test('an untidy quote takes no spaces from the other cells of its row', async () => {
  const { rows } = await text('a,b\n x , "y"\n x ,"y, ""z"" ,"\n');
  expect(rows.map(({ cells, formerCells }) => [cells, formerCells])).toEqual([
    [
      [' x ', 'y'],
      ['x', 'y'],
    ],
    [[' x ', 'y, "z" ,'], undefined],
  ]);
});

test('quotes that swallow whole rows of a TSV refuse it, and a cell of several lines does not', async () => {
  await expect(text('id\tsize\tn\n1\t"big\t1\n2\tx\t2\n3\t5"\t3\n')).rejects.toMatchObject(
    refusal(/^Line 2 .*whole rows/),
  );
  expect((await text('id\tnote\t\n1\t"two\nlines"\t\n')).cells).toEqual([['1', 'two\nlines', '']]);
  expect((await text('id\tnote\tn\n1\t"two\nlines"\t1\n')).cells).toEqual([['1', 'two\nlines', '1']]);
});

test.each([
  ['a;key\r\n1 ;\r\n"2;";hush\r\n', 'a;key\r\n1 ;\r\n"2;";***\r\n'],
  ['{"a": 1.0, "key": ""}\n{"a": 2.0, "key": "hush"}\n', '{"a": 1.0, "key": ""}\n{"a":2.0,"key":"***"}\n'],
])('an excerpt of %j writes anew only the rows that are masked', async (content, excerpt) => {
  const mask = (row) =>
    row.cells[1] ? { ...row, cells: [row.cells[0], '***'], json: row.json && [row.json[0], '"***"'] } : row;
  expect([...(await text(content)).file.excerpt([0, 1], mask)].join('')).toBe(excerpt);
});

test.each([
  ['Contacts, May\n\nid,name,city\n1,Ada,\n2,Bo,Rome\n', ['id', 'name', 'city']],
  ['Contacts;;\nExported;May;\nid;name;city\n1;Ada;Oslo\n', ['id', 'name', 'city']],
  ['name\nAda, Countess\nBo\nCy\n', ['name']],
  ['id,note\n1,"a;b;c"\n', ['id', 'note']],
])('with no columns to look for, the header of %j is guessed', async (content, columns) => {
  expect((await text(content)).input.open().columns).toEqual(columns);
});
