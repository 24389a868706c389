import type { Random } from '../clock.js';
import { type Backoff, backoffMs } from './backoff.js';
import type { AttemptKind } from './effect.js';

/**
 * Whose fault a failed attempt was. The `host`'s, or its quota's, is not held against the row. It is the `row`'s when
 * that is refused again while others get through.
 */
export type Blame = 'host' | 'row' | 'unclear';

export interface Facts {
  readonly kind: AttemptKind;
  readonly status: number | undefined;
  /** Repeating it can do no harm: by its effect, or because the API honours its key. */
  readonly mayRepeat: boolean;
  /** The server's should-retry header says no, or the fault is one that never passes. */
  readonly hopeless: boolean;
  readonly blame: Blame;
  /** The failures held against it in this invocation, this one included. */
  readonly failures: number;
  /** It goes on past `maxAttempts`, since a block may be about to end. */
  readonly isPatient?: boolean;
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
  const { kind, blame, failures, retryAfterMs } = facts;
  if (kind === 'answered') return { action: 'answer' };
  if (kind === 'doubtful' && !facts.mayRepeat) return { action: 'give-up' };
  const isOutOfAttempts = failures >= policy.maxAttempts && !facts.isPatient;
  if (blame !== 'host' && (facts.hopeless || kind === 'out-of-credit' || isOutOfAttempts)) return { action: 'give-up' };
  if (retryAfterMs) return { action: 'again', waitMs: retryAfterMs, source: 'retry-after' };
  // The pacer holds the whole quota back. A row needs a wait of its own only when it alone keeps being refused.
  const isPaced = kind === 'throttled' && (blame === 'host' || (blame === 'unclear' && failures < 2));
  if (isPaced) return { action: 'again', waitMs: 0, source: 'backoff' };
  const { backoff } = policy;
  const scaled = facts.status === 503 ? { ...backoff, baseMs: backoff.baseMs * SHARE_OF_BASE_FOR_503 } : backoff;
  const waitMs = backoffMs(scaled, Math.max(1, failures), facts.previousWaitMs, random);
  return { action: 'again', waitMs, source: 'backoff' };
}
