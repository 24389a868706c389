import { expect, it } from 'vitest';
import { type Scripted, type Seen, startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';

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
  ['/start', 6, 'more than 5 redirects'],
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
