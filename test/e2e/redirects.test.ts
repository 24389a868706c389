import { expect, it } from 'vitest';
import { type Scripted, type Seen, startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';
import { simulate } from '../support/simulated-run.js';

const to = (status: number, location: string) => ({ status, headers: { location }, body: Buffer.alloc(0) });
const POST = ['--json', '{"amount":5}'];

async function redirected(answer: (seen: Seen) => Scripted) {
  const api = await startApi(answer);
  const w = workspace();
  w.write('jobs.csv', `url\n${api.origin}/start\n`);
  const args = ['run', 'jobs.csv', '--backoff-base', '1ms', '--max-attempts', '2'];
  return { api, w, args, trail: () => api.seen.map(({ method, url }) => `${method} ${url}`) };
}

it('follows five redirects with the headers, and gives the final URL', async () => {
  const statuses = [301, 302, 303, 307, 308];
  const { api, w, args } = await redirected(() => statuses.length > 0 && to(statuses.pop(), `/${statuses.length}`));
  await w.exits(0, [...args, '-H', 'X-Api-Key: the-secret-key']);
  expect(w.results()[0]).toMatchObject({ status: 200, attempts: 1, finalUrl: `${api.origin}/0` });
  expect(api.seen.map(({ headers }) => headers['x-api-key'])).toEqual(Array(6).fill('the-secret-key'));
});

it.each([
  ['/start', 21, 'more than 20 redirects'],
  ['mailto:someone', 1, 'not an http or https address'],
])('fails a redirect to %s', async (location, requests, words) => {
  const { api, w, args } = await redirected(() => to(302, location));
  expect((await w.exits(1, args)).stderr).toContain(words);
  expect([w.outcomes(), api.seen.length]).toEqual([['failed'], requests]);
});

it('follows a Location in raw UTF-8 as a browser does', async () => {
  const { w, args, trail } = await redirected(({ url }) => url === '/start' && to(301, '/Z\xc3\xbcrich'));
  await w.exits(0, args);
  expect(trail()).toEqual(['GET /start', 'GET /Z%C3%BCrich']);
});

it.each([
  [['-H', 'Authorization: Bearer the-secret', '-H', 'X-Api-Key: the-secret', '-H', 'X-Tenant: mine']],
  [['--user', 'me:the-secret']],
  [['--auth-command', 'echo the-secret', ...POST]],
])('takes none of %j to another origin', async (flags) => {
  const other = await startApi();
  const { w, args } = await redirected(() => to(307, other.origin));
  await w.exits(0, [...args, ...flags]);
  const ours = /^(host|connection|user-agent|accept|accept-encoding|content-type|content-length)$/;
  expect(Object.keys(other.seen[0].headers).filter((name) => !ours.test(name))).toEqual([]);
});

it('takes no body with a credential to another origin', async () => {
  const other = await startApi();
  const { w, args } = await redirected(() => to(307, other.origin));
  await w.exits(1, [...args, '--json', '{"key":"{{env.KEY}}"}'], { env: { KEY: 'the-secret' } });
  expect([w.outcomes(), other.seen]).toEqual([['failed'], []]);
});

it('repeats a change after a 307 with its body and key', async () => {
  const { api, w, args } = await redirected(({ url }) => url === '/start' && to(307, '/moved'));
  await w.exits(0, [...args, ...POST]);
  const [first, second] = api.seen.map(({ method, body, headers }) => [method, body, headers['idempotency-key']]);
  expect(second).toEqual(first);
});

it('retries only the hop that failed', async () => {
  const { w, args, trail } = await redirected(({ url, nth }) =>
    url === '/start' ? to(303, '/receipt') : nth === 1 && 'drop',
  );
  await w.exits(0, [...args, ...POST]);
  expect(trail()).toEqual(['POST /start', 'GET /receipt', 'GET /receipt']);
});

it('never repeats a change answered by 303, whatever becomes of the chain', async () => {
  const { w, args, trail } = await redirected(({ url }) => (url === '/start' ? to(303, '/receipt') : { status: 404 }));
  await w.exits(1, [...args, ...POST]);
  await w.exits(1, ['resume', 'jobs.csv', '--idempotent']);
  expect([w.outcomes(), trail()]).toEqual([['unknown'], ['POST /start', 'GET /receipt']]);
});

it.each([301, 302])('leaves a change answered by %i unknown, until --accept says otherwise', async (status) => {
  const { w, args, trail } = await redirected(() => to(status, '/login'));
  expect((await w.exits(1, [...args, ...POST])).stderr).toContain(`${status} to /login`);
  expect(w.outcomes()).toEqual(['unknown']);
  await w.exits(0, ['resume', 'jobs.csv', '--accept', `${status}`]);
  expect(trail()).toEqual(['POST /start']);
});

it('takes what it accepts to another origin, unless that holds a credential', async () => {
  const other = await startApi();
  const { w, args } = await redirected(() => to(302, other.origin));
  const headers = ['Accept: text/csv', 'Accept-Language: de', 'User-Agent: bot {{env.KEY}}', 'If-None-Match: "1"'];
  await w.exits(0, [...args, ...headers.flatMap((header) => ['-H', header])], { env: { KEY: 'the-secret' } });
  const { accept, 'accept-language': language, 'user-agent': agent, 'if-none-match': tag } = other.seen[0].headers;
  expect([accept, language, agent, tag]).toEqual(['text/csv', 'de', expect.stringMatching(/^ratebatch/), undefined]);
});

it('drops the body, its key and its conditions at a 303', async () => {
  const { api, w, args } = await redirected(({ url }) => url === '/start' && to(303, '/receipt'));
  await w.exits(0, [...args, ...POST, '-H', 'If-Match: "1"', '-H', 'X-Tenant: mine']);
  const { body, headers } = api.seen[1];
  expect([body, Object.keys(headers).filter((name) => /^(content|if|idem|x)/.test(name))]).toEqual(['', ['x-tenant']]);
});

it.each([
  [301, '/v2/search', 'POST'],
  [302, '/start/', 'POST'],
  [302, '/results/7', 'GET'],
])('follows a search that was posted by %i to %s with %s', async (status, location, method) => {
  const { api, w, args } = await redirected(({ url }) => url === '/start' && to(status, location));
  await w.exits(0, [...args, ...POST, '--effect', 'read']);
  expect(api.seen[1]).toMatchObject({ method, url: location, body: method === 'POST' ? POST[1] : '' });
});

it('sends an upload again after a 307, but none with a credential to another origin', async () => {
  const other = await startApi();
  const { w, args } = await redirected(() => to(307, other.origin));
  w.write('scan.txt', 'the scan');
  await w.exits(1, [...args, '-F', 'scan=@scan.txt', '-F', 'token={{env.KEY}}'], { env: { KEY: 'the-secret' } });
  await w.exits(0, [...args, '--fresh', '-T', 'scan.txt']);
  expect(other.seen.map(({ body }) => body)).toEqual(['the scan']);
});

it("sends a row's cookies back to where they were set, and in no other row", async () => {
  const other = await startApi();
  const { api, w, args } = await redirected(({ url }) => {
    if (url === '/again') return to(302, other.origin);
    const cookies = [`row=${url.slice(1)}; Expires=Wed, 01 Jan 2098 00:00:00 GMT`, 'list=a=1,b=2', 'far=1; Path=/far'];
    return { status: 302, headers: { location: '/again', 'set-cookie': cookies } };
  });
  w.write('jobs.csv', `url\n${api.origin}/a\n${api.origin}/b\n`);
  await w.exits(0, [...args, '-c', '1', '-H', 'Cookie: own=the-secret; row=old']);
  expect(api.seen.map(({ headers }) => headers.cookie)).toEqual(
    ['a', 'b'].flatMap((row) => ['own=the-secret; row=old', `own=the-secret; row=${row}; list=a=1,b=2`]),
  );
  expect(other.seen.map(({ headers }) => headers.cookie)).toEqual([undefined, undefined]);
});

it('takes a login page at the end of the redirects for no answer', async () => {
  const page = { headers: { 'content-type': 'text/html' }, body: '<html><p>Who are you?</p></html>' };
  const { w, args } = await redirected(({ url }) => (url === '/start' ? to(303, '/portal?rd=%2Fstart') : page));
  await w.exits(1, [...args, ...POST]);
  expect(w.results()[0]).toMatchObject({ outcome: 'unknown', error: { code: 'login-page' } });
  await w.exits(1, [...args, '--fresh', '--auth-command', 'echo the-secret']);
  expect(w.results()[0]).toMatchObject({ outcome: 'failed', error: { code: 'login-page' } });
  await w.exits(0, [...args, '--fresh']);
});

it('waits out the Retry-After of a redirect, unless it is over --max-wait', async () => {
  const timesMs: number[] = [];
  const server = ({ path }, clock) => {
    timesMs.push(clock.nowMs());
    return path === '/start' ? { status: 302, headers: { location: '/ready', 'retry-after': 90 } } : {};
  };
  const rows = [{ url: '/start' }];
  expect((await simulate({ rows, server })).outcomes).toEqual(['ok']);
  expect(timesMs[1]).toBeGreaterThanOrEqual(90_000);
  const { outcomes, stops } = await simulate({ rows, server, flags: { maxWait: '1m' } });
  expect([outcomes, stops[0].reason]).toEqual([['pending'], 'long-wait']);
});
