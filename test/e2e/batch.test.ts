import { expect, it } from 'vitest';
import { type Scripted, type Seen, startApi } from '../support/api.js';
import { until, workspace } from '../support/cli.js';

const numbersIn = ({ body }: Seen): number[] => JSON.parse(body).map(({ n }) => n);
const keyOf = ({ headers }: Seen) => headers['idempotency-key'];

/** Rows 1 to `count`, each with the body {"n":ROW}, sent one pack at a time. */
async function packed(count: number, size: number, answer: (seen: Seen) => Scripted) {
  const api = await startApi(answer);
  const w = workspace();
  w.write('jobs.csv', `n\n${Array.from({ length: count }, (_, at) => at + 1).join('\n')}\n`);
  const request = ['--url', `${api.origin}/bulk`, '--json', '{"n":"{{n|number}}"}'];
  return { api, w, args: ['run', 'jobs.csv', ...request, '--batch', `${size}`, '-c', '1'] };
}

it('packs bodies into an envelope, and judges each row by its own element', async () => {
  const resultOf = ({ n }) => (n === 4 ? '{"error":"no such n"}' : `{"id":900719925474099${n}}`);
  const { api, w, args } = await packed(5, 3, ({ body }) => ({
    body: `{"out":[${JSON.parse(body).inputs.map(resultOf)}]}`,
  }));
  const envelope = '{"key":"{{env.KEY}}","inputs":"{{items}}"}';
  const flags = ['--batch-body', envelope, '--batch-results', '$.out', '--fail-if', '$.error', '--pick', 'id=$.id'];
  const env = { KEY: 'the-secret-key' };
  await w.exits(1, [...args, ...flags], { env });
  expect(api.seen.map(({ body }) => body)).toEqual([
    '{"key":"the-secret-key","inputs":[{"n":1},{"n":2},{"n":3}]}',
    '{"key":"the-secret-key","inputs":[{"n":4},{"n":5}]}',
  ]);
  expect(w.outcomes()).toEqual(['ok', 'ok', 'ok', 'failed', 'ok']);
  expect(w.read('jobs.ratebatch/results.ndjson')).toContain('"picks":{"id":9007199254740993}');
  expect(JSON.parse(w.read('jobs.ratebatch/report.json')).savings).toMatchObject({ total: 3, batch: 3 });
  expect(w.everythingIn('jobs.ratebatch')).not.toContain('the-secret-key');
  await w.exits(1, ['resume', 'jobs.csv'], { env });
  expect(api.seen).toHaveLength(2);
});

it.each([
  ['its element of a reply that is a list', [{ id: 1 }, { id: 2 }], [{ id: 1 }, { id: 2 }]],
  ['the whole of any other reply', { taken: 2 }, [{ taken: 2 }, { taken: 2 }]],
])('without --batch-results, gives each row %s', async (_, body, bodies) => {
  const { w, args } = await packed(2, 2, () => ({ body }));
  await w.exits(0, args);
  expect(w.results().map((result) => result.body)).toEqual(bodies);
});

it.each([
  ['the reply lists 2 results for 3 rows', [{}, {}], []],
  ['$.out[*] finds 0 results for 3 rows', { out: [] }, ['--batch-results', '$.out[*]']],
  ['Raise --max-body', { out: ['x'.repeat(11e6)] }, ['--batch-results', '$.out', '--max-body', '1kB']],
])('pins a reply that does not match the pack on no row: %s', async (words, body, flags) => {
  const { api, w, args } = await packed(3, 3, () => ({ body }));
  await w.exits(1, [...args, ...flags]);
  expect(w.outcomes()).toEqual(['unknown', 'unknown', 'unknown']);
  expect(w.results()[0].error.message).toContain(words);
  await w.exits(1, ['resume', 'jobs.csv']);
  expect(api.seen).toHaveLength(1);
});

it('sends only the refused rows again, under a new key each time, and gives each row its own status', async () => {
  const statuses = { 1: [201], 2: [429, 429, 201], 3: [404], 4: [500], 5: [429, 429, 429, 429] };
  const { api, w, args } = await packed(5, 5, (seen) => ({
    body: numbersIn(seen).map((n) => ({
      status: statuses[n].shift() ?? 429,
      headers: { 'Retry-After': '0.01' },
      body: {},
    })),
  }));
  await w.exits(1, [...args, '--max-attempts', '3']);
  expect(api.seen.map((seen) => numbersIn(seen).join())).toEqual(['1,2,3,4,5', '2,5', '2,5', '5', '5']);
  expect(w.results().map(({ outcome, status }) => `${outcome} ${status}`)).toEqual([
    'ok 201',
    'ok 201',
    'failed 404',
    'unknown 500',
    'failed 429',
  ]);
  statuses[5] = [201];
  statuses[3] = [201];
  await w.exits(1, ['resume', 'jobs.csv']);
  expect(numbersIn(api.seen[5])).toEqual([3, 5]);
  expect(new Set(api.seen.map(keyOf)).size).toBe(6);
});

it('fails a row by a bare error in its result, takes an echo for none, and lets no rule resend the pack', async () => {
  const { api, w, args } = await packed(3, 3, () => ({
    body: {
      slow: true,
      out: [
        { n: 1, error: 'bad' },
        { n: 2, status: 429 },
        { n: 3, id: 7, errors: ['late'] },
      ],
    },
  }));
  const rules = ['--batch-results', '$.out', '--throttle-if', '$.slow', '--retry-on', '200'];
  await w.exits(1, [...args, ...rules, '--json', '{"n":"{{n|number}}","status":429}']);
  expect([api.seen.length, w.outcomes(), w.results()[0].error.code]).toEqual([
    1,
    ['failed', 'ok', 'ok'],
    'error-in-body',
  ]);
});

it('pairs results in another order only by --batch-match', async () => {
  const { w, args } = await packed(3, 3, (seen) => ({
    body: numbersIn(seen)
      .map((n) => ({ n, id: n * 10 }))
      .reverse(),
  }));
  expect((await w.exits(1, args)).stderr).toContain('--batch-match');
  expect(w.outcomes()).toEqual(['unknown', 'unknown', 'unknown']);
  await w.exits(0, [...args, '--fresh', '--batch-match', '$.n=$.n']);
  expect(w.results().map(({ body }) => body.id)).toEqual([10, 20, 30]);
});

it.each([422, 429])('neither splits nor repeats a pack whose %i lists results', async (status) => {
  const { api, w, args } = await packed(2, 2, () => ({ status, body: { out: [{ id: 1 }] } }));
  await w.exits(1, [...args, '--batch-results', '$.out', '--idempotent']);
  expect([api.seen.length, w.outcomes()]).toEqual([1, ['unknown', 'unknown']]);
});

it('packs only rows that are equal in all else', async () => {
  const api = await startApi();
  const w = workspace();
  const rows = [{}, { url: '/b' }, { method: 'PUT' }, { 'header.x-tenant': 't' }, {}];
  w.write('jobs.ndjson', rows.map((row, n) => JSON.stringify({ url: '/a', body: { n }, ...row })).join('\n'));
  await w.exits(0, ['run', 'jobs.ndjson', '--base-url', api.origin, '--batch', '10']);
  expect(api.seen.map(numbersIn).sort()).toEqual([[0, 4], [1], [2], [3]]);
});

it('keeps a pack within a stated limit', async () => {
  const { api, w, args } = await packed(5, 5, () => ({}));
  await w.exits(0, [...args, '--tokens', '40', '--token-limit', '100/s']);
  expect(api.seen.map(numbersIn)).toEqual([[1, 2], [3, 4], [5]]);
});

it('splits a pack that is too large, under new keys', async () => {
  const { api, w, args } = await packed(8, 8, (seen) => numbersIn(seen).length > 2 && { status: 413 });
  await w.exits(0, args);
  const taken = api.seen.map(numbersIn).filter(({ length }) => length <= 2);
  expect(taken.flat().sort()).toEqual([1, 2, 3, 4, 5, 6, 7, 8]);
  expect(new Set(api.seen.map(keyOf)).size).toBe(7);
});

it('splits after a 422 only when repeating is safe, until the bad row stands alone', async () => {
  const { api, w, args } = await packed(
    4,
    4,
    (seen) => numbersIn(seen).includes(3) && { status: 422, body: { message: 'bad n' } },
  );
  await w.exits(1, args);
  expect(api.seen).toHaveLength(1);
  for (const { error } of w.results()) expect(error.message).toMatch(/pack of 4.*bad n/);
  await w.exits(1, ['resume', 'jobs.csv', '--idempotent']);
  expect(w.outcomes()).toEqual(['ok', 'ok', 'failed', 'ok']);
});

it('repeats a pack that a kill left in doubt only whole, under its key, whatever the order and size now', async () => {
  const { api, w, args } = await packed(5, 3, ({ nth }) => nth === 1 && 'manual');
  const run = w.start(args);
  await until(() => api.seen.length === 1);
  run.child.kill('SIGKILL');
  await run.ended;
  w.write('jobs.csv', 'n\n5\n3\n4\n2\n1\n');
  await w.exits(1, ['resume', 'jobs.csv', '--batch', '10']);
  expect(w.outcomes()).toEqual(['ok', 'unknown', 'ok', 'unknown', 'unknown']);
  await w.exits(0, ['resume', 'jobs.csv', '--idempotent']);
  expect(api.seen.map((seen) => numbersIn(seen).join())).toEqual(['1,2,3', '5,4', '1,2,3']);
  expect(keyOf(api.seen[2])).toBe(keyOf(api.seen[0]));
});

it('does not split a pack in doubt, nor repeat it without one of its rows', async () => {
  const { api, w, args } = await packed(3, 3, ({ nth }) => (nth === 1 ? 'drop' : { status: 413 }));
  await w.exits(1, [...args, '--idempotent', '--backoff-base', '1ms']);
  expect(w.outcomes()).toEqual(['unknown', 'unknown', 'unknown']);
  w.write('jobs.csv', 'n\n1\n2\n');
  await w.exits(1, ['resume', 'jobs.csv']);
  expect(w.results().map(({ error }) => error.code)).toEqual(['key-changed', 'key-changed']);
  expect(api.seen).toHaveLength(2);
});

it.each([
  [['-X', 'GET'], /row 1.*--batch packs JSON bodies/],
  [['--batch-body', '{"inputs":[]}'], /--batch-body: it must be JSON that holds "\{\{items\}\}" once/],
  [['--batch-body', '{"a":"{{n}}","b":"{{items}}"}'], /--batch-body: \{\{n\}\} has no meaning here/],
])('refuses %j before sending', async (flags, message) => {
  const { api, w, args } = await packed(1, 2, () => ({}));
  expect((await w.exits(2, [...args, ...flags])).stderr).toMatch(message);
  expect(api.seen).toEqual([]);
});
