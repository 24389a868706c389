import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { isNameOnWindows, safeFileName } from '../../src/request/files/file-names.js';
import { API, column, folderOf, ndjson, post, read } from './support.js';

/** What the filters make of each cell in a JSON body, or the code of its fault. */
async function through(filters: string, cells: string[], options = {}) {
  const json = JSON.stringify({ v: `{{v|${filters}}}` });
  const { bodies, rows } = await read(column(...cells), { ...post(json), ...options });
  return bodies.map((body, at) => (body === undefined ? rows[at].fault.code : JSON.parse(body).v));
}

const sample = (arbitrary, seed: number, numRuns = 300) => fc.sample(arbitrary, { seed, numRuns });
const pieces = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units) });
const anyText = fc.string({ unit: 'grapheme' }).map((text) => `x${text}`);
const escaped = (text: string) => text.replace(/[:|{}\\]/g, '\\$&');

test.each([
  ['trim|lower', [' A@X.org\u00a0'], ['a@x.org']],
  [' upper ', ['straße'], ['STRASSE']],
  ['default:https://a.test/x', ['', ' ', '0'], ['https://a.test/x', 'https://a.test/x', '0']],
  [' default:free | upper ', [''], ['FREE']],
  ['number|default:0', ['', '2'], [0, 2]],
  ['replace: :', ['1 2 3'], ['123']],
  ['replace:a:$&', ['aba'], ['$&b$&']],
  ['replace:NULL:|null', ['NULL'], [null]],
  ['split:;', [' a; ;b ;', ''], [['a', 'b'], []]],
  ['split: ', ['a b'], [['a', 'b']]],
  ['split:\\n', ['a\r\nb'], [['a', 'b']]],
  ['split:;|omit', [' ; '], [undefined]],
  ['lower|split:\\||replace:x:1|number', ['X|2', 'y'], [[1, 2], 'bad-value']],
  [
    'decimal-comma',
    ['1.234,50', '1.200', '-,5', '1\u202f234', "1'234,5", ''],
    ['1234.50', '1200', '-0.5', '1234', '1234.5', ''],
  ],
  ['decimal-comma', ['12.5', '0.123', '1,2,3', '1.23,4', '1,234.50', '5 €', '-'], Array(7).fill('bad-value')],
  ['xml', ['<a b="c">&\'', 'a\u0001'], ['&lt;a b=&quot;c&quot;&gt;&amp;&apos;', 'bad-value']],
  ['date:DD/MM/YYYY', ['31/01/1990', '1/2/1990', ''], ['1990-01-31', '1990-02-01', '']],
  ['date:DD/MM/YYYY', ['01/31/1990', '29/02/2023', '1/2/90', '1990-01-31', '1/2/1990 x'], Array(5).fill('bad-value')],
  ['date:dd.mm.yyyy', ['05.01.2024'], ['2024-01-05']],
  ['date:YYYYMMDD', ['20240105', '202415'], ['2024-01-05', 'bad-value']],
  ['date:D MMM YY', ['5 jan 24'], ['2024-01-05']],
  ['date:M/D/YYYY h:mm A', ['1/5/2024 2:30 PM'], ['2024-01-05T14:30:00']],
  [
    'date:YYYY-MM-DDTHH:mm:ssZ',
    ['2024-03-31T02:30:00+02:00', '2024-03-31T02:30:00Z'],
    ['2024-03-31T02:30:00+02:00', '2024-03-31T02:30:00Z'],
  ],
  [
    'name',
    [`${API}/b/my%20dog.jpg?w=2#x`, 'C:\\scans\\a?.png', `${API}/a/b/`, 'nul.txt'],
    ['my dog.jpg', 'a_.png', 'b', '_nul.txt'],
  ],
  ['name', [`${API}/..%2F..%2Fup`, 'https://me:pw@a.test', '..'], ['.._.._up', 'a.test', '']],
])('|%s turns %j into %j', async (filters, cells, expected) => {
  expect(await through(filters, cells)).toEqual(expected);
});

test.each([
  ['replace:a', /\|replace:OLD:NEW/],
  ['replace:a:b:c', /backslash/],
  ['replace::b', /nothing to look for/],
  ['trim:x', /must be written \|trim\./],
  ['split:', /\|split:SEP/],
  ['split:,|split:;', /both/],
  ['date:MM/YYYY', /one day, month and year/],
  ['date:%d/%m/%Y', /DD\/MM\/YYYY/],
  ['lookup:a.csv:b', /FILE:KEY:VALUE/],
  ['constructor', /unknown filter/],
])('|%s is refused', async (filters, message) => {
  await expect(through(filters, ['x'])).rejects.toMatchObject({
    option: 'json',
    message: expect.stringMatching(message),
  });
});

test('filters work in every place, and their result is escaped for it', async () => {
  const { request, prepared } = await read(column(' A/b; C '), {
    url: `${API}/{{v|trim|lower}}?l={{v|split:;}}`,
    header: ['X-A: {{v|replace:;:,}}'],
    body: '<a>{{v|upper|xml}}</a>',
    group: '{{v|lower}}',
  });
  expect([decodeURIComponent(request.path), request.path.split('/').length]).toEqual(['/a/b; c?l=["A/b","C"]', 2]);
  expect([request.headers['x-a'], request.body, prepared.group]).toEqual(['A/b, C', '<a> A/B; C </a>', 'a/b; c']);
});

test('|prune leaves out what it empties, but not the body itself or what was typed empty', async () => {
  const json = '{"a":{"b":{"c":"{{v|prune}}"},"l":["x {{v|prune}}"]},"o":{"c":"{{v|omit}}"},"e":{}}';
  expect((await read(column('', '1'), post(json))).bodies).toEqual([
    '{"o":{},"e":{}}',
    '{"a":{"b":{"c":"1"},"l":["x 1"]},"o":{"c":"1"},"e":{}}',
  ]);
  expect((await read(column(''), post('{"a":"{{v|prune}}"}'))).bodies).toEqual(['{}']);
});

test('an NDJSON value keeps its type under |trim and |default, and a list is split already', async () => {
  const json = '["{{n|trim}}","{{n|default:x}}","{{n|replace:1:2}}","{{l|split:,|upper}}"]';
  expect((await read('{"n":1.10,"l":["a,b","c"]}\n', post(json))).bodies).toEqual(['[1.10,1.10,"2.20",["A,B","C"]]']);
});

describe('for any input', () => {
  test('|replace takes any text, once that is escaped', async () => {
    const text = pieces(...'ab:|{}\\"$\'').filter(Boolean);
    for (const [old, replacement] of sample(fc.tuple(text, text), 1, 60)) {
      const cell = `<${old}>${old}`;
      const filters = `replace:${escaped(old)}:${escaped(replacement)}`;
      const expected = cell.split(old).join(replacement);
      expect(await through(filters, [cell])).toEqual([expected]);
      expect((await read(column(cell), { url: API, body: `{{v|${filters}}}` })).bodies).toEqual([expected]);
    }
  });

  test('|split undoes a join', async () => {
    const lists = sample(fc.array(anyText.map((text) => text.replaceAll(';', '').trim())), 2);
    expect(
      await through(
        'split:;',
        lists.map((list) => list.join(' ; ')),
      ),
    ).toEqual(lists);
  });

  test('|base64 and |xml can be undone', async () => {
    const cells = sample(fc.oneof(anyText, pieces('x', '&amp;', ...'<>&"\'')), 3).filter(Boolean);
    expect((await through('base64', cells)).map((text) => Buffer.from(text, 'base64').toString())).toEqual(cells);
    const signs = { lt: '<', gt: '>', amp: '&', quot: '"', apos: "'" };
    const xml = await through('xml', cells);
    expect(xml.filter((text) => /[<>"']/.test(text))).toEqual([]);
    expect(xml.map((text) => text.replace(/&(\w+);/g, (_, name) => signs[name]))).toEqual(cells);
  });

  test.each(['de-DE', 'fr-FR', 'pl-PL'])('|decimal-comma reads every digit of what %s writes', async (locale) => {
    const amounts = sample(fc.integer({ min: -1e12, max: 1e12 }), 4).map((cents) => cents / 100);
    const format = new Intl.NumberFormat(locale, { minimumFractionDigits: 2 });
    expect(await through('decimal-comma', amounts.map(format.format))).toEqual(
      amounts.map((amount) => amount.toFixed(2)),
    );
  });

  test('|date takes each day that exists and no other', async () => {
    const days = sample(fc.tuple(fc.integer({ min: 1900, max: 2100 }), fc.nat(13), fc.nat(32)), 5, 600);
    const expected = days.map(([year, month, day]) => {
      const date = new Date(Date.UTC(year, month - 1, day));
      return date.getUTCMonth() === month - 1 && date.getUTCDate() === day
        ? date.toISOString().slice(0, 10)
        : 'bad-value';
    });
    expect(
      await through(
        'date:MM/DD/YYYY',
        days.map(([year, month, day]) => `${month}/${day}/${year}`),
      ),
    ).toEqual(expected);
  });

  test('|name gives what any system can store, and leaves such a name as it is', () => {
    const text = pieces(
      'https://a.test/',
      'CON',
      '%2F',
      '%00',
      '%2e',
      '..',
      'é'.repeat(90),
      '😀',
      '.pdf',
      ...'a/\\?:*# .\n',
    );
    const property = fc.property(text, (path) => {
      const name = safeFileName(path);
      expect([isNameOnWindows(name), Buffer.byteLength(name) <= 255, name.isWellFormed()]).toEqual([true, true, true]);
      expect(safeFileName(name)).toBe(name);
    });
    fc.assert(property, { seed: 6, numRuns: 2000 });
  });
});

describe('|lookup', () => {
  const labels = 'Name;Id\nbug;7\n help wanted ;12\ntwin;1\ntwin;1\nrival;1\nrival;2\nnew;\nBug;8\n';

  test('gives the value of the one row with that key, and a blank for a blank', async () => {
    const cwd = folderOf({ 'labels.csv': labels });
    const cells = ['bug', 'Bug', 'help wanted ', 'twin', '', 'new', 'rival', 'wontfix'];
    const { bodies, messages } = await read(column(...cells), { ...post('"{{v|lookup:labels.csv:name:id}}"'), cwd });
    expect(bodies.slice(0, 6)).toEqual(['"7"', '"8"', '"12"', '"1"', '""', '""']);
    expect(messages.slice(6)).toEqual([
      expect.stringMatching(/"rival".*several rows/),
      expect.stringMatching(/"wontfix".*no row/),
    ]);
  });

  test("reads an earlier run's results, in either form", async () => {
    const folder = folderOf({
      'results.csv': "\ufefftel,_outcome,id\r\n'+1 555,ok,41\r\n",
      'results.ndjson': ndjson({ picks: { id: 41 }, input: { tel: '+1 555' } }),
    });
    expect(await through(`lookup:${join(folder, 'results.csv')}:tel:id|number`, ['+1 555'])).toEqual([41]);
    const relativeTo = { json: folder };
    expect(await through('lookup:results.ndjson:input.tel:picks.id|number', ['+1 555'], { relativeTo })).toEqual([41]);
  });

  test.each([
    ['gone.csv:name:id', /gone\.csv/],
    ['labels.csv:name:number', /labels\.csv.*"number"/],
    ['a.ndjson:name:number', /a\.ndjson.*"number"/],
    ['broken.csv:name:id', /broken\.csv.*Row 2/],
  ])('refuses the table %s', async (given, message) => {
    const cwd = folderOf({
      'labels.csv': labels,
      'a.ndjson': ndjson({ name: 'a' }),
      'broken.csv': 'name,id\na,1\nb,2,3\n',
    });
    await expect(through(`lookup:${given}`, ['bug'], { cwd })).rejects.toThrow(message);
  });
});

test('{{file:PATH}} and |file give content that is never expanded', async () => {
  const bytes = Buffer.from([0xff, 0, 1]);
  const cwd = folderOf({ 'prompt.md': '\ufeffGreet "{{v}}".\n', 'a.txt': '{{n}}', 'b.bin': bytes });
  expect((await read(column('x'), { ...post('"{{file:prompt.md}}"'), cwd })).bodies).toEqual([
    '"Greet \\"{{v}}\\".\\n"',
  ]);
  expect(await through('file', ['a.txt', 'b.bin', '../a.txt', ''], { cwd })).toEqual([
    '{{n}}',
    'bad-file',
    'bad-file',
    '',
  ]);
  expect(await through('file|base64', ['b.bin'], { cwd })).toEqual([bytes.toString('base64')]);
  await expect(read(column('x'), { ...post('"{{file:gone.md}}"'), cwd })).rejects.toThrow(/gone\.md/);
});

test('a real column beats a variable, a pick or a file of the same name', async () => {
  const options = { ...post('["{{var.a}}","{{steps.b.c}}","{{file:d}}"]'), var: ['a=flag'] };
  expect((await read('var.a,steps.b.c,file:d\n1,2,3\n', options)).bodies).toEqual(['["1","2","3"]']);
  expect((await read(ndjson({ var: { a: 1 }, steps: { b: { c: 2 } }, 'file:d': 3 }), options)).bodies).toEqual([
    '[1,2,3]',
  ]);
  await expect(read('v\n1\n', post('"{{var.a}}"'))).rejects.toThrow(/--var a=VALUE/);
});
