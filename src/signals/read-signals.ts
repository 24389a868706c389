import type { Headers, Reply } from '../exchange.js';
import { type BodySigns, readBody } from './read-body.js';
import { readHeaderQuotas } from './read-quotas.js';
import type { Quota, Signals } from './signals.js';
import { readHttpDateMs, readNumber, saneWaitMs } from './values.js';

/** 529 is Anthropic's and Notion's word for overload. */
const PASSING_STATUSES = new Set([408, 425, 429, 500, 502, 503, 504, 529]);
const NO_QUOTAS: readonly Quota[] = [];

function readRetryAfterMs(headers: Headers, wallMs: number): number | null {
  const { 'retry-after': text, 'retry-after-ms': msText } = headers;
  const exactMs = saneWaitMs(readNumber(msText));
  if (exactMs !== null || text === undefined) return exactMs;
  const seconds = readNumber(text);
  if (seconds !== null) return saneWaitMs(seconds * 1000);
  const atMs = readHttpDateMs(text, wallMs);
  return atMs === null ? null : saneWaitMs(atMs - (readHttpDateMs(headers.date, wallMs) ?? wallMs));
}

/** OpenAI, Anthropic and Stripe say outright whether to try again. */
export function readShouldRetry(headers: Headers): boolean | undefined {
  const text = (headers['x-should-retry'] ?? headers['stripe-should-retry'])?.trim().toLowerCase();
  return text === 'true' || text === 'false' ? text === 'true' : undefined;
}

function isThrottle(status: number, { complaints }: BodySigns, quotas: readonly Quota[]): boolean {
  if (status === 429) return !complaints.has('contention');
  if (status === 403 && (complaints.has('cap') || quotas.some((quota) => quota.remaining === 0))) return true;
  return status < 500 && complaints.has('limit');
}

/** `throttleIf` is the user's own rule for a refusal that looks like something else. */
export function readSignals(reply: Reply, wallMs: number, throttleIf?: (reply: Reply) => boolean): Signals {
  const { status, headers } = reply;
  const body = readBody(reply);
  const { complaints } = body;
  const advertised = readHeaderQuotas(headers, wallMs);
  const headerQuotas = advertised?.quotas ?? NO_QUOTAS;
  const quotas = body.quota ? [...headerQuotas, body.quota] : headerQuotas;
  const retryAfterMs = readRetryAfterMs(headers, wallMs);

  const throttled = isThrottle(status, body, quotas) || throttleIf?.(reply) === true;
  // A cap that says when it ends is a quota like any other.
  const capEnds = (): boolean => Boolean(retryAfterMs) || quotas.some((quota) => !quota.remaining && quota.resetMs);
  const outOfCredit =
    complaints.has('balance') ||
    (status === 402 && !complaints.has('declined')) ||
    (throttled && complaints.has('cap') && !capEnds());
  const keyInProgress = status === 409 && complaints.has('key-in-use');
  const mayPass = !outOfCredit && (throttled || keyInProgress || PASSING_STATUSES.has(status));
  return {
    throttled,
    outOfCredit,
    retryable: readShouldRetry(headers) ?? mayPass,
    keyInProgress,
    retryAfterMs,
    quotas,
    resource: advertised?.resource,
    global: throttled && headers['x-ratelimit-global'] === 'true',
    dateMs: advertised?.dateMs,
  };
}
