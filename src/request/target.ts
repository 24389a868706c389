import type { Row } from '../input/row.js';
import { MASK } from '../secrets/secrets.js';
import { type Address, hasScheme, joinUrl, parseAddress } from './address.js';
import { fill, type Scope, viewOf } from './fill.js';
import { blameFlags } from './row-fault.js';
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
    if (base) checkStart(base, '--base-url', false);
    checkStart(url, '--url', base !== undefined);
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
    const [start, rest] = this.#masked(row, viewOf(maskedRow, 'shown'));
    // A variable that begins the URL holds at least its origin, and what follows may need no slash.
    const [origin = start] = /^\{\{env\.[^}]*\}\}(?![:.])/.exec(start) ?? [];
    const path = (start.slice(origin.length) + rest).replace(/[^!-~]+/g, (run) =>
      encodeURI(Buffer.from(run).toString()),
    );
    const shownOrigin = origin.includes('{{env.') || origin.includes(MASK) ? origin : address.origin;
    return { shownOrigin, shownPath: path.startsWith('/') || shownOrigin.endsWith('}}') ? path : `/${path}` };
  }

  /** The path and query without their credentials. */
  identityPath(row: Row, address: Address): string {
    if (!this.hasCredentials) return address.path;
    const [start, rest] = this.#masked(row, viewOf(row, 'identity'));
    // A variable may hold a part of the path too, and then a cell that follows it only looks like a part of the host.
    const path = start.includes(MASK) ? start.slice(start.indexOf(MASK) + MASK.length) + rest : rest;
    return parseAddress(address.origin + (path.startsWith('/') ? path : `/${path}`), this.#url.where).path;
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
    const [, scheme = '', host = '', path = ''] = /^(?:([^/?#]*:\/\/)(?:[^/?#]*@)?)?([^/?#]*)([^#]*)/.exec(text) ?? [];
    return [scheme + host, path];
  }
}

/** A fault in what every URL begins with is the flag's. */
function checkStart(url: UrlTemplate, flag: string, mayBeRelative: boolean): void {
  const start = fixedStart(url);
  if (start === undefined || (mayBeRelative && !hasScheme(start))) return;
  blameFlags(() => parseAddress(start, flag));
}
