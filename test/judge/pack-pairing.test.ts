import fc from 'fast-check';
import { expect, test } from 'vitest';
import { JsonDocument } from '../../src/reply/json-document.js';
import { compileJsonPath } from '../../src/reply/json-path.js';
import { pairResults } from '../../src/scripts/pack-pairing.js';

const documentOf = (value: unknown) => new JsonDocument(JSON.stringify(value));
const BY_SKU = { item: compileJsonPath('$.sku'), result: compileJsonPath('$.of.sku') };

/** The `n` of each item's result, or a dash where it has none. */
const paired = (items: unknown[], results: unknown[], match = undefined) =>
  pairResults(items.map(documentOf), { document: documentOf(results) }, { results: undefined, match })
    ?.map((result) => (result instanceof JsonDocument ? result.at('n')?.text : '-'))
    .join('');

// biome-ignore format: a case to a line
test.each([
  ['by position', [{ a: 1 }, { a: 2 }], [{ n: 1 }, { n: 2 }], '12'],
  ['by index', [{}, {}], [{ index: 1, n: 2 }, { index: 0, n: 1 }], '12'],
  ['not by indexes with a gap', [{}, {}], [{ index: 3, n: 1 }, { index: 1, n: 2 }], '12'],
  ['under indexes from 1 that are in order', [{}, {}], [{ index: 1, n: 1 }, { index: 2, n: 2 }], '12'],
  ['not under indexes from 1 that are out of order', [{}, {}], [{ index: 2, n: 1 }, { index: 1, n: 2 }], '--'],
  ['not when a field comes back renamed, in another order', [{ sku: 'a' }, { sku: 'b' }, { sku: 'c' }], [{ ref: 'c' }, { ref: 'a' }, { ref: 'b' }], '---'],
  ['though new numbers are by chance those of a field', [{ qty: 3 }, { qty: 1 }, { qty: 2 }], [{ n: 1 }, { n: 2 }, { n: 3 }], '123'],
  ['not by an index that the rows sent', [{ index: 1 }, { index: 0 }], [{ index: 1, n: 1 }, { index: 0, n: 2 }], '12'],
  ['not when a field comes back in another order', [{ to: 'A@x' }, { to: 'B@x' }], [{ of: { to: 'b@x' } }, { of: { to: 'a@x' } }], '--'],
  ['not when a failure has moved to the end', [{ s: 'A' }, { s: 'B' }], [{ s: 'B' }, { error: 'no' }], '--'],
  ['not when bare values come back in another order', ['a', 'b'], [{ text: 'b' }, { text: 'a' }], '--'],
  ['though the server numbers them anew', [{ id: 1 }, { id: 2 }], [{ id: 2, n: 1 }, { id: 3, n: 2 }], '12'],
  ['though the server gives them all one state', [{ s: 'new' }, { s: 'open' }], [{ s: 'open', n: 1 }, { s: 'open', n: 2 }], '12'],
  ['though two fields share a name', [{ from: { id: 1 }, to: { id: 2 } }, { from: { id: 2 }, to: { id: 1 } }], [{ to: { id: 2 }, n: 1 }, { to: { id: 1 }, n: 2 }], '12'],
])('results are paired %s', (_, items, results, expected) => {
  expect(paired(items, results)).toBe(expected);
});

test('--batch-match gives a result only to a row that alone has its key, and has only one', () => {
  const results = [1, 2, 2, 4].map((sku, n) => ({ of: { sku: `${sku}` }, n }));
  expect(
    paired(
      [1, 2, 3, 4, 4, undefined].map((sku) => ({ sku })),
      results,
      BY_SKU,
    ),
  ).toBe('0-----');
});

test('no row gets the result of another, in whatever order results that name their rows come', () => {
  const orders = fc
    .integer({ min: 2, max: 9 })
    .chain((length) => fc.shuffledSubarray([...Array(length).keys()], { minLength: length }));
  const isTrue = fc.property(orders, (order) => {
    const items = order.map((_, sku) => ({ sku }));
    const results = order.map((sku) => ({ of: { sku }, n: sku }));
    const own = items.map(({ sku }) => sku).join('');
    expect(paired(items, results)).toBe(order.join('') === own ? own : '-'.repeat(order.length));
    expect(paired(items, results, BY_SKU)).toBe(own);
  });
  fc.assert(isTrue, { seed: 1 });
});
