/** Why requests were held, from the most to the least forceful. These names are stored and reported. */
export const WAIT_SOURCES = [
  /** The server named the wait. */
  'retry-after',
  /** A quota is spent until its reset. */
  'reset',
  /** The host is down, and is being probed. */
  'breaker',
  /** A guess, after a refusal or a failure that named no wait. */
  'backoff',
  /** Outside `--only-between`. */
  'schedule',
  /** `--limit`, `--token-limit`, or a concurrency from the config file. */
  'stated-limit',
  /** `--qps`. */
  'qps',
  /** Spreading an advertised quota over its window. */
  'quota',
  /** Keeping to a rate or a concurrency learned from refusals. */
  'learned',
  /** Waiting for the first reply, which will tell the quota. */
  'first-reply',
  /** Booking a permit in the shared budget. */
  'redis',
  /** `--distribute`: no worker is free. */
  'workers',
  /** A job that was submitted is not yet due to be asked about. */
  'poll',
] as const;

export type WaitSource = (typeof WAIT_SOURCES)[number];

/** A learned limit may allow no burst, and then the time that a late timer loses cannot be made up. */
export function needsExactTimer(source: string | undefined): boolean {
  return source === 'learned';
}
