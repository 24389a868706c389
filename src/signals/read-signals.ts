import type { Headers, Reply } from '../exchange.js';
import { type BodyError, errorIn } from '../reply/body-error.js';
import { bodyOf } from '../reply/reply-body.js';
import { type Complaint, readBody } from './read-body.js';
import { readHeaderQuotas } from './read-quotas.js';
import type { Quota, Signals } from './signals.js';
import { readHttpDateMs, readNumber, saneWaitMs } from './values.js';

/** 529 is Anthropic's and Notion's word for overload. */
const PASSING_STATUSES = new Set([408, 425, 429, 500, 502, 503, 504, 529]);
/** GitHub may ban a client that comes back sooner after a secondary limit. */
const SECONDARY_LIMIT_MS = 60_000;
const NO_QUOTAS: readonly Quota[] = [];

function readRetryAfterMs(headers: Headers, wallMs: number): number | null {
  const { 'retry-after': text, 'retry-after-ms': msText } = headers;
  const exactMs = saneWaitMs(readNumber(msText));
  if (exactMs !== null || text === undefined) return exactMs;
  const seconds = readNumber(text);
  if (seconds !== null) return saneWaitMs(seconds * 1000);
  const atMs = readHttpDateMs(text);
  return atMs === null ? null : saneWaitMs(atMs - (readHttpDateMs(headers.date) ?? wallMs));
}

/** OpenAI, Anthropic and Stripe say outright whether to try again. */
export function readShouldRetry(headers: Headers): boolean | undefined {
  const text = (headers['x-should-retry'] ?? headers['stripe-should-retry'])?.trim().toLowerCase();
  return text === 'true' || text === 'false' ? text === 'true' : undefined;
}

function isThrottle(status: number, complaints: ReadonlySet<Complaint>, quotas: readonly Quota[]): boolean {
  if (status === 429) return !complaints.has('contention');
  // A counter with neither a limit nor a reset is stuck, and explains nothing.
  if (status === 403 && quotas.some(({ remaining, limit, resetMs }) => remaining === 0 && (limit || resetMs)))
    return true;
  return status < 500 && (complaints.has('limit') || complaints.has('cap'));
}

/** A cap that says when it ends is a quota like any other. So is Salesforce's, while its daily counter has room. */
function capPasses(retryAfterMs: number | null, quotas: readonly Quota[], headers: Headers): boolean {
  if (retryAfterMs) return true;
  return quotas.some(({ remaining, resetMs }) => (remaining ? 'sforce-limit-info' in headers : resetMs));
}

export interface SignalContext {
  /** What a success's body says of a failure, with the request's own words left out. */
  readonly error: BodyError | undefined;
  /** An earlier attempt at this request may still be running. */
  readonly wasInDoubt?: boolean;
}

export function readSignals(reply: Reply, wallMs: number, context?: SignalContext): Signals {
  const { status, headers } = reply;
  const body = readBody(reply, context ? context.error : errorIn(bodyOf(reply), () => false));
  const { complaints } = body;
  const advertised = readHeaderQuotas(headers, wallMs);
  const headerQuotas = advertised?.quotas ?? NO_QUOTAS;
  const quotas = body.quota ? [...headerQuotas, body.quota] : headerQuotas;
  const isSecondary = complaints.has('secondary-limit') && quotas.every(({ remaining }) => remaining !== 0);
  const retryAfterMs = readRetryAfterMs(headers, wallMs) ?? body.waitMs ?? (isSecondary ? SECONDARY_LIMIT_MS : null);

  const throttled = isThrottle(status, complaints, quotas);
  // Gemini has the words of an empty balance for a minute's quota too, but then it names a wait.
  const outOfCredit =
    (complaints.has('balance') && body.waitMs === null) ||
    (status === 402 && !complaints.has('declined')) ||
    (throttled && complaints.has('cap') && !capPasses(retryAfterMs, quotas, headers));
  // The IETF draft lets a 409 for a key in progress have no body, and a link to the API's page on keys.
  const isBareConflict = reply.body.length === 0 && (context?.wasInDoubt || /idempoten/i.test(headers.link ?? ''));
  const keyInProgress =
    status === 409 && (complaints.has('key-in-use') || isBareConflict) && !complaints.has('key-misused');
  const mayPass = throttled || keyInProgress || complaints.has('contention') || PASSING_STATUSES.has(status);
  return {
    throttled,
    outOfCredit,
    retryable: readShouldRetry(headers) ?? (mayPass && !outOfCredit),
    keyInProgress,
    retryAfterMs,
    quotas,
    resource: advertised?.resource,
    global: throttled && headers['x-ratelimit-global'] === 'true',
    dateMs: advertised?.dateMs,
  };
}
