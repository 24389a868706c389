import { createRequire } from 'node:module';
import type { CookieJar } from 'tough-cookie';
import type { Reply, Request } from '../exchange.js';

/** A comma that begins another cookie, unlike the one in a date. */
const NEXT_COOKIE = /,\s*(?=[^;,=\s]+=)/;

/** The cookies that were set along one row's way. */
export class RowCookies {
  #jar: CookieJar | undefined;
  /** Parsed only when the row makes another request: most never do, and the parser takes 150 ms to load. */
  readonly #unread: { readonly header: string; readonly url: string }[] = [];

  note(header: string, { origin, path }: Request): void {
    this.#unread.push({ header, url: origin + path });
  }

  addTo(request: Request): Request {
    this.#jar ??= new (createRequire(import.meta.url)('tough-cookie') as typeof import('tough-cookie')).CookieJar();
    for (const { header, url } of this.#unread.splice(0)) {
      for (const cookie of header.split(NEXT_COOKIE)) this.#jar.setCookieSync(cookie, url, { ignoreError: true });
    }
    const cookies = this.#jar.getCookiesSync(request.origin + request.path);
    if (cookies.length === 0) return request;
    const isReplaced = (pair: string): boolean => cookies.some(({ key }) => pair.startsWith(`${key}=`));
    const own = request.headers.cookie?.split(/;\s*/).filter((pair) => !isReplaced(pair)) ?? [];
    const cookie = [...own, ...cookies.map((one) => one.cookieString())].join('; ');
    return { ...request, headers: { ...request.headers, cookie } };
  }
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
