import { cpSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { type Scripted, type Seen, startApi } from '../support/api.js';
import { ROOT, until, workspace } from '../support/cli.js';

const HOUR = { 'cache-control': 'max-age=3600' };

/** `run` starts the batch anew each time, so that only the cache can spare a request. */
async function cached(answer: (seen: Seen) => Scripted | Promise<Scripted>, paths = ['/a']) {
  const api = await startApi(answer);
  const w = workspace();
  w.write('jobs.csv', `url\n${paths.map((path) => api.origin + path).join('\n')}\n`);
  const args = ['run', 'jobs.csv', '--fresh', '--cache', 'cache'];
  const entries = () =>
    readdirSync(w.path('cache'), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile() && !entry.name.endsWith('.written'))
      .map((entry) => join(entry.parentPath, entry.name));
  return { api, w, args, entries, run: (...flags: string[]) => w.exits(0, [...args, ...flags]) };
}

it('reuses a reply for as long as its own headers allow, and reports the hit rate', async () => {
  const headersByPath = {
    '/max-age': HOUR,
    '/private': { 'cache-control': 'private, max-age=3600' },
    '/expires': { expires: new Date(Date.now() + 3_600_000).toUTCString() },
    '/aged': { ...HOUR, age: 3600 },
    '/no-cache': { 'cache-control': 'no-cache, max-age=3600' },
    '/silent': { 'last-modified': new Date(0).toUTCString() },
  };
  const { api, w, run } = await cached(
    ({ url, nth }) => ({ headers: headersByPath[url], body: { nth } }),
    Object.keys(headersByPath),
  );
  await run();
  await run();
  expect(w.results().map(({ body }) => body.nth)).toEqual([1, 1, 1, 2, 2, 2]);
  expect(api.seen).toHaveLength(9);
  const { savings } = JSON.parse(w.read('jobs.ratebatch/report.json'));
  expect(savings).toMatchObject({ total: 3, cache: 3, cacheLookups: 6, cacheHitRate: 0.5 });
});

it("lets this run's TTL outrank the reply's, in both directions", async () => {
  const { w, run } = await cached(
    ({ url, nth }) => ({ headers: url === '/long' ? HOUR : {}, body: { nth } }),
    ['/long', '/none'],
  );
  await run();
  await run('--cache-ttl', '1h');
  expect(w.results().map(({ body }) => body.nth)).toEqual([1, 1]);
  await run('--cache-ttl', '1ms');
  expect(w.results().map(({ body }) => body.nth)).toEqual([2, 2]);
});

it.each([
  ['etag', 'if-none-match', '"v1"'],
  ['last-modified', 'if-modified-since', new Date(0).toUTCString()],
])('revalidates by %s, and a 304 makes the entry fresh again', async (validator, condition, value) => {
  const { api, w, run } = await cached(({ headers }) =>
    headers[condition] === value
      ? { status: 304, headers: HOUR }
      : { headers: { [validator]: value, age: 7200 }, body: '{"price":4.50}' },
  );
  await run();
  await run();
  expect(w.read('jobs.ratebatch/results.ndjson')).toMatch(/"status":200,.*"body":\{"price":4\.50\}/);
  await run();
  expect(api.seen).toHaveLength(2);
});

it('keeps no reply that forbids it, fails or is to a write', async () => {
  const replies = {
    '/no-store': { headers: { 'cache-control': 'no-store' } },
    '/vary-all': { headers: { vary: '*' } },
    '/missing': { status: 404, headers: HOUR },
    '/sorry': { body: { status: 'UNKNOWN_ERROR' } },
  };
  const { w, args, entries } = await cached(({ url }) => replies[url], Object.keys(replies));
  await w.exits(1, [...args, '--cache-ttl', '1h', '--fail-if', '$.status']);
  await w.exits(1, [...args, '--cache-ttl', '1h', '-X', 'POST']);
  expect(entries()).toEqual([]);
});

it('asks again for a stored reply that a new --fail-if rejects', async () => {
  const { w, run } = await cached(({ nth }) => ({ headers: HOUR, body: { ready: nth > 1 } }));
  await run();
  await run('--fail-if', '$.ready==false');
  expect(w.results()[0].body).toEqual({ ready: true });
});

it('keeps a status that --accept makes ok', async () => {
  const { api, run } = await cached(() => ({ status: 404 }));
  for (const _ of [1, 2]) await run('--accept', '404', '--cache-ttl', '1h');
  expect(api.seen).toHaveLength(1);
});

it.each([
  ['a header named by Vary', (who) => ['-H', `Accept-Language: ${who}`]],
  ['a bearer token', (who) => ['-H', `Authorization: Bearer ${who}`]],
  ['an API key', (who) => ['-H', `X-Api-Key: ${who}`]],
  ['a login', (who) => ['--user', `me:${who}`]],
  ['a token from a command', (who) => ['--auth-command', `echo ${who}`]],
  ['the body of a GET', (who) => ['-X', 'GET', '--json', `{"query":"${who}"}`]],
])('keeps replies apart by %s, which it does not store', async (_, flagsOf) => {
  const { w, run } = await cached(({ nth }) => ({ headers: { ...HOUR, vary: 'accept-language' }, body: { nth } }));
  const answers: number[] = [];
  for (const who of ['first-caller', 'other-caller', 'first-caller']) {
    await run(...flagsOf(who));
    answers.push(w.results()[0].body.nth);
  }
  expect(answers).toEqual([1, 2, 1]);
  expect(w.everythingIn('cache')).not.toContain('caller');
});

it('stores no credential that a server echoes or sets, and only for its owner to read', async () => {
  const { w, run, entries } = await cached(
    ({ url }) => ({
      headers: { ...HOUR, 'set-cookie': 'sid=session-secret', 'x-seen': 'the-secret-key' },
      body: url === '/echo' ? { key: 'the-secret-key' } : {},
    }),
    ['/echo', '/plain'],
  );
  await run('-H', 'X-Api-Key: the-secret-key');
  expect(w.everythingIn('cache')).not.toContain('secret');
  expect(entries().map((path) => statSync(path).mode & 0o077)).toEqual([0]);
});

it('pages through cached lists, also where the links hold the key', async () => {
  const { api, w, run } = await cached(({ url }) =>
    url.includes('page=2')
      ? { headers: HOUR, body: [url.includes('api_key=the-secret-key')] }
      : { headers: { ...HOUR, link: `<${url}&page=2>; rel="next"` }, body: [1] },
  );
  for (const _ of [1, 2]) {
    await run('--paginate', '--url', `${api.origin}/a?api_key=the-secret-key`);
    expect(w.results()[0].body).toEqual([[1], [true]]);
  }
  expect(api.seen).toHaveLength(4);
});

it('never takes the last page from the cache, though its ETag still holds', async () => {
  let last = 2;
  const { api, w, run } = await cached(
    ({ url, headers }) => {
      const page = Number(url.slice(1));
      const link = page < last ? { link: `</${page + 1}>; rel=next` } : {};
      return headers['if-none-match'] ? { status: 304 } : { headers: { ...HOUR, etag: '"v1"', ...link }, body: [page] };
    },
    ['/1'],
  );
  await run('--paginate');
  last = 3;
  await run('--paginate');
  expect([w.results()[0].body, api.urls()]).toEqual([
    [[1], [2], [3]],
    ['/1', '/2', '/2', '/3'],
  ]);
});

it('keeps the replies to a POST that reads, by its body', async () => {
  const { w, run } = await cached(({ nth }) => ({ headers: HOUR, body: { nth } }));
  const answers: number[] = [];
  for (const query of ['a', 'b', 'a']) {
    await run('--json', `{"q":"${query}"}`, '--effect', 'read');
    answers.push(w.results()[0].body.nth);
  }
  expect(answers).toEqual([1, 2, 1]);
});

it('does not outlive a write by an earlier run, whatever its headers', async () => {
  const { w, run } = await cached(({ nth }) => ({ headers: HOUR, body: { nth } }));
  for (const flags of [[], ['-X', 'PATCH', '--json', '{}'], [], []]) await run(...flags);
  expect(w.results()[0].body).toEqual({ nth: 3 });
});

it('follows a redirect that has moved on, however long its old target may be kept', async () => {
  let version = 1;
  const { w, run } = await cached(({ url, headers }) => {
    if (url === '/a') return { status: 302, headers: { location: `/v${version}` } };
    if (headers['if-modified-since']) return { status: 304 };
    return { headers: { ...HOUR, 'last-modified': new Date(0).toUTCString() }, body: { url } };
  });
  await run();
  version = 2;
  await run();
  expect(w.results()[0].body).toEqual({ url: '/v2' });
});

it('reads a URL afresh once the run has changed it', async () => {
  const { api, w, run } = await cached(({ nth }) => ({ headers: HOUR, body: { nth } }));
  const rows = ['GET', 'PUT', 'GET'].map((method) => `${method},${api.origin}/a,g\n`);
  w.write('jobs.csv', `method,url,group\n${rows.join('')}`);
  await run();
  expect(w.results().map(({ body }) => body.nth)).toEqual([1, 2, 3]);
});

it('takes a damaged entry for a miss, and mends it', async () => {
  const { api, w, run, entries } = await cached(() => ({ headers: HOUR, body: { n: 1 } }), ['/1', '/2', '/3']);
  await run();
  const [emptied, cut, altered] = entries();
  writeFileSync(emptied, '');
  writeFileSync(cut, readFileSync(cut).subarray(0, -2));
  writeFileSync(altered, readFileSync(altered, 'latin1').replace('{"n":1}', '{"n":7}'), 'latin1');
  await run();
  expect(w.results().map(({ body }) => body)).toEqual(Array(3).fill({ n: 1 }));
  await run();
  expect(api.seen).toHaveLength(6);
});

it('is shared by two runs at once', async () => {
  const paths = Array.from({ length: 200 }, (_, at) => `/${at}`);
  const { api, w, run } = await cached(async ({ url }) => {
    // Each run sends its first row alone, so this holds the one until the other has begun.
    await until(() => api.seen.length > 1);
    return { headers: HOUR, body: { url, filler: 'x'.repeat(20_000) } };
  }, paths);
  await Promise.all([run('--out', 'one'), run('--out', 'two')]);
  const sent = api.seen.length;
  await run('--out', 'three');
  expect(api.seen).toHaveLength(sent);
  for (const out of ['one', 'two', 'three']) expect(w.results(out).map(({ body }) => body.url)).toEqual(paths);
});

it('refuses a folder that it cannot make, before sending', async () => {
  const { api, w, args } = await cached(() => ({}));
  w.write('cache', 'a file');
  expect((await w.exits(2, args)).stderr).toContain('--cache: cannot write to');
  expect(api.seen).toEqual([]);
});

it('opens a cache of format 1', async () => {
  // An entry's key holds its port, so the URL is a fixed one, answered by a proxy of the test's own.
  const proxy = await startApi(({ headers }) => ({ status: headers['if-none-match'] === '"v1"' ? 304 : 410 }));
  const w = workspace();
  cpSync(join(ROOT, 'fixtures/cache-format-1'), w.path('cache'), { recursive: true });
  w.write('jobs.csv', 'url\nhttp://localhost/places?q=Oslo\n');
  await w.exits(0, ['run', 'jobs.csv', '--cache', 'cache', '-H', 'Accept-Language: en'], {
    env: { HTTP_PROXY: proxy.origin },
  });
  expect(w.results()[0]).toMatchObject({ status: 200, body: { name: 'Oslo', lat: 59.91 } });
});
