import type { Headers } from '../exchange.js';
import { quoted } from '../input/missing-columns.js';
import { digestOf, echoForms } from '../secrets/secrets.js';
import { fill, NO_ROW, type Scope } from './fill.js';
import { checked, fillHeaders, type HeaderCell, type HeaderMap, headerCells, isCredentialHeader } from './headers.js';
import { basicAuthorization } from './login.js';
import type { RequestTemplate } from './request-template.js';
import { blameFlags } from './row-fault.js';
import { hasCells } from './template.js';

/** A row's headers and all that follows from them. */
export interface HeaderSet {
  readonly headers: Headers;
  /** The headers without credentials, as sorted lines. */
  readonly identity: string;
  readonly ownKey: string | undefined;
  readonly contentLength: string | undefined;
  readonly secrets: readonly string[];
  readonly credential: string;
}

const MAX_REMEMBERED = 1024;
const MAX_REMEMBERED_LENGTH = 8192;

/** Builds each row's headers. Rows mostly repeat the same few, so these are built once and shared. */
export class HeaderSets {
  readonly #plan: RequestTemplate;
  readonly #flagsVary: boolean;
  readonly #sets = new Map<string, HeaderSet>();
  readonly #secrets = new Map<string, Pick<HeaderSet, 'secrets' | 'credential'>>();
  readonly #credentialNames = new Map<string, boolean>();

  constructor(plan: RequestTemplate) {
    this.#plan = plan;
    this.#flagsVary = plan.headers.some(({ value }) => hasCells(value)) || hasCells(plan.user ?? []);
    const fixed = plan.headers.filter(({ value }) => !hasCells(value));
    blameFlags(() => fillHeaders(fixed, NO_ROW, new Map()));
  }

  /** `urlLogin` and `contentType` apply unless a header says otherwise. */
  of(scope: Scope, urlLogin: string | undefined, contentType: string | undefined): HeaderSet {
    const cells = this.#plan.readsColumns ? headerCells(scope.row) : [];
    if (this.#flagsVary) return this.#build(scope, cells, urlLogin, contentType);
    let key = urlLogin === undefined ? (contentType ?? '') : JSON.stringify([contentType, urlLogin]);
    for (const [name, value] of cells) key += `\n${name.length} ${value.length} ${name}${value}`;
    return remembered(this.#sets, key, () => this.#build(scope, cells, urlLogin, contentType));
  }

  #build(
    scope: Scope,
    cells: readonly HeaderCell[],
    urlLogin: string | undefined,
    contentType: string | undefined,
  ): HeaderSet {
    const headers: HeaderMap = new Map();
    fillHeaders(this.#plan.headers, scope, headers);
    const { user, readsColumns } = this.#plan;
    const flagLogin = user && fill(user, scope);
    // As in curl, --user beats a login in --url. One in a cell beats any flag.
    const cellLogin = readsColumns && !this.#plan.hasBaseLogin ? urlLogin : undefined;
    const login = cellLogin ?? (headers.has('authorization') ? undefined : (flagLogin ?? urlLogin));
    if (login !== undefined)
      headers.set('authorization', { value: basicAuthorization(login), identity: undefined, isCredential: true });
    for (const [name, text, column] of cells) {
      const value = checked(name.toLowerCase(), text, `column ${quoted(column)}`);
      const isCredential = this.#isCredential(name);
      headers.set(name.toLowerCase(), { value, identity: isCredential ? undefined : value, isCredential });
    }
    if (contentType !== undefined && !headers.has('content-type')) {
      headers.set('content-type', { value: contentType, identity: contentType, isCredential: false });
    }
    return this.#setOf(headers);
  }

  #setOf(map: HeaderMap): HeaderSet {
    const headers: Record<string, string> = {};
    const lines: string[] = [];
    const credentials: string[] = [];
    for (const [name, { value, identity, isCredential }] of map) {
      // The HTTP layer counts the body itself.
      if (name === this.#plan.keyHeader || name === 'content-length') continue;
      headers[name] = value;
      if (identity !== undefined) lines.push(`${name}:${identity}`);
      if (isCredential) credentials.push(value);
    }
    const { secrets, credential } = this.#secretsOf(credentials);
    const ownKey = map.get(this.#plan.keyHeader)?.value;
    return {
      headers,
      identity: lines.sort().join('\n'),
      ownKey,
      contentLength: map.get('content-length')?.value,
      secrets,
      credential,
    };
  }

  #secretsOf(inHeaders: string[]): Pick<HeaderSet, 'secrets' | 'credential'> {
    return remembered(this.#secrets, inHeaders.sort().join('\n'), (key) => {
      // A header's credential is the one that a quota belongs to, however the flags spelt it.
      const owner = key || this.#plan.credentials.join('\n');
      return {
        secrets: echoForms([...inHeaders, ...this.#plan.credentials]),
        credential: owner && digestOf(owner),
      };
    });
  }

  #isCredential(name: string): boolean {
    return remembered(this.#credentialNames, name, () => isCredentialHeader(name, this.#plan.keyHeader));
  }
}

function remembered<T>(known: Map<string, T>, key: string, make: (key: string) => T): T {
  let value = known.get(key);
  if (value === undefined) {
    if (known.size === MAX_REMEMBERED) known.clear();
    value = make(key);
    if (key.length <= MAX_REMEMBERED_LENGTH) known.set(key, value);
  }
  return value;
}
