import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { readJobFile } from '../../src/options/job-file.js';
import { overlay } from '../../src/options/layers.js';
import { readSettings } from '../../src/options/settings.js';
import { dashed, OPTIONS, type OptionTable } from '../../src/options/table.js';
import { startApi } from '../support/api.js';
import { ROOT, workspace } from '../support/cli.js';

const RUN = ['run', 'jobs.csv', '--config', 'ratebatch.yaml'];

function flagsOf(yaml: string) {
  const w = workspace();
  w.write('ratebatch.yaml', yaml);
  return readJobFile(w.path('ratebatch.yaml')).flags;
}

describe('the example', () => {
  const example = readFileSync(join(ROOT, 'fixtures/ratebatch.yaml'), 'utf8');
  const uncommented = example.replace(/^# (?=[a-z-]+:( |$)| )/gm, '');
  const options = Object.entries(OPTIONS as OptionTable).filter(([name]) => name !== 'config');

  it('changes nothing as it stands', () => {
    const plain = (settings) =>
      JSON.stringify({ ...settings, flags: undefined }) + JSON.stringify(settings.statedFor(''));
    expect(plain(readSettings(flagsOf(example), {}))).toBe(plain(readSettings({}, {})));
  });

  it('shows every option, in a form that is accepted', () => {
    const shown = Object.keys(flagsOf(uncommented)).filter((name) => name in OPTIONS);
    expect(shown.sort()).toEqual(options.map(([name]) => name).sort());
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
  expect(readSettings(overlay(flagsOf(`qps: 9\nhosts: ${hosts}`), given), {}).statedFor(origin).qps).toBe(qps);
});

it.each([
  ['qps: 1\nconcurency: 4', 'line 2: concurency: no such setting. Did you mean "concurrency"?'],
  ['maxAttempts: 4', 'Did you mean "max-attempts"?'],
  ['```yaml\nqps: 1\n```', 'line 1: this is a Markdown fence'],
  ['quiet: TRUE\rqps: fast', 'ratebatch: ratebatch.yaml, line 2: qps'],
  ['where:', 'line 1: where: has no value'],
  ['url: #top', 'line 1: url: has no value'],
  ['header:\n  Authorization:', 'line 2: header.Authorization: has no value'],
  ['hosts:\n  a.example:\n    limits: 5/s', 'line 3: hosts.a.example.limits: no such setting. Did you mean "limit"?'],
  ['hosts:\n  a.example: { limit: 5 }', 'line 2: hosts.a.example.limit: '],
  ['hosts:\n  a.example: { burst: 5 }', 'hosts.a.example: burst does nothing without qps'],
  ['hosts:\n  a.example/v1: { qps: 5 }', 'hosts: a key is not a host'],
  ['routes:\n  search: { cost: 5 }', 'routes: "search" is not a route'],
  ['dedupe: yes', 'line 1: dedupe: has to be one of true, false'],
  ['id: {{id}}', 'line 1: a value that begins with {{ has to be in quotes'],
  ['header:\n  - Authorization: Bearer the-secret', 'line 2: header[0]: has to be one value, not a map'],
  ['qps: 1\nqps: 2', 'line 2: this key is given twice'],
  ['qps: 1\ntimeout: 30', 'ratebatch.yaml, line 2: timeout: "30" is not a duration'],
  ['qps: 1\ncache-ttl: 1h', 'line 2: cache-ttl does nothing without --cache'],
  ['qps: 1\nurl: https://a.example/{{id|uper}}', 'ratebatch.yaml, line 2: '],
  ['steps:\n  - url: /a', 'line 2: steps[0].name: this setting is missing'],
  ['steps:\n  name: a', 'line 1: steps: has to be a list'],
  ['steps:\n  - name: a\n    ulr: /a', 'line 3: steps[0].ulr: no such setting. Did you mean "url"?'],
  ['steps:\n  - name: a\n    qps: 5', 'line 3: steps[0].qps: this is for the whole job'],
  ['steps:\n  - name: a\n    poll-every: 5', 'line 3: steps[0].poll-every: "5" is not a duration'],
  ['steps:\n  - name: a\n    next: $.n', 'line 3: next does nothing without --paginate'],
  ['steps:\n  - name: a\n  - name: a', 'line 3: Two steps are named "a"'],
  ['steps:\n  - name: a.b', 'line 2: Step 1 needs a name'],
  ['base-url: https://a.example\nsteps:\n  - name: a\n    url: /a\n  - name: b\n    url: /{{steps.a.id}}', 'line 6: '],
  ['qps: fast\nburst: 1\nlimit: [1/s, 5]', 'line 3: limit[1]: "5" is not a rate'],
])('refuses %j, naming the place and the fix', async (yaml, words) => {
  const w = workspace();
  w.write('jobs.csv', 'url\n');
  w.write('ratebatch.yaml', yaml);
  const { stderr } = await w.exits(2, RUN);
  expect(stderr).toContain(words);
  expect(stderr).not.toContain('the-secret');
});

it.each([
  ['{ id: 9007199254740993, price: 1.10, e: 1E+3 }', '{"id":9007199254740993,"price":1.10,"e":1E+3}'],
  [
    '{ a: true, b: null, c: "true", d: 007, e: yes, f: ~, g: 0x1F }',
    '{"a":true,"b":null,"c":"true","d":"007","e":"yes","f":"~","g":"0x1F"}',
  ],
  ["{ b: ['{{x}}', { 10: 1, 2: 2 }], a: [] }", '{"b":["{{x}}",{"10":1,"2":2}],"a":[]}'],
  ['{ a: &shared { n: 1 }, b: *shared, c: { <<: *shared, m: 2 } }', '{"a":{"n":1},"b":{"n":1},"c":{"n":1,"m":2}}'],
  [`'{ "as": "typed" }'`, '{ "as": "typed" }'],
])('makes JSON of %s, digit for digit', (yaml, json) => {
  expect(flagsOf(`json: ${yaml}`).json).toBe(json);
});

describe('a step', () => {
  const stepsOf = (yaml: string) => readSettings(flagsOf(yaml), {}).steps;

  it('inherits the top level, with headers merged by name and its own told apart', () => {
    const [first, second] = stepsOf(`
header: { X-A: top, X-B: top }
timeout: 5s
idempotent: true
json: { top: 1 }
steps:
  - { name: first, pick: { id: $.id } }
  - { name: second, header: 'x-b: own', timeout: 9s, idempotent: false, form: { a: 1 } }`);
    expect(first).toMatchObject({ timeoutMs: 5000, idempotent: true, json: '{"top":1}', picks: [{ name: 'id' }] });
    expect(second).toMatchObject({ timeoutMs: 9000, idempotent: false, json: undefined, form: ['a=1'] });
    expect([second.header, second.own.header, first.own.header]).toEqual([
      ['X-A: top', 'x-b: own'],
      ['x-b: own'],
      undefined,
    ]);
  });

  it('does not inherit what its own options rule out', () => {
    const [read, download] = stepsOf('cache: c\nfail-if: $.error\nsteps: [{ name: a }, { name: b, save: out.bin }]');
    expect([read.failIf.length, download.failIf.length, download.cache]).toEqual([1, 0, undefined]);
  });

  it('can be the only one to need a top-level option', () => {
    expect(stepsOf('poll-every: 2s\nsteps: [{ name: a }, { name: b, until: $.done }]')).toMatchObject([
      { poll: false },
      { poll: true, pollEveryMs: 2000 },
    ]);
  });
});

it('is the whole command, for run, resume, settle and report, from any folder', async () => {
  const api = await startApi(({ url, nth }) => url === '/b' && nth === 1 && 'drop');
  const w = workspace();
  mkdirSync(w.path('job'));
  w.write('job/rows.csv', 'key\na\nb\n');
  w.write('job/job.yaml', `input: rows.csv\nmethod: POST\nurl: ${api.origin}/{{key}}\nid: 'k-{{key}}'`);
  await w.exits(1, ['run', 'job/job.yaml']);
  expect((await w.exits(0, ['report', 'job/job.yaml'])).stdout).toContain('1 unknown');
  expect((await w.exits(2, ['settle', 'job/job.yaml', '--done-id', 'k-a'])).stderr).toContain(
    'No unknown row has the id',
  );
  expect((await w.exits(0, ['settle', 'job/job.yaml', '--not-done-id', 'k-b'])).stdout).toContain(
    'row 2: unknown -> pending',
  );
  await w.exits(0, ['resume', 'job/job.yaml']);
  expect([api.urls(), w.outcomes('job/rows.ratebatch')]).toEqual([
    ['/a', '/b', '/b'],
    ['ok', 'ok'],
  ]);
});
