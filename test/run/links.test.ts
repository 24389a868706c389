import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { expect, it } from 'vitest';
import { startApi } from '../support/api.js';
import { urlList, workspace } from '../support/cli.js';

async function linkedRefunds() {
  const api = await startApi(() => ({ body: {} }));
  const w = workspace();
  mkdirSync(w.path('exports'));
  w.write('exports/refunds.csv', urlList(api.origin, 2));
  symlinkSync('exports/refunds.csv', w.path('latest.csv'));
  const run = (code: number, file: string, ...flags: string[]) =>
    w.exits(code, ['run', file, '--method', 'POST', ...flags]);
  return { api, w, run };
}

it.each([[[]], [['--fresh']], [['--shard', '1/2']]])(
  'refuses a link to a file whose batch has begun, with %j',
  async (flags) => {
    const { api, w, run } = await linkedRefunds();
    await run(0, 'exports/refunds.csv');
    const { stderr } = await run(2, 'latest.csv', ...flags);
    expect(stderr).toContain('exports/refunds.ratebatch');
    expect(api.seen).toHaveLength(2);
    expect(existsSync(w.path('latest.ratebatch'))).toBe(false);
  },
);

it('refuses a link to a file that was begun in shards', async () => {
  const { run } = await linkedRefunds();
  await run(0, 'exports/refunds.csv', '--shard', '1/1');
  expect((await run(2, 'latest.csv')).stderr).toContain('exports/refunds.shard-1-of-1.ratebatch');
});

it('goes on through a link in the folder that --out names', async () => {
  const { api, run } = await linkedRefunds();
  await run(0, 'exports/refunds.csv');
  await run(0, 'latest.csv', '--out', 'exports/refunds.ratebatch');
  expect(api.seen).toHaveLength(2);
});

it('keeps the folder beside a link through which the batch began', async () => {
  const { api, w, run } = await linkedRefunds();
  await run(0, 'latest.csv');
  await run(0, 'latest.csv');
  expect(w.outcomes('latest.ratebatch')).toEqual(['ok', 'ok']);
  expect(api.seen).toHaveLength(2);
});

it('finds the same batch through a link to its directory, or one that shares its name', async () => {
  const { api, w, run } = await linkedRefunds();
  symlinkSync('exports', w.path('current'));
  symlinkSync('refunds.csv', w.path('exports/refunds'));
  await run(0, 'exports/refunds.csv');
  await run(0, 'current/refunds.csv');
  await run(0, 'current/refunds');
  expect(api.seen).toHaveLength(2);
});
