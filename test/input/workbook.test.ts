import { appendFileSync, readFileSync } from 'node:fs';
import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { numberText, PLAIN } from '../../src/input/workbook/numbers.js';
import { workspace } from '../support/cli.js';
import { refusal, table } from './support.js';
import { deflated, rowsOf, workbook, workbookParts, xml, zip } from './xlsx.mjs';

const SHEET = 'xl/worksheets/sheet1.xml';
const SMALL = { sheets: [{ rows: rowsOf(['a', 'b'], ['1', '2']) }] };
const withPart = (path: string, content) => zip({ ...workbookParts(SMALL), [path]: content });

async function rowWith(cell: string, options = {}) {
  return (await table(workbook({ sheets: [{ rows: rowsOf(['v', 'w'], [cell, 'x']) }], ...options }))).rows[0];
}

describe('a number', () => {
  test.each([
    ['123456789012345', 'General', '123456789012345'],
    ['1.23456789012345E14', 'General', '123456789012345'],
    ['9007199254740993', '0', '9007199254740993'],
    ['1E+21', '0.00E+00', '1000000000000000000000'],
    ['1.2345678901234499E+17', 'General', '123456789012345000'],
    ['3.0', 'General', '3'],
    ['0.30000000000000004', 'General', '0.3'],
    ['-1.5E-7', 'General', '-0.00000015'],
    ['1234.5', '#,##0.00 "days"', '1234.5'],
    ['0.15', 9, '0.15'],
    ['731', '00000', '00731'],
    ['1234567', '00000', '1234567'],
    ['7.5', '00000', '7.5'],
    ['7311234', '00000\\-0000', '00731-1234'],
    ['7311234', '[<=99999]00000;00000\\-0000', '00731-1234'],
    ['7912345678', '\\0#########', '07912345678'],
    ['731', '00000_ ', '00731'],
    ['731', '[$-409]#0000;@', '0731'],
    ['45296', 14, '2024-01-05'],
    ['45296', 31, '2024-01-05'],
    ['45296', '[$-F800]dddd\\,\\ mmmm\\ dd', '2024-01-05'],
    ['45296', 22, '2024-01-05T00:00:00'],
    ['45296.395833333299', 'dd/mm/yyyy', '2024-01-05T09:30:00'],
    ['45296.99999999999', 22, '2024-01-06T00:00:00'],
    ['45296.000001423611', 'yyyy-mm-dd hh:mm:ss.000', '2024-01-05T00:00:00.123'],
    ['0.39583333333333331', 20, '09:30:00'],
    ['1.5', '[h]:mm', '36:00:00'],
    ['59', 14, '1900-02-28'],
    ['61', 14, '1900-03-01'],
    ['-1', 14, '1899-12-29'],
  ])('stored as %s under the format %s is %s', async (stored, format, text) => {
    const row = await rowWith(`<c s="1"><v>${stored}</v></c>`, { formats: [format] });
    expect([row.cells[0], row.cellFaults]).toEqual([text, undefined]);
  });

  test('counts its days from 1904 where the workbook says so', async () => {
    const row = await rowWith('<c s="1"><v>43834</v></c>', {
      formats: [14],
      properties: '<workbookPr date1904="true"/>',
    });
    expect(row.cells[0]).toBe('2024-01-05');
  });

  test('never has an exponent, and is right to 15 digits', () => {
    const property = fc.property(fc.double({ noNaN: true, noDefaultInfinity: true }), (value) => {
      const text = numberText(value.toExponential(16), PLAIN, false);
      expect(text).toMatch(/^-?\d+(\.\d+)?$/);
      expect(Math.abs(Number(text) - value)).toBeLessThanOrEqual(Math.abs(value) * 1e-14);
    });
    fc.assert(property, { seed: 7, numRuns: 300 });
  });
});

test.each([
  ['a boolean', '<c t="b"><v>0</v></c>', 'false'],
  ["a formula's number", '<c><f>1+1</f><v>2</v></c>', '2'],
  ["a formula's text", '<c t="str"><f>A1</f><v> a_x000A_b</v></c>', ' a\nb'],
  ["a formula's empty text", '<c t="str"><f>""</f><v></v></c>', ''],
  ['a date in the strict format', '<c t="d"><v>2024-01-05T09:29:59.99999</v></c>', '2024-01-05T09:30:00'],
  ['text in runs, without its pronunciation', '<c t="s"><v>0</v></c>', '東京 <b>'],
  ['text with escapes', '<c t="s"><v>1</v></c>', 'a\r\n_x000D_'],
])('%s is read as text', async (_, cell, text) => {
  const strings = [
    '\n <r><rPr><b/></rPr><t>東京</t></r><r><t><![CDATA[ <b>]]></t></r><rPh><t>トウキョウ</t></rPh>',
    '<t>a_x000D_\n_x005F_x000D_</t>',
  ];
  const row = await rowWith(cell, { strings });
  expect([row.cells[0], row.cellFaults]).toEqual([text, undefined]);
});

test.each([
  ['an error', '<c t="e"><f>1/0</f><v>#DIV/0!</v></c>', /#DIV\/0!/],
  ['a formula that was never worked out', '<c><f>1+1</f><v/></c>', /no stored value/],
  ['such a formula for a text', '<c t="str"><f>A1</f></c>', /no stored value/],
  ['29 February 1900', '<c s="1"><v>60</v></c>', /no real date/],
  ['a date past any calendar', '<c s="1"><v>1e300</v></c>', /no real date/],
])('%s is a fault of that cell alone', async (_, cell, cause) => {
  const { cellFaults, fault } = await rowWith(cell, { formats: [14] });
  expect([[...cellFaults], fault]).toEqual([[[0, expect.stringMatching(cause)]], undefined]);
});

test('no character is broken where the stream is cut into chunks', async () => {
  const texts = Array.from({ length: 3000 }, (_, at) => `Łucja 😀 東京 ${at}`);
  const rows = rowsOf(['v'], ...texts.map((_, at) => [`<c t="s"><v>${at}</v></c>`]));
  const { cells } = await table(workbook({ sheets: [{ rows }], strings: texts.map((text) => `<t>${text}</t>`) }));
  expect(cells.flat()).toEqual(texts);
});

test('cells are placed by their references, below a title, and rows keep their numbers', async () => {
  const cell = (at: string, value: number) => `<c r="${at}"><v>${value}</v></c>`;
  const rows = `${rowsOf(['Export'], [], ['', 'a', 'b'])}<row r="7" hidden="1">${cell('C7', 2)}</row>
    <row r="8" hidden="1"><c r="B8" s="0"/></row><row r="9">${cell('B9', 3)}${cell('D9', 4)}</row>`;
  const { file, cells, lines, warnings } = await table(workbook({ sheets: [{ rows }] }), {}, ['A']);
  expect([file.columns, cells, lines]).toEqual([
    ['', 'a', 'b', ''],
    [
      ['', '', '2', ''],
      ['', '3', '', '4'],
    ],
    [7, 9],
  ]);
  expect(warnings).toMatch(/1 row above the header.*1 hidden row, /s);
});

test('parts are found by relationship, whatever their names, prefixes and letter case', async () => {
  const { 'xl/_rels/workbook.xml.rels': related, ...parts } = workbookParts(SMALL);
  const { cells } = await table(
    zip({
      '_rels/.rels': parts['_rels/.rels'],
      'xl\\workbook.xml': parts['xl/workbook.xml'],
      'xl/_rels/workbook.xml.rels': related.replace('worksheets/sheet1.xml', '/Data/One.xml'),
      'data/one.xml': `\ufeff${parts[SHEET].replace(/<(\/?)(?=\w)/g, '<$1x:')}`,
    }),
  );
  expect(cells).toEqual([['1', '2']]);
});

describe('of several sheets', () => {
  const sheet = (name: string, state?: string) => ({ name, state, rows: rowsOf([`in ${name}`], [name]) });
  const book = workbook({
    sheets: [sheet('Old', 'hidden'), sheet('People'), { name: 'Blank', rows: '' }, sheet('Orders')],
  });

  test('the first visible one is read, and the others with data are named', async () => {
    const { cells, warnings } = await table(book);
    expect([cells, warnings]).toEqual([[['People']], expect.stringContaining('"Old" (hidden), "Orders":')]);
  });

  test('--sheet chooses in any letter case, and a wrong choice lists them', async () => {
    expect(await table(book, { sheet: 'ORDERS' })).toMatchObject({ cells: [['Orders']], warnings: '' });
    await expect(table(book, { sheet: 'Bills' })).rejects.toMatchObject(refusal(/no sheet "Bills".*"Blank", "Orders"/));
    await expect(table(book, {}, ['in Orders'])).rejects.toMatchObject(refusal(/no column.*--sheet/));
    await expect(table(book, { sheet: 'blank' })).rejects.toMatchObject(refusal(/"Blank" .* is empty/));
    expect((await table(book, { sheet: 'blank', allowEmpty: true })).rows).toEqual([]);
  });
});

test('digits that a spreadsheet has lost, and formulas that a program left at 0, are warned of', async () => {
  const rows = rowsOf(['id', 'sum'], ['<c r="A2"><v>4.10023456789012E+17</v></c>', '<c><f>1+1</f><v>0</v></c>']);
  const { warnings } = await table(workbook({ sheets: [{ rows }], properties: '<calcPr fullCalcOnLoad="1"/>' }));
  expect(warnings).toMatch(/"A2" .* 15 digits.*stored value 0/s);
});

test('an excerpt is CSV in which no cell is a formula, and a change of the workbook is noticed', async () => {
  const w = workspace();
  w.write('jobs.xlsx', workbook({ sheets: [{ rows: rowsOf(['a', 'b'], ['1', '2'], ['=cmd()', 'x, "y"']) }] }));
  const { file } = await table(w.path('jobs.xlsx'));
  expect([file.extension, [...file.excerpt([1])].join('')]).toEqual(['csv', '\ufeffa,b\r\n\'=cmd(),"x, ""y"""\r\n']);
  expect(file.hasChanged()).toBe(false);
  appendFileSync(w.path('jobs.xlsx'), ' ');
  expect(file.hasChanged()).toBe(true);
});

describe('a workbook is refused, with the cause, if it is', () => {
  const whole = workbook(SMALL);
  const sheet = workbookParts(SMALL)[SHEET];
  const withRows = (rows: string, strings = []) => workbook({ sheets: [{ rows }], strings });
  const compoundFile = (stream: string) => {
    const bytes = Buffer.alloc(1024);
    bytes.write('d0cf11e0a1b11ae1', 'hex');
    bytes.writeUInt16LE(9, 30);
    bytes.write(stream, 640, 'utf16le');
    return bytes;
  };
  const farCells = Array.from({ length: 7000 }, (_, at) => `<row><c r="${at === 0 ? 'XFD' : 'A'}1"><v>1</v></c></row>`);

  test.each([
    ['cut off', () => whole.subarray(0, -30), /damaged.*cut off/],
    ['changed by a bad disk', () => withPart(SHEET, { ...deflated(sheet), checksum: 1 }), /damaged.*checksum/],
    ['broken XML', () => withPart(SHEET, sheet.slice(0, -30)), /damaged.*sheet1\.xml/],
    ['XML with entities', () => withPart(SHEET, '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'), /damaged.*entity/],
    ['nested without end', () => withPart(SHEET, '<a>'.repeat(200)), /damaged.*too deep/],
    ['without a text that it refers to', () => withRows(rowsOf(['<c t="s"><v>5</v></c>'])), /damaged.*not there/],
    ['out of order', () => withRows(rowsOf(['a'], ['b']).replaceAll('<row>', '<row r="2">')), /out of order/],
    ['larger than it says', () => withPart(SHEET, { ...deflated(sheet), size: 50 }), /damaged.*too many bytes/],
    ['gigabytes unpacked', () => withPart(SHEET, { ...deflated(sheet), size: 4e9 }), /too large.*1,024 MiB/],
    ['a zip bomb', () => withPart('xl/sharedStrings.xml', { ...deflated(''), size: 1e8 }), /too large.*zip bomb/],
    ['one endless text', () => withRows(rowsOf(['x'.repeat(2e6)])), /too large.*1 MiB/],
    [
      'one text over and over',
      () => withRows(rowsOf(Array(999).fill('<c t="s"><v>0</v></c>')), [`<t>${'x'.repeat(3e4)}</t>`]),
      /16 MiB/,
    ],
    [
      'one text in row after row',
      () => withRows(rowsOf(...Array(3000).fill(['<c t="s"><v>0</v></c>'])), [`<t>${'x'.repeat(3e4)}</t>`]),
      /1,000 times the file's size/,
    ],
    ['too long', () => withRows(rowsOf(['a']).replace('<row>', '<row r="2000000000">')), /over 1,048,576 rows/],
    ['empty rows without end', () => withRows('<row/>'.repeat(1_048_577)), /over 1,048,576 rows/],
    ['empty cells without end', () => withRows(`<row>${'<c/>'.repeat(16_385)}</row>`), /cell in no column/],
    ['too wide for its length', () => withRows(farCells.join('')), /16,384 columns wide/],
    ['encrypted', () => compoundFile('EncryptedPackage'), /password/],
    ['an .xls', () => compoundFile('Workbook'), /\.xls\..*save it as \.xlsx/],
    ['an .ods', () => zip({ 'content.xml': '<a/>' }), /\.ods.*save it as \.xlsx/],
    [
      'an .xlsb',
      () => withPart('_rels/.rels', workbookParts(SMALL)['_rels/.rels'].replace('.xml"', '.bin"')),
      /\.xlsb/,
    ],
    ['some other zip', () => zip({ 'jobs.csv': 'a\n1\n' }), /zip archive with no sheets/],
  ])('%s', async (_, bytes, cause) => {
    await expect(table(bytes())).rejects.toMatchObject(refusal(cause));
  });

  test('a web page under a workbook’s name, or given options that are for text', async () => {
    const w = workspace();
    w.write('report.xls', '<html><table>');
    await expect(table(w.path('report.xls'))).rejects.toMatchObject(refusal(/not a workbook inside/));
    await expect(table(whole, { delimiter: ';' })).rejects.toMatchObject(refusal(/--delimiter does not apply/));
    await expect(table(Buffer.from('a\n1\n'), { sheet: 'x' })).rejects.toMatchObject(refusal(/--sheet does not apply/));
  });

  test('damaged at any byte, unless its rows come out right', async () => {
    for (let at = 4; at < whole.length; at += 23) {
      const bytes = Buffer.from(whole);
      bytes[at] ^= 0x55;
      const outcome = await table(bytes).then(
        ({ cells }) => cells.join(),
        ({ name }) => name,
      );
      expect(['1,2', 'RatebatchError']).toContain(outcome);
    }
  });
});

test('reads a part in UTF-16', async () => {
  const sheet = Buffer.from(`\ufeff${workbookParts(SMALL)[SHEET].replace('UTF-8', 'UTF-16')}`, 'utf16le');
  expect((await table(withPart(SHEET, sheet))).cells).toEqual([['1', '2']]);
});

// How the files that each program saves hold numbers, empty cells and empty rows.
const EXCEL = {
  number: (value) => (Number.isInteger(value) ? value : value.toPrecision(17)),
  blank: () => '',
  tail: '',
};
const GOOGLE_SHEETS = {
  number: (value) => (Number.isInteger(value) ? `${value}.0` : value),
  blank: (at) => `<c r="${at}" s="0"/>`,
  tail: Array.from({ length: 900 }, (_, at) => `<row r="${100 + at}"><c r="Z${100 + at}" s="0"/></row>`).join(''),
};

const SAMPLE = readFileSync('fixtures/input/contacts.csv', 'utf8');

function laidOut(layout) {
  const strings = [];
  const cellOf = (text: string, at: string) => {
    if (text === '') return layout.blank(at);
    if (/^(true|false)$/.test(text)) return `<c r="${at}" t="b"><v>${Number(text === 'true')}</v></c>`;
    if (/^-?[\d.]+$/.test(text))
      return `<c r="${at}" s="${Number(/^0\d/.test(text))}"><v>${layout.number(Number(text))}</v></c>`;
    return `<c r="${at}" t="s"><v>${strings.push(`<t xml:space="preserve">${xml(text)}</t>`) - 1}</v></c>`;
  };
  const rows = parse(SAMPLE).map(
    (cells, row) =>
      `<row r="${row + 1}">${cells.map((text, at) => cellOf(text, `${'ABCDEFG'[at]}${row + 1}`)).join('')}</row>`,
  );
  return workbook({ sheets: [{ rows: rows.join('') + layout.tail }], strings, formats: ['00000'] });
}

test.each([
  ['laid out as Excel does', laidOut(EXCEL)],
  ['laid out as Google Sheets does', laidOut(GOOGLE_SHEETS)],
  ['saved by LibreOffice', readFileSync('fixtures/input/contacts.xlsx')],
])('the sample %s gives the requests of its CSV', async (_, bytes) => {
  const w = workspace();
  // A number has no trailing zeros of its own.
  w.write('jobs.csv', SAMPLE.replace('1234.50', '1234.5'));
  w.write('jobs.xlsx', bytes);
  const json = '["{{Email}}","{{Post Code|null}}","{{Balance|number}}","{{Subscribed|bool}}","{{Prénom}}","{{Note}}"]';
  const shown = (name: string) =>
    w.exits(0, ['run', name, '--dry-run', '--url', 'https://api.test/{{Contact ID}}', '--json', json]);
  const { stdout } = await shown('jobs.xlsx');
  expect(stdout).toContain('"00731",1234.5,true,"Zoë"');
  expect(stdout).toBe((await shown('jobs.csv')).stdout);
});
