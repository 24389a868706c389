import { spawnSync } from 'node:child_process';
import { expect, it, onTestFinished } from 'vitest';
import type { RunStatus } from '../../src/engine/status.js';
import { RatebatchError } from '../../src/errors.js';
import { startMetrics } from '../../src/output/metrics.js';
import { quota, ScriptedBatch, upTo } from '../report/scripted-batch.js';

async function watch(rowCount: number) {
  const batch = new ScriptedBatch(rowCount);
  const status: { -readonly [Key in keyof RunStatus]: RunStatus[Key] } = {
    ...{ inFlight: 3, concurrency: 16, queued: 40, timeNeededMs: 90_000, stopping: false },
    waiting: { source: 'reset', host: 'api.example' },
    limits: [quota(7)],
    breakers: [{ host: 'down.example', state: 'open' }],
  };
  const options = { host: '127.0.0.1', port: 0, ledger: batch.journal.ledger, status: () => status };
  const metrics = await startMetrics(options);
  onTestFinished(() => metrics.close());
  batch.journal.listen(metrics.listener);
  const scrape = async () => (await (await fetch(metrics.url)).text()).split('\n');
  return { batch, status, options, url: metrics.url, scrape };
}

async function busyRun() {
  const run = await watch(5);
  const { batch } = run;
  batch.spend({ 'first-reply': 1000 });
  batch.ok(1, { cost: 5, tokens: 70, thrift: { cacheMiss: 1, dedupe: 2 } });
  batch.throttle(2);
  batch.ok(2, { retry: { waitedMs: 2000, source: 'retry-after' } });
  batch.fail(3, 404, 'gone', { route: 'GET /a"b\\c\n' });
  batch.journal.append({ type: 'notice', atMs: 0, code: 'redis', message: 'down' });
  batch.spend({ 'retry-after': 2000 });
  return run;
}

it('serves the quota, the traffic, the waits and the state of the run', async () => {
  const { scrape } = await busyRun();
  const labels = '{host="api.example",name="",unit="requests",basis="advertised",window="60s"}';
  const route = '{host="api.example",route="GET /items/:id"}';
  const expected = [
    `quota_limit${labels} 100`,
    `quota_remaining${labels} 7`,
    `quota_reset_seconds${labels} 30`,
    'requests_total{status="200"} 2',
    'retries_total 1',
    `throttles_total${route} 1`,
    `cost_total${route} 7`,
    `tokens_total${route} 70`,
    'wait_seconds_total{source="retry-after"} 2',
    'queue_depth 40',
    'requests_per_second 2',
    'requests_in_flight 3',
    'concurrency 16',
    'breaker_state{host="down.example",state="open"} 1',
    'rows{outcome="pending"} 2',
    'saved_requests_total{feature="dedupe"} 2',
    'cache_hit_ratio 0',
    'cache_lookups_total{result="miss"} 1',
    'notices_total{code="redis"} 1',
    'request_duration_seconds_count 4',
  ].map((line) => `ratebatch_${line}`);
  await scrape();
  expect(await scrape()).toEqual(expect.arrayContaining(expected));
});

it('passes promtool check metrics', async ({ skip }) => {
  const { scrape } = await busyRun();
  const check = spawnSync('promtool', ['check', 'metrics'], { input: (await scrape()).join('\n'), encoding: 'utf8' });
  skip(!!check.error && process.env.RATEBATCH_REQUIRE_TOOLS !== '1', 'needs promtool: apt-get install prometheus');
  expect(check).toMatchObject({ status: 0, stderr: '' });
});

it('shows a breaker as closed once its outage is over', async () => {
  const { scrape, status } = await watch(1);
  await scrape();
  status.breakers = [];
  expect(await scrape()).toContain('ratebatch_breaker_state{host="down.example",state="closed"} 1');
});

it('keeps the series bounded over the whole run, and the totals whole, whatever the URLs', async () => {
  const { batch, status, scrape } = await watch(5000);
  const series = new Set<string>();
  let lines: string[] = [];
  for (const round of upTo(10)) {
    const hosts = upTo(500).map((at) => `h${round}-${at}`);
    for (const [at, host] of hosts.entries()) batch.ok(round * 500 - at, { host, route: `GET /${host}` });
    status.limits = hosts.map((host) => quota(1, { host }));
    status.breakers = hosts.map((host) => ({ host, state: 'open' }));
    lines = await scrape();
    for (const line of lines) if (line.startsWith('ratebatch')) series.add(line.replace(/ \S+$/, ''));
  }
  expect(series.size).toBeLessThan(500);
  expect(lines).toContain('ratebatch_cost_total{host="(others)",route="(others)"} 4980');
  expect(lines).toContain('ratebatch_breakers_open 500');
});

it('answers any other path with 404', async () => {
  const { url } = await watch(1);
  expect((await fetch(new URL('/', url))).status).toBe(404);
});

it('names the flag when the port is in use', async () => {
  const { url, options } = await watch(1);
  const error = await startMetrics({ ...options, port: Number(new URL(url).port) }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(RatebatchError);
  expect(error.message).toMatch(/--metrics .* in use/);
});
