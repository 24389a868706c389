import fc from 'fast-check';
import { expect, test } from 'vitest';
import { secretsOf } from '../../src/secrets/credentials.js';
import { mask, maskBytes, maskJson } from '../../src/secrets/mask.js';
import { credentials, ESCAPES } from './echoes.js';

const masked = (text, ...values) => mask(text, secretsOf(values));

test.each([
  ['a european customer in europe.', 'europe', 'a european customer in ***.'],
  ['to=%20europe&x', 'europe', 'to=%20***&x'],
  ['id 123456789, 12345678', '12345678', 'id 123456789, ***'],
  ['xxabcdefghijklxx', 'abcdefghijkl', 'xx***xx'],
  ['abcde is too short to tell from data', 'abcde', 'abcde is too short to tell from data'],
  ['https://api.example/v1', 'https://api.example', 'https://api.example/v1'],
  ['see https://hooks.example/T0/abc', 'https://hooks.example/T0/abc', 'see ***'],
  ['Bearer abcdef-1, abcdef-1 $&', 'Bearer abcdef-1', '***, *** $&'],
  ['p&sol;w&plus;x&equals;1', 'p/w+x=1', '***'],
  ['pw=caf%E9+noir', 'café noir', 'pw=***'],
])('%s, with the credential %s', (text, credential, shown) => {
  expect(masked(text, credential)).toBe(shown);
});

test('secrets that overlap leave no part of either', () => {
  expect(masked('<aaaaaabbbbbbcccccc>', 'aaaaaabbbbbb', 'bbbbbbcccccc')).toBe('<***>');
});

test('JSON stays valid and otherwise digit for digit, also inside a string', () => {
  const json = '{"n":12345678,"big":9007199254740993.10,"12345678":"\\n12345678\\u00e9","in":"{\\"n\\":12345678}"}';
  expect(maskJson(json, ['12345678'])).toBe(
    '{"n":"***","big":9007199254740993.10,"***":"\\n12345678\\u00e9","in":"{\\"n\\":\\"***\\"}"}',
  );
  expect(maskJson('["\\nabcdefghijkl"]', ['nabcdefghijkl'])).toBe('["\\nabcdefghijkl"]');
});

test('bytes are masked, and are the same buffer if they hold no secret', () => {
  const bytes = Buffer.concat([Buffer.from([0, 255, 32]), Buffer.from('clé-secrète')]);
  expect(maskBytes(bytes, ['clé-secrète'])).toEqual(Buffer.from([0, 255, 32, 42, 42, 42]));
  expect(maskBytes(bytes, ['another'])).toBe(bytes);
});

test('a credential is masked under up to three escapes, and nothing around it is touched', () => {
  const { everyCharacter, usual } = ESCAPES;
  const layers = fc.tuple(
    fc.constantFrom(...everyCharacter, ...usual),
    fc.array(fc.constantFrom(...usual), { maxLength: 2 }),
  );
  fc.assert(
    fc.property(credentials, layers, (credential, [inner, outer]) => {
      const wrap = (text) => outer.reduce((sofar, escaped) => escaped(sofar), text);
      const [before, after] = [wrap('100% of "a" & b: '), wrap(' </p>')];
      const echo = before + wrap(inner(credential)) + after;
      expect(mask(echo, [credential])).toBe(`${before}***${after}`);
      if (outer.length === 2) return;
      expect(JSON.parse(maskJson(JSON.stringify({ echo }), [credential]))).toEqual({ echo: `${before}***${after}` });
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('a value under six characters is a secret only if it could hardly be data', () => {
  expect(secretsOf(['ab12x', 'true', '2024', 'v1.0', 'v2'])).toEqual(['ab12x']);
});
