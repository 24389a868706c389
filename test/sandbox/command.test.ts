import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { describe, expect, it } from 'vitest';
import { defineServe } from '../../src/cli/serve.js';
import { serveOptions } from '../../src/cli/serve-settings.js';
import { DIALECT_NAMES } from '../../src/sandbox/dialects.js';
import { as, call, configFile, rates, rehearse, serveProcess } from './harness.js';

const fromFile = (content) => serveOptions({ config: configFile(content) });

describe('ratebatch serve', () => {
  it.each([
    ['SIGINT', 130],
    ['SIGTERM', 143],
  ])('prints its URL first, keeps every --limit, and closes on %s', async (signal, code) => {
    const { url, child, ended } = await serveProcess('--limit', '1/h', '--limit', '5/min');
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
    expect([(await call(url)).status, (await call(url)).status]).toEqual([200, 429]);
    child.kill(signal);
    expect((await ended).code).toBe(code);
  });

  it('says when its port is in use', async () => {
    const { port } = new URL((await rehearse({})).url);
    const { ended } = await serveProcess('--port', port);
    expect(await ended).toEqual({ code: 2, stderr: expect.stringContaining(`Port ${port} on 127.0.0.1 is in use`) });
  });

  it('has every flag and dialect in its manual', () => {
    const command = new Command();
    defineServe(command);
    const manual = readFileSync('docs/serve.md', 'utf8');
    const names = [...command.options.map(({ long }) => long), ...DIALECT_NAMES];
    expect(names.filter((name) => !new RegExp(`\`${name}[\` ]`).test(manual))).toEqual([]);
  });
});

describe('flags', () => {
  it('beat the file, and leave the rest of it standing', () => {
    const config = configFile('limit: [1/s, 9/min]\nfail-rate: 5%\ndrop-rate: 0.5\nlatency: 2s');
    expect(serveOptions({ config, limit: ['3/s'], dropRate: '0' })).toMatchObject({
      limits: rates('3/s'),
      failRate: 0.05,
      dropRate: 0,
      latencyMs: 2000,
    });
  });

  it.each([
    [{ limit: ['10'] }, '--limit: "10" is not a rate'],
    [{ limit: ['0.5/s'] }, '--limit: "0.5/s" is not a whole number of requests'],
    [{ port: '65536' }, '--port: the most is 65535'],
    [{ host: '' }, '--host: has no value'],
    [{ latency: '200' }, '--latency: "200" is not a duration'],
    [{ failRate: '5' }, '--fail-rate: "5" is not a share'],
    [{ algorithm: 'gcra' }, 'It has to be one of fixed, sliding, bucket, leaky'],
    [{ fail: 'closed' }, 'Add --redis'],
    [{ config: 'absent.yaml' }, 'absent.yaml: there is no such file'],
  ])('refuses %j', (flags, message) => {
    expect(() => serveOptions(flags)).toThrow(message);
  });
});

describe('the config file', () => {
  it('works as the example says', async () => {
    const api = await rehearse({ ...serveOptions({ config: 'fixtures/serve.yaml' }), latencyMs: 0 });
    const left = async (path, init) => (await api.send(path, init)).headers['ratelimit-remaining'];
    expect(await left('/search/cats', undefined)).toBe('5');
    expect(await left('/health', as('anyone'))).toBe('20');
    expect(await left('/payments/7/refunds', { method: 'POST', ...as('pro-key-2') })).toBe('48');
  });

  it('keeps values as they were typed, in a file saved on Windows', () => {
    const { tiers } = fromFile(
      '\uFEFFtiers:\r\n  a:\r\n    keys: [007, 9007199254740993, true, 1e3]\r\n    limit: 1/s\r\n',
    );
    expect(tiers[0].keys).toEqual(['007', '9007199254740993', 'true', '1e3']);
  });

  it.each(['', '# nothing yet\n', '---\n'])('may be empty: %j', (content) => {
    expect(fromFile(content)).toEqual(serveOptions({}));
  });

  it('may share settings by anchor and merge', () => {
    expect(fromFile('routes:\n  /a: &dear {cost: 3}\n  /b: {<<: *dear, fail: closed}').routes[1]).toEqual({
      pattern: '/b',
      cost: 3,
      fail: 'closed',
    });
  });

  it.each([
    ['port: 1\nlimits: 1/s', 'line 2: limits: no such setting. Did you mean "limit"?'],
    ['port: 1\nteirs:\n  a: b', 'line 2: teirs: no such setting. Did you mean "tiers"?'],
    ['failRate: 1', 'Did you mean "fail-rate"?'],
    ['routes:\n  /a:\n    cots: 1', 'line 3: routes./a.cots: no such setting. Did you mean "cost"?'],
    ['routes:\n  /a: {weight: 1}', 'The settings here are cost, fail.'],
    ['routes:\n  /a: 5', 'routes./a: has to be lines of "name: value"'],
    ['limit: fast', 'line 1: limit: "fast" is not a rate'],
    ['limit:\n  - 1/s\n  - fast', 'line 3: limit[1]: "fast" is not a rate'],
    ['tiers:\n  pro:\n    keys: hunter2', 'tiers.pro.limit: this setting is missing'],
    ['redis:', 'redis: has no value'],
    ['redis: {password: hunter2}', 'redis: has to be one value, not a map'],
    ['host: {{id}}', "line 1: a value that begins with {{ has to be in quotes, like '{{id}}'"],
    ['port: 1\nhost: {{env.A}}/hunter2', 'line 2: a value that begins with {{ has to be in quotes'],
    ['redis: hunter2\nredis: hunter2', 'line 2: this key is given twice'],
    ['tiers:\n\tpro: hunter2', 'line 2: YAML cannot be indented with tabs'],
    ['redis: "hunter2', 'a closing quote'],
    ['redis: a: hunter2', 'Put the value in quotes'],
    ['redis: *hunter2', 'a leading * has a special meaning'],
    ['redis: &hunter2', 'a leading & has a special meaning'],
    ['tiers:\n  a: {keys: k, hunter2, limit: 1/s}', 'line 2: inside { }, each part is "name: value"'],
    ['redis: !hunter2 x', 'a leading ! has a special meaning'],
    ['hunter2', 'has to be lines of "name: value"'],
    [Buffer.from('\uFEFFport: 1', 'utf16le'), 'it has to be saved as UTF-8'],
  ])('names the place and the fix, and no credential, for %j', (content, expected) => {
    expect(() => fromFile(content)).toThrow(
      expect.objectContaining({ name: 'RatebatchError', message: expect.stringContaining(expected) }),
    );
    expect(() => fromFile(content)).toThrow(/^(?!.*hunter2).*serve\.yaml/s);
  });
});
