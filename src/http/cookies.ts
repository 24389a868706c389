import { createRequire } from 'node:module';
import type { CookieJar } from 'tough-cookie';
import type { Reply, Request } from '../exchange.js';

/** A comma that begins another cookie, unlike the one in a date. */
const NEXT_COOKIE = /, (?=[^;,=\s]+=)/;

/** The cookies that were set along one row's way. */
export class RowCookies {
  /** By port, since a browser's rules would give one service's session to another on the same machine. */
  readonly #jars = new Map<string, CookieJar>();
  /** Parsed only when the row makes another request: most never do, and the parser takes 150 ms to load. */
  readonly #unread: { readonly header: string; readonly url: string }[] = [];

  note(header: string, { origin, path }: Request): void {
    this.#unread.push({ header, url: origin + path });
  }

  addTo(request: Request): Request {
    for (const { header, url } of this.#unread.splice(0)) {
      for (const cookie of header.split(NEXT_COOKIE))
        this.#jarFor(url).setCookieSync(cookie, url, { ignoreError: true });
    }
    const cookies = this.#jarFor(request.origin).getCookiesSync(request.origin + request.path);
    if (cookies.length === 0) return request;
    const isReplaced = (pair: string): boolean => cookies.some(({ key }) => pair.startsWith(`${key}=`));
    const own = request.headers.cookie?.split(/;\s*/).filter((pair) => !isReplaced(pair)) ?? [];
    const cookie = [...own, ...cookies.map((one) => one.cookieString())].join('; ');
    return { ...request, headers: { ...request.headers, cookie } };
  }

  #jarFor(url: string): CookieJar {
    const { port } = new URL(url);
    const jar = this.#jars.get(port) ?? new (loadToughCookie().CookieJar)();
    this.#jars.set(port, jar);
    return jar;
  }
}

function loadToughCookie(): typeof import('tough-cookie') {
  return createRequire(import.meta.url)('tough-cookie');
}

export function withCookiesOf(
  reply: Reply | undefined,
  request: Request,
  cookies: RowCookies | undefined,
): RowCookies | undefined {
  const header = reply?.headers['set-cookie'];
  if (header === undefined) return cookies;
  const kept = cookies ?? new RowCookies();
  kept.note(header, request);
  return kept;
}
