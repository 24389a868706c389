import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatDecimal, isAtLeast, parseDecimal, plus, times } from '../../src/text/decimal.js';

test.each([
  ['0.10', '0.1'],
  ['-1.5e-3', '-0.0015'],
  ['2E3', '2000'],
  ['.5', '0.5'],
  ['9007199254740993', '9007199254740993'],
])('%s reads as %s', (text, plain) => expect(formatDecimal(parseDecimal(text))).toBe(plain));

test.each(['', '.', '-', 'null', '1,5', '1e999999999'])('%j is no number', (text) =>
  expect(parseDecimal(text)).toBeUndefined(),
);

test('sums, products and comparisons are those of whole cents', () => {
  const cents = fc.integer({ min: -1e6, max: 1e6 });
  const read = (count) => parseDecimal((count / 100).toFixed(2));
  const property = fc.property(cents, cents, (a, b) => {
    expect(Number(formatDecimal(plus(read(a), read(b))))).toBe((a + b) / 100);
    expect(Number(formatDecimal(times(read(a), read(b))))).toBe((a * b) / 10_000 + 0);
    expect(isAtLeast(read(a), read(b))).toBe(a >= b);
  });
  fc.assert(property, { seed: 1 });
});
