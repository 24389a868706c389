import { parse } from 'csv-parse/sync';
import { stringify } from 'csv-stringify/sync';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { joinCells, splitCells } from '../../src/input/cells.js';
import { ReadAhead } from '../../src/input/read-ahead.js';
import { quotedLines, readRecords } from '../../src/input/records.js';
import { compact, isTooDeep, jsonString, membersOf, textOfValue } from '../../src/text/json-text.js';

const RUNS = { seed: 7, numRuns: 500 };
const cell = fc.string({ unit: fc.constantFrom('a', '0', ' ', '"', ',', ';', '\t', '|', '\n', '\r', 'é', '😀', '\\') });
const delimiter = fc.constantFrom(',', ';', '\t', '|');

function sourceOf(text: string) {
  const bytes = Buffer.from(text);
  const reads: number[] = [];
  const read = (position: number, length: number) => {
    reads.push(length);
    return bytes.subarray(position, position + length);
  };
  return { size: bytes.length, read, reads };
}

const rowsOf = (text: string, delimiter: string) =>
  Array.from(readRecords(sourceOf(text), quotedLines(delimiter), 0), (record) => splitCells(record.text, delimiter));

test('any table that csv-stringify writes is read back as it was', () => {
  const table = fc.array(fc.array(cell, { minLength: 2, maxLength: 4 }), { minLength: 1 });
  const property = fc.property(table, delimiter, fc.constantFrom('\n', '\r\n', '\r'), (rows, delimiter, lineEnd) => {
    const text = stringify(rows, { delimiter, record_delimiter: lineEnd, quoted_match: /[\r\n]/ });
    expect(rowsOf(text, delimiter)).toEqual(rows);
  });
  fc.assert(property, RUNS);
});

test('a record that csv-parse reads gives the same cells', () => {
  const piece = fc.oneof(
    cell.map((text) => text.replace(/[\r\n]/g, '')),
    cell.map((text) => `"${text.replaceAll('"', '""')}"`),
  );
  const property = fc.property(fc.array(piece, { minLength: 2 }), delimiter, (pieces, delimiter) => {
    const record = pieces.join(delimiter);
    const records = parse(record, { delimiter, record_delimiter: '\0', skip_records_with_error: true });
    fc.pre(records.length === 1);
    expect(splitCells(record, delimiter)).toEqual(records[0]);
  });
  fc.assert(property, RUNS);
});

test('cells that are joined split as they were, even where spaces are padding', () => {
  const property = fc.property(fc.array(cell, { minLength: 1 }), delimiter, (cells, delimiter) => {
    expect(splitCells(joinCells(cells, delimiter), delimiter, true)).toEqual(cells);
  });
  fc.assert(property, RUNS);
});

test('any text gives records that lie where they say, or a message about an open quote', () => {
  const property = fc.property(cell, delimiter, (text, delimiter) => {
    try {
      for (const { position, length, text: record } of readRecords(sourceOf(text), quotedLines(delimiter), 0)) {
        expect(Buffer.from(text).toString('utf8', position, position + length)).toBe(record);
        expect(splitCells(record, delimiter)?.length).not.toBe(0);
      }
    } catch (error) {
      expect(error.message).toMatch(/^Line \d+ opens a quote/);
    }
  });
  fc.assert(property, RUNS);
});

test('a record is read whole wherever the edge of a buffer cuts it', () => {
  for (let shift = 0; shift < 16; shift++) {
    const filler = 'x'.repeat(2 ** 16 - shift);
    expect(rowsOf(`${filler}\r\n"a""\r\né",😀\r\nb`, ',')).toEqual([[filler], ['a"\r\né', '😀'], ['b']]);
  }
});

test('spaces may stand around a quoted cell, and a quote inside a bare cell is text', () => {
  expect(splitCells('a, "b,c" ,5" pipe,{"k":1}', ',')).toEqual(['a', 'b,c', '5" pipe', '{"k":1}']);
  expect(splitCells(' a ,5" pipe', ',')).toEqual([' a ', '5" pipe']);
  for (const broken of ['"{"a":"b"}"', 'a,"b" c', '"a""', '5" pipe,"a"b']) {
    expect(splitCells(broken, ',')).toBeUndefined();
    expect(splitCells('"next",row', ',')).toEqual(['next', 'row']);
  }
});

test('the members of any JSON object are cut out exactly, however it is spaced', () => {
  const object = fc.dictionary(fc.oneof(cell, fc.string()), fc.jsonValue());
  const property = fc.property(object, fc.constantFrom(0, 1, '\t'), (value, indent) => {
    const json = JSON.stringify(value, null, indent);
    const { names, values } = membersOf(json);
    expect(names).toEqual(Object.keys(value));
    expect(values.map(compact)).toEqual(Object.values(value).map((member) => JSON.stringify(member)));
  });
  fc.assert(property, RUNS);
});

test('any text survives being a JSON string', () => {
  const property = fc.property(fc.oneof(cell, fc.string({ unit: 'binary' })), (text) => {
    expect(jsonString(text)).toBe(JSON.stringify(text));
    expect(textOfValue(jsonString(text))).toBe(text);
  });
  fc.assert(property, RUNS);
});

test('nesting may be 200 deep, and brackets in strings do not count', () => {
  const nested = (depth: number) => '['.repeat(depth) + ']'.repeat(depth);
  expect([nested(200), nested(201), `["${nested(300)}"]`].map(isTooDeep)).toEqual([false, true, false]);
});

test('reading in order at several distant places takes few reads, and a jump takes one small one', () => {
  const source = sourceOf(Array.from({ length: 100_000 }, (_, index) => String(index).padStart(10)).join(''));
  const reader = new ReadAhead(source);
  for (let step = 0; step < 10_000; step++) {
    for (const index of [step, 40_000 + step, 80_000 + step]) expect(Number(reader.text(index * 10, 10))).toBe(index);
  }
  expect(source.reads.length).toBeLessThan(30);
  source.reads.length = 0;
  expect([reader.text(300_000, 10).trim(), source.reads]).toEqual(['30000', [2048]]);
});
