import { MASK } from '../../secrets/mask.js';
import { RowFault } from '../row-fault.js';

export interface Address {
  readonly origin: string;
  readonly path: string;
  /** `user:password`, where the URL has them. */
  readonly login: string | undefined;
}

/** A path and query that the URL standard leaves as they are. */
const PLAIN_PATH = /^(?:\/(?!\.|%2e)[\w.~!$&()*+,;=:@%-]*)+(?:\?[\w.~!$&()*+,;=:@%/?[\]-]+)?$/i;
const MAX_PLAIN_LENGTH = 2048;
/** Most rows go where the last one went, and then need no parsing. */
let lastOrigin = 'http://localhost';

export function hasScheme(url: string): boolean {
  return /^(?:[a-z][a-z\d+.-]*:[/\\]|(?:https?|mailto|tel|data|javascript|file|urn):)/i.test(url);
}

/** `where` names the URL's source in a fault. The URL itself is never shown, since it may hold a credential. */
export function parseAddress(text: string, where: string): Address {
  if (text.startsWith(lastOrigin) && text.length < MAX_PLAIN_LENGTH) {
    const path = text.slice(lastOrigin.length);
    if (PLAIN_PATH.test(path)) return { origin: lastOrigin, path, login: undefined };
  }
  const refuse = (why: string): RowFault => new RowFault('bad-url', `the URL in ${where} ${why}.`);
  if (text === '') throw refuse('is blank. Fill it in, or remove the row');
  // The URL standard would drop these without a word.
  if (/[\t\r\n]/.test(text)) throw refuse('holds a tab or a line break. Remove it');
  if (!hasScheme(text))
    throw refuse('does not begin with http:// or https://. Add that, or give a --base-url that does');
  if (!/^https?:/i.test(text)) throw refuse('has a scheme other than http or https, which cannot be sent');
  const url = /^https?:\/\/[^/\\]/i.test(text) && URL.parse(text);
  if (!url) throw refuse('has no valid host or port. Write it like https://example.com/path');
  lastOrigin = url.origin;
  const login = url.username || url.password ? percentDecoded(`${url.username}:${url.password}`) : undefined;
  return { origin: lastOrigin, path: url.pathname + url.search, login };
}

export function percentDecoded(text: string): string {
  return text.replace(/(?:%[\da-f]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());
}

/** `base` is put before `relative` with one slash between them, so a base's own path is kept. */
export function joinUrl(base: string, relative: string): string {
  if (relative.startsWith('?')) return base + relative;
  return (base.endsWith('/') ? base.slice(0, -1) : base) + (relative.startsWith('/') ? '' : '/') + relative;
}

/** Masks the password of any URL in the text, or its user where that stands alone, as a token does. */
export function maskLogin(text: string): string {
  if (!text.includes('@') || !text.includes('://')) return text;
  // The second kind of password has a "/", "?" or "#" that should have been escaped: a broken URL, but still a secret.
  return text
    .replace(/(:\/\/[^/?#\s:"]*:)(?:[^/?#\s"]*|(?!\d+[/?#])[^\s@"]{0,256})@/g, `$1${MASK}@`)
    .replace(/(:\/\/)[\w.~%+=-]+@/g, `$1${MASK}@`);
}
