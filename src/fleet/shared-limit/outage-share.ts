import { later, type Wait } from '../../pacing/ask.js';
import type { Demand, LimitView } from '../../pacing/pacer.js';
import type { WaitSource } from '../../waits.js';

/** One of `count` processes that cannot agree on each request, and how it stands. */
export interface OutageShare {
  readonly count: number;
  readonly limits: readonly LimitView[];
  readonly statedConcurrency: number | undefined;
  readonly inFlight: number;
  readonly lastSentMs: number;
}

/** A batch may well be spending a longer quota faster than evenly, because it fits in what is left. */
const LONGEST_EVEN_WINDOW_MS = 60_000;
const SOURCES: Record<LimitView['basis'], WaitSource> = {
  advertised: 'quota',
  learned: 'learned',
  stated: 'stated-limit',
};

/**
 * Spaces requests evenly at their part of each rate, and divides the caps. A quota's balance is divided besides, by
 * spending `count` times over for each request.
 */
export function holdShare(share: OutageShare, { lane, cost, tokens }: Demand, nowMs: number): Wait | undefined {
  const { count, limits, statedConcurrency, inFlight, lastSentMs } = share;
  const isFull = (cap: number | undefined): boolean =>
    cap !== undefined && inFlight >= Math.max(1, Math.floor(cap / count));
  if (isFull(statedConcurrency) || isFull(lane.cap?.concurrency)) {
    return { untilMs: Number.POSITIVE_INFINITY, source: 'stated-limit' };
  }
  let wait: Wait | undefined;
  for (const { limit, windowMs, remaining, unit, basis, name } of limits) {
    if (limit === null) continue;
    const source = basis === 'stated' && name === 'qps' ? 'qps' : SOURCES[basis];
    if (unit === 'concurrent-requests' && isFull(limit)) return { untilMs: Number.POSITIVE_INFINITY, source };
    const amount = count * (remaining === null ? 1 : unit.includes('token') ? tokens : cost);
    const isEven = remaining === null || amount > limit || (windowMs ?? 0) <= LONGEST_EVEN_WINDOW_MS;
    const untilMs = lastSentMs + ((windowMs ?? 0) * amount) / limit;
    if (isEven && untilMs > nowMs) wait = later(wait, { untilMs, source });
  }
  return wait;
}
