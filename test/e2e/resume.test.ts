import { existsSync, readdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';

/** A batch of refunds. The API pays any with a positive amount, and cuts the connection after paying `drops` once. */
async function refunds(lines: string[], drops: string[] = []) {
  const paid: string[] = [];
  const api = await startApi(({ url, body, nth }) => {
    const order = url.slice(1);
    if (JSON.parse(body).amount <= 0) return { status: 422 };
    paid.push(order);
    return drops.includes(order) && nth === 1 ? 'drop' : { body: { ok: order !== 'held', receipt: `r-${order}` } };
  });
  const space = workspace();
  const save = (rows: string[]) => space.write('jobs.csv', ['order,amount', ...rows].join('\n'));
  save(lines);
  const run = ['run', 'jobs.csv', '--url', `${api.origin}/{{order}}`, '--json', '{"amount":"{{amount|number}}"}'];
  const keysOf = (order: string) =>
    api.seen.filter(({ url }) => url === `/${order}`).map(({ headers }) => headers['idempotency-key']);
  return { ...space, api, paid, save, run, keysOf };
}

const RESUME = ['resume', 'jobs.csv'];

describe('a file that is edited between runs', () => {
  test('may be sorted, added to and have its failed rows corrected', async () => {
    const { exits, run, save, paid, results, keysOf, path } = await refunds(['a,1', 'b,0', 'c,3']);
    await exits(1, run);
    save(['d,4', 'c,3', 'b,2', 'a,1']);
    await exits(0, RESUME);
    expect(paid.sort()).toEqual(['a', 'b', 'c', 'd']);
    expect(results().map(({ body }) => body.receipt)).toEqual(['r-d', 'r-c', 'r-b', 'r-a']);
    expect(new Set(keysOf('b')).size).toBe(2);
    expect(existsSync(path('jobs.ratebatch/failed.csv'))).toBe(false);
  });

  test('may lose a row and get it back', async () => {
    const { exits, run, save, paid } = await refunds(['a,1', 'b,2']);
    await exits(0, run);
    for (const rows of [['b,2'], ['a,1', 'b,2']]) {
      save(rows);
      await exits(0, RESUME);
    }
    expect(paid).toEqual(['a', 'b']);
  });

  test('is refused if a finished row may have become another, until --accept-changes', async () => {
    const { exits, run, save, paid } = await refunds(['a,1', 'b,2']);
    await exits(0, run);
    save(['a,1', 'b,20']);
    expect((await exits(2, RESUME)).stderr).toMatch(/Row 2 .* is ok and has gone.* row 2 .* is new.*--accept-changes/);
    expect(paid).toEqual(['a', 'b']);
    await exits(0, [...RESUME, '--accept-changes']);
    expect(paid).toEqual(['a', 'b', 'b']);
  });

  test('sends equal rows once each, under keys of their own', async () => {
    const { exits, run, save, keysOf } = await refunds(['a,1', 'a,1']);
    await exits(0, run);
    save(['a,1', 'a,1', 'a,1']);
    await exits(0, RESUME);
    expect([keysOf('a').length, new Set(keysOf('a')).size]).toEqual([3, 3]);
  });
});

describe('rows that make equal requests', () => {
  /** The first request is rejected, and the others are served. */
  async function firstRejected(text: string, ...flags: string[]) {
    const api = await startApi(({ nth }) => nth === 1 && { status: 400 });
    const space = workspace();
    space.write('jobs.csv', text);
    await space.exits(1, ['run', 'jobs.csv', '--url', api.origin, '--json', '"{{amount}}"', '-c', '1', ...flags]);
    const resumeWith = async (edited: string) => {
      space.write('jobs.csv', edited);
      const { stderr } = await space.exits(0, RESUME);
      return { stderr, sent: api.seen.slice(2) };
    };
    return resumeWith;
  }

  test.each([
    ['amount\n5\n5', 'amount\n5', []],
    ['amount\n5\n5', 'amount\n6\n5', ['"6"']],
    ['amount,who\n5,a\n5,b', 'amount,who,note\n5,b,done', []],
  ])('when %j becomes %j, do not send the finished one again', async (text, edited, bodies) => {
    const { sent } = await (await firstRejected(text))(edited);
    expect(sent.map(({ body }) => body)).toEqual(bodies);
  });

  test('are told apart by their own keys when their other cells have changed', async () => {
    const resumeWith = await firstRejected('amount,key,note\n5,a,\n5,b,', '--idempotency-key', '{{key}}');
    const { sent, stderr } = await resumeWith('amount,key,note\n5,b,done\n5,a,again');
    expect(sent.map(({ headers }) => headers['idempotency-key'])).toEqual(['a']);
    expect(stderr).toContain('1 row has other cells than before');
  });

  test('are told apart by their credentials', async () => {
    const resumeWith = await firstRejected('amount,token\n5,token-a\n5,token-b', '-H', 'Authorization: {{token}}');
    const { sent } = await resumeWith('amount,token\n5,token-b\n5,token-a');
    expect(sent.map(({ headers }) => headers.authorization)).toEqual(['token-a']);
  });
});

test.each([
  ['lose their zeros', '1', []],
  ['are rounded', '1.23457E+15', []],
  ['are made another way', '001', ['--id', 'order-{{id}}']],
])('ids that %s do not make finished rows new', async (_, id, flags) => {
  const api = await startApi();
  const { write, exits } = workspace();
  write('jobs.csv', 'id,amount\n001,5');
  await exits(0, ['run', 'jobs.csv', '--url', api.origin, '--json', '"{{amount}}"', '--id', '{{id}}']);
  write('jobs.csv', `id,amount\n${id},5`);
  expect((await exits(2, [...RESUME, ...flags])).stderr).toContain('--accept-changes');
});

describe('a change in doubt', () => {
  test('stays unknown until it is settled', async () => {
    const { exits, run, paid, outcomes, read } = await refunds(['a,1', 'b,2', 'c,3'], ['b', 'c']);
    expect((await exits(1, run)).stderr).toMatch(/Rows 2-3 are unknown.*settle.*--idempotent.*--resend-unknown/s);
    expect(read('jobs.ratebatch/unknown.csv')).toBe('order,amount\nb,2\nc,3\n');
    await exits(1, RESUME);
    expect(paid).toHaveLength(3);

    expect((await exits(2, ['settle', 'jobs.csv', '--done', '1-2'])).stderr).toContain('Row 1 is ok, not unknown');
    const { stdout } = await exits(0, ['settle', 'jobs.csv', '--done', 'all', '--not-done', '3']);
    expect(stdout).toBe('row 2: unknown -> ok  b, 2\nrow 3: unknown -> pending  c, 3\n');
    expect(outcomes()).toEqual(['ok', 'ok', 'pending']);
    await exits(0, RESUME);
    expect(paid.sort()).toEqual(['a', 'b', 'c', 'c']);
  });

  test('is settled by its id, though the file has been sorted since', async () => {
    const { exits, run, save, paid } = await refunds(['007,1', '7,2', 'c,3'], ['007', '7']);
    await exits(1, [...run, '--id', '{{order}}']);
    save(['c,3', '7,2', '007,1']);
    expect((await exits(2, ['settle', 'jobs.csv', '--done-id', 'c'])).stderr).toContain('No unknown row has the id');
    await exits(0, ['settle', 'jobs.csv', '--done-id', '7', '--not-done-id', '007']);
    await exits(0, RESUME);
    expect(paid.sort()).toEqual(['007', '007', '7', 'c']);
  });

  test.each(['--idempotent', '--resend-unknown'])('goes again under its first key with %s', async (flag) => {
    const { exits, run, keysOf } = await refunds(['a,1'], ['a']);
    await exits(1, run);
    await exits(0, [...RESUME, flag]);
    expect(keysOf('a')).toEqual([keysOf('a')[0], keysOf('a')[0]]);
  });

  test.each([
    [['--idempotency-header', 'X-Request-Id'], 'key-changed'],
    [['--key-lifetime', '1ms'], 'key-expired'],
  ])('is not repeated with %j', async (flags, code) => {
    const { exits, run, paid, results } = await refunds(['a,1'], ['a']);
    await exits(1, run);
    await exits(1, [...RESUME, '--idempotent', ...flags]);
    expect(paid).toEqual(['a']);
    expect(results()).toMatchObject([{ outcome: 'unknown', error: { code } }]);
  });
});

test('a --pick or --fail-if added later uses the stored replies, and a change that was taken is not sent again', async () => {
  const { exits, run, paid, results } = await refunds(['a,1', 'held,2']);
  expect((await exits(0, run)).stderr).toContain("--fail-if '$.ok==false'");
  await exits(1, [...RESUME, '--fail-if', '$.ok==false', '--pick', 'receipt=$.receipt']);
  await exits(1, RESUME);
  expect(results()).toMatchObject([
    { outcome: 'ok', picks: { receipt: 'r-a' } },
    { outcome: 'failed', error: { code: 'fail-if' } },
  ]);
  expect(paid).toEqual(['a', 'held']);
});

test('a change under an accepted 302 is not sent again when a later rule fails it', async () => {
  const api = await startApi(() => ({ status: 302, headers: { location: '/done' }, body: { error: 'late' } }));
  const { write, exits } = workspace();
  write('jobs.csv', `url,method\n${api.origin},POST`);
  expect((await exits(0, ['run', 'jobs.csv', '--accept', '302', '--pick', 'id=$.id'])).stderr).toContain(
    '--pick id found nothing',
  );
  await exits(1, [...RESUME, '--fail-if', '$.error']);
  await exits(1, RESUME);
  expect(api.seen).toHaveLength(1);
});

test('--fresh sets the old folder aside, counts its changes, and sends all anew under new keys', async () => {
  const { exits, run, keysOf, dir, outcomes } = await refunds(['a,1', 'b,2']);
  await exits(0, run);
  expect((await exits(0, [...run, '--fresh'])).stderr).toContain('It held 2 changes');
  await exits(0, RESUME);
  expect(new Set(keysOf('a')).size).toBe(2);
  expect(outcomes(readdirSync(dir).find((name) => name.startsWith('jobs.ratebatch.')))).toEqual(['ok', 'ok']);
});

test('a damaged journal is an error, and no reason to send again', async () => {
  const { exits, run, paid, read, write } = await refunds(['a,1', 'b,2']);
  await exits(0, run);
  write('jobs.ratebatch/journal', read('jobs.ratebatch/journal').replace('r-a', 'r-z'));
  expect((await exits(2, run)).stderr).toMatch(/damaged: line \d+/);
  expect(paid).toHaveLength(2);
});

test.each([
  ['a list goes on to its end', ['--paginate'], 'ok', 4],
  ['a write whose body says that it failed stays failed', ['--json', '{}'], 'failed', 1],
])('when the rule that failed it is taken back, %s', async (_, flags, outcome, requestCount) => {
  const api = await startApi(({ method, url }) => {
    const page = Number(url.split('=')[1] ?? 1);
    if (method === 'POST') return { body: { ok: false, error: 'no' } };
    return { headers: page < 3 ? { link: `</l?p=${page + 1}>; rel="next"` } : {}, body: { page, error: page === 2 } };
  });
  const w = workspace();
  w.write('jobs.csv', `url\n${api.origin}/l\n`);
  await w.exits(1, ['run', 'jobs.csv', ...flags, '--fail-if', '$.error']);
  await w.call(['run', 'jobs.csv', ...flags]);
  expect([w.outcomes(), api.seen.length]).toEqual([[outcome], requestCount]);
});
