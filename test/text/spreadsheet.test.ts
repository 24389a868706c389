import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { csvLine } from '../../src/text/spreadsheet.js';

const readBack = (cells: string[], delimiter = ',') => parse(csvLine(cells, delimiter), { delimiter })[0];

test('any cells come back as they were, but for a quote mark before what could be a formula', () => {
  const cell = fc.string({ unit: fc.constantFrom(...'a1=+-@ \t\r\n",;é') });
  const property = fc.property(fc.array(cell, { minLength: 2 }), fc.constantFrom(',', ';'), (cells, delimiter) => {
    const read = readBack(cells, delimiter);
    expect(read.map((text) => text.replace(/^'/, ''))).toEqual(cells);
    expect(read.filter((text) => /^\s*[=+@-]/.test(text) && !/^[+-][\d,]+$/.test(text))).toEqual([]);
  });
  fc.assert(property, { seed: 5, numRuns: 500 });
});

test('plain numbers stay as they are', () => {
  const numbers = ['-5', '+31', '-4.50', '-4,50', '00731', '-1e5'];
  expect(readBack([...numbers, '-5+2'])).toEqual([...numbers, "'-5+2"]);
});

test('a cell is cut to what Excel can hold, and says so', () => {
  const [cell] = readBack(['x'.repeat(40_000)]);
  expect([cell.length, cell.endsWith('results.ndjson has it all]')]).toEqual([32_767, true]);
});
