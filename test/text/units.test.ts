import fc from 'fast-check';
import { expect, test } from 'vitest';
import { RatebatchError } from '../../src/errors.js';
import { formatDuration, parseBytes, parseDurationMs, parseRate } from '../../src/text/units.js';

const RUNS = { seed: 11, numRuns: 1000 };
const unit = fc.constantFrom(['ms', 1], ['s', 1e3], ['m', 6e4], ['min', 6e4], ['h', 36e5], ['d', 864e5]);
const count = fc.integer({ min: 1, max: 1e6 });

test('a duration is its number times its unit', () => {
  fc.assert(
    fc.property(count, unit, (number, [name, ms]) => parseDurationMs(`${number}${name}`) === number * ms),
    RUNS,
  );
  expect(parseDurationMs('1.1s')).toBe(1100);
});

test('a rate is a count over a window, whose 1 may be left out', () => {
  const property = fc.property(count, fc.boolean(), fc.option(count), unit, (number, inThousands, span, [name, ms]) => {
    expect(parseRate(`${number}${inThousands ? 'k' : ''}/${span ?? ''}${name}`)).toEqual({
      count: number * (inThousands ? 1000 : 1),
      windowMs: (span ?? 1) * ms,
    });
  });
  fc.assert(property, RUNS);
});

test('any text gives a finite amount that is not negative, or a message', () => {
  const text = fc.string({ unit: fc.constantFrom(...'019./-, ekmshB') });
  const property = fc.property(text, fc.constantFrom(parseDurationMs, parseBytes, parseRate), (typed, parse) => {
    let read: unknown;
    try {
      read = parse(typed);
    } catch (error) {
      return error instanceof RatebatchError && error.message.includes('Write it like');
    }
    return (typeof read === 'number' ? [read] : Object.values(read)).every((n) => Number.isFinite(n) && n >= 0);
  });
  fc.assert(property, { ...RUNS, numRuns: 5000 });
});

test.each(['500', '1,5s', '1h 30m', '-5s', '1e3s', '10/s', ''])('"%s" is no duration', (text) => {
  expect(() => parseDurationMs(text)).toThrow(RatebatchError);
});

test.each(['10', '0/s', '10/0s', '10/', '10/s/s', '1,000/h', '5m/s'])('"%s" is no rate', (text) => {
  expect(() => parseRate(text)).toThrow(RatebatchError);
});

test('a duration is shown in its two largest units, without a 60 in the smaller', () => {
  const shown = [999.6, 1500, 59_600, 3_599_900, 5_400_000, 200_000_000].map(formatDuration);
  expect(shown).toEqual(['1s', '1.5s', '1m', '1h', '1h 30m', '2d 8h']);
});
