import { isSuccess } from '../exchange.js';
import type { SendResult } from '../http/sender.js';
import type { Signals } from '../signals/signals.js';

/** What one attempt amounts to. */
export type AttemptKind =
  /** The server's final word, good or bad. */
  | 'answered'
  /** It never reached the server. */
  | 'unsent'
  /** Turned away by a limit on the caller. */
  | 'throttled'
  /** Turned away for another reason that passes. */
  | 'refused'
  /** It may or may not have been carried out. */
  | 'doubtful'
  /** An earlier request with its key is still running. */
  | 'in-progress'
  | 'out-of-credit';

export interface StatusPolicy {
  readonly accept: ReadonlySet<number>;
  readonly retryOn: ReadonlySet<number>;
  /** The outcome depends on the whole body, and not on the status alone. */
  readonly needsBody: boolean;
}

const REFUSALS = new Set([408, 425, 429, 529]);

export function classify(
  { sent, reply, fault }: SendResult,
  safe: boolean,
  signals: Signals | undefined,
  policy: StatusPolicy,
): AttemptKind {
  if (!reply || !signals) return sent ? 'doubtful' : 'unsent';
  const { status } = reply;
  // Accepting 403 does not accept the throttles that come as 403. Accepting 429 can mean nothing else.
  const accepted = policy.accept.has(status);
  if (signals.outOfCredit && !(accepted && status === 402)) return 'out-of-credit';
  if (signals.throttled && !(accepted && status === 429)) return 'throttled';
  if (accepted || (isSuccess(status) && !policy.retryOn.has(status))) {
    // A change whose 201 broke off has still been made. Where it is safe, though, the whole reply is worth a retry.
    const wantsWhole = safe || policy.needsBody;
    return fault && wantsWhole ? 'doubtful' : 'answered';
  }
  if (signals.keyInProgress) return 'in-progress';
  if (policy.retryOn.has(status) || REFUSALS.has(status)) return 'refused';
  if (status === 503 && signals.retryAfterMs !== null) return 'refused';
  if (status >= 500) return 'doubtful';
  return signals.retryable && status >= 400 ? 'refused' : 'answered';
}
