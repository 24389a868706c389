import type { Row } from '../input/row.js';
import { type Address, hasScheme, joinUrl, parseAddress } from './address.js';
import { fill, type Scope, viewOf } from './fill.js';
import { blameFlags } from './row-fault.js';
import { MASK } from './secrets.js';
import { fillHead, fixedStart, type UrlTemplate, withQuery } from './url-template.js';

export interface ShownAddress {
  readonly shownOrigin: string;
  readonly shownPath: string;
}

/** Where rows go: the URL's template, and the base that completes a relative one. */
export class Target {
  readonly #url: UrlTemplate;
  readonly #base: UrlTemplate | undefined;
  readonly hasCredentials: boolean;

  constructor(url: UrlTemplate, base: UrlTemplate | undefined) {
    this.#url = url;
    this.#base = base;
    this.hasCredentials = url.hasCredentials || (base?.hasCredentials ?? false);
    if (base) checkStart(base, false);
    checkStart(url, base !== undefined);
  }

  address(scope: Scope): Address {
    const head = fillHead(this.#url, scope);
    const base = this.#baseFor(head);
    const address = parseAddress(this.#complete(head, base, scope), this.#url.where);
    const login = (base ?? this.#url).login;
    return login ? { ...address, login: fill(login, scope) } : address;
  }

  /** `maskedRow` is the row with its credentials masked, or the row itself if the URL can hold none of them. */
  shown(row: Row, maskedRow: Row, address: Address): ShownAddress {
    if (!this.hasCredentials && maskedRow === row) return { shownOrigin: address.origin, shownPath: address.path };
    const [origin, path] = this.#masked(row, viewOf(maskedRow, 'shown'));
    const shownOrigin = origin.includes('{{env.') || origin.includes(MASK) ? origin : address.origin;
    // A variable that holds the whole URL is shown as just that.
    return { shownOrigin, shownPath: path.startsWith('/') || shownOrigin.endsWith('}}') ? path : `/${path}` };
  }

  /** The path and query without their credentials. */
  identityPath(row: Row, address: Address): string {
    if (!this.hasCredentials) return address.path;
    return parseAddress(address.origin + this.#masked(row, viewOf(row, 'identity'))[1], this.#url.where).path;
  }

  #baseFor(head: string): UrlTemplate | undefined {
    return this.#base && head !== '' && !hasScheme(head) ? this.#base : undefined;
  }

  #complete(head: string, base: UrlTemplate | undefined, scope: Scope): string {
    const url = withQuery(head, this.#url, scope);
    return base ? withQuery(joinUrl(fillHead(base, scope), url), base, scope) : url;
  }

  /** Cut apart as text, since with its masks it may be no URL. */
  #masked(row: Row, scope: Scope): [origin: string, path: string] {
    const base = this.#base && this.#baseFor(fillHead(this.#url, viewOf(row, 'sent')));
    const text = this.#complete(fillHead(this.#url, scope), base, scope);
    const [, scheme = '', host = MASK, path = ''] = /^([^/?#]*\/\/)?(?:[^/?#]*@)?([^/?#]*)([^#]*)/.exec(text) ?? [];
    return [scheme + host, path];
  }
}

/** A fault in what every URL begins with is the flag's. */
function checkStart(url: UrlTemplate, mayBeRelative: boolean): void {
  const start = fixedStart(url);
  const isWhole = url.head.every(([part]) => part.kind !== 'cell');
  if (mayBeRelative && !hasScheme(start)) return;
  if (isWhole || /^(?:[^/]*\/\/)?[^/]*\/(?!\/)/.test(start.replace(/^[^/]*\/\/(?=[^/]*$)/, ''))) {
    blameFlags(() => parseAddress(start, url.where.replace(/ \(.*/, '')));
  }
}
