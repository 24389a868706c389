import type { Limit } from '../../limits/algorithm.js';
import { type BucketState, tokenBucket } from '../../limits/token-bucket.js';
import { SECOND_MS, waitUntil } from '../ask.js';
import type { Enforcer, LimitBase } from './enforcer.js';

/** `perSecond` requests, evenly spaced, of which `burst` may go together after a lull. */
export interface RateLimit extends LimitBase {
  readonly kind: 'rate';
  perSecond: number;
  burst: number;
  /** A request that a timer has made this late does not put the next one off. */
  slackMs: number;
  bucket: BucketState;
}

function bucketOf({ perSecond, burst, slackMs }: RateLimit): Limit {
  return { count: perSecond, windowMs: SECOND_MS, burst: burst + (perSecond * slackMs) / SECOND_MS };
}

export const rateEnforcer: Enforcer<RateLimit> = {
  wait(limit, _traffic, { nowMs }) {
    const waitMs = tokenBucket.waitMs(bucketOf(limit), limit.bucket, 1, nowMs);
    return waitUntil(nowMs + waitMs, limit.basis === 'stated' ? 'qps' : 'learned', nowMs);
  },
  spend: (limit, _traffic, { nowMs }) => tokenBucket.spend(bucketOf(limit), limit.bucket, 1, nowMs),
  figures({ perSecond, basis }) {
    if (basis === 'stated') return { name: 'qps', limit: perSecond, windowMs: SECOND_MS };
    const seconds = perSecond >= 1 ? 1 : 60;
    return { limit: Number((perSecond * seconds).toPrecision(3)), windowMs: seconds * SECOND_MS };
  },
  timeNeededMs(limit, _traffic, { backlog, nowMs }) {
    const free = Math.floor(tokenBucket.remaining(bucketOf(limit), limit.bucket, nowMs));
    return (Math.max(0, backlog.requests - free) / limit.perSecond) * SECOND_MS;
  },
};
