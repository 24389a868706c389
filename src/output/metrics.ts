import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { RunStatus } from '../engine/status.js';
import { codeOf, messageOf, RatebatchError } from '../errors.js';
import type { Listener } from '../journal/journal.js';
import type { Ledger } from '../journal/ledger.js';
import type { LimitView } from '../pacing/pacer.js';
import type { Counts } from '../report/report.js';
import { countSteps, findSettled } from '../report/steps.js';
import { Traffic } from '../report/traffic.js';
import { WAIT_SOURCES } from '../waits.js';

const MAX_HOSTS = 20;
const MAX_ROUTES = 100;
const MAX_QUOTAS = 50;
const RATE_WINDOW_MS = 10_000;
const LATENCY_BUCKETS_S = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];

export interface MetricsOptions {
  readonly host: string;
  readonly port: number;
  readonly ledger: Ledger;
  readonly status: () => RunStatus;
}

export interface Metrics {
  readonly url: string;
  /** The counters hold what this hears, so attach it after the replay to count one invocation. */
  readonly listener: Listener;
  close(): Promise<void>;
}

type Labels = Readonly<Record<string, string>>;
type Series = readonly (readonly [Labels, number])[];

/** Serves Prometheus metrics. Between scrapes it only keeps totals. */
export async function startMetrics({ host, port, ledger, status }: MetricsOptions): Promise<Metrics> {
  const traffic = new Traffic({ hosts: MAX_HOSTS, routes: MAX_ROUTES });
  const latency = new Histogram({
    name: 'ratebatch_request_duration_seconds',
    help: 'Time from sending a request to its whole reply.',
    buckets: LATENCY_BUCKETS_S,
    registers: [],
  });
  const rate = new RequestRate();
  const quotaLabels = new FirstFew(MAX_QUOTAS);
  const breakerHosts = new FirstFew(MAX_HOSTS);

  const scrape = (): Registry => {
    const registry = new Registry();
    const now = status();
    registry.registerMetric(latency);
    addTotals(registry, traffic);
    addState(registry, now, breakerHosts);
    addQuotas(registry, now.limits, quotaLabels);
    add(registry, Gauge, 'rows', 'Rows of the file, by outcome.', by('outcome', ledger.counts()));
    const steps = countSteps(ledger).flatMap(({ name: step, passedOver, ...counts }) =>
      Object.entries({ ...counts, 'passed-over': passedOver }).map(
        ([outcome, count]) => [{ step, outcome }, count] as const,
      ),
    );
    const { byUser, byVerify } = findSettled(ledger);
    add(registry, Gauge, 'step_rows', 'Rows that have come to a step, by its outcome.', steps);
    add(
      registry,
      Gauge,
      'settled_rows',
      'Rows whose doubt was ended, by whom.',
      by('by', { user: byUser, verify: byVerify }),
    );
    add(registry, Gauge, 'requests_per_second', 'Requests sent a second, over the last ten.', rate.perSecond);
    return registry;
  };

  const server = createServer((request, response) => answer(request, response, scrape));
  try {
    await once(server.listen(port, host), 'listening');
  } catch (error) {
    const cause = codeOf(error) === 'EADDRINUSE' ? 'the port is in use' : messageOf(error);
    throw new RatebatchError(`--metrics cannot listen on ${host}:${port}: ${cause}. Give it another, as [HOST:]PORT.`);
  }
  server.unref();
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}/metrics`,
    listener(record) {
      traffic.take(record, ledger);
      if (record.type === 'sample') rate.mark(record.atMs, traffic.requests().sent);
      else if (record.type === 'attempt' && record.status !== undefined) latency.observe(record.durationMs / 1000);
    },
    async close() {
      server.close();
      server.closeAllConnections();
      await once(server, 'close');
    },
  };
}

async function answer(request: IncomingMessage, response: ServerResponse, scrape: () => Registry): Promise<void> {
  if (request.url?.split('?')[0] !== '/metrics') {
    response.writeHead(404, { 'content-type': 'text/plain' }).end('The metrics are at /metrics.\n');
    return;
  }
  // A scrape that goes wrong must not end the run.
  try {
    const registry = scrape();
    const body = await registry.metrics();
    response.writeHead(200, { 'content-type': registry.contentType }).end(body);
  } catch (error) {
    response.writeHead(500, { 'content-type': 'text/plain' }).end(`${messageOf(error)}\n`);
  }
}

function addTotals(registry: Registry, traffic: Traffic): void {
  const count = (name: string, help: string, series: Series | number): void =>
    add(registry, Counter, `${name}_total`, help, series);
  const { byStatus, retried, unsent } = traffic.requests();
  const { cache, revalidated, dedupe, batch, cacheLookups, cacheHitRate } = traffic.savings();
  const routes = traffic.routes();
  const byRoute = (field: keyof Counts): Series =>
    routes.map((one) => [{ host: one.host, route: one.route }, one[field]]);
  const waits: Series = WAIT_SOURCES.map((source) => [{ source }, (traffic.heldMs[source] ?? 0) / 1000]);
  const lookups = { fresh: cache, revalidated, miss: cacheLookups - cache - revalidated };
  const notices: Series = [...traffic.notices].map(([code, notice]) => [{ code }, notice.count]);
  count('requests', 'Requests that reached a server, by the status of the reply.', by('status', byStatus));
  count('retries', 'Requests that repeated an earlier attempt.', retried);
  count('unsent_attempts', 'Attempts that never reached a server.', unsent);
  count('route_requests', 'Requests that reached a server, by route.', byRoute('sent'));
  count('throttles', 'Requests refused by a rate limit.', byRoute('throttled'));
  count('cost', 'The cost of the requests sent.', byRoute('cost'));
  count('tokens', 'The tokens of the requests sent.', byRoute('tokens'));
  count('wait_seconds', 'Time for which requests were held back, by the source of the wait.', waits);
  count(
    'saved_requests',
    'Requests that did not have to be sent, by the feature that saved them.',
    by('feature', { cache, dedupe, batch }),
  );
  count('cache_lookups', 'Lookups in the cache, by result.', by('result', lookups));
  count('notices', 'Notices, such as of Redis being out of reach, by code.', notices);
  add(registry, Gauge, 'cache_hit_ratio', 'Fresh and revalidated entries, as a share of lookups.', cacheHitRate ?? []);
}

function addState(registry: Registry, now: RunStatus, breakerHosts: FirstFew): void {
  const gauge = (name: string, help: string, series: Series | number): void => add(registry, Gauge, name, help, series);
  const states = new Map(now.breakers.map(({ host, state }) => [host, state]));
  for (const host of states.keys()) breakerHosts.admits(host);
  const breakers: Series = [...breakerHosts.names].flatMap((host) =>
    ['closed', 'open', 'half-open'].map(
      (state) => [{ host, state }, Number(state === (states.get(host) ?? 'closed'))] as const,
    ),
  );
  const waiting: Series = WAIT_SOURCES.map((source) => [{ source }, Number(source === now.waiting?.source)]);
  gauge('queue_depth', 'Requests still to send, retries included.', now.queued);
  gauge('requests_in_flight', 'Requests in flight.', now.inFlight);
  gauge('concurrency', 'The most requests that may be in flight.', now.concurrency);
  gauge('time_needed_seconds', 'The least time that the limits allow for the queue.', now.timeNeededMs / 1000);
  gauge('waiting', '1 for the source of the wait that now holds requests back.', waiting);
  gauge('breakers_open', 'Hosts whose breaker is open or half-open.', now.breakers.length);
  gauge('breaker_state', '1 for the state of the breaker of each host that has had an outage.', breakers);
}

function addQuotas(registry: Registry, limits: readonly LimitView[], known: FirstFew): void {
  const quotas = new Map<string, { labels: Labels; view: LimitView }>();
  const scarcestFirst = limits.toSorted((one, other) => (one.remaining ?? 0) - (other.remaining ?? 0));
  for (const view of scarcestFirst) {
    const { host, name, unit, basis, windowMs } = view;
    // The window of a learned limit drifts, and would make a new series each time.
    const window = windowMs === null || basis === 'learned' ? '' : `${Math.round(windowMs / 1000)}s`;
    const labels = { host, name, unit, basis, window };
    const key = JSON.stringify(labels);
    if (!quotas.has(key) && known.admits(key)) quotas.set(key, { labels, view });
  }
  const gauge = (name: string, help: string, field: 'limit' | 'remaining' | 'resetMs' | 'windowMs', per = 1): void => {
    const series = [...quotas.values()].flatMap(({ labels, view: { [field]: value } }) =>
      value === null ? [] : [[labels, value / per] as const],
    );
    add(registry, Gauge, `quota_${name}`, help, series);
  };
  gauge('limit', 'The size of a quota.', 'limit');
  gauge('window_seconds', 'The window of a quota.', 'windowMs', 1000);
  gauge('remaining', 'What is left of a quota.', 'remaining');
  gauge('reset_seconds', 'Time until a quota resets.', 'resetMs', 1000);
}

function add(
  registry: Registry,
  Kind: typeof Counter | typeof Gauge,
  name: string,
  help: string,
  values: Series | number,
): void {
  const series: Series = typeof values === 'number' ? [[{}, values]] : values;
  const [first] = series;
  if (!first) return;
  const metric = new Kind({
    name: `ratebatch_${name}`,
    help,
    labelNames: Object.keys(first[0]),
    registers: [registry],
  });
  for (const [labels, value] of series) metric.inc(labels, value);
}

function by(label: string, values: Readonly<Record<string, number>>): Series {
  return Object.entries(values).map(([name, value]) => [{ [label]: name }, value]);
}

/** Bounds the label sets over the whole run, and not only in each scrape. */
class FirstFew {
  readonly names = new Set<string>();

  constructor(readonly room: number) {}

  admits(name: string): boolean {
    if (this.names.size < this.room) this.names.add(name);
    return this.names.has(name);
  }
}

class RequestRate {
  perSecond = 0;
  readonly #marks: { atMs: number; sent: number }[] = [];

  mark(atMs: number, sent: number): void {
    while ((this.#marks[1]?.atMs ?? atMs) <= atMs - RATE_WINDOW_MS) this.#marks.shift();
    const [first] = this.#marks;
    if (first && atMs > first.atMs) this.perSecond = ((sent - first.sent) * 1000) / (atMs - first.atMs);
    this.#marks.push({ atMs, sent });
  }
}
