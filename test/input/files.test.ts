import { appendFileSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { InputChanged } from '../../src/errors.js';
import { API, fileOf, ndjson, post, read } from '../request/support.js';
import { refusal, table } from './support.js';

const FLAGS = post('{"p":"{{Post Code}}","n":"{{Prénom}}"}');
const CLEAN = 'Post Code,Prénom\n00731,Zoë\nAB1,"a, b"\n';
const utf16 = (text: string) => Buffer.from(text, 'utf16le');
const MIB = 2 ** 20;

describe('a table gives the same requests and fingerprints when saved with', () => {
  test.each([
    ['a byte order mark and CRLF', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
    ['mixed line ends and none at the end', 'Post Code,Prénom\r00731,Zoë\r\nAB1,"a, b"'],
    ['semicolons', 'Post Code;Prénom\n00731;Zoë\nAB1;a, b\n'],
    ['bars', 'Post Code|Prénom\n00731|Zoë\nAB1|a, b\n'],
    ["Excel's sep= line", 'sep=~\r\nPost Code~Prénom\n00731~Zoë\nAB1~a, b\n'],
    ['UTF-16 and tabs', utf16('\ufeffPost Code\tPrénom\r\n00731\tZoë\r\nAB1\t"a, b"\r\n')],
    ['big-endian UTF-16', utf16(`\ufeff${CLEAN}`).swap16()],
    ['titles and blank rows', `Export, "May" 5",\n,\n\n${CLEAN.replace('Zoë\n', 'Zoë\n , \n,\n\n')},\n`],
    ['a delimiter after each line', CLEAN.replaceAll('\n', ',\n')],
    ['a delimiter after each row', 'Post Code,Prénom\n00731,Zoë,\nAB1,"a, b",\n'],
    ['a delimiter after the header', CLEAN.replace('\n', ',\n')],
    ['spaces after the commas', 'Post Code, Prénom\n00731, Zoë\nAB1, "a, b"\n'],
    ['aligned columns', 'Post Code | Prénom\n00731     | Zoë\nAB1       | a, b\n'],
    ['every cell quoted', '"Post Code","Prénom"\n"00731","Zoë"\n"AB1","a, b"\n'],
    [
      'other case, odd spaces and loose accents in the names',
      CLEAN.replace('Post Code,Prénom', ' POST\u00a0code\u200b,pre\u0301nom'),
    ],
    ['a line break in a name', CLEAN.replace('Post Code', '"Post\nCode"')],
    ['its columns in another order, and a blank one', 'Prénom,Notes,Post Code\nZoë,,00731\n"a, b",,AB1\n'],
    ['a JSON array', '[\n {"Post Code": "00731", "Prénom": "Zoë"},\n {"Post Code": "AB1", "Prénom": "a, b"}\n]'],
    ['NDJSON', `\ufeff${ndjson({ 'post code': '00731', Prénom: 'Zoë' }, { Prénom: 'a, b', 'Post Code': 'AB1' })}\r\n`],
  ])('%s', async (_, content) => {
    const { rows, bodies } = await read(content, FLAGS);
    expect(bodies).toEqual(['{"p":"00731","n":"Zoë"}', '{"p":"AB1","n":"a, b"}']);
    expect(rows).toEqual((await read(CLEAN, FLAGS)).rows);
  });
});

describe('the whole file is refused, with its cause, for', () => {
  test.each([
    ['no content', ' \n\n', /is empty/],
    ['only a header', 'Post Code,Prénom\n,\n', /no rows below its header/],
    ['gzip', gzipSync(CLEAN), /gzip/],
    ['indented JSON', '{\n "a": 1\n}', /spread over lines/],
    ['other bytes in the header', Buffer.from(CLEAN, 'latin1'), /Line 1 .*--encoding/],
    [
      'other bytes in a row',
      Buffer.concat([Buffer.from(CLEAN), Buffer.from('x,\x80', 'latin1')]),
      /Line 4 .*--encoding/,
    ],
    ['UTF-16 with no mark', utf16(CLEAN), /--encoding utf-16le/],
    ['an unclosed quote', `${CLEAN}x,"y\r\nz,w\n`, /Line 4 opens a quote/],
    ['a stray quote that swallows rows', 'Post Code,Prénom\r\n1,"a\r\n2,b\r\n3,"c"\r\n', /Line 2 opens a quote/],
    ['a needed column twice', 'Post Code,Prénom,post code\n1,2,3\n', /more than one column is named "Post Code"/],
    [
      'a misspelt column',
      'Title;\nPost Cdoe;Prénom\n1;2\n',
      /"Post Code" \(did you mean "Post Cdoe"\?\). It has: "Post Cdoe", "Prénom"/,
    ],
    ['other columns under a title', 'Title\na;b\n1;2\n', /It has: "a", "b"/],
    ['a header below row 20', `${'title\n'.repeat(20)}${CLEAN}`, /first 20 rows/],
    ['a key that no NDJSON row has', ndjson({ Prénom: 'a', zip: 1 }), /no column "Post Code". It has: "Prénom", "zip"/],
  ])('%s', async (_, content, message) => {
    await expect(read(content, FLAGS)).rejects.toMatchObject(refusal(message));
  });

  test('a bad flag, a missing file or a folder', async () => {
    await expect(read(CLEAN, { ...FLAGS, encoding: 'klingon' })).rejects.toThrow(/--encoding "klingon"/);
    await expect(read(CLEAN, { ...FLAGS, delimiter: ';;' })).rejects.toThrow(/--delimiter/);
    await expect(read(CLEAN, { ...FLAGS, inputFormat: 'xml' })).rejects.toThrow(/--input-format/);
    await expect(table(`${fileOf('')}.gone`)).rejects.toThrow(/no such file/);
    await expect(table(tmpdir())).rejects.toThrow(/not a plain file/);
  });

  test('a table without its header, whose values are not shown', async () => {
    await expect(read(`https://u:hunter22@api.test/1,DELETE\n`)).rejects.toThrow(
      /no column "url". It has: \.\.\., "DELETE"/,
    );
  });
});

test('--encoding reads windows-1252, and a byte order mark outranks it', async () => {
  const options = { ...post('"{{v}}"'), encoding: 'windows-1252' };
  expect((await read(Buffer.from('v\n\x805\x92\n', 'latin1'), options)).bodies).toEqual(['"€5’"']);
  expect((await read('\ufeffv\n€5’\n', options)).bodies).toEqual(['"€5’"']);
});

test('spaces and line ends in a cell are data', async () => {
  expect((await read('a,b\n x ,"1\r\n2"\n', post('["{{a}}","{{b}}"]'))).bodies).toEqual(['[" x ","1\\r\\n2"]']);
});

test('a single column keeps its commas, with a warning, unless a delimiter is stated', async () => {
  const { bodies, warnings } = await read('v\n2,50\n"a, b"\n', post('"{{v}}"'));
  expect([bodies, warnings]).toEqual([['"2,50"', '"a, b"'], expect.stringMatching(/names one column/)]);
  expect((await read('v\n2,50\n', { ...post('"{{v}}"'), delimiter: ',' })).codes).toEqual(['wrong-cell-count']);
});

test('a broken row is a fault of its own, and the rows after it are read', async () => {
  const { codes } = await read('a,b\n1\n1,2,3\nSmith, John,\n"x"y,2\nA,b\n1,2\n', post('"{{a}}"'));
  expect(codes).toEqual([...Array(3).fill('wrong-cell-count'), 'bad-quote', 'repeated-header', undefined]);
});

test('a broken NDJSON line is a fault that names its slip', async () => {
  const deep = `{"url":${'['.repeat(200)}${']'.repeat(200)}}`;
  const { messages } = await read(
    `{"url":"${API}"}\n{"a":NaN}\n{"a":1},\n// note\n[1]\n${deep}\n{"url":"a","URL":"b"}\n`,
  );
  const slips = [/NaN/, /comma/, /comments/, /one whole object/, /200 deep/, /more than one column/];
  expect(messages).toEqual([undefined, ...slips.map((slip) => expect.stringMatching(slip))]);
});

test('a record over 16 MiB is a fault, and one with no end in sight stops the reading', async () => {
  const long = 'x'.repeat(16 * MIB);
  expect((await read(`a,b\n1,"${long}"\n1,2\n`, post('"{{a}}"'))).codes).toEqual(['too-large', undefined]);
  await expect(read(`a,b\n1,${long.repeat(4)}\n1,2\n`, post('"{{a}}"'))).rejects.toThrow(/Line 2 is over 16 MiB/);
  await expect(read(`a,b\n1,"${'1,2\n'.repeat(17 * MIB)}`, post('"{{a}}"'))).rejects.toThrow(/Line 2 opens a quote/);
});

test('what is passed over or looks like a sum is warned of', async () => {
  expect((await read('Refunds\nid,sum\n1,5\nTotal,5\n2,7\n', post('"{{sum}}"'))).warnings).toMatch(
    /1 line above the header.*"Total"/s,
  );
});

test('a bare list of URLs may have comments, quotes and commas, or be relative', async () => {
  const { paths, opened } = await read(`# links\n${API}/a?x=1,2;3\n\n "${API}/b,c" \n`);
  expect([paths, opened.table.columns, opened.table.extension]).toEqual([['/a?x=1,2;3', '/b,c'], ['url'], 'txt']);
  expect((await read('/a\n/b\n', { baseUrl: API })).paths).toEqual(['/a', '/b']);
  expect((await read('a\nb\n', { baseUrl: API, inputFormat: 'urls' })).paths).toEqual(['/a', '/b']);
  expect((await read(`${API}/title\nURL\n${API}/a\n`)).paths).toEqual(['/a']);
});

test('NDJSON columns are the keys of all rows, and cells follow them', async () => {
  const { opened, shown } = await read(`{"url":"${API}","n":1.10}\n{"tags": [1, 2],"url":"${API}","n":null}\n`);
  expect(opened.table.columns).toEqual(['url', 'n', 'tags']);
  expect(shown.map(({ cells }) => cells)).toEqual([
    [API, '1.10', ''],
    [API, '', '[1, 2]'],
  ]);
  expect(shown[1].inputJson).toBe(`{"tags":[1, 2],"url":"${API}","n":null}`);
});

test('unnamed and repeated columns that the run does not need are kept', async () => {
  expect((await read('a,n,n,,\n1,2,3,4,\n', post('"{{a}}"'))).shown[0].inputJson).toBe(
    '{"a":"1","n":"2","n (column 3)":"3","column 4":"4"}',
  );
});

describe('an excerpt', () => {
  const excerpt = async (content, options, indexes) =>
    [...(await read(content, options)).opened.table.excerpt(indexes)].join('');

  test('has the header and the rows as they were written', async () => {
    expect(await excerpt('sep=;\r\nTitle\r\na;b\r\n1;2\r\n"=3\n" ;007\r\n', post('"{{a}}"'), [1])).toBe(
      'sep=;\r\na;b\r\n"=3\n" ;007\r\n',
    );
    expect(await excerpt(`{"url": "${API}", "n": 1.0}`, {}, [0])).toBe(`{"url": "${API}", "n": 1.0}\n`);
  });

  test('of another encoding is marked UTF-8, which the same flags read right', async () => {
    expect(await excerpt(Buffer.from('a\n\x80\n', 'latin1'), { ...post('"{{a}}"'), encoding: 'cp1252' }, [0])).toBe(
      '\ufeffa\n€\n',
    );
  });
});

test.each([
  ['added to', (path) => appendFileSync(path, '2\n')],
  ['removed', (path) => rmSync(path)],
  [
    'replaced',
    (path) => {
      writeFileSync(`${path}.new`, 'a\n9\n');
      renameSync(`${path}.new`, path);
    },
  ],
])('a file that is %s is noticed, and not read', async (_, change) => {
  const path = fileOf('a\n1\n');
  const { file, rows } = await table(path);
  expect([rows.length, file.hasChanged()]).toEqual([1, false]);
  change(path);
  expect(file.hasChanged()).toBe(true);
  expect(() => file.rowAt(0)).toThrow(InputChanged);
});

test.each(['requests.csv', 'requests.tsv', 'requests.ndjson', 'urls.txt'])(
  'the sample %s is valid, in any order of reading',
  async (name) => {
    const { rows, opened, warnings } = await read(readFileSync(`fixtures/input/${name}`));
    expect(warnings).toBe('');
    for (const [index, { prepared }] of [...rows.entries()].reverse())
      expect(opened.preparedAt(index)).toEqual(prepared);
  },
);
