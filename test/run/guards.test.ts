import { execFile, spawnSync } from 'node:child_process';
import { chmodSync, copyFileSync, cpSync, existsSync, readdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import { startApi } from '../support/api.js';
import { BIN, until, urlList, workspace } from '../support/cli.js';

async function job(answer?: Parameters<typeof startApi>[0]) {
  const api = await startApi(answer);
  const w = workspace();
  w.write('jobs.csv', 'v\n1\n2\n3\n');
  return { api, w, post: ['--url', `${api.origin}/x`, '--json', '{"v":"{{v}}"}'] };
}

describe('a file with the bytes of a half-sent one', () => {
  it.each([
    ['copied', (from, to) => copyFileSync(from, to)],
    ['renamed', (from, to) => renameSync(from, to)],
    [
      'copied beside a folder that has no digest',
      (from, to) => {
        rmSync(from.replace('.csv', '.ratebatch/.input-digest'));
        copyFileSync(from, to);
      },
    ],
  ])('is refused when %s', async (_, duplicate) => {
    const { api, w, post } = await job();
    await w.exits(0, ['run', 'jobs.csv', ...post, '--max-rows', '1']);
    duplicate(w.path('jobs.csv'), w.path('jobs (1).csv'));
    expect((await w.exits(2, ['run', 'jobs (1).csv', ...post])).stderr).toContain('ratebatch resume jobs.ratebatch');
    expect([api.seen.length, existsSync(w.path('jobs (1).ratebatch'))]).toEqual([1, false]);
    await w.exits(0, ['run', 'jobs (1).csv', ...post, '--out', 'second']);
    await w.exits(0, ['run', 'jobs (1).csv', ...post, '--fresh']);
  });

  it('goes ahead if that batch is finished, or only reads', async () => {
    const { api, w, post } = await job();
    for (const name of ['read.csv', 'copy.csv']) copyFileSync(w.path('jobs.csv'), w.path(name));
    await w.exits(0, ['run', 'read.csv', '--url', `${api.origin}/{{v}}`, '--max-rows', '1']);
    await w.exits(0, ['run', 'jobs.csv', ...post]);
    await w.exits(0, ['run', 'copy.csv', ...post]);
    expect(api.seen).toHaveLength(7);
  });
});

it("lets a run's results feed another job in another folder, but not the same writes", async () => {
  const { api, w, post } = await job(({ body }) => ({ body: { id: `new-${JSON.parse(body || '{}').v}` } }));
  await w.exits(0, ['run', 'jobs.csv', ...post, '--pick', 'made=$.id']);
  const results = ['run', 'jobs.ratebatch/results.csv'];
  const publish = ['-X', 'POST', '--url', `${api.origin}/publish/{{made}}`, '--where', '{{_outcome}} == ok'];
  expect((await w.exits(2, [...results, ...publish])).stderr).toContain('--out');
  await w.exits(2, [...results, ...publish, '--out', 'jobs.ratebatch']);
  expect((await w.exits(2, [...results, ...post, '--out', 'again'])).stderr).toContain('could be sent twice');
  await w.exits(2, [...results, ...post, '--id', '{{made}}', '--out', 'again']);
  await w.exits(0, [...results, ...publish, '--out', 'second']);
  await w.exits(0, ['resume', 'second']);
  expect(api.urls().filter((url) => url !== '/x')).toEqual(['/publish/new-1', '/publish/new-2', '/publish/new-3']);
  expect(api.seen).toHaveLength(6);
});

it.each([
  ['jobs.csv', '{{name}}', 'over the input'],
  ['journal', 'jobs.ratebatch/{{name}}', 'into the run folder'],
  ['jobs.csv', 'here/{{name}}', 'over the input'],
])('does not save %s as %s', async (name, save, words) => {
  const api = await startApi();
  const w = workspace();
  w.write('jobs.csv', `url,name\n${api.origin},${name}\n`);
  symlinkSync('.', w.path('here'));
  expect((await w.exits(2, ['run', 'jobs.csv', '--save', save])).stderr).toContain(words);
  expect([api.seen, readdirSync(w.dir).sort()]).toEqual([[], ['here', 'jobs.csv']]);
});

it.each([
  ['as the argument', (url: string) => [url]],
  ['as --url alone', (url: string) => ['--url', url]],
])('runs one URL %s, into the folder that --out names', async (_, naming) => {
  const api = await startApi(({ nth }) => nth === 1 && { status: 404 });
  const w = workspace();
  const args = ['run', ...naming(`${api.origin}/one`)];
  expect((await w.exits(2, args)).stderr).toContain('--out');
  expect((await w.exits(0, [...args, '--dry-run'])).stdout).toContain(`GET ${api.origin}/one`);
  await w.exits(1, [...args, '--out', 'out']);
  await w.exits(0, ['resume', 'out']);
  expect([w.results('out'), api.seen.length]).toMatchObject([[{ outcome: 'ok', input: {} }], 2]);
});

it('takes a file with no rows only with --allow-empty', async () => {
  const { w, post } = await job();
  w.write('jobs.csv', 'v\n');
  expect((await w.exits(2, ['run', 'jobs.csv', ...post])).stderr).toContain('--allow-empty');
  await w.exits(0, ['run', 'jobs.csv', ...post, '--allow-empty']);
  expect(w.read('jobs.ratebatch/results.ndjson')).toBe('');
});

it('reports on a folder, and shows a dry run of it, without writing to it', async () => {
  const { w, post } = await job();
  await w.exits(0, ['run', 'jobs.csv', ...post, '--max-rows', '1']);
  cpSync(w.path('jobs.ratebatch'), w.path('before'), { recursive: true });
  const files = readdirSync(w.path('jobs.ratebatch')).map((name) => w.path(`jobs.ratebatch/${name}`));
  for (const path of [...files, w.path('jobs.ratebatch')]) chmodSync(path, 0o500);
  try {
    expect((await w.exits(0, ['report', 'jobs.csv'])).stdout).toContain('2 pending');
    await w.exits(0, ['resume', 'jobs.csv', '--dry-run']);
  } finally {
    chmodSync(w.path('jobs.ratebatch'), 0o700);
  }
  expect(w.everythingIn('jobs.ratebatch')).toBe(w.everythingIn('before'));
});

it('exits 3, and not 2, when the results cannot be written after rows were sent', async () => {
  const w = workspace();
  const api = await startApi(() => void cpSync(w.path('jobs.csv'), w.path('jobs.ratebatch/results.csv/in-the-way')));
  w.write('jobs.csv', urlList(api.origin, 1));
  expect((await w.exits(3, ['run', 'jobs.csv'])).stderr).toContain('results.csv');
});

describe.runIf(process.platform === 'linux')('the process', () => {
  it('does not exit 0 when its output cannot be written', () => {
    const { status, stderr } = spawnSync('sh', ['-c', '"$0" "$1" --version > /dev/full', process.execPath, BIN]);
    expect([status, String(stderr)]).toEqual([1, expect.stringContaining('cannot write the output: ENOSPC')]);
  });

  it('drains on SIGHUP, and exits 129', async () => {
    const { api, w, post } = await job(() => until(() => run.output.stderr.includes('Stopping')));
    const run = w.start(['run', 'jobs.csv', ...post, '-c', '1']);
    await until(() => api.seen.length === 1);
    run.child.kill('SIGHUP');
    expect([(await run.ended).code, w.outcomes()]).toEqual([129, ['ok', 'pending', 'pending']]);
  });

  it('lowers --concurrency to fit the limit on open files', async () => {
    const api = await startApi(() => sleep(30));
    const w = workspace();
    w.write('jobs.csv', urlList(api.origin, 300));
    const command = 'ulimit -n 120 && exec "$0" "$1" run jobs.csv -X POST -c 300';
    const options = { cwd: w.dir, env: { PATH: process.env.PATH } };
    const { stderr } = await promisify(execFile)('sh', ['-c', command, process.execPath, BIN], options);
    expect(stderr).toContain('--concurrency is lowered to 40');
    expect(w.results().filter(({ outcome, attempts }) => outcome === 'ok' && attempts === 1)).toHaveLength(300);
  });
});
