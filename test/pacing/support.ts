import type { Request } from '../../src/exchange.js';
import { createPacer } from '../../src/pacing/create-pacer.js';
import type { PacingOptions, StatedLimits } from '../../src/pacing/pacer.js';
import { readSignals } from '../../src/signals/read-signals.js';
import { seeded } from '../support/random.js';
import type { SimulatedReply } from '../support/simulated-run.js';
import type { VirtualClock } from '../support/virtual-clock.js';

const LATENCY_MS = 20;

export interface Visit {
  atMs: number;
  origin: string;
  path: string;
  status: number;
}

type Answer = (request: Request, nowMs: number) => Exclude<SimulatedReply, string> | undefined;

/** A server that answers in 20 ms, and keeps its visits. */
export function recording(answer: Answer = () => ({})) {
  const visits: Visit[] = [];
  const server = async (request: Request, clock: VirtualClock) => {
    await clock.sleep(LATENCY_MS / 2);
    const reply = answer(request, clock.nowMs()) ?? {};
    visits.push({ atMs: clock.nowMs(), origin: request.origin, path: request.path, status: reply.status ?? 200 });
    await clock.sleep(LATENCY_MS / 2);
    return reply;
  };
  return { server, visits, refusals: () => visits.filter(({ status }) => status >= 400).length };
}

/** Fixed windows from time 0, one for each name that `quotaOf` gives. */
export function windows(
  quotaOf: (request: Request) => { name?: string; limit: number; windowMs: number; headers?: object },
): Answer {
  const counts = new Map<string, number>();
  return (request, nowMs) => {
    const { name, limit, windowMs, headers } = quotaOf(request);
    const key = `${name} ${Math.floor(nowMs / windowMs)}`;
    const used = (counts.get(key) ?? 0) + 1;
    counts.set(key, used);
    return {
      status: used > limit ? 429 : 200,
      headers: {
        'ratelimit-limit': limit,
        'ratelimit-remaining': Math.max(0, limit - used),
        'ratelimit-reset': Math.ceil((windowMs - (nowMs % windowMs)) / 1000),
        ...headers,
      },
    };
  };
}

/** The most that any stretch of `spanMs` held. */
export function peak(visits: Visit[], spanMs: number, weigh: (visit: Visit) => number = () => 1) {
  const within = (fromMs: number) => visits.filter(({ atMs }) => atMs >= fromMs && atMs < fromMs + spanMs);
  return Math.max(...visits.map(({ atMs }) => within(atMs).reduce((sum, visit) => sum + weigh(visit), 0)));
}

export const lastMs = (visits: Visit[], part = '') =>
  visits.findLast(({ origin, path }) => (origin + path).includes(part))?.atMs;

/** One lane's pacer, asked directly, with more work waiting than any quota holds. */
export function pacerAlone(options: Partial<PacingOptions> = {}, stated: Partial<StatedLimits> = {}) {
  const notices: string[] = [];
  let nowMs = 0;
  const clock = { nowMs: () => nowMs, wallMs: () => Date.UTC(2027, 0, 1) + nowMs, after: () => () => {} };
  const pacer = createPacer(
    {
      statedFor: () => ({ qps: undefined, burst: 1, limits: [], tokenLimits: [], concurrency: undefined, ...stated }),
      concurrency: 1,
      pace: 'burst',
      reserve: undefined,
      onlyBetween: undefined,
      backoff: { jitter: 'full', baseMs: 1000, capMs: 30_000 },
      pauses: [],
      onPause() {},
      onNotice: (message) => notices.push(message),
      ...options,
    },
    clock,
    seeded(1),
  );
  const backlog = { requests: 1e6, cost: 1e6, tokens: 1e6 };
  const place = { origin: 'https://api.test', host: 'api.test', scope: 'a', keyed: false, route: 'GET /', model: '' };
  const demand = { lane: { ...place, cap: undefined, backlog, scopeBacklog: backlog }, cost: 1, tokens: 0 };

  /** Sends one request after another, each as soon as it may go. Returns when each left, and its status. */
  function send(count: number, answer: (nth: number, nowMs: number) => Exclude<SimulatedReply, string> = () => ({})) {
    return Array.from({ length: count }, (_, nth) => {
      for (let hold = pacer.hold(demand, nowMs); hold; hold = pacer.hold(demand, nowMs)) nowMs = hold.untilMs;
      const [atMs, permit] = [nowMs, pacer.take(demand, nowMs)];
      const { status = 200, headers = {} } = answer(nth, nowMs + LATENCY_MS / 2);
      nowMs += LATENCY_MS;
      const texts = Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, String(value)]));
      const reply = { status, headers: texts, body: Buffer.alloc(0), truncated: false };
      permit.settle({ status, signals: readSignals(reply, clock.wallMs()) }, nowMs);
      return { atMs, status };
    });
  }
  return { send, notices, limits: () => pacer.limits(nowMs) };
}
