import type { Fault, Headers, Request } from '../exchange.js';
import { tagOf } from '../journal/keys.js';
import type { WorkLane } from '../lanes/lanes.js';
import { mask } from '../secrets/mask.js';
import { plainText } from '../text/plain-text.js';
import type { Exchange, Fetch, Hop } from './task.js';

export const REDIRECTED_CODE = 'redirected';
const MAX_REDIRECTS = 20;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);
/** They say what is wanted or sent, and not who asks. */
const HEADERS_FOR_ANY_ORIGIN = /^(?:accept|accept-language|user-agent|content-type|content-encoding)$/;

export interface RedirectOptions {
  readonly accept: ReadonlySet<number>;
  readonly keyHeader: string;
  /** The lane of a request that `hop` has led to. */
  readonly laneAfter: (hop: Hop, request: Request) => WorkLane;
}

export function followingRedirects(fetch: Fetch, options: RedirectOptions): Fetch {
  return function* (first) {
    let hop = first;
    for (let count = 0; ; count++) {
      const exchange = yield* fetch(hop);
      const { reply, request } = exchange;
      const redirects = reply && !exchange.fault && REDIRECTS.has(reply.status) && !options.accept.has(reply.status);
      if (!redirects) return count === 0 ? exchange : lastOf(hop, exchange, count);

      const { status } = reply;
      const isWrite = request.effect !== 'read';
      const location = linkIn(reply.headers.location);
      // Even with nowhere to go, the status says that a write may have been made.
      if (location === undefined && !isWrite) return lastOf(hop, exchange, count);
      const shown = plainText(mask(location ?? '', request.secrets)) || 'nowhere';
      if (isWrite && status <= 302)
        return { ...lastOf(hop, exchange, count), fault: unclearRedirect(status, shown), doubtful: true };

      if (isWrite && status === 303) hop = { ...hop, applied: true };
      const url = location ? resolve(location, request) : undefined;
      const asGet = url !== undefined && turnsIntoGet(status, request, url);
      const objection = objectionTo(url, count, asGet ? undefined : request);
      if (objection || !url) {
        const fault = { code: 'redirect', message: `${status} to ${shown} was not followed: ${objection}` };
        return { ...lastOf(hop, exchange, count), fault };
      }
      hop = nextHop(hop, exchange, url, asGet, options);
    }
  };
}

/** Headers are read as Latin-1, while a link in one that is not plain ASCII is meant byte for byte. */
export function linkIn(header: string | undefined): string | undefined {
  return header?.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`);
}

/** Where a link in a reply leads, if it is a web address. */
export function resolve(link: string, from: Request): URL | undefined {
  const url = URL.parse(link, from.origin + from.path);
  return url?.protocol === 'http:' || url?.protocol === 'https:' ? url : undefined;
}

/** The same request, aimed elsewhere. */
export function aimedAt(request: Request, url: URL, secrets: readonly string[]): Request {
  const path = url.pathname + url.search;
  const shownOrigin = url.origin === request.origin ? request.shownOrigin : mask(url.origin, secrets);
  return { ...request, origin: url.origin, path, shownOrigin, shownPath: mask(path, secrets), secrets };
}

function lastOf({ applied }: Hop, exchange: Exchange, redirectCount: number): Exchange {
  const { shownOrigin, shownPath } = exchange.request;
  return { ...exchange, applied, finalUrl: redirectCount > 0 ? shownOrigin + shownPath : undefined };
}

function unclearRedirect(status: number, shown: string): Fault {
  const message =
    `${status} to ${shown}, which may be a login page or a move to https, so the change may not have been ` +
    `made. If this is how the API says that it is done, pass --accept ${status}`;
  return { code: REDIRECTED_CODE, message };
}

/** A 302 leads a search that was posted to its results. If it only moves the search, a GET would lose the query. */
function turnsIntoGet(status: number, { method, origin, path }: Request, url: URL): boolean {
  if (status !== 302 || method !== 'POST') return status === 303;
  const bare = ({ pathname, search }: URL): string => pathname.replace(/\/$/, '') + search;
  return bare(url) !== bare(new URL(origin + path));
}

function objectionTo(url: URL | undefined, count: number, repeated: Request | undefined): string | undefined {
  if (!url) return 'that is not an http or https address';
  if (count === MAX_REDIRECTS) return `that is more than ${MAX_REDIRECTS} redirects`;
  if (!repeated || url.origin === repeated.origin) return undefined;
  const leaks = holdsSecret(repeated.body ?? repeated.upload?.description ?? '', repeated.secrets);
  return leaks ? 'the body holds a credential, which does not go to another origin' : undefined;
}

function holdsSecret(text: string, secrets: readonly string[]): boolean {
  return mask(text, secrets) !== text;
}

function nextHop(hop: Hop, exchange: Exchange, url: URL, asGet: boolean, options: RedirectOptions): Hop {
  const { request: sent, endedMs = 0, retryAfterMs } = exchange;
  const leavesOrigin = url.origin !== sent.origin;
  let request = aimedAt(hop.request, url, sent.secrets);
  if (asGet) request = toGet(request, options.keyHeader);
  if (leavesOrigin) {
    const isHarmless = (name: string, value: string): boolean =>
      HEADERS_FOR_ANY_ORIGIN.test(name) && !holdsSecret(value, sent.secrets);
    request = { ...request, headers: keeping(request.headers, isHarmless) };
  }
  const next: Hop = {
    ...hop,
    request,
    foreign: leavesOrigin || hop.foreign,
    // Another origin does not get the key, so there a write is neither safe to repeat nor what it was.
    keyTag: request.effect !== 'create' ? 0 : leavesOrigin ? tagOf('', '') : hop.keyTag,
    idempotent: hop.idempotent && !leavesOrigin,
    redirectedFrom: hop.redirectedFrom ?? sent,
    notBeforeMs: retryAfterMs ? endedMs + retryAfterMs : undefined,
    follows: true,
    cost: 1,
    tokens: request.body ? hop.tokens : 0,
  };
  return { ...next, lane: options.laneAfter(next, request) };
}

/** The body, the conditions and the key were for the request before. */
function toGet(request: Request, keyHeader: string): Request {
  const headers = keeping(request.headers, (name) => !/^(?:content|if)-/.test(name) && name !== keyHeader);
  const method = request.method === 'HEAD' ? 'HEAD' : 'GET';
  return { ...request, method, effect: 'read', headers, body: undefined, upload: undefined };
}

function keeping(headers: Headers, isKept: (name: string, value: string) => boolean): Headers {
  return Object.fromEntries(Object.entries(headers).filter(([name, value]) => isKept(name, value)));
}
