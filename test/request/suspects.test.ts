import { expect, test } from 'vitest';
import { csvLine } from '../../src/text/spreadsheet.js';
import { workbook } from '../input/xlsx.mjs';
import { API, column, ndjson, post, read } from './support.js';

const SUSPECT = 'suspect-value';
const text = post('{"v":"{{v}}"}');
const patch = (json: string) => ({ ...post(json), method: 'PATCH' });

test.each([
  ['4.10023E+17', /as text/],
  ['4,93012E+11', /as text/],
  ['1e+15', /as text/],
  ['#N/A', /--blank '#N\/A'/],
  [' #DIV/0! ', /--blank/],
  ['#WERT!', /--blank/],
  ['NULL', /--blank 'NULL'/],
  ['null', /--blank/],
  ['\\N', /--blank/],
  ["'+1 555", /replace/],
  ["'=A1", /--as-written/],
])('%s stops a write, is a warning in a read, and goes --as-written', async (cell, fix) => {
  const { codes, messages } = await read(column('7', cell), text);
  expect([codes, messages[1]]).toEqual([[undefined, SUSPECT], expect.stringMatching(fix)]);
  for (const reading of [{ url: `${API}/?q={{v}}` }, { ...text, effect: 'read' }]) {
    expect(await read(column('7', cell), reading)).toMatchObject({
      codes: [undefined, undefined],
      warnings: expect.stringMatching(/Column "v".*row 2/),
    });
  }
  const asWritten = await read(column(cell), { ...text, asWritten: true });
  expect([asWritten.codes, asWritten.bodies]).toEqual([[undefined], [JSON.stringify({ v: cell })]]);
});

test('ordinary data is not caught', async () => {
  const cells = [
    'Null',
    'Nullarbor',
    'NULL AND VOID',
    'N/A',
    '#1',
    '#WOW!',
    "'t Hart",
    '***',
    '1.5E+10',
    '1E5',
    '1.200',
    '12,5',
  ];
  const { codes, warnings } = await read(`${column(...cells)}Total Wines,Total\n`, text);
  expect([codes.filter(Boolean), warnings]).toEqual([[], '']);
  expect((await read(ndjson({ v: 'NULL' }, { v: 'null' }), text)).codes).toEqual([undefined, undefined]);
  expect((await read(column('null'), post('"{{v|json}}"'))).codes).toEqual([undefined]);
  expect((await read('v,unused\n1,#N/A\n', text)).codes).toEqual([undefined]);
});

test.each([['0.25'], ['2,5'], ['1.5E+10'], ['3E-7']])('a column that also has %s holds measurements', async (other) => {
  expect((await read(column('6.02E+23', other, '1.99E+30'), text)).codes.filter(Boolean)).toEqual([]);
});

test('whole numbers, with or without a ".0", make no measurements', async () => {
  expect((await read(column('6.02E+23', '101.0', '7'), text)).codes).toEqual([SUSPECT, undefined, undefined]);
});

test('1.200 under |number is suspect beside a decimal comma, wherever that stands', async () => {
  const number = post('"{{v|number}}"');
  const { codes, messages } = await read(column('1.200', '0.125', '12,5'), number);
  expect([codes, messages[0]]).toEqual([[SUSPECT, undefined, 'bad-value'], expect.stringMatching(/decimal-comma/)]);
  expect((await read(column('1.200', '12.5'), number)).bodies).toEqual(['1.200', '12.5']);
  const mended = await read(column('1.200', '12,5'), post('"{{v|decimal-comma|number}}"'));
  expect([mended.codes.filter(Boolean), mended.bodies]).toEqual([[], ['1200', '12.5']]);
});

test('a blank may not wipe a field by a PATCH, unless a filter says what it means', async () => {
  const wiping = [
    patch('{"a":"{{v}}"}'),
    patch('{"a":"{{v|trim}}"}'),
    { form: ['a={{v}}'] },
    { body: '{"a":"{{v}}"}' },
    { multipart: ['a={{v}}'] },
  ];
  for (const options of wiping) {
    expect((await read(column(''), { url: API, method: 'PATCH', ...options })).messages[0]).toMatch(
      /\|omit.*\|null.*\|default/,
    );
  }
  const meant = patch('{"a":"{{v|omit}}","b":"{{v|null}}","c":"{{v|default:}}","d":"Dear {{v}}"}');
  expect((await read(column(''), meant)).codes).toEqual([undefined]);
  expect((await read(column(''), text)).codes).toEqual([undefined]);
  expect((await read(ndjson({ v: null }, { w: 1 }), patch('{"a":"{{v}}"}'))).codes).toEqual([undefined, SUSPECT]);
});

test.each([
  (cell: string) => patch(`{"a":"${cell}"}`),
  (cell: string) => patch(`{"a":"Dear ${cell}"}`),
  (cell: string) => ({ url: API, form: [`a=${cell}`] }),
  (cell: string) => ({ url: `${API}/s?a=${cell}` }),
  (cell: string) => ({ url: `${API}/x${cell}` }),
])('a blank that an empty |default: asks for is not warned of, case %#', async (optionsFor) => {
  expect((await read(column(''), optionsFor('{{v}}'))).warnings).toMatch(/"v" is blank/);
  expect((await read(column(''), optionsFor('{{v|default:}}'))).warnings).toBe('');
});

test('--blank and |replace mend a cell, and the results still show what the file has', async () => {
  const { bodies, codes, shown } = await read(column('NULL', '#N/A', 'Null'), {
    ...post('"{{v|null}}"'),
    blank: ['NULL', '#N/A'],
  });
  expect([bodies, codes.filter(Boolean), shown[0].cells]).toEqual([['null', 'null', '"Null"'], [], ['1', 'NULL']]);
  expect((await read(column("'+1", "'=1"), post('"{{v|replace:\'+:+}}"'))).codes).toEqual([undefined, SUSPECT]);
  expect((await read(column('#N/A'), post('"{{v|lower}}"'))).codes).toEqual([SUSPECT]);
});

test('a row that is invalid because of such a cell names that cause', async () => {
  const { rows } = await read('name,v\nAda,#N/A\nTotal,\n', { ...post('"{{v|number}}"'), url: `${API}/{{v}}` });
  expect(rows.map(({ fault }) => fault)).toMatchObject([
    { code: SUSPECT, message: expect.stringMatching(/--blank/) },
    { code: SUSPECT, message: expect.stringMatching(/Delete the row/) },
  ]);
});

test.each(['Total', 'TOTAL:', 'Sum', 'summe :', 'Gesamt', 'Grand Total'])(
  'a last row that begins with %s is no request',
  async (word) => {
    expect((await read(`a,b,v\n,${word},1\n,${word},2\n`, text)).codes).toEqual([undefined, SUSPECT]);
  },
);

test.each([
  ['k\n***\n', { ...post('{}'), header: ['Authorization: Bearer {{k}}'] }],
  ['k\n***\n', { ...post('{}'), url: `${API}/?token={{k}}` }],
  ['k\n***\n', post('{"password":"{{k}}"}')],
  [`url,method,header.X-Api-Key\n${API},POST,***\n`, {}],
  [`url,method\n${API}/?api_key=***,POST\n`, {}],
  ['url,method\nhttps://me:***@api.test/,POST\n', {}],
])("a mask in a credential's place is never sent: %j", async (content, options) => {
  expect((await read(content, options)).messages[0]).toMatch(/\*\*\*.*original/);
});

test('results lose their guards, refuse what was masked or cut, and give up their own columns', async () => {
  const lines = [
    ['v', '_outcome', '_error', 'id'],
    ...['+1 555', '=A1', 'a *** b', 'x'.repeat(40_000)].map((v) => [v, 'ok', '', '7']),
  ];
  const options = { ...text, where: ['{{_outcome}} == ok'] };
  const { opened, bodies, codes, shown } = await read(lines.map((cells) => csvLine(cells, ',')).join(''), options);
  expect([bodies.slice(0, 2), codes]).toEqual([
    ['{"v":"+1 555"}', '{"v":"=A1"}'],
    [undefined, undefined, SUSPECT, SUSPECT],
  ]);
  expect([opened.columns(), shown[0].cells]).toEqual([
    ['v', 'id'],
    ['+1 555', '7'],
  ]);
});

test('a suspect row is the same row --as-written, so one that has gone stays finished', async () => {
  const [stopped, sent] = [await read(column('NULL'), text), await read(column('NULL'), { ...text, asWritten: true })];
  expect(stopped.rows[0].fingerprint).toEqual(sent.rows[0].fingerprint);
});

test("a workbook's error cell is invalid in any request until it is made a blank, and its dates fit any pattern", async () => {
  const header = '<row><c t="inlineStr"><is><t>v</t></is></c><c t="inlineStr"><is><t>day</t></is></c></row>';
  const book = workbook({
    sheets: [{ rows: `${header}<row><c t="e"><v>#N/A</v></c><c s="1"><v>45296</v></c></row>` }],
    formats: [14],
  });
  const options = { url: `${API}/{{day|date:DD/MM/YYYY}}?v={{v|omit}}`, asWritten: true };
  expect((await read(book, options)).messages[0]).toMatch(/"v".*#N\/A/);
  expect((await read(book, { ...options, blank: ['#N/A'] })).paths).toEqual(['/2024-01-05']);
});

test('a rounded number among other text, or as an id, is warned of', async () => {
  const { codes, warnings } = await read(`url,method,id\n${API}/u/4.10023E+17,DELETE,5.1E+12\n`);
  expect([codes, warnings]).toEqual([[undefined], expect.stringMatching(/"url" holds a number.*--id holds a number/s)]);
});

test('a "%" before a placeholder in a URL is refused', async () => {
  await expect(read(column('20'), { url: `${API}/?q=like.%{{v}}` })).rejects.toThrow(/%25/);
  expect((await read(column('20'), { url: `${API}/?q=%25{{v}}%25` })).paths).toEqual(['/?q=%2520%25']);
});

test.each([
  [
    ['2E15', '1e234567'],
    [undefined, undefined],
  ],
  [
    ['555.123.4567', '1,234,567', '101.0', '4.10023E17'],
    [undefined, undefined, undefined, SUSPECT],
  ],
  [
    ['1,234.5', '4.93012E+11'],
    [undefined, undefined],
  ],
])('in the column %j, only an id can be rounded', async (cells, codes) => {
  expect((await read(column(...cells), text)).codes).toEqual(codes);
});
