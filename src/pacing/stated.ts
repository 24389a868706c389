import { tokenBucket } from '../limits/token-bucket.js';
import type { Rate } from '../text/units.js';
import { SECOND_MS, TIMER_SLACK_MS, type Weight } from './ask.js';
import type { Limit, Limited } from './enforce/limits.js';
import { logSpend, newWindow } from './enforce/window.js';
import type { StatedLimits } from './pacer.js';
import { inFlight, newTraffic, type Traffic } from './traffic.js';

/** The limits that the user has stated for one host, quota key or route. Processes that share it may state different ones. */
export interface StatedState {
  traffic: Traffic;
  limits: Record<string, Limit>;
}

const BEYOND_DOUBT = { basis: 'stated', guard: null } as const;

export function newStated(): StatedState {
  return { traffic: newTraffic(), limits: {} };
}

/** The limits with nothing spent. */
export function limitsStatedBy({ qps, burst, limits, tokenLimits, concurrency }: StatedLimits): Limit[] {
  const windows = (measure: keyof Weight, rates: readonly Rate[]): [string, Limit][] =>
    rates.map(({ count, windowMs }) => {
      const id = `${measure} ${count}/${windowMs}`;
      return [id, newWindow({ ...BEYOND_DOUBT, id, count, windowMs }, measure)];
    });
  const all = [...new Map([...windows('cost', limits), ...windows('tokens', tokenLimits)]).values()];
  if (qps !== undefined) {
    // The slack lets a request go early as well as catch up, so it is halved unless the gaps are shorter than that.
    const slackMs = SECOND_MS / qps < TIMER_SLACK_MS / 2 ? TIMER_SLACK_MS : TIMER_SLACK_MS / 2;
    all.push({ ...BEYOND_DOUBT, kind: 'rate', id: 'qps', perSecond: qps, burst, slackMs, bucket: tokenBucket.start() });
  }
  if (concurrency !== undefined) all.push(statedCap(concurrency));
  return all;
}

export function statedCap(count: number): Limit {
  return { ...BEYOND_DOUBT, kind: 'cap', id: `cap ${count}`, count };
}

/** This process's `stated` limits, with what has been spent under them. */
export function statedIn(state: StatedState, stated: readonly Limit[]): Limited {
  const limits = stated.map((fresh) => {
    const limit = state.limits[fresh.id] ?? structuredClone(fresh);
    state.limits[fresh.id] = limit;
    return limit.kind === 'rate' ? Object.assign(limit, fresh, { bucket: limit.bucket }) : limit;
  });
  return { traffic: state.traffic, limits };
}

/** A refusal within a stated limit means that the server enforces it in smaller slices: 120 a minute as 2 a second. */
export function spreadEvenly({ limits }: Limited, nowMs: number): void {
  for (const limit of limits) if (limit.kind === 'window') limit.spacedMs ??= nowMs;
}

/** Counts a request that an earlier invocation sent. */
export function countEarlier({ limits }: Limited, weight: Weight, atMs: number): void {
  for (const limit of limits) {
    if (limit.kind === 'window') logSpend(limit, weight[limit.measure], atMs);
    if (limit.kind !== 'rate') continue;
    if (limit.bucket.used === 0) limit.bucket.atMs = atMs;
    tokenBucket.spend({ count: limit.perSecond, windowMs: SECOND_MS }, limit.bucket, 1, atMs);
    limit.bucket.used = Math.min(limit.bucket.used, limit.burst);
  }
}

/** For how long a request goes on counting against these limits. */
export function statedSpanMs(limits: readonly Limit[]): number {
  const spanMs = (limit: Limit): number =>
    limit.kind === 'window' ? limit.windowMs : limit.kind === 'rate' ? (limit.burst / limit.perSecond) * SECOND_MS : 0;
  return Math.max(0, ...limits.map(spanMs));
}

/** Whether the state is as good as new. A request is logged when it has arrived, so a second is added. */
export function hasLapsed({ traffic, limits }: StatedState, nowMs: number): boolean {
  return inFlight(traffic) === 0 && traffic.lastSentMs + statedSpanMs(Object.values(limits)) + SECOND_MS <= nowMs;
}
