import type { Random } from '../clock.js';
import { type Backoff, backoffMs } from './backoff.js';
import type { AttemptKind } from './classify.js';

export interface Facts {
  readonly kind: AttemptKind;
  readonly status: number | undefined;
  /** Repeating it can do no harm: by its method, or because it is declared idempotent. */
  readonly safe: boolean;
  /** The server's should-retry header says no, or the fault is one that never passes. */
  readonly hopeless: boolean;
  /** The trouble is the host's or the quota's, and is not held against this row. */
  readonly excused: boolean;
  /** It seems to be throttled for its own sake, so the pacer will not hold it back. */
  readonly isOwnThrottle: boolean;
  /** The failures held against it in this invocation, this one included. */
  readonly strikes: number;
  readonly retryAfterMs: number | null;
  readonly previousWaitMs: number;
}

export interface RetryPolicy {
  readonly maxAttempts: number;
  readonly backoff: Backoff;
}

export type Decision =
  /** The reply is the row's answer. */
  | { readonly action: 'answer' }
  /** The row ends `failed`, or `unknown` if it was ever in doubt. */
  | { readonly action: 'give-up' }
  | { readonly action: 'again'; readonly waitMs: number; readonly source: 'retry-after' | 'backoff' };

/** A server that is short of capacity often has some again very soon. */
const SHARE_OF_BASE_FOR_503 = 0.25;

export function decide(facts: Facts, policy: RetryPolicy, random: Random): Decision {
  const { kind, excused, strikes, retryAfterMs } = facts;
  if (kind === 'answered' && !excused) return { action: 'answer' };
  if (kind === 'doubtful' && !facts.safe) return { action: 'give-up' };
  if (!excused && (facts.hopeless || kind === 'out-of-credit' || strikes >= policy.maxAttempts))
    return { action: 'give-up' };
  if (retryAfterMs) return { action: 'again', waitMs: retryAfterMs, source: 'retry-after' };
  // The pacer holds the whole quota back. A row needs a wait of its own only when it alone keeps being refused.
  const isPaced = kind === 'throttled' && !facts.isOwnThrottle && (excused || strikes < 2);
  if (isPaced) return { action: 'again', waitMs: 0, source: 'backoff' };
  const { backoff } = policy;
  const scaled = facts.status === 503 ? { ...backoff, baseMs: backoff.baseMs * SHARE_OF_BASE_FOR_503 } : backoff;
  const waitMs = backoffMs(scaled, Math.max(1, strikes), facts.previousWaitMs, random);
  return { action: 'again', waitMs, source: 'backoff' };
}
