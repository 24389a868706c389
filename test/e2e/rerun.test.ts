import { existsSync, readdirSync } from 'node:fs';
import { expect, it } from 'vitest';
import { startApi } from '../support/api.js';
import { urlList, workspace } from '../support/cli.js';

const NIGHTLY = ['run', 'jobs.csv', '-X', 'POST', '--rerun'];

async function nightlyJob(answer?: Parameters<typeof startApi>[0]) {
  const api = await startApi(answer);
  const w = workspace();
  w.write('jobs.csv', urlList(api.origin, 3));
  return { api, w, setAside: () => readdirSync(w.dir).filter((name) => name.startsWith('jobs.ratebatch.')) };
}

it('finishes a night that was cut short, and starts anew after a whole one', async () => {
  const { api, w, setAside } = await nightlyJob();
  await w.exits(0, [...NIGHTLY, '--max-rows', '1']);
  await w.exits(0, NIGHTLY);
  expect([api.seen.length, setAside()]).toEqual([3, []]);
  await w.exits(0, NIGHTLY);
  expect([api.seen.length, setAside().length]).toEqual([6, 1]);
  expect(new Set(api.seen.map(({ headers }) => headers['idempotency-key'])).size).toBe(6);
});

it('never starts anew for resume or a dry run, even if the job file says so', async () => {
  const { api, w, setAside } = await nightlyJob();
  w.write('job.yaml', 'input: jobs.csv\nmethod: POST\nrerun: true\nkeep: 0');
  await w.exits(0, ['run', 'job.yaml']);
  await w.exits(0, ['resume', 'job.yaml']);
  await w.exits(0, ['run', 'job.yaml', '--dry-run']);
  expect([api.seen.length, setAside(), w.outcomes()]).toEqual([3, [], ['ok', 'ok', 'ok']]);
});

it('exits 1 each night while a row is unknown, until it is settled', async () => {
  const { api, w } = await nightlyJob(({ url, nth }) => url === '/items/2' && nth === 1 && 'drop');
  await w.exits(1, NIGHTLY);
  const { stderr } = await w.exits(1, [...NIGHTLY, '--quiet']);
  expect(stderr).toMatch(/^[^\n]*settle[^\n]*--verify-url[^\n]*\n$/);
  expect(api.seen).toHaveLength(3);
  await w.exits(0, ['settle', 'jobs.csv', '--done', '2']);
  await w.exits(0, NIGHTLY);
  expect(api.seen).toHaveLength(6);
});

it('keeps the last of the folders that it set aside, and never one of --fresh', async () => {
  const { w, setAside } = await nightlyJob();
  const night = (number: number, ...flags: string[]) =>
    w.exits(0, ['run', 'jobs.csv', '--id', `${number}-{{url}}`, ...flags]);
  await night(1);
  await night(2, '--fresh');
  for (const number of [3, 4, 5, 6]) await night(number, '--rerun', '--keep', '2');
  expect(
    setAside()
      .map((folder) => w.results(folder)[0].id[0])
      .sort(),
  ).toEqual(['1', '4', '5']);
});

it('sets nothing aside for a night whose file is refused', async () => {
  const { api, w, setAside } = await nightlyJob();
  await w.exits(0, NIGHTLY);
  w.write('jobs.csv', 'v\nNULL\n');
  await w.exits(2, [...NIGHTLY, '--keep', '0', '--url', api.origin, '--json', '{"v":"{{v}}"}']);
  expect([setAside(), existsSync(w.path('jobs.ratebatch/results.csv'))]).toEqual([[], true]);
});

it('names --rerun when --fresh abandons an unfinished batch', async () => {
  const { w } = await nightlyJob();
  await w.exits(0, ['run', 'jobs.csv', '-X', 'POST', '--max-rows', '2']);
  expect((await w.exits(0, ['run', 'jobs.csv', '-X', 'POST', '--fresh'])).stderr).toMatch(/held 2 changes.*--rerun/);
  expect((await w.exits(0, ['run', 'jobs.csv', '-X', 'POST', '--fresh'])).stderr).not.toContain('--rerun');
});

it('stops at --max-time, says so in one line under --quiet, and does not save it', async () => {
  const { api, w } = await nightlyJob();
  const { stderr } = await w.exits(3, ['run', 'jobs.csv', '--qps', '0.1', '--max-time', '300ms', '-q']);
  expect(stderr).toMatch(/^Stopped by --max-time[^\n]*\n$/);
  expect((await w.exits(0, ['resume', 'jobs.csv', '--qps', '1000', '--no-quiet'])).stderr).toContain('3 rows');
  expect(api.seen).toHaveLength(3);
});
