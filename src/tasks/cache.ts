import CachePolicy from 'http-cache-semantics';
import type { Clock } from '../clock.js';
import { type Headers, isSuccess, type Request } from '../exchange.js';
import type { Thrift } from '../journal/records.js';
import { isCredentialName, scrub } from '../request/secrets.js';
import type { CacheEntry, CacheStore } from './cache-store.js';
import { digest, requestDigest, withHeaders } from './keys.js';
import type { Exchange, Fetch } from './task.js';

export interface CacheOptions {
  readonly store: CacheStore;
  readonly ttlMs: number | undefined;
  readonly clock: Clock;
  /** A credential that is added to requests only later. */
  readonly lateCredential: () => string;
}

/** With such a header the user is asking the server something that a stored reply does not answer. */
const OWN_CONDITIONS = ['if-none-match', 'if-modified-since', 'range'];

/** Answers GETs from the store while they are fresh, and asks the server whether stale ones still hold. */
export function caching(fetch: Fetch, { store, ttlMs, clock, lateCredential }: CacheOptions): Fetch {
  return function* (hop) {
    const { request } = hop;
    if (request.method !== 'GET' || OWN_CONDITIONS.some((name) => name in request.headers)) return yield* fetch(hop);
    // Every header is in the key, which keeps credentials apart and honours any `Vary`.
    const keyNow = (): string => digest(requestDigest(request) + lateCredential());
    const entry = store.get(keyNow());
    if (entry && isFresh(entry, request, ttlMs, clock.wallMs())) return fromEntry(entry, request, { cache: 1 });

    const exchange = yield* fetch(entry ? { ...hop, request: withHeaders(request, conditionsOf(entry)) } : hop);
    const { reply, fault, finalUrl } = exchange;
    if (!reply || fault) return { ...exchange, thrift: { cacheMiss: 1 } };
    const { secrets } = exchange.request;
    const stillHolds = entry && reply.status === 304;
    const headers = { ...(stillHolds && entry.headers), ...keptHeaders(reply.headers, secrets) };
    const { status, body } = stillHolds ? entry : reply;
    const latest = { storedMs: clock.wallMs(), status, headers, finalUrl, body };
    const fit = !reply.truncated && !secrets.some((secret) => body.includes(secret));
    if (isSuccess(status) && fit && isStorable(latest, request)) store.put(keyNow(), latest);
    else if (entry && status < 500) store.remove(keyNow());
    if (stillHolds) return fromEntry(latest, exchange.request, { revalidated: 1 });
    return { ...exchange, thrift: { cacheMiss: 1 } };
  };
}

function policyOf({ status, headers }: CacheEntry, request: Request): CachePolicy {
  const asked = { method: 'GET', url: '/', headers: { 'cache-control': request.headers['cache-control'] } };
  // The cache is one user's. It never guesses at freshness that the reply does not claim.
  return new CachePolicy(asked, { status, headers }, { shared: false, cacheHeuristic: 0, immutableMinTimeToLive: 0 });
}

function isStorable(entry: CacheEntry, request: Request): boolean {
  return policyOf(entry, request).storable() && !entry.headers.vary?.includes('*');
}

function isFresh(entry: CacheEntry, request: Request, ttlMs: number | undefined, wallMs: number): boolean {
  if (/no-cache|no-store/i.test(request.headers['cache-control'] ?? '')) return false;
  const heldMs = wallMs - entry.storedMs;
  const lifeMs = ttlMs ?? (policyOf(entry, request).maxAge() - (Number(entry.headers.age) || 0)) * 1000;
  return heldMs >= 0 && heldMs < lifeMs;
}

function conditionsOf({ headers: { etag, 'last-modified': modified } }: CacheEntry): Headers {
  return { ...(etag && { 'if-none-match': etag }), ...(modified && { 'if-modified-since': modified }) };
}

function keptHeaders(headers: Headers, secrets: readonly string[]): Headers {
  const kept = Object.entries(headers).filter(([name]) => !isCredentialName(name));
  return Object.fromEntries(kept.map(([name, value]) => [name, scrub(value, secrets)]));
}

function fromEntry({ status, headers, body, finalUrl }: CacheEntry, request: Request, thrift: Thrift): Exchange {
  return {
    request,
    reply: { status, headers, body, truncated: false },
    fault: undefined,
    doubtful: false,
    finalUrl,
    thrift,
  };
}
