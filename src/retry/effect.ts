import { type Effect, type Headers, isSuccess } from '../exchange.js';
import type { Signals } from '../signals/signals.js';

/** Whether the server acted on a request. */
export type Acted = 'none' | 'maybe' | 'done';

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
  /** It may or may not have been carried out, and goes again only if that is safe. */
  | 'doubtful'
  /** An earlier request with its key is still running. */
  | 'in-progress'
  | 'out-of-credit';

/** What is wrong with a reply, where its status does not say. */
export type Problem =
  'error-in-body' | 'limit-in-body' | 'login-page' | 'unreadable-reply' | 'reply-too-long' | 'partly-done';

export interface Verdict {
  readonly acted: Acted;
  readonly kind: AttemptKind;
  readonly problem?: Problem;
}

/** `--accept`, `--retry-on` and `--doubt-on`. */
export interface StatusRules {
  readonly accept: ReadonlySet<number>;
  readonly retryOn: ReadonlySet<number>;
  readonly doubtOn: ReadonlySet<number>;
}

/** What is known of a reply, or of one element of a pack's reply. */
export interface Evidence {
  readonly effect: Effect;
  readonly status: number;
  readonly headers: Headers;
  readonly tookMs: number;
  readonly signals: Pick<Signals, 'throttled' | 'outOfCredit' | 'retryable' | 'keyInProgress'>;
  /** Absent where the body has not been read. */
  readonly body?: BodyEvidence;
}

export interface BodyEvidence {
  /** A `--throttle-if` rule holds. */
  readonly meetsThrottleRule: boolean;
  /** It holds a pack's results, each of which speaks for itself. */
  readonly hasResults: boolean;
  readonly error: 'bare' | 'user-errors' | 'beside' | undefined;
  readonly isHtml: boolean;
  /** A login page has come in place of what was asked for. */
  readonly isLoginPage: boolean;
  /** JSON is needed, and this is cut, undecodable, markup or broken. */
  readonly isUnreadable: boolean;
  /** It broke off, and the whole of it is needed or can safely be asked for again. */
  readonly isWantedWhole: boolean;
  /** It was cut at a size that the user did not choose, or short of what is needed. */
  readonly isTooLong: boolean;
}

/** A 503 that took this long may be a proxy that tired of waiting for work that is still going on. */
const SLOW_REFUSAL_MS = 5000;
const PROXY_HEADERS = ['via', 'x-varnish', 'x-served-by'];

const DONE: Verdict = { acted: 'done', kind: 'answered' };
const REJECTED: Verdict = { acted: 'none', kind: 'answered' };
const REFUSED: Verdict = { acted: 'none', kind: 'refused' };
const THROTTLED: Verdict = { acted: 'none', kind: 'throttled' };
const OUT_OF_CREDIT: Verdict = { acted: 'none', kind: 'out-of-credit' };
const IN_DOUBT: Verdict = { acted: 'maybe', kind: 'doubtful' };
const LOGIN_PAGE: Verdict = { acted: 'maybe', kind: 'answered', problem: 'login-page' };

/** An attempt that brought no status. */
export function effectOfSilence(sent: boolean): Verdict {
  return sent ? IN_DOUBT : { acted: 'none', kind: 'unsent' };
}

/** Did the server act? The table of docs/replies.md. Only proof gives `none`. */
export function effectOf(evidence: Evidence, { accept, retryOn, doubtOn }: StatusRules): Verdict {
  const { status, signals, body, effect } = evidence;
  const isAccepted = accept.has(status);
  if (body?.hasResults) {
    if (isSuccess(status) || isAccepted) return doubtOn.has(status) ? { ...IN_DOUBT, kind: 'answered' } : DONE;
    if (effect === 'create' && !doubtOn.has(status))
      return { acted: 'maybe', kind: 'answered', problem: 'partly-done' };
  }
  if (doubtOn.has(status)) return IN_DOUBT;
  if (body?.meetsThrottleRule) return THROTTLED;
  if (retryOn.has(status)) return signals.throttled && !signals.outOfCredit ? THROTTLED : REFUSED;
  if (isSuccess(status)) return ofSuccess(evidence, isAccepted);
  if (isAccepted && body?.isWantedWhole) return IN_DOUBT;
  if (status >= 500 || status === 408) return isAccepted ? REJECTED : ofServerError(evidence);
  // The server stored this rejection under the key, so no wait changes it.
  if (isReplayedRejection(evidence)) return REJECTED;
  // Accepting 403 does not accept the limits that come as 403. Accepting 402 or 429 can mean nothing else.
  if (signals.outOfCredit && !(isAccepted && (status === 402 || status === 429))) return OUT_OF_CREDIT;
  if (signals.throttled && !(isAccepted && status === 429)) return THROTTLED;
  if (isAccepted) return status < 400 ? DONE : REJECTED;
  if (status < 400) return ofRedirect(status);
  if (body?.isLoginPage) return LOGIN_PAGE;
  if (signals.keyInProgress) return { acted: 'maybe', kind: 'in-progress' };
  return status === 425 || status === 429 || signals.retryable ? REFUSED : REJECTED;
}

export function isReplayedRejection({ status, headers }: Pick<Evidence, 'status' | 'headers'>): boolean {
  return status >= 400 && status < 500 && headers['idempotent-replayed']?.toLowerCase() === 'true';
}

function ofSuccess({ effect, signals, body }: Evidence, isAccepted: boolean): Verdict {
  if (!body) return DONE;
  const namesLimit = signals.throttled || signals.outOfCredit;
  if (body.error === 'bare' && namesLimit) return signals.outOfCredit ? OUT_OF_CREDIT : THROTTLED;
  if ((body.error === 'bare' || body.error === 'user-errors') && !isAccepted) {
    // It says that it failed, but so do servers that then carry on. Only the user can have it sent again.
    return { acted: 'done', kind: 'answered', problem: 'error-in-body' };
  }
  if (namesLimit)
    return { acted: 'maybe', kind: effect === 'read' ? 'throttled' : 'doubtful', problem: 'limit-in-body' };
  if (body.isLoginPage && !isAccepted) return LOGIN_PAGE;
  // Asking again would bring a reply just as long.
  if (body.isTooLong && (effect === 'read' || body.isUnreadable)) {
    return { acted: 'maybe', kind: 'answered', problem: 'reply-too-long' };
  }
  if (body.isWantedWhole) return IN_DOUBT;
  return body.isUnreadable ? { ...IN_DOUBT, problem: 'unreadable-reply' } : DONE;
}

function ofServerError({ status, headers, tookMs, body }: Evidence): Verdict {
  if (status >= 600) return REJECTED;
  if (status === 529) return REFUSED;
  if (status !== 503 || !(headers['retry-after'] || headers['retry-after-ms'])) return IN_DOUBT;
  // Varnish's own error page has a Retry-After, also when the backend has taken the request.
  const isHtml = body?.isHtml || /html/i.test(headers['content-type'] ?? '');
  const isProxyPage = isHtml && PROXY_HEADERS.some((name) => name in headers);
  return isProxyPage || tookMs >= SLOW_REFUSAL_MS ? IN_DOUBT : REFUSED;
}

/** A 301 or 302 may be a form's "done", a login page or a move to https. */
function ofRedirect(status: number): Verdict {
  if (status === 303) return DONE;
  return status === 301 || status === 302 ? { acted: 'maybe', kind: 'answered' } : REJECTED;
}
