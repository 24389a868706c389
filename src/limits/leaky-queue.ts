import type { Algorithm, Limit } from './algorithm.js';
import { type BucketState, tokenBucket } from './token-bucket.js';

export interface Queue extends Algorithm<BucketState> {
  /** How long a cost that joins now stands behind those ahead of it. Ask before `spend`. */
  delayMs(limit: Limit, state: Readonly<BucketState>, nowMs: number): number;
}

/**
 * Holds `burst` and lets it out evenly, at `count` a window. It admits exactly what a token bucket does, so `waitMs`
 * is the wait for room. The difference is that what it admits does not go at once, but after `delayMs`.
 */
export const leakyQueue: Queue = { ...tokenBucket, delayMs: tokenBucket.resetMs };
