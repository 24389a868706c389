import type { Request } from '../../src/exchange.js';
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
