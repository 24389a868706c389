import type { Clock } from '../clock.js';
import { type Headers, type Request, requestDigest, withHeader } from '../exchange.js';
import type { Savings } from '../journal/records.js';
import { assess } from '../judge/assess.js';
import { type Judged, replyFault } from '../judge/judge.js';
import type { ReplyOptions } from '../judge/policy.js';
import { hasPasswordField } from '../reply/login-page.js';
import { bodyOf } from '../reply/reply-body.js';
import type { Exchange, Fetch, Hop, Script } from '../scripts/task.js';
import { isCredentialName } from '../secrets/credentials.js';
import { mask, maskBytes } from '../secrets/mask.js';
import { digest } from '../text/digest.js';
import type { CacheEntry, CacheStore } from './cache-store.js';
import { isFresh, isStorable } from './freshness.js';

export interface CacheOptions {
  readonly store: CacheStore;
  readonly ttlMs: number | undefined;
  readonly clock: Clock;
  /** A credential that is added to requests only later. */
  readonly lateCredential: () => string;
  readonly judging: ReplyOptions;
}

/** With such a header the user is asking the server something that a stored reply does not answer. */
const OWN_CONDITIONS = ['if-none-match', 'if-modified-since', 'range'];

/** Answers reads from the store while they are fresh, and asks the server whether stale ones still hold. */
export function caching(fetch: Fetch, options: CacheOptions): Fetch {
  return (hop) => {
    const { effect, method, headers, upload } = hop.request;
    if (effect !== 'read') return write(hop, fetch, options.store);
    const isCacheable = (method === 'GET' || method === 'POST') && !OWN_CONDITIONS.some((name) => name in headers);
    return isCacheable && !upload ? read(hop, fetch, options) : fetch(hop);
  };
}

/** Marked before, in case the process dies, and after, in case a read came between. */
function* write(hop: Hop, fetch: Fetch, store: CacheStore): Script<Exchange> {
  store.markWritten(resourceOf(hop.request));
  const exchange = yield* fetch(hop);
  store.markWritten(resourceOf(hop.request));
  return exchange;
}

function* read(hop: Hop, fetch: Fetch, options: CacheOptions): Script<Exchange> {
  const { store, ttlMs, clock, lateCredential } = options;
  const { request } = hop;
  // Every header is in the key, which keeps credentials apart and honours any `Vary`.
  const keyNow = (): string => digest(JSON.stringify([requestDigest(request), request.body, lateCredential()]));
  const writeMark = store.writeMarkOf(resourceOf(request));
  const entry = store.get(keyNow());
  const hit = entry && fromEntry(entry, hop, options, { cache: 1 });
  const isUsable = entry && hit?.reply && isOk(hit, options) && hop.takesCached?.(hit.reply) !== false;
  if (isUsable && entry.writeMark === writeMark && isFresh(entry, request.headers, ttlMs, clock.wallMs())) return hit;

  // On a POST, a condition would ask about something else, and get a 412.
  const held = isUsable && request.method === 'GET' ? entry : undefined;
  let exchange = yield* fetch(held ? { ...hop, request: withConditions(request, held) } : hop);
  // The redirects now lead elsewhere, so the 304 does not speak of what is stored.
  if (held && exchange.reply?.status === 304 && exchange.finalUrl !== held.finalUrl) {
    exchange = yield* fetch({ ...hop, follows: true });
  }
  const { reply, finalUrl } = exchange;
  const miss = { ...exchange, thrift: { cacheMiss: 1 } };
  if (!reply || exchange.fault) return miss;

  const isRenewed = held && reply.status === 304;
  const { age, date, ...lasting } = held?.headers ?? {};
  const { status, body } = isRenewed ? held : reply;
  const headers = isRenewed ? { ...lasting, ...reply.headers } : reply.headers;
  const latest = { storedMs: clock.wallMs(), status, headers, finalUrl, body, writeMark };
  const answer = isRenewed ? fromEntry(latest, hop, options, { revalidated: 1 }) : miss;
  const { secrets } = exchange.request;
  if (isOk(answer, options) && isStorable(latest, request.headers) && !echoes(latest, secrets)) {
    store.put(keyNow(), { ...latest, headers: keptHeaders(headers, secrets) });
  } else if (entry && status < 500) store.remove(keyNow());
  return answer;
}

/** What a write changes: the same address under any query. */
function resourceOf({ origin, path }: Request): string {
  return digest(origin + path.replace(/\?.*/s, ''));
}

function fromEntry(entry: CacheEntry, hop: Hop, { clock }: CacheOptions, thrift: Savings): Exchange & Judged {
  const { status, headers, body, finalUrl } = entry;
  const { request } = hop;
  const reply = { status, headers, body, truncated: false };
  const circumstances = {
    request,
    policy: hop.policy,
    mayRepeat: true,
    tookMs: 0,
    wallMs: clock.wallMs(),
  };
  const assessment = assess({ sent: true, reply, fault: undefined }, circumstances);
  return { request, reply, fault: undefined, assessment, doubtful: false, finalUrl, thrift };
}

/** A row that is not `ok` is sent again on a resume, which a stored copy of its failure must not prevent. */
function isOk(exchange: Judged, { judging }: CacheOptions): boolean {
  const { reply } = exchange;
  if (!reply || reply.truncated || reply.status === 304 || hasPasswordField(bodyOf(reply))) return false;
  return !replyFault(reply, exchange, judging);
}

/** With its credential masked, a body would no longer be the server's, and a link would lead nowhere. */
function echoes({ body, headers: { link = '' } }: CacheEntry, secrets: readonly string[]): boolean {
  return maskBytes(body, secrets) !== body || mask(link, secrets) !== link;
}

function withConditions(request: Request, { headers: { etag, 'last-modified': modified } }: CacheEntry): Request {
  const tagged = etag ? withHeader(request, 'if-none-match', etag) : request;
  return modified ? withHeader(tagged, 'if-modified-since', modified) : tagged;
}

function keptHeaders(headers: Headers, secrets: readonly string[]): Headers {
  const kept = Object.entries(headers).filter(([name]) => !isCredentialName(name));
  return Object.fromEntries(kept.map(([name, value]) => [name, mask(value, secrets)]));
}
