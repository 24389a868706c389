import { existsSync } from 'node:fs';
import { expect, it } from 'vitest';
import { type Scripted, type Seen, startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';

const HTML = { 'content-type': 'text/html' };
const LOGIN_PAGE = { headers: HTML, body: '<form><input type="password"></form>' };
const POST = ['--json', '{"n":"{{n}}"}'];

/** Rows 1 to `count`, sent one at a time to /ROW. */
async function rows(count: number, answer: (seen: Seen) => Scripted) {
  const api = await startApi(answer);
  const w = workspace();
  w.write('jobs.csv', `n\n${Array.from({ length: count }, (_, at) => at + 1).join('\n')}\n`);
  const args = ['run', 'jobs.csv', '--url', `${api.origin}/{{n}}`, '-c', '1', '--backoff-base', '1ms'];
  return { api, w, args, codes: () => w.results().map(({ outcome, error }) => error?.code ?? outcome) };
}

it('sends a write that a 200 refused only once, and takes it for ok once 200 is accepted', async () => {
  const { api, w, args, codes } = await rows(1, () => ({ body: { ok: false, error: 'channel_not_found' } }));
  expect((await w.exits(1, [...args, ...POST])).stderr).toContain('channel_not_found');
  await w.exits(1, ['resume', 'jobs.csv']);
  expect(codes()).toEqual(['error-in-body']);
  await w.exits(0, ['resume', 'jobs.csv', '--accept', '200']);
  expect(api.seen).toHaveLength(1);
});

it('warns of errors beside content, and of a write whose reply broke off', async () => {
  const api = await startApi(({ url }, response) => {
    if (url === '/1') return { status: 201, body: { id: 1, errors: [{ message: 'No receipt' }] } };
    response.writeHead(201, { 'content-length': 99 }).write('{"id', () => response.destroy());
    return 'manual';
  });
  const w = workspace();
  w.write('jobs.csv', 'n\n1\n2\n');
  const { stderr } = await w.exits(0, ['run', 'jobs.csv', '--url', `${api.origin}/{{n}}`, ...POST]);
  expect(stderr).toMatch(/No receipt/);
  expect(stderr).toMatch(/broke off/);
});

it('takes a redirect to a login page for no success, except for a plain read', async () => {
  const { w, args, codes } = await rows(1, ({ url }) =>
    url === '/portal' ? LOGIN_PAGE : { status: 303, headers: { location: '/portal' } },
  );
  await w.exits(1, [...args, ...POST]);
  expect([w.outcomes(), codes()]).toEqual([['unknown'], ['login-page']]);
  await w.exits(1, [...args, '--fresh', '--save', 'files/{{n}}']);
  expect([w.outcomes(), existsSync(w.path('files/1'))]).toEqual([['failed'], false]);
  await w.exits(0, [...args, '--fresh']);
});

it('knows a login page with no redirect once the host has answered in JSON, in an earlier invocation too', async () => {
  const { w, args, codes } = await rows(3, ({ url }) => url !== '/1' && LOGIN_PAGE);
  await w.call([...args, ...POST, '--max-rows', '2']);
  await w.exits(1, ['resume', 'jobs.csv']);
  expect(codes()).toEqual(['ok', 'login-page', 'login-page']);
});

it('fails a read that was cut at the default size without asking again, but not a write', async () => {
  const body = JSON.stringify({ text: 'x'.repeat(10.1e6) });
  const { api, w, args, codes } = await rows(1, () => ({ body }));
  expect((await w.exits(1, args)).stderr).toMatch(/--max-body.*--save/s);
  expect([codes(), api.seen.length]).toEqual([['reply-too-long'], 1]);
  expect((await w.exits(0, [...args, '--fresh', ...POST])).stderr).toContain('--max-body');
});

it('renews a derived key under which a rejection is replayed, and says that an own key must change', async () => {
  const rejectedKeys = new Set();
  let isFunded = false;
  const { api, w, args } = await rows(1, ({ headers: { 'idempotency-key': key } }) => {
    if (rejectedKeys.has(key)) return { status: 400, headers: { 'idempotent-replayed': 'true' } };
    return !isFunded && rejectedKeys.add(key) && { status: 400 };
  });
  const own = ['--out', 'own', '--idempotency-key', 'k{{n}}'];
  for (const flags of [[], own]) await w.exits(1, [...args, ...POST, ...flags]);
  isFunded = true;
  await w.exits(0, ['resume', 'jobs.csv']);
  expect((await w.exits(1, ['resume', 'own'])).stderr).toContain('key must change');
  expect(api.seen).toHaveLength(5);
});

it('keeps the key of a row that was ever in doubt, whatever is replayed', async () => {
  const { api, w, args } = await rows(1, ({ nth }) =>
    nth === 1 ? 'drop' : { status: 400, headers: { 'idempotent-replayed': 'true' } },
  );
  await w.exits(1, [...args, ...POST, '--idempotent']);
  await w.exits(1, ['resume', 'jobs.csv']);
  expect([w.outcomes(), new Set(api.seen.map(({ headers }) => headers['idempotency-key'])).size]).toEqual([
    ['unknown'],
    1,
  ]);
});

it('picks from headers, and later from a Location that nothing asked for at the time', async () => {
  const { w, args } = await rows(1, () => ({ status: 201, headers: { location: '/made/7', 'x-request-id': 'r1' } }));
  await w.exits(0, [...args, ...POST, '--pick', 'request=header:X-Request-Id', '--max-body', '0']);
  await w.exits(0, ['resume', 'jobs.csv', '--pick', 'at=header:Location']);
  expect(w.results()[0].picks).toEqual({ request: 'r1', at: '/made/7' });
});

it.each([
  ['in Latin-1 that is not announced', Buffer.from('{"ok":false,"error":"refusé"}', 'latin1')],
  ['with strings for its booleans', { success: 'false', message: 'no' }],
])('sees a bare error %s', async (_, body) => {
  const { w, args, codes } = await rows(1, () => ({ body }));
  await w.exits(1, [...args, ...POST]);
  expect(codes()).toEqual(['error-in-body']);
});

it('keeps a write with a bare error failed when the rule that first caught it is changed', async () => {
  const { api, w, args } = await rows(1, () => ({ body: { ok: false } }));
  await w.exits(1, [...args, ...POST, '--fail-if', '$.ok==false']);
  await w.exits(1, ['resume', 'jobs.csv', '--fail-if', '$.other']);
  expect([w.outcomes(), api.seen.length]).toEqual([['failed'], 1]);
});

it('offers a rule for errors beside content in a command that keeps the saved rules', async () => {
  const { w, args } = await rows(2, ({ url }) => ({ body: url === '/1' ? { bad: 1 } : { id: 2, errors: ['x'] } }));
  const { stderr } = await w.exits(1, [...args, '--fail-if', '$.bad']);
  const offered = /without sending: ratebatch (.*)/.exec(stderr)[1];
  await w.call(offered.replaceAll("'", '').split(' '));
  expect(w.outcomes()).toEqual(['failed', 'failed']);
});

it('suggests paging by the last id after a trial whose reply has more', async () => {
  const { w, args } = await rows(2, () => ({ body: { data: [{ id: 'a' }, { id: 'b' }], has_more: true } }));
  const { stderr } = await w.exits(0, [...args, '--max-rows', '1']);
  expect(stderr).toContain("--next '$.data[-1].id' --next-param NAME --last-if '$.has_more==false'");
});
