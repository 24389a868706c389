import type { Random } from '../clock.js';

export const JITTERS = ['full', 'equal', 'decorrelated'] as const;

export interface Backoff {
  readonly jitter: (typeof JITTERS)[number];
  readonly baseMs: number;
  readonly capMs: number;
}

/** Full jitter can draw zero, and zero is a tight loop. */
const FLOOR_SHARE_OF_BASE = 0.05;

/**
 * The wait after the `failures`th failure in a row (from 1), when the server names none.
 * The three kinds are those of https://aws.amazon.com/blogs/architecture/exponential-backoff-and-jitter/
 */
export function backoffMs(backoff: Backoff, failures: number, previousMs: number, random: Random): number {
  const { jitter, capMs } = backoff;
  const baseMs = Math.min(backoff.baseMs, capMs);
  const ceilingMs = Math.min(capMs, baseMs * 2 ** (failures - 1));
  const between = (lowMs: number, highMs: number): number => lowMs + random() * (highMs - lowMs);
  if (jitter === 'full') return between(baseMs * FLOOR_SHARE_OF_BASE, ceilingMs);
  if (jitter === 'equal') return between(ceilingMs / 2, ceilingMs);
  return Math.min(capMs, between(baseMs, Math.max(baseMs, previousMs) * 3));
}
