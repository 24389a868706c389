// The folders in fixtures/ were written by the release of their format, and are never made anew. Beside each,
// NAME.sent.ndjson has the requests that its server had seen.
import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ROOT, workspace } from '../support/cli.js';
import { startStoredApi } from './stored-api.js';

/** Makes their writes young enough to repeat, however long ago they were stored. */
const REPEATING = ['--idempotent', '--key-lifetime', '1000000h'];

async function stored(format: number, name: string) {
  const space = workspace();
  cpSync(join(ROOT, `fixtures/run-format-${format}`), space.dir, { recursive: true });
  const { calls, env } = await startStoredApi();
  const folder = `${name}.ratebatch`;
  const sentBefore = () =>
    space
      .read(`${name}.sent.ndjson`)
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
  const resume = async (code: number, flags: string[] = [], target = folder) => {
    await space.exits(code, ['resume', target, ...flags], { env });
    return space.results(folder);
  };
  return { ...space, folder, calls, sentBefore, resume };
}

const outcomes = (results) => results.map(({ outcome }) => outcome).join(' ');

describe.each([1, 2])('a folder of format %i', (format) => {
  test('killed in a row goes on, and repeats that row only under its key', async () => {
    const { resume, calls, sentBefore } = await stored(format, 'killed-in-row');
    const results = await resume(1);
    expect(outcomes(results)).toBe('ok ok ok unknown ok');
    expect(results[1].settled.by).toBe('user');
    expect(results.map(({ idempotencyKey }) => idempotencyKey)).toEqual(
      [...sentBefore(), ...calls()].map(({ key }) => key),
    );
    expect((await resume(0, REPEATING)).map(({ picks }) => picks.id)).toEqual(['r-A1', null, 'r-A3', 'r-A4', 'r-A5']);
    expect(calls()).toEqual([{ call: 'POST /refunds {"order":"A5"}', key: expect.any(String) }, sentBefore().at(-1)]);
  });

  test('killed in a PUT repeats it unasked', async () => {
    const { resume, calls } = await stored(format, 'killed-in-put');
    await resume(0);
    expect(calls().map(({ call }) => call)).toEqual(['PUT /refunds {"order":"A2"}', 'PUT /refunds {"order":"A3"}']);
  });

  test('killed in a pack repeats it whole, under its key', async () => {
    const { resume, calls, sentBefore } = await stored(format, 'killed-in-pack');
    expect(outcomes(await resume(1))).toBe('ok ok unknown unknown ok');
    expect((await resume(0, REPEATING)).map(({ picks }) => picks.id)).toEqual(['r-A1', 'r-A2', 'r-A3', 'r-A4', 'r-A5']);
    expect(calls().slice(1)).toEqual([sentBefore().at(-1)]);
  });

  test('killed in a list goes on from its page', async () => {
    const { resume, calls } = await stored(format, 'killed-in-list');
    expect((await resume(0))[0].body.flat()).toEqual(['item 1', 'item 2', 'item 3', 'item 4']);
    expect(calls().map(({ call }) => call)).toEqual(['GET /list?page=3', 'GET /list?page=4']);
  });
});

test('a folder of format 2 killed in a step goes on from that step, under its key', async () => {
  const { resume, calls, sentBefore } = await stored(2, 'killed-in-step');
  expect(outcomes(await resume(1, [], 'killed-in-step.job.yaml'))).toBe('ok unknown ok');
  await resume(0, REPEATING, 'killed-in-step.job.yaml');
  expect(calls().map(({ call }) => call.split(' ')[1])).toEqual([
    '/refunds',
    '/refunds/r-A3/notes',
    '/refunds/r-A2/notes',
  ]);
  expect(calls().at(-1)).toEqual(sentBefore().at(-1));
});

test('a folder of format 2 killed in a poll polls on, and submits nothing again', async () => {
  const { resume, calls } = await stored(2, 'killed-in-poll');
  expect((await resume(0)).map(({ picks }) => picks.id)).toEqual(['done /jobs/A1', 'done /jobs/A2']);
  expect(calls().map(({ call }) => call)).toEqual(['GET /jobs/A1', 'POST /exports {"order":"A2"}', 'GET /jobs/A2']);
});

test.each([
  ['refunds', 'ok ok failed ok unknown invalid skipped pending'],
  ['lists', 'ok'],
])('the finished %s folder of format 1 opens whole', async (name, wanted) => {
  const { resume, results, read, path, folder } = await stored(1, name);
  // An invalid row is checked anew by each invocation, and its message now shows the cell.
  const reworded = (text: string, quote: string) =>
    text.replace(' is not a plain', ` holds ${quote}many${quote}, which$&`);
  const before = JSON.parse(reworded(JSON.stringify(results(folder)), '\\"'));
  const csv = reworded(read(`${folder}/results.csv`), '""');
  const { rows, requests } = JSON.parse(read(`${folder}/report.json`));
  rmSync(path(`${folder}/results.ndjson`));

  // With --idempotent, the unknown row would be marked if its key no longer came out the same.
  const after = await resume(0, ['--max-rows', '0', '--idempotent']);
  expect(outcomes(after)).toBe(wanted);
  expect(after).toMatchObject(before);
  // A settled row brings a last column.
  const now = read(`${folder}/results.csv`);
  expect(now.includes(',_settled') ? now.replace(/,(_settled|user|)(?=\r?\n)/g, '') : now).toBe(csv);
  expect(JSON.parse(read(`${folder}/report.json`))).toMatchObject({ rows, requests });
});

test('the refunds folder of format 1 sends its failed and pending rows, and no other', async () => {
  const { resume, calls } = await stored(1, 'refunds');
  expect(outcomes(await resume(1, ['--qps', '1000']))).toBe('ok ok ok ok unknown invalid skipped ok');
  expect(calls().map(({ call }) => call)).toEqual(['POST /refunds/A3 {"amount":7}', 'POST /refunds/A8 {"amount":9}']);
});
