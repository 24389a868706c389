import type { Headers } from '../exchange.js';
import { quoted } from '../input/missing-columns.js';
import { isBlank } from '../input/row.js';
import { quotaOwnerOf, type Secrecy, secrecyOfHeader, secretsOf } from '../secrets/credentials.js';
import { fill, isSecret, NO_ROW, type Scope, scopeOf } from './fill.js';
import { checked, type HeaderCell, type HeaderTemplate, headerCells } from './headers.js';
import { basicAuthorization } from './login.js';
import { Memo, remembering } from './remembering.js';
import { blameOption } from './row-fault.js';
import { hasCredentials, hasData, hasPicks, hasSecrets, isPlaceholder, type Template, varies } from './template.js';

/** A request's headers and all that follows from them. */
export interface HeaderSet {
  readonly headers: Headers;
  /** The headers without credentials, as sorted lines. */
  readonly identity: string;
  readonly ownKey: string | undefined;
  readonly contentLength: string | undefined;
  readonly secrets: readonly string[];
  readonly credential: string;
}

/** Where a request's headers come from. `isInherited` marks what a step has from the top level. */
export interface HeaderSources {
  readonly flags: readonly (HeaderTemplate & { readonly isInherited: boolean })[];
  readonly user: { readonly login: Template; readonly isInherited: boolean } | undefined;
  readonly keyHeader: string;
  readonly readsColumns: boolean;
  /** A login in the URL is then a flag's, and not a cell's. */
  readonly hasBaseLogin: boolean;
  /** The credentials of the whole job. They are known only once all of its templates have been read. */
  credentials(upTo: 'credential' | 'masked'): readonly string[];
}

/** Which of the headers a request gets. */
export interface Recipient {
  readonly getsOwnCredentials: boolean;
  readonly getsInheritedCredentials: boolean;
  /** It only asks about the request that the headers were written for, as a poll does. */
  readonly isQuery: boolean;
}

interface Header {
  readonly value: string;
  /** The value without credentials, or undefined if it is nothing else. */
  readonly identity: string | undefined;
  readonly secrecy: Secrecy;
}

type HeaderMap = Map<string, Header>;

export const SOLE_RECIPIENT: Recipient = { getsOwnCredentials: true, getsInheritedCredentials: true, isQuery: false };
/** These speak of one request, and would be wrong on a query about it. */
const NOT_FOR_QUERIES = /^(?:content-|if-|range$|prefer$|x-http-method)/;

/** Builds each row's headers. Rows mostly repeat the same few, so these are built once and shared. */
export class HeaderSets {
  readonly #sources: HeaderSources;
  readonly #flagsVary: boolean;
  readonly #sets = new Memo<HeaderSet>();
  readonly #secrets = new Memo<Pick<HeaderSet, 'secrets' | 'credential'>>();
  readonly #secrecyOf: (name: string) => Secrecy;

  constructor(sources: HeaderSources) {
    this.#sources = sources;
    this.#secrecyOf = remembering((name) => secrecyOfHeader(name, sources.keyHeader));
    this.#flagsVary = [...sources.flags.flatMap(({ value }) => value), ...(sources.user?.login ?? [])].some(varies);
    const fixed = sources.flags.filter(({ value }) => !value.some(varies));
    blameOption('header', () => fillHeaders(fixed, NO_ROW));
  }

  /** `urlLogin` and `contentType` apply unless a header says otherwise. */
  of(scope: Scope, recipient: Recipient, urlLogin: string | undefined, contentType: string | undefined): HeaderSet {
    const cells = this.#sources.readsColumns ? headerCells(scope.row) : NO_CELLS;
    if (this.#flagsVary) return this.#build(scope, recipient, cells, urlLogin, contentType);
    const isUsual = urlLogin === undefined && recipient === SOLE_RECIPIENT;
    let key = isUsual ? (contentType ?? '') : JSON.stringify([contentType, urlLogin, recipient]);
    for (const [name, value] of cells) key += `\n${name.length} ${value.length} ${name}${value}`;
    return this.#sets.get(key) ?? this.#sets.set(key, this.#build(scope, recipient, cells, urlLogin, contentType));
  }

  #build(
    scope: Scope,
    recipient: Recipient,
    cells: readonly HeaderCell[],
    urlLogin: string | undefined,
    contentType: string | undefined,
  ): HeaderSet {
    const { flags, user, readsColumns, hasBaseLogin, keyHeader } = this.#sources;
    const isTrusted = ({ isInherited }: { readonly isInherited: boolean }): boolean =>
      isInherited ? recipient.getsInheritedCredentials : recipient.getsOwnCredentials;
    const applies = (name: string): boolean =>
      !recipient.isQuery || !(name === keyHeader || NOT_FOR_QUERIES.test(name));
    const given = flags.filter((flag) => applies(flag.name) && (isTrusted(flag) || !holdsCredential(flag)));
    const headers = fillHeaders(given, scope);

    const flagLogin = user && isTrusted(user) ? fill(user.login, scope) : undefined;
    // As in curl, --user beats a login in --url. One in a cell beats any flag.
    const cellLogin = readsColumns && !hasBaseLogin ? urlLogin : undefined;
    const login = cellLogin ?? (headers.has('authorization') ? undefined : (flagLogin ?? urlLogin));
    if (login !== undefined) {
      headers.set('authorization', { value: basicAuthorization(login), identity: undefined, secrecy: 'credential' });
    }
    for (const [typedName, text, column] of cells) {
      const [name, secrecy] = [typedName.toLowerCase(), this.#secrecyOf(typedName)];
      if (!applies(name) || (secrecy !== 'data' && !recipient.getsOwnCredentials)) continue;
      const value = checked(name, text, `column ${quoted(column)}`);
      headers.set(name, { value, identity: secrecy === 'credential' ? undefined : value, secrecy });
    }
    if (contentType !== undefined && !headers.has('content-type')) {
      headers.set('content-type', { value: contentType, identity: contentType, secrecy: 'data' });
    }
    return this.#setOf(headers);
  }

  #setOf(map: HeaderMap): HeaderSet {
    const { keyHeader } = this.#sources;
    const headers: Record<string, string> = {};
    const lines: string[] = [];
    const values: Record<Secrecy, string[]> = { data: [], masked: [], credential: [] };
    for (const [name, { value, identity, secrecy }] of map) {
      // The HTTP layer counts the body itself.
      if (name === keyHeader || name === 'content-length') continue;
      headers[name] = value;
      if (identity !== undefined) lines.push(`${name}:${identity}`);
      values[secrecy].push(value);
    }
    const { secrets, credential } = this.#secretsOf(values.credential, values.masked);
    const [ownKey, contentLength] = [map.get(keyHeader)?.value, map.get('content-length')?.value];
    return { headers, identity: lines.sort().join('\n'), ownKey, contentLength, secrets, credential };
  }

  #secretsOf(credentials: readonly string[], masked: readonly string[]): Pick<HeaderSet, 'secrets' | 'credential'> {
    const key = `${credentials.join('\n')}\r${masked.join('\n')}`;
    const known = this.#secrets.get(key);
    if (known) return known;
    const credential = quotaOwnerOf(credentials, this.#sources.credentials('credential'));
    const secrets = secretsOf([...credentials, ...masked, ...this.#sources.credentials('masked')]);
    return this.#secrets.set(key, { secrets, credential });
  }
}

const NO_CELLS: readonly HeaderCell[] = [];

function holdsCredential({ secrecy, value }: HeaderTemplate): boolean {
  return secrecy !== 'data' || hasSecrets(value) || value.filter(isPlaceholder).some(isSecret);
}

/** One that comes out blank is left out, as curl leaves it. */
function fillHeaders(templates: readonly HeaderTemplate[], scope: Scope): HeaderMap {
  const headers: HeaderMap = new Map();
  for (const header of templates) {
    const { name, where, secrecy } = header;
    const text = fill(header.value, scope);
    if (text === undefined || isBlank(text)) continue;
    const value = checked(name, text, where);
    const identity = identityOf(header, value, scope);
    const earlier = headers.get(name);
    const join = (a: string | undefined, b: string): string =>
      a === undefined ? b : `${a}${name === 'cookie' ? ';' : ','} ${b}`;
    headers.set(name, {
      value: join(earlier?.value, value),
      identity: identity === undefined ? earlier?.identity : join(earlier?.identity, identity),
      secrecy,
    });
  }
  return headers;
}

function identityOf({ value: template, secrecy }: HeaderTemplate, value: string, { row }: Scope): string | undefined {
  if (secrecy === 'credential') return undefined;
  if (!hasCredentials(template) && !hasPicks(template)) return value;
  return hasData(template) ? fill(template, scopeOf(row, 'identity')) : undefined;
}
