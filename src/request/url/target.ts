import { MASK } from '../../secrets/mask.js';
import { fill, isSecret, type Scope, scopeOf } from '../fill.js';
import { blameOption } from '../row-fault.js';
import { hasCredentials, hasPicks, hasSecrets, isPlaceholder, varies } from '../template.js';
import { type Address, hasScheme, joinUrl, parseAddress } from './address.js';
import { QUERY_SECRETS } from './query-secrets.js';
import { fillHead, fixedStart, type UrlTemplate, withQuery } from './url-template.js';

export interface ShownAddress {
  readonly shownOrigin: string;
  readonly shownPath: string;
}

/** Where requests go: a URL's template, and the base that completes a relative one. */
export class Target {
  /** A cell or a pick gives a URL with its own query, which may hold credentials. */
  readonly hasOpenQuery: boolean;
  readonly #url: UrlTemplate;
  readonly #base: UrlTemplate | undefined;
  readonly #identityDiffers: boolean;
  readonly #shownDiffers: boolean;

  /** `option` is the one that gave `url`. */
  constructor(url: UrlTemplate, base: UrlTemplate | undefined, option: string, flag: string) {
    this.#url = url;
    this.#base = base;
    const parts = [...url.parts, ...(base?.parts ?? [])];
    this.#identityDiffers = hasCredentials(parts) || hasPicks(parts);
    this.#shownDiffers = hasSecrets(parts) || hasPicks(parts) || parts.filter(isPlaceholder).some(isSecret);
    this.hasOpenQuery = url.head.some(({ part }, at) => isPlaceholder(part) && varies(part) && (at === 0 || part.raw));
    if (base) checkStart(base, 'baseUrl', '--base-url', false);
    checkStart(url, option, flag, base !== undefined);
  }

  address(scope: Scope): Address {
    const head = fillHead(this.#url, scope);
    const base = this.#baseFor(head);
    const address = parseAddress(this.#complete(head, base, scope), this.#url.where);
    const login = (base ?? this.#url).login;
    return login ? { ...address, login: fill(login, scope) } : address;
  }

  /** `masked` has the row with its credentials masked, or the row itself if the URL can hold none of them. */
  shown(scope: Scope, masked: Scope['row'], address: Address): ShownAddress {
    if (!this.#shownDiffers && masked === scope.row) {
      return {
        shownOrigin: address.origin,
        shownPath: this.#withoutOpenSecrets(address.path),
      };
    }
    const [start, rest] = this.#cut(scope, scopeOf(masked, 'shown', scope.picks));
    // A placeholder that begins the URL holds at least its origin, and what follows may need no slash.
    const origin = (start.startsWith('{{') && /^\{\{[^}]*\}\}(?![:.])/.exec(start)?.[0]) || start;
    const path = printable(this.#withoutOpenSecrets(start.slice(origin.length) + rest));
    const shownOrigin = origin.includes('{{') || origin.includes(MASK) ? origin : address.origin;
    return { shownOrigin, shownPath: path.startsWith('/') || shownOrigin.endsWith('}}') ? path : `/${path}` };
  }

  /** The path and query without their credentials and picks. */
  identityPath(scope: Scope, address: Address): string {
    if (!this.#identityDiffers) return address.path;
    const [start, rest] = this.#cut(scope, scopeOf(scope.row, 'identity'));
    // A variable may hold a part of the path too, and then a cell that follows it only looks like a part of the host.
    const path = start.includes(MASK) ? start.slice(start.indexOf(MASK) + MASK.length) + rest : rest;
    return parseAddress(address.origin + (path.startsWith('/') ? path : `/${path}`), this.#url.where).path;
  }

  #withoutOpenSecrets(path: string): string {
    return this.hasOpenQuery ? QUERY_SECRETS.mask(path) : path;
  }

  #baseFor(head: string): UrlTemplate | undefined {
    return this.#base && head !== '' && !hasScheme(head) ? this.#base : undefined;
  }

  #complete(head: string, base: UrlTemplate | undefined, scope: Scope): string {
    const url = withQuery(head, this.#url, scope);
    return base ? withQuery(joinUrl(fillHead(base, scope), url), base, scope) : url;
  }

  /** The URL as `view` has it. It is cut apart as text, since with its masks it may be no URL. */
  #cut({ row, picks }: Scope, view: Scope): [origin: string, path: string] {
    const base = this.#base && this.#baseFor(fillHead(this.#url, scopeOf(row, 'sent', picks)));
    const text = this.#complete(fillHead(this.#url, view), base, view);
    const [, scheme = '', host = '', path = ''] = /^(?:([^/?#]*:\/\/)(?:[^/?#]*@)?)?([^/?#]*)([^#]*)/.exec(text) ?? [];
    return [scheme + host, path];
  }
}

/** A fault in what every URL begins with is the option's. */
function checkStart(url: UrlTemplate, option: string, flag: string, mayBeRelative: boolean): void {
  blameOption(option, () => {
    const start = fixedStart(url);
    if (start !== undefined && (!mayBeRelative || hasScheme(start))) parseAddress(start, flag);
  });
}

function printable(path: string): string {
  return /[^!-~]/.test(path) ? path.replace(/[^!-~]+/g, (run) => encodeURI(Buffer.from(run).toString())) : path;
}
