import { existsSync, readdirSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { parse } from 'csv-parse/sync';
import express from 'express';
import { rateLimit } from 'express-rate-limit';
import { expect, test } from 'vitest';
import { listen, startApi } from '../support/api.js';
import { urlList, workspace } from '../support/cli.js';

test('against express-rate-limit, every row is ok and none is refused', async () => {
  const served: string[] = [];
  let refused = 0;
  const handler = (_, response) => {
    refused += 1;
    response.sendStatus(429);
  };
  const app = express()
    .use(rateLimit({ windowMs: 2000, limit: 20, standardHeaders: true, legacyHeaders: false, handler }))
    .use((request, response) => response.json({ served: served.push(request.url) }));
  const origin = `http://127.0.0.1:${await listen(createServer(app))}`;
  const { write, exits, outcomes } = workspace();
  write('jobs.csv', urlList(origin, 70));

  await exits(0, ['run', 'jobs.csv']);
  expect(outcomes()).toEqual(Array(70).fill('ok'));
  expect([new Set(served).size, served.length, refused]).toEqual([70, 70, 0]);
});

test('a table and templates make requests, and each row gets its result in every file', async () => {
  const api = await startApi(({ url, body }) =>
    url === '/contacts/2'
      ? { status: 422, body: { message: '=bad email' } }
      : { body: `{"id":9007199254740993,"got":${body}}` },
  );
  const { write, read, exits, results, path } = workspace();
  write('jobs.csv', '\ufeffID;Email;Zip\r\n1;ana@example.com;00731\r\n2;=nope;\r\n');
  const json = '{"email":"{{Email}}","zip":"{{Zip|omit}}"}';
  const flags = ['-X', 'PATCH', '--url', `${api.origin}/contacts/{{ID}}`, '--json', json, '--pick', 'new=$.id'];

  const { stderr, stdout } = await exits(1, ['run', 'jobs.csv', ...flags]);
  expect(api.seen.map(({ body }) => body)).toEqual(['{"email":"ana@example.com","zip":"00731"}', '{"email":"=nope"}']);
  expect(stdout).toBe('');
  expect(stderr).toContain('=bad email');
  expect(stderr).toContain('ratebatch resume jobs.ratebatch');
  expect(results()).toMatchObject([
    { row: 1, outcome: 'ok', status: 200, attempts: 1, method: 'PATCH', error: null, input: { Zip: '00731' } },
    { row: 2, outcome: 'failed', status: 422, url: `${api.origin}/contacts/2`, error: { code: 'http-422' } },
  ]);
  expect(read('jobs.ratebatch/results.ndjson')).toContain('"picks":{"new":9007199254740993}');
  expect(parse(read('jobs.ratebatch/results.csv'), { bom: true, delimiter: ';' })).toEqual([
    ['ID', 'Email', 'Zip', '_outcome', '_status', '_attempts', '_error', 'new'],
    ['1', 'ana@example.com', '00731', 'ok', '200', '1', '', '9007199254740993'],
    ['2', "'=nope", '', 'failed', '422', '1', '422 Unprocessable Entity: =bad email', ''],
  ]);
  expect(read('jobs.ratebatch/failed.csv')).toBe('\ufeffID;Email;Zip\r\n2;=nope;\r\n');
  expect(JSON.parse(read('jobs.ratebatch/report.json')).rows).toMatchObject({ total: 2, ok: 1, failed: 1 });
  expect(existsSync(path('jobs.ratebatch/unknown.csv'))).toBe(false);
  expect(statSync(path('jobs.ratebatch')).mode & 0o777).toBe(0o700);

  const refusal = await exits(2, ['run', 'jobs.ratebatch/failed.csv', ...flags]);
  expect(refusal.stderr).toContain('ratebatch resume');
});

test('one bad row stops all before any is sent, unless --skip-invalid', async () => {
  const api = await startApi();
  const { write, exits, outcomes, dir } = workspace();
  write('jobs.csv', `url\n${api.origin}/1\nftp://example.com/2\n${api.origin}/3\n`);

  expect((await exits(2, ['run', 'jobs.csv'])).stderr).toMatch(/row 2 \(line 3\): .*http/);
  expect([api.seen, readdirSync(dir)]).toEqual([[], ['jobs.csv']]);
  await exits(1, ['run', 'jobs.csv', '--skip-invalid']);
  expect(outcomes()).toEqual(['ok', 'invalid', 'ok']);
});

test.each([
  [['--timeout', '30'], /--timeout: "30" is not a duration/],
  [['--limit', '10'], /--limit: "10" is not a rate/],
  [['--idempotency-key', 'refund-{{Ticket}}'], /row 1 \(line 2\): .*Ticket.* is blank/],
  [['-c', '0'], /--concurrency/],
  [['--url', 'http://127.0.0.1:1/{{Emial}}'], /Emial/],
  [['-H', 'Authorization: {{env.RATEBATCH_UNSET}}'], /RATEBATCH_UNSET/],
  [['--hedaer=Authorization: hunter2hunter2'], /unknown option '--hedaer'/],
])('%j is refused by name', async (flags, message) => {
  const { write, exits } = workspace();
  write('jobs.csv', 'url,Email,Ticket\nhttp://127.0.0.1:1/,a,\n');
  const { stderr } = await exits(2, ['run', 'jobs.csv', ...flags]);
  expect(stderr).toMatch(message);
  expect(stderr).not.toContain('hunter2');
});

test('--dry-run shows the requests and the time needed, and sends and writes nothing', async () => {
  const api = await startApi();
  const { write, exits, dir } = workspace();
  write('jobs.csv', urlList(api.origin, 121));
  const { stdout } = await exits(0, ['run', 'jobs.csv', '--dry-run', '--qps', '1']);
  expect(stdout).toContain(`GET ${api.origin}/items/1`);
  expect(stdout).toMatch(/\b2m\b/);
  expect([api.seen, readdirSync(dir)]).toEqual([[], ['jobs.csv']]);
});

test('--max-rows sends some now and the rest later, and a finished batch sends nothing', async () => {
  const api = await startApi();
  const { write, exits, outcomes } = workspace();
  write('jobs.csv', urlList(api.origin, 4));
  await exits(0, ['run', 'jobs.csv', '--max-rows', '1']);
  expect(outcomes()).toEqual(['ok', 'pending', 'pending', 'pending']);
  await exits(0, ['resume', 'jobs.csv']);
  expect((await exits(0, ['run', 'jobs.csv'])).stderr).toMatch(/nothing was sent.*--fresh/);
  expect(api.seen).toHaveLength(4);
});

test('standard input is kept in the run folder, and --print gives each result as it comes', async () => {
  const api = await startApi(({ url, nth }) => url === '/items/2' && nth === 1 && { status: 400 });
  const { exits, outcomes } = workspace();
  const stdin = urlList(api.origin, 2);
  expect((await exits(2, ['run', '-'], { stdin })).stderr).toContain('--out');

  const { stdout, stderr } = await exits(1, ['run', '-', '--out', 'piped', '--print', '--quiet'], { stdin });
  expect(stdout.trimEnd().split('\n').map(JSON.parse)).toMatchObject([{ outcome: 'ok' }, { outcome: 'failed' }]);
  expect(stderr).toMatch(/^[^\n]*1 failed[^\n]*\n$/);
  await exits(0, ['resume', 'piped']);
  expect(outcomes('piped')).toEqual(['ok', 'ok']);
});

test('credentials reach the server, and no file or message, even when the server echoes them', async () => {
  const api = await startApi(({ url, headers }) => ({
    status: 400,
    body: { message: `${url} ${headers['x-api-key']}` },
  }));
  const { write, exits, everythingIn } = workspace();
  write('jobs.csv', 'id\n1\n');
  const url = `${api.origin}/{{id}}?access_token={{env.TOKEN}}`;
  const launch = { env: { TOKEN: 'secret-from-env' } };
  const flags = ['--url', url, '-H', 'X-Api-Key: secret-typed-in', '--print'];

  const { stdout, stderr } = await exits(1, ['run', 'jobs.csv', ...flags], launch);
  expect(api.seen[0]).toMatchObject({
    url: '/1?access_token=secret-from-env',
    headers: { 'x-api-key': 'secret-typed-in' },
  });
  expect(stdout + stderr + everythingIn('jobs.ratebatch')).not.toContain('secret-');
  expect((await exits(2, ['resume', 'jobs.csv'], launch)).stderr).toMatch(/X-Api-Key/i);
});

test('a credential stays hidden in the address of a login page, encoded twice', async () => {
  const api = await startApi(({ url }) => ({
    status: 302,
    headers: { location: `/login?next=${encodeURIComponent(url)}` },
  }));
  const { write, exits, everythingIn } = workspace();
  write('jobs.csv', 'id\n1\n');
  const flags = ['-X', 'POST', '--url', `${api.origin}/{{id}}?t={{env.TOKEN}}`];
  const { stderr } = await exits(1, ['run', 'jobs.csv', ...flags], { env: { TOKEN: 'hidden/e+6=' } });
  expect(stderr).toContain('/login?next=');
  expect(stderr + everythingIn('jobs.ratebatch')).not.toContain('hidden%');
});

test('the demo ends with every row ok, after a retry', async () => {
  const { exits, read } = workspace();
  await exits(0, ['demo', '--out', 'demo']);
  const { rows, requests } = JSON.parse(read('demo/report.json'));
  expect(rows.ok).toBe(rows.total);
  expect(requests.retried).toBeGreaterThan(0);
});
