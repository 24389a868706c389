import { type Fault, isRead, isRepeatable, type Request } from '../exchange.js';
import type { WorkLane } from '../lanes/lanes.js';
import { mask } from '../secrets/mask.js';
import { plainText } from '../text/plain-text.js';
import { tagOf } from './keys.js';
import type { Exchange, Fetch, Hop } from './task.js';

export const REDIRECTED_CODE = 'redirected';
const MAX_REDIRECTS = 5;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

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
      const isChange = !isRead(request.method);
      // Even with nowhere to go, the status says that a change may have been made.
      const location = linkIn(reply?.headers.location) ?? (isChange ? '' : undefined);
      const end = (more?: Partial<Exchange>): Exchange => ({
        ...exchange,
        applied: hop.applied,
        finalUrl: count > 0 ? request.shownOrigin + request.shownPath : undefined,
        ...more,
      });
      const redirects = reply && !exchange.fault && REDIRECTS.has(reply.status) && !options.accept.has(reply.status);
      if (!redirects || location === undefined) return count === 0 ? exchange : end();

      const { status } = reply;
      const shown = plainText(mask(location, request.secrets)) || 'nowhere';
      if (isChange && status <= 302) {
        const message =
          `${status} to ${shown}, which may be a login page or a move to https, so the change may not have been ` +
          `made. If this is how the API says that it is done, pass --accept ${status}`;
        return end({ fault: { code: REDIRECTED_CODE, message }, doubtful: true });
      }
      const applied = hop.applied ?? (isChange && status === 303 ? true : undefined);
      const url = location === '' ? undefined : resolve(location, request);
      const problem = objection(url, count, status === 303 ? undefined : request);
      if (problem || !url) return end({ fault: redirectFault(status, shown, problem), applied });
      hop = nextHop({ ...hop, applied }, status, url, request.secrets, options);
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

function objection(url: URL | undefined, count: number, repeated: Request | undefined): string | undefined {
  if (!url) return 'that is not an http or https address';
  if (count === MAX_REDIRECTS) return `that is more than ${MAX_REDIRECTS} redirects`;
  const leaks =
    repeated?.body && url.origin !== repeated.origin && mask(repeated.body, repeated.secrets) !== repeated.body;
  return leaks ? 'the body holds a credential, which does not go to another origin' : undefined;
}

function redirectFault(status: number, shown: string, problem: string | undefined): Fault {
  return { code: 'redirect', message: `${status} to ${shown} was not followed: ${problem}` };
}

function nextHop(hop: Hop, status: number, url: URL, secrets: readonly string[], options: RedirectOptions): Hop {
  const before = hop.request;
  const method = status === 303 && before.method !== 'HEAD' ? 'GET' : before.method;
  const body = status === 303 ? undefined : before.body;
  const foreign = hop.foreign ?? (url.origin === before.origin ? undefined : true);
  const keeps = (name: string): boolean =>
    name.startsWith('content-')
      ? body !== undefined && (!foreign || name === 'content-type')
      : !foreign && (method === before.method || name !== options.keyHeader);
  const headers = Object.fromEntries(Object.entries(before.headers).filter(([name]) => keeps(name)));
  const request = {
    ...aimedAt(before, url, secrets),
    method,
    effect: status === 303 ? 'read' : before.effect,
    body,
    headers,
  } as const;
  // Another origin does not get the key, so there a change is neither safe to repeat nor what it was.
  const keyTag = isRepeatable(method) ? 0 : foreign ? tagOf('', '') : hop.keyTag;
  const next = { ...hop, request, foreign, keyTag, idempotent: hop.idempotent && !foreign };
  return { ...next, lane: options.laneAfter(next, request), follows: true, cost: 1, tokens: body ? hop.tokens : 0 };
}
