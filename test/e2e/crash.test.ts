import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, renameSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { startApi } from '../support/api.js';
import { BIN, until, urlList, workspace } from '../support/cli.js';

const POST = ['run', 'jobs.csv', '-X', 'POST'];

/** A run of 20 POSTs, caught with the first five answered and the sixth in flight. */
async function runUnderWay() {
  const { promise: released, resolve: release } = withResolvers();
  const api = await startApi(async ({ url }) => void (url === '/items/6' && (await released)));
  const space = workspace();
  space.write('jobs.csv', urlList(api.origin, 20));
  const run = space.start([...POST, '-c', '1']);
  await until(() => api.seen.length === 6);
  return { ...space, ...run, api, release };
}

function withResolvers() {
  let resolve: () => void;
  const promise = new Promise<void>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

test('after SIGKILL and a torn record, only the change in flight is unknown, and nothing goes twice', async () => {
  const { child, ended, exits, outcomes, api, path } = await runUnderWay();
  child.kill('SIGKILL');
  await ended;
  appendFileSync(path('jobs.ratebatch/journal'), '12345678 {"type":"att');
  await exits(1, POST);
  expect(outcomes()).toEqual([...Array(5).fill('ok'), 'unknown', ...Array(14).fill('ok')]);
  expect(api.seen.map(({ nth }) => nth)).toEqual(Array(20).fill(1));
});

test.each([
  ['SIGINT', 130],
  ['SIGTERM', 143],
] as const)('%s lets the request in flight finish', async (signal, code) => {
  const { child, ended, output, release, outcomes, exits, api } = await runUnderWay();
  child.kill(signal);
  await until(() => output.stderr.includes('Stopping'));
  release();
  expect((await ended).code).toBe(code);
  expect(outcomes()).toEqual([...Array(6).fill('ok'), ...Array(14).fill('pending')]);
  await exits(0, ['resume', 'jobs.csv']);
  expect(api.seen).toHaveLength(20);
});

test('a second signal leaves at once', async () => {
  const { child, ended, exits, outcomes } = await runUnderWay();
  await until(() => !child.kill('SIGINT'));
  expect((await ended).code).toBe(130);
  await exits(1, ['resume', 'jobs.csv']);
  expect(outcomes()[5]).toBe('unknown');
});

test('a second process is kept out of a folder in use', async () => {
  const { exits, release, ended, api } = await runUnderWay();
  for (const args of [POST, [...POST, '--fresh'], ['resume', 'jobs.csv'], ['settle', 'jobs.csv', '--done', 'all']]) {
    expect((await exits(2, args)).stderr).toContain('in use');
  }
  release();
  expect([(await ended).code, api.seen.length]).toEqual([0, 20]);
});

test('a journal that is replaced under a run stops it, and is put back', async () => {
  const { path, write, read, release, ended, exits, api } = await runUnderWay();
  write('older', read('jobs.ratebatch/journal').replace(/(.*\n){4}$/, ''));
  renameSync(path('older'), path('jobs.ratebatch/journal'));
  release();
  expect(await ended).toMatchObject({ code: 3, stderr: expect.stringContaining('has been put back') });
  expect(api.seen).toHaveLength(6);
  await exits(0, ['resume', 'jobs.csv']);
  expect(api.seen.map(({ nth }) => nth)).toEqual(Array(20).fill(1));
});

test('a file that changes during the run stops it, and the run goes on afterwards', async () => {
  const { write, release, ended, exits, api, output } = await runUnderWay();
  write('jobs.csv', urlList(api.origin, 21));
  release();
  expect((await ended).code).toBe(3);
  expect(output.stderr).toContain('changed during the run');
  await exits(0, ['resume', 'jobs.csv']);
  expect(api.seen.map(({ nth }) => nth)).toEqual(Array(21).fill(1));
});

test('a disk that fills stops the run, and no change goes twice once there is room', async () => {
  const api = await startApi();
  const { write, dir, call, outcomes } = workspace();
  write('jobs.csv', urlList(api.origin, 300));
  const limited = ['-c', 'trap "" XFSZ; ulimit -f 40; exec "$@"', 'bash', process.execPath, BIN, ...POST, '-c', '4'];
  const child = spawn('bash', limited, { cwd: dir, env: { ...process.env, no_proxy: '*' } });
  const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, 'exit')]);
  expect([code, stderr]).toEqual([3, expect.stringContaining('Make room, then resume')]);
  expect(api.seen.length).toBeLessThan(300);

  await call(['resume', 'jobs.csv']);
  expect(api.seen.filter(({ nth }) => nth > 1)).toEqual([]);
  const wrong = outcomes().filter(
    (outcome, row) => outcome !== 'unknown' && !(outcome === 'ok' && api.urls().includes(`/items/${row + 1}`)),
  );
  expect(wrong).toEqual([]);
  // Only a write that was in flight, or whose answer found no room, can be in doubt.
  expect(outcomes().filter((outcome) => outcome === 'unknown').length).toBeLessThanOrEqual(2 * 4);
});
