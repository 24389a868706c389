import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { RatebatchError, report, resume, run, settle } from '../../src/index.js';
import { startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';

const rows = (count: number) => Array.from({ length: count }, (_, index) => ({ v: index + 1 }));

async function job(answer?: Parameters<typeof startApi>[0]) {
  const api = await startApi(answer);
  const w = workspace();
  return {
    api,
    w,
    options: { input: rows(3), out: w.path('out'), url: `${api.origin}/{{v}}`, json: { v: '{{v}}' }, env: {} },
  };
}

it('gives each result as it comes and again at the end, with every digit of an id', async () => {
  const { options } = await job(({ url }) =>
    url === '/2' ? { status: 422 } : { body: '{"id":9007199254740993,"n":1.5}' },
  );
  const [heard, totals] = [[], []];
  const batch = await run({
    ...options,
    onResult: (result) => heard.push(result),
    onProgress: ({ counts }) => totals.push(counts.ok),
  });
  const results = [];
  for await (const result of batch.results()) results.push(result);
  expect(heard.sort((one, other) => one.row - other.row)).toEqual(results);
  expect(results.map(({ outcome, body }) => [outcome, body.id, body.n])).toEqual([
    ['ok', '9007199254740993', 1.5],
    ['failed', undefined, undefined],
    ['ok', '9007199254740993', 1.5],
  ]);
  expect(batch).toMatchObject({ counts: { total: 3, ok: 2, failed: 1 }, stopped: false, folder: options.out });
  expect([totals[0], totals.at(-1), (await report({ out: options.out })).rows]).toEqual([0, 2, batch.report.rows]);
});

it('saves its steps, so that the command can go on with them', async () => {
  const { api, w, options } = await job(() => ({ body: { id: 9 } }));
  const steps = [
    { name: 'make', url: '/things', json: { v: '{{v}}' }, pick: { id: '$.id' } },
    { name: 'show', url: '/things/{{steps.make.id}}' },
  ];
  await run({ input: rows(2), out: options.out, baseUrl: api.origin, steps, maxRows: 1, env: {} });
  await w.exits(0, ['resume', 'out']);
  expect(api.urls()).toEqual(['/things', '/things', '/things/9', '/things/9']);
});

it('stops on its signal with nothing in doubt, and lets no second run into the folder', async () => {
  const { api, options } = await job(() => sleep(5));
  const stop = new AbortController();
  const many = { ...options, input: rows(200), concurrency: 2 };
  let rival: Promise<unknown>;
  const onResult = () => {
    rival ??= run(many)
      .catch((error) => error)
      .finally(() => stop.abort());
  };
  const first = await run({ ...many, signal: stop.signal, onResult });
  expect(await rival).toBeInstanceOf(RatebatchError);
  expect(first).toMatchObject({ stopped: true, stops: [{ reason: 'signal' }], counts: { unknown: 0 } });
  expect([(await resume({ out: options.out, concurrency: 32, env: {} })).counts.ok, api.seen.length]).toEqual([
    200, 200,
  ]);
});

it('sends nothing under a signal that has already been aborted', async () => {
  const { api, w, options } = await job();
  w.write('rows.csv', 'v\n1\n');
  for (const input of [options.input, w.path('rows.csv')]) {
    const batch = await run({ ...options, input, fresh: true, signal: AbortSignal.abort() });
    expect([batch.stopped, batch.counts.ok, api.seen]).toEqual([true, 0, []]);
  }
});

it('stops cleanly when a callback throws, and rejects with its error', async () => {
  const { options } = await job();
  const failure = new Error('the database is down');
  await expect(
    run({ ...options, input: rows(50), concurrency: 1, onResult: () => Promise.reject(failure) }),
  ).rejects.toBe(failure);
  const { rows: counts, state } = await report({ input: options.out });
  expect([state, counts.unknown, counts.pending > 40]).toEqual(['stopped', 0, true]);
});

it('runs two batches at once', async () => {
  const [one, other] = [await job(), await job()];
  const batches = await Promise.all([run(one.options), run(other.options)]);
  expect([batches.map(({ counts }) => counts.ok), one.api.seen.length, other.api.seen.length]).toEqual([[3, 3], 3, 3]);
});

it('settles by number and by id', async () => {
  const { options } = await job(({ url }) => url !== '/1' && 'drop');
  await run({ ...options, id: 'T-{{v}}' });
  await expect(settle({ out: options.out, done: 1 })).rejects.toMatchObject({ code: 'bad-rows' });
  expect(await settle({ out: options.out, done: [2], notDoneId: 'T-3' })).toEqual([
    { row: 2, outcome: 'ok' },
    { row: 3, outcome: 'pending' },
  ]);
});

it('shows a dry run, and makes no folder', async () => {
  const { api, options } = await job();
  const { summary, counts } = await run({ ...options, dryRun: true });
  expect(summary).toContain(`POST ${api.origin}/1`);
  expect([counts.pending, api.seen, existsSync(options.out)]).toEqual([3, [], false]);
});

it.each([
  [{ concurrency: -1 }, 'bad-option', 'concurrency'],
  [{ out: undefined }, 'bad-option', 'out'],
  [{ cacheTtl: 1000 }, 'conflict', 'cacheTtl'],
  [{ json: '{"v":' }, 'bad-option', 'json'],
  [{ header: 'X-Key: {{env.UNSET}}' }, 'bad-option', 'header'],
  [{ input: '/no/such/file.csv' }, 'bad-input', 'input'],
  [{ input: new URL('file:///no/such/file.csv'), out: undefined }, 'bad-input', 'input'],
  [{ json: { v: '{{missing}}' } }, 'bad-input', undefined],
  [{ onResult: 5 }, 'bad-option', 'onResult'],
  [{ signal: new AbortController() }, 'bad-option', 'signal'],
  [{ input: [{ v: 1 }, { v: '..' }] }, 'invalid-rows', undefined],
  [{ out: '/dev/null/out' }, 'system', undefined],
])('rejects %j, and sends nothing', async (change, code, option) => {
  const { api, options } = await job();
  const error = await run({ ...options, ...change }).catch((refusal) => refusal);
  expect(error).toBeInstanceOf(RatebatchError);
  expect([error.code, error.option, api.seen], error.message).toEqual([code, option, []]);
});
