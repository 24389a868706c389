import { type Fault, isSuccess, type Reply, type Request } from '../exchange.js';
import type { SendResult } from '../http/sender.js';
import { type BodyError, errorIn } from '../reply/body-error.js';
import { echoesOf, type IsEcho } from '../reply/echoes.js';
import { hasPasswordField, isLoginRedirect } from '../reply/login-page.js';
import { bodyOf, lenientBodyOf, type ReplyBody } from '../reply/reply-body.js';
import { statusFault } from '../reply/server-words.js';
import { warning } from '../reply/warnings.js';
import { type BodyEvidence, effectOf, effectOfSilence, type Verdict } from '../retry/effect.js';
import { isCredentialName } from '../secrets/credentials.js';
import { mask } from '../secrets/mask.js';
import { readSignals } from '../signals/read-signals.js';
import type { Signals } from '../signals/signals.js';
import type { ReplyPolicy } from './policy.js';
import { errorWords, problemFault, UNREADABLE } from './problems.js';

/** What was asked, and how it stood when the reply came. */
export interface Circumstances {
  /** As it was sent. */
  readonly request: Request;
  readonly policy: ReplyPolicy;
  readonly mayRepeat: boolean;
  readonly tookMs: number;
  readonly wallMs: number;
  /** The request whose redirects led to this one. */
  readonly redirectedFrom?: Request;
  /** An earlier attempt may have gone through. */
  readonly wasInDoubt?: boolean;
  /** The origin has answered in JSON before. */
  readonly hostSpeaksJson?: boolean;
  /** In place of the request's own echoes. */
  readonly isEcho?: IsEcho;
}

/** What one attempt came to. */
export interface Assessment extends Verdict {
  readonly signals?: Signals;
  /** What is wrong. Absent when the reply is the server's final word, and its status tells all. */
  readonly fault?: Fault;
  /** What looks wrong, should the row be `ok`. */
  readonly warning?: string;
  readonly isJson?: boolean;
  /** The body of a success says that it failed, and nothing else. */
  readonly isBareError?: boolean;
}

/** Reads what an attempt brought, and asks `effectOf` what it means. */
export function assess(result: SendResult, circumstances: Circumstances): Assessment {
  const { request, policy, tookMs, wallMs, redirectedFrom, wasInDoubt } = circumstances;
  const { reply, fault: lost } = result;
  const lostFault = lost && { code: lost.code, message: mask(lost.message, request.secrets) };
  if (!reply) return { ...effectOfSilence(result.sent), fault: lostFault };

  const { status, headers } = reply;
  const body = bodyOf(reply);
  const error = isSuccess(status)
    ? errorIn(lenientBodyOf(reply), circumstances.isEcho ?? echoesOf(request))
    : undefined;
  const signals = readSignals(reply, wallMs, { error, wasInDoubt });
  const facts = bodyEvidence(reply, error, lost !== undefined, circumstances);
  const { effect } = redirectedFrom ?? request;
  const { acted, kind, problem } = effectOf({ effect, status, headers, tookMs, signals, body: facts }, policy);

  let fault: Fault | undefined;
  if (problem) fault = problemFault(problem, { status, body, error, secrets: request.secrets });
  else if (kind === 'throttled' || kind === 'out-of-credit')
    fault = { ...statusFault(reply, request.secrets), code: kind };
  else if (kind !== 'answered' || (acted === 'maybe' && isSuccess(status))) {
    fault = lostFault && status < 400 ? lostFault : statusFault(reply, request.secrets);
  }
  const throttled = kind === 'throttled' || (signals.throttled && problem === 'limit-in-body');
  return {
    acted,
    kind,
    problem,
    // The verdict outranks a word in the body: a 500 that speaks of limits is no throttle.
    signals: throttled === signals.throttled || kind === 'out-of-credit' ? signals : { ...signals, throttled },
    fault,
    warning: fault ? undefined : lost ? warning('reply-broke-off') : warningOf(body, error, facts, request.secrets),
    isJson: body.format === 'json' && (status < 300 || status >= 400),
    isBareError: error?.kind === 'bare',
  };
}

function bodyEvidence(
  reply: Reply,
  error: BodyError | undefined,
  brokeOff: boolean,
  circumstances: Circumstances,
): BodyEvidence {
  const { policy, mayRepeat } = circumstances;
  const body = bodyOf(reply);
  // A rule on a download is for the JSON that may come in the file's place.
  const isFile = policy.saves && (body.format === 'binary' || body.format === 'text');
  const needsJson = policy.needs === 'json' && !isFile;
  return {
    meetsThrottleRule: policy.throttleIf.some((rule) => rule.holds(body)),
    hasResults: policy.hasResults?.(body, isSuccess(reply.status) || policy.accept.has(reply.status)) ?? false,
    error: error?.kind,
    isHtml: body.format === 'html',
    isLoginPage: body.format === 'html' && isLoginPage(reply.status, body, circumstances),
    isUnreadable: needsJson && (reply.truncated || body.format in UNREADABLE),
    isWantedWhole: brokeOff && (mayRepeat || policy.needs !== 'status'),
    isTooLong: reply.truncated && !brokeOff && (needsJson || !(policy.saves || policy.isMaxBodyGiven)),
  };
}

function isLoginPage(status: number, body: ReplyBody, circumstances: Circumstances): boolean {
  const { request, redirectedFrom, hostSpeaksJson = false, policy } = circumstances;
  const first = redirectedFrom ?? request;
  // Someone who fetches pages with no credentials may well be after this one.
  const hasCredentials = first.secrets.length > 0 || Object.keys(first.headers).some(isCredentialName);
  if (first.effect === 'read' && !hasCredentials && !policy.saves && !policy.hasPicks) return false;
  if (redirectedFrom) return isLoginRedirect(redirectedFrom, request, body);
  return status === 200 && hostSpeaksJson && hasPasswordField(body);
}

function warningOf(
  body: ReplyBody,
  error: BodyError | undefined,
  facts: BodyEvidence,
  secrets: readonly string[],
): string | undefined {
  if (error && !facts.hasResults) return warning('errors-in-body', errorWords(body, error, secrets));
  return facts.isTooLong ? warning('reply-cut') : undefined;
}
