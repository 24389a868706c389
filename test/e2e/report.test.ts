import { existsSync, rmSync } from 'node:fs';
import { expect, it } from 'vitest';
import { type Scripted, type Seen, startApi } from '../support/api.js';
import { until, workspace } from '../support/cli.js';

type Workspace = ReturnType<typeof workspace>;

const writeRows = (w: Workspace, origin: string, ids: number[], method = 'GET') =>
  w.write('jobs.csv', `method,url\n${ids.map((id) => `${method},${origin}/items/${id}\n`).join('')}`);
const upTo = (count: number) => Array.from({ length: count }, (_, at) => at + 1);
const reportOn = async (w: Workspace, target = 'jobs.csv') =>
  JSON.parse((await w.exits(0, ['report', target, '--format', 'json'])).stdout);

it("gives the server's own counts, over two invocations", async () => {
  const served: (number | 'none')[] = [];
  const replyTo = ({ url, nth }: Seen): Scripted => {
    const id = Number(url.split('/')[2]);
    if (id % 50 === 0) return { status: 422, body: { error: { message: `item ${id} has no price` } } };
    if (nth > 1) return {};
    if (id === 11) return { status: 429, headers: { 'retry-after': 1 } };
    if (id === 12) return { status: 302, headers: { location: '/items/1001' } };
    return id % 20 === 0 ? { status: 502 } : id === 13 && 'drop';
  };
  const api = await startApi((seen) => {
    const reply = replyTo(seen);
    served.push(reply === 'drop' ? 'none' : (typeof reply === 'object' && reply.status) || 200);
    return reply;
  });
  const w = workspace();
  writeRows(w, api.origin, upTo(100));
  await w.exits(1, ['run', 'jobs.csv', '--backoff-base', '1ms']);
  await w.exits(1, ['resume', 'jobs.csv']);

  const report = JSON.parse(w.read('jobs.ratebatch/report.json'));
  const byStatus = {};
  for (const status of served) byStatus[status] = (byStatus[status] ?? 0) + 1;
  const counts = { sent: served.length, throttled: byStatus[429], errors: byStatus[422] + byStatus[502] + 1 };
  const repeats = api.seen.filter(({ nth }) => nth > 1);
  expect(report.requests).toMatchObject({ ...counts, retried: repeats.length, byStatus });
  expect(report.hosts).toMatchObject([{ host: api.origin, ...counts }]);
  expect(report.routes).toMatchObject([{ route: 'GET /items/:id', ...counts }]);
  expect(report.rows).toMatchObject({ total: 100, ok: 98, failed: 2 });
  expect(report.causes).toMatchObject([
    { rows: 2, exampleRows: [50, 100], message: expect.stringContaining('has no price') },
  ]);
  expect(report.retriedRows.listed.map(({ row }) => row)).toEqual([11, 13, 20, 40, 50, 60, 80, 100]);
  expect(report.retriedRows.listed[0].history).toMatchObject([
    { status: 429 },
    { status: 200, waitSource: 'retry-after' },
  ]);
  expect(report.timeline.steps.reduce((sum, step) => sum + step.ok + step.throttled + step.errors, 0)).toBe(
    served.length,
  );
  expect(await reportOn(w)).toEqual(report);
});

it("gives the rehearsal API's own counts", async () => {
  const w = workspace();
  const server = w.start(['serve', '--port', '0', '--limit', '20/s', '--dialect', 'none']);
  await until(() => server.output.stdout.includes('\n'));
  const [origin] = server.output.stdout.split('\n');
  writeRows(w, origin, upTo(60), 'POST');
  await w.exits(0, ['run', 'jobs.csv']);
  const { accepted, refused } = await (await fetch(`${origin}/_stats`)).json();
  expect((await reportOn(w)).requests).toMatchObject({
    sent: accepted + refused,
    throttled: refused,
    retried: refused,
  });
  expect(accepted).toBe(60);
});

it('reports on a live run, and on the same run once it is killed and its input gone', async () => {
  const api = await startApi(({ url }) => url === '/items/3' && 'manual');
  const w = workspace();
  writeRows(w, api.origin, upTo(5), 'POST');
  const run = w.start(['run', 'jobs.csv', '-c', '1']);
  await until(() => api.seen.length === 3);
  expect(await reportOn(w)).toMatchObject({ state: 'live', rows: { total: 5, ok: 2, unknown: 0, pending: 3 } });
  expect((await w.exits(0, ['report', 'jobs.csv'])).stdout).toMatch(/^jobs\.csv: Still running\. 2 of 5 rows ok/);

  run.child.kill('SIGKILL');
  await run.ended;
  rmSync(w.path('jobs.csv'));
  const folder = w.everythingIn('jobs.ratebatch');
  expect(await reportOn(w, 'jobs.ratebatch')).toMatchObject({
    state: 'killed',
    rows: { ok: 2, unknown: 1, pending: 2 },
  });
  expect((await w.exits(0, ['report', 'jobs.ratebatch'])).stdout).toContain(
    'ratebatch settle jobs.ratebatch --done ROWS',
  );
  expect((await w.exits(0, ['report', 'jobs.ratebatch', '--format', 'html'])).stdout).toContain(
    '<h1>Killed before it finished.',
  );
  expect([api.seen.length, w.everythingIn('jobs.ratebatch')]).toEqual([3, folder]);
});

it("counts only a shard's own rows", async () => {
  const api = await startApi();
  const w = workspace();
  writeRows(w, api.origin, upTo(40));
  await w.exits(0, ['run', 'jobs.csv', '--shard', '1/2', '--out', 'part']);
  expect((await reportOn(w, 'part')).rows).toMatchObject({ total: api.seen.length, ok: api.seen.length, pending: 0 });
});

it('shows the saved requests in the metrics of a live run, and in its report', async () => {
  let release = () => {};
  const api = await startApi(({ url }) =>
    url === '/items/9' ? new Promise((resolve) => (release = () => resolve({}))) : {},
  );
  const w = workspace();
  const args = ['run', 'jobs.csv', '--fresh', '--dedupe', '--cache', 'cache', '--cache-ttl', '1h', '-c', '1'];
  writeRows(w, api.origin, [1, 2, 3]);
  await w.exits(0, args);
  writeRows(w, api.origin, [1, 2, 3, 4, 4, 4, 9]);
  const run = w.start([...args, '--metrics', '0']);
  await until(() => api.seen.length === 5 && run.output.stderr.includes('/metrics'));
  const [url = ''] = /http:\S+\/metrics/.exec(run.output.stderr) ?? [];
  expect((await (await fetch(url)).text()).split('\n')).toEqual(
    expect.arrayContaining([
      'ratebatch_saved_requests_total{feature="cache"} 3',
      'ratebatch_saved_requests_total{feature="dedupe"} 2',
      'ratebatch_cache_hit_ratio 0.75',
      'ratebatch_requests_total{status="200"} 1',
      'ratebatch_requests_in_flight 1',
    ]),
  );
  release();
  expect((await run.ended).code).toBe(0);
  const { stdout } = await w.exits(0, ['report', 'jobs.csv']);
  expect(stdout).toMatch(/Requests saved +5 +3 by --cache, 2 by --dedupe, cache hit rate 60%/);
});

it('refuses a file that was never run, and makes no folder', async () => {
  const w = workspace();
  w.write('jobs.csv', 'url\n');
  expect((await w.exits(2, ['report', 'jobs.csv'])).stderr).toContain('ratebatch run');
  expect(existsSync(w.path('jobs.ratebatch'))).toBe(false);
});
