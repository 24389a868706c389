import type { Demand, LimitView } from '../../pacing/pacer.js';

/** What one of `count` processes may do when they cannot agree on each request. */
export interface Share {
  /** The least time between its requests. */
  readonly gapMs: number;
  readonly concurrency: number;
}

/**
 * Quotas with a balance are divided by spending `count` times over for each request. This divides the rest: rates and
 * caps, which count requests whatever they weigh, and quotas too small to hold a request for each process.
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
    if (remaining === null || amount > limit) gapMs = Math.max(gapMs, ((windowMs ?? 0) * amount) / limit);
  }
  return { gapMs, concurrency: Math.max(1, Math.floor(Math.min(...caps) / count)) };
}
