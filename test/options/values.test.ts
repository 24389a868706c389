import fc from 'fast-check';
import { expect, it } from 'vitest';
import { checkOptions, fieldOf } from '../../src/options/check.js';
import { overlay } from '../../src/options/layers.js';
import { flagsToSave, resumedFlags } from '../../src/options/saved-flags.js';
import { readSettings } from '../../src/options/settings.js';
import { OPTIONS, type OptionTable, TOPICS } from '../../src/options/table.js';
import { nearest } from '../../src/text/spelling.js';

const natural = (options: object) => checkOptions(OPTIONS, options, { spell: (name) => name, placeOf: fieldOf });

it('has each option in one topic, and names only real options in its conflicts', () => {
  const inTopics = Object.values(TOPICS).flatMap(({ options }) => Object.keys(options));
  expect(inTopics.sort()).toEqual(Object.keys(OPTIONS).sort());
  const named = Object.values(OPTIONS as OptionTable).flatMap(({ needs = [], clashes = {} }) => [
    ...needs,
    ...Object.keys(clashes),
  ]);
  expect(named.filter((name) => !(name in OPTIONS))).toEqual([]);
});

it.each([
  [
    { concurrency: 8, qps: 0.5, dedupe: false },
    { concurrency: '8', qps: '0.5', dedupe: false },
  ],
  [
    { timeout: 1500, maxBody: 4096 },
    { timeout: '1500ms', maxBody: '4096' },
  ],
  [
    { accept: [404, '409-410'], limit: '5/s' },
    { accept: ['404', '409-410'], limit: ['5/s'] },
  ],
  [
    { header: { 'X-A': 1 }, pick: { id: '$.id' } },
    { header: ['X-A: 1'], pick: ['id=$.id'] },
  ],
  [
    { json: { big: 2n ** 64n, no: undefined, at: new Date(0) } },
    { json: '{"big":18446744073709551616,"at":"1970-01-01T00:00:00.000Z"}' },
  ],
  [
    { url: undefined, hosts: { 'a.example': { tokenLimit: '9k/min' } } },
    { hosts: { 'a.example': { tokenLimit: ['9k/min'] } } },
  ],
])('takes a natural value for the text of its flag (%#)', (options, flags) => {
  expect(natural(options)).toEqual(flags);
});

it.each([
  [{ concurrency: -1 }, 'concurrency'],
  [{ concurrency: 0 }, 'concurrency'],
  [{ concurrency: 1.5 }, 'concurrency'],
  [{ timeout: Number.NaN }, 'timeout'],
  [{ url: ['a'] }, 'url'],
  [{ url: null }, 'url'],
  [{ dedupe: 'yes' }, 'dedupe'],
  [{ json: { n: Number.NaN } }, 'json'],
  [{ steps: [{ name: 'a', timeout: 'soon' }] }, 'steps'],
  [{ concurency: 1 }, 'concurency'],
])('refuses %j, and names the option', (options, option) => {
  expect(() => natural(options)).toThrow(expect.objectContaining({ code: 'bad-option', option }));
});

it('writes any JSON value as JSON.stringify does', () => {
  const containers = fc.jsonValue().filter((value) => typeof value !== 'string');
  fc.assert(
    fc.property(containers, (json) => natural({ json }).json === JSON.stringify(json)),
    { seed: 1 },
  );
});

it.each([
  ['t=$.usage.total', '$.usage.total', '1'],
  ['t=$.usage.total * 0.00001', '$.usage.total', '0.00001'],
  ['t=$.lines[*].n*2', '$.lines[*].n', '2'],
  ['t=$.usage.*', '$.usage.*', '1'],
])('reads --sum %s', (sum, source, price) => {
  expect(readSettings({ sum: [sum] }, {}).sum).toMatchObject([{ name: 't', path: { source }, price }]);
});

it.each([
  ['2M', '2000000'],
  ['1.5k', '1500'],
  ['0.0001k', '0.1'],
  ['25.50', '25.50'],
])('reads the amount %s of --stop-at exactly', (text, amount) => {
  expect(readSettings({ sum: ['t=$.n'], stopAt: [`t=${text}`] }, {}).stopAt).toEqual([{ name: 't', amount }]);
});

it('turns a switch off, with the options that need it', () => {
  const saved = { paginate: true, next: '$.n', nextParam: 'at', quiet: true, var: ['a=1', 'b=1'] };
  expect(overlay(saved, { paginate: false, var: ['b=2'] })).toEqual({
    paginate: false,
    quiet: true,
    var: ['a=1', 'b=2'],
  });
});

it.each([
  { steps: [{ name: 'a', header: ['Authorization: Bearer typed-secret'] }] },
  { verifyUrl: 'https://a.example/?api_key=typed-secret' },
  { pollUrl: 'https://a.example/?api_key=typed-secret' },
  { verifyJson: '{"password":"typed-secret"}' },
  { redis: 'redis://:typed-secret@a.example' },
])('saves no credential that is typed into %j, and asks for it again', (flags) => {
  const start = flagsToSave(flags) as never;
  expect(JSON.stringify(start)).not.toContain('typed-secret');
  expect(() => resumedFlags(start, {})).toThrow('Credentials are never saved');
  expect(resumedFlags(start, flags)).toMatchObject(flags);
});

it.each([
  ['hedaer', 'header'],
  ['maxAttempts', 'max-attempts'],
  ['ulr', 'url'],
  ['banana', undefined],
])('takes %s for %s', (typed, meant) => {
  expect(nearest(typed, ['header', 'max-attempts', 'url'])).toBe(meant);
});
