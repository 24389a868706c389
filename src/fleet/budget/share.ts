import type { Demand, LimitView } from '../../pacing/pacer.js';

/** What one of `count` processes may do when they cannot agree on each request. */
export interface Share {
  /** The least time between its requests. */
  readonly gapMs: number;
  readonly concurrency: number;
}

/** A batch may well be spending a longer quota faster than evenly, because it fits in what is left. */
const LONGEST_EVEN_WINDOW_MS = 60_000;

/**
 * Spaces requests evenly at their part of each rate, and divides the caps. A quota's balance is divided besides, by
 * spending `count` times over for each request.
 */
export function shareOf(
  count: number,
  { lane, cost, tokens }: Demand,
  limits: readonly LimitView[],
  statedConcurrency: number | undefined,
): Share {
  const caps = [statedConcurrency, lane.cap?.concurrency].filter((cap) => cap !== undefined);
  let gapMs = 0;
  for (const { limit, windowMs, remaining, unit } of limits) {
    if (limit === null) continue;
    if (unit === 'concurrent-requests') caps.push(limit);
    const amount = count * (remaining === null ? 1 : unit.includes('token') ? tokens : cost);
    const isEven = remaining === null || amount > limit || (windowMs ?? 0) <= LONGEST_EVEN_WINDOW_MS;
    if (isEven) gapMs = Math.max(gapMs, ((windowMs ?? 0) * amount) / limit);
  }
  return { gapMs, concurrency: Math.max(1, Math.floor(Math.min(...caps) / count)) };
}
