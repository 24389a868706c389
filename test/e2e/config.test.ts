import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { dashed, FLAGS, type Flags } from '../../src/options/flags.js';
import { readRunConfig } from '../../src/options/run-config.js';
import { readSettings } from '../../src/options/settings.js';
import { startApi } from '../support/api.js';
import { ROOT, workspace } from '../support/cli.js';

const RUN = ['run', 'jobs.csv', '--config', 'ratebatch.yaml'];

function configOf(yaml: string, given: Flags = {}) {
  const w = workspace();
  w.write('ratebatch.yaml', yaml);
  return readRunConfig(w.path('ratebatch.yaml'), given);
}

describe('the example', () => {
  const example = readFileSync(join(ROOT, 'fixtures/ratebatch.yaml'), 'utf8');
  const uncommented = example.replace(/^# (?=[a-z-]+:( |$)| )/gm, '');
  const options = [...FLAGS].filter(([name]) => name !== 'config');

  it('changes nothing as it stands', () => {
    const config = configOf(example);
    const plain = (settings) =>
      JSON.stringify({ ...settings, flags: undefined }) + JSON.stringify(settings.statedFor(''));
    expect(plain(readSettings(config.flags, {}, config))).toBe(plain(readSettings({}, {})));
  });

  it('shows every option, in a form that is accepted', () => {
    const config = configOf(uncommented);
    expect(Object.keys(config.flags).sort()).toEqual(options.map(([name]) => name).sort());
    // Apart, since some of them exclude each other.
    const { batch, batchBody, batchResults, save, user, authCommand, distribute, ...rest } = config.flags;
    for (const flags of [rest, { authCommand }, { batch, batchBody, batchResults }, { save, user }]) {
      expect(() => readSettings(flags, {}, config)).not.toThrow();
    }
  });

  it.each(options.filter(([, { fallback }]) => fallback))(
    'gives the default of %s, under its reason',
    (name, { fallback }) => {
      expect(example).toMatch(new RegExp(`^# [A-Z].*\\.\\n(# )?${dashed(name)}: ${fallback}$`, 'm'));
    },
  );
});

it('takes options from the file, under the flags, with paths from its own folder', async () => {
  const api = await startApi();
  const w = workspace();
  mkdirSync(w.path('conf'));
  w.write('conf/body.json', '{"zip":"{{zip}}"}');
  const lines = [
    `url: ${api.origin}/{{zip}}`,
    'method: PUT',
    "json: '@body.json'",
    "header: ['X-A: 007', 'X-B: file']",
  ];
  w.write('conf/ratebatch.yaml', lines.join('\n'));
  w.write('jobs.csv', 'zip\n00731\n');
  await w.exits(0, ['run', 'jobs.csv', '--config', 'conf/ratebatch.yaml', '-X', 'PATCH', '-H', 'x-b: flag']);
  expect(api.seen).toMatchObject([
    { method: 'PATCH', url: '/00731', body: '{"zip":"00731"}', headers: { 'x-a': '007', 'x-b': 'flag' } },
  ]);
});

it('reads the file again on resume, and copies none of it', async () => {
  const api = await startApi(({ headers }) => headers['x-api-key'] !== 'new-secret' && { status: 403 });
  const w = workspace();
  w.write('jobs.csv', `url\n${api.origin}\n`);
  w.write('ratebatch.yaml', "header: 'X-Api-Key: old-secret'");
  await w.exits(1, RUN);
  w.write('ratebatch.yaml', "header: 'X-Api-Key: new-secret'");
  await w.exits(0, ['resume', 'jobs.ratebatch']);
  expect(w.everythingIn('jobs.ratebatch')).not.toContain('secret');
});

it.each(['fresh', 'resend-unknown'])('does not let a remembered `%s: true` send a change twice', async (option) => {
  const api = await startApi(() => 'drop');
  const w = workspace();
  w.write('jobs.csv', `method,url\nPOST,${api.origin}\n`);
  w.write('ratebatch.yaml', `${option}: true`);
  await w.exits(1, RUN);
  await w.exits(1, ['resume', 'jobs.csv']);
  expect(api.seen).toHaveLength(1);
});

it('holds a host and a route to their concurrency, and counts a route at its cost', async () => {
  const inFlight = new Map<string, number>();
  const most = new Map<string, number>();
  const answer = async ({ url }) => {
    const kind = url.split('/')[1];
    inFlight.set(kind, (inFlight.get(kind) ?? 0) + 1);
    most.set(kind, Math.max(most.get(kind) ?? 0, inFlight.get(kind) ?? 0));
    await sleep(20);
    inFlight.set(kind, (inFlight.get(kind) ?? 0) - 1);
    return {};
  };
  const [frail, sturdy] = [await startApi(answer), await startApi(answer)];
  const w = workspace();
  const urls = [`${frail.origin}/frail`, `${sturdy.origin}/export`, `${sturdy.origin}/free`];
  w.write('jobs.csv', `url\n${urls.flatMap((url) => [1, 2, 3, 4, 5, 6].map((id) => `${url}/${id}\n`)).join('')}`);
  w.write(
    'ratebatch.yaml',
    `hosts:\n  127.0.0.1:${frail.port}: { concurrency: 1 }\nroutes:\n  GET /export/:id: { concurrency: 1, cost: 5 }\n  /free/*: { cost: 0 }`,
  );
  await w.exits(0, RUN);
  expect([most.get('frail'), most.get('export')]).toEqual([1, 1]);
  expect(JSON.parse(w.read('jobs.ratebatch/report.json')).requests).toMatchObject({ sent: 18, cost: 36 });
});

it.each([
  ['https://api.example.com', {}, 1],
  ['http://api.example.com:8080', {}, 1],
  ['https://eu.example.com', {}, 2],
  ['https://example.com', {}, 9],
  ['https://notexample.com', {}, 9],
  ['https://other.test', {}, 3],
  ['https://other.test:8443', {}, 9],
  ['https://api.example.com', { qps: '7' }, 7],
])('gives %s, under the flags %j, a qps of %i', (origin, given, qps) => {
  const hosts = "{ API.example.com: { qps: 1 }, '*.example.com': { qps: 2 }, 'other.test:443': { qps: 3 } }";
  const config = configOf(`qps: 9\nhosts: ${hosts}`, given);
  expect(readSettings({ ...config.flags, ...given }, {}, config).statedFor(origin).qps).toBe(qps);
});

it.each([
  ['qps: 1\nconcurency: 4', 'line 2: concurency: no such setting. Did you mean "concurrency"?'],
  ['maxAttempts: 4', 'Did you mean "max-attempts"?'],
  ['hosts:\n  a.example:\n    limits: 5/s', 'line 3: hosts.a.example.limits: no such setting. Did you mean "limit"?'],
  ['hosts:\n  a.example: { limit: 5 }', 'line 2: hosts.a.example.limit: '],
  ['hosts:\n  a.example: { burst: 5 }', 'hosts.a.example: burst does nothing without qps'],
  ['hosts:\n  a.example/v1: { qps: 5 }', 'hosts: a key is not a host'],
  ['routes:\n  search: { cost: 5 }', 'routes: "search" is not a route'],
  ['dedupe: yes', 'line 1: dedupe: has to be one of true, false'],
  ['id: {{id}}', 'line 1: a value that begins with {{ has to be in quotes'],
  ['header:\n  - Authorization: Bearer the-secret', 'line 2: header[0]: has to be one value, not a map'],
  ['qps: 1\nqps: 2', 'line 2: this key is given twice'],
  ['timeout: 30', 'ratebatch.yaml'],
])('refuses %j, naming the place and the fix', async (yaml, words) => {
  const w = workspace();
  w.write('jobs.csv', 'url\n');
  w.write('ratebatch.yaml', yaml);
  const { stderr } = await w.exits(2, RUN);
  expect(stderr).toContain(words);
  expect(stderr).not.toContain('the-secret');
});
