import CachePolicy from 'http-cache-semantics';
import type { Clock } from '../clock.js';
import { type Headers, isRead, type Reply, type Request } from '../exchange.js';
import type { Savings } from '../journal/records.js';
import { isWanted, type JudgeOptions, ruleFault } from '../judge/judge.js';
import { storeReply } from '../judge/stored-reply.js';
import { digest, requestDigest, withHeaders } from '../scripts/keys.js';
import type { Exchange, Fetch } from '../scripts/task.js';
import { isCredentialName, scrub } from '../secrets/secrets.js';
import type { CacheEntry, CacheStore } from './cache-store.js';

export interface CacheOptions {
  readonly store: CacheStore;
  readonly ttlMs: number | undefined;
  readonly clock: Clock;
  /** A credential that is added to requests only later. */
  readonly lateCredential: () => string;
  readonly judging: Pick<JudgeOptions, 'accept' | 'failIf'> & { readonly throttleIf?: (reply: Reply) => boolean };
}

/** With such a header the user is asking the server something that a stored reply does not answer. */
const OWN_CONDITIONS = ['if-none-match', 'if-modified-since', 'range'];

/** Answers GETs from the store while they are fresh, and asks the server whether stale ones still hold. */
export function caching(fetch: Fetch, { store, ttlMs, clock, lateCredential, judging }: CacheOptions): Fetch {
  /** The URLs that this invocation has sent a change to. What is stored of them is not taken on trust. */
  const changed = new Set<string>();
  return function* (hop) {
    const { request } = hop;
    const url = request.origin + request.path;
    if (!isRead(request.method)) changed.add(url);
    if (request.method !== 'GET' || OWN_CONDITIONS.some((name) => name in request.headers)) return yield* fetch(hop);
    // Every header is in the key, which keeps credentials apart and honours any `Vary`.
    const keyNow = (): string => digest(JSON.stringify([requestDigest(request), request.body, lateCredential()]));
    const stored = store.get(keyNow());
    const entry = stored && isOk(replyOf(stored), judging) ? stored : undefined;
    if (entry && !changed.has(url) && isFresh(entry, request, ttlMs, clock.wallMs())) {
      return fromEntry(entry, request, { cache: 1 });
    }

    let exchange = yield* fetch(entry ? { ...hop, request: withHeaders(request, conditionsOf(entry)) } : hop);
    // The redirects now lead elsewhere, so the 304 does not speak of what is stored.
    if (entry && exchange.reply?.status === 304 && exchange.finalUrl !== entry.finalUrl) {
      exchange = yield* fetch({ ...hop, follows: true });
    }
    const { reply, fault, finalUrl } = exchange;
    if (!reply || fault) return { ...exchange, thrift: { cacheMiss: 1 } };
    const { secrets } = exchange.request;
    const stillHolds = entry && reply.status === 304;
    const headers = { ...(stillHolds && { ...entry.headers, age: '0' }), ...keptHeaders(reply.headers, secrets) };
    const { status, body } = stillHolds ? entry : reply;
    const latest = { storedMs: clock.wallMs(), status, headers, finalUrl, body };
    // With its credential masked, a body would no longer be the server's, and a link would lead nowhere.
    const echoes = secrets.some((secret) => body.includes(secret) || reply.headers.link?.includes(secret));
    const fit = !reply.truncated && !echoes && isStorable(latest, request) && isOk(replyOf(latest), judging);
    if (fit) store.put(keyNow(), latest);
    else if (stored && status < 500) store.remove(keyNow());
    if (stillHolds)
      return fromEntry({ ...latest, headers: { ...headers, ...reply.headers } }, exchange.request, { revalidated: 1 });
    return { ...exchange, thrift: { cacheMiss: 1 } };
  };
}

/** A row that is not `ok` is sent again on a resume, which a stored copy of its failure must not prevent. */
function isOk(reply: Reply, judging: CacheOptions['judging']): boolean {
  if (reply.status === 304 || !isWanted(reply.status, judging) || judging.throttleIf?.(reply)) return false;
  return judging.failIf.length === 0 || !ruleFault(storeReply(reply, [], []), judging);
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
  // The headers at the end of a redirect do not say for how long it will lead there.
  if (ttlMs === undefined && entry.finalUrl !== undefined) return false;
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

function replyOf({ status, headers, body }: CacheEntry): Reply {
  return { status, headers, body, truncated: false };
}

function fromEntry(entry: CacheEntry, request: Request, thrift: Savings): Exchange {
  return { request, reply: replyOf(entry), fault: undefined, doubtful: false, finalUrl: entry.finalUrl, thrift };
}
