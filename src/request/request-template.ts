import { RatebatchError } from '../errors.js';
import { defaultEffect, EFFECTS, type Effect } from '../exchange.js';
import { quoted } from '../input/missing-columns.js';
import { isBlank, type Row } from '../input/row.js';
import { isContainer } from '../text/json-text.js';
import { type BodyTemplate, contentTypeOf, JSON_TYPE, readBody } from './body/body.js';
import { type FilledUpload, readUpload, type UploadTemplate } from './body/upload.js';
import { type ColumnRef, cellOf, jsonOf } from './cells.js';
import { isSecret, NO_ROW, type Scope, scopeOf } from './fill.js';
import { type HeaderSet, HeaderSets, type Recipient, SOLE_RECIPIENT } from './header-sets.js';
import { keyHeaderOf, readHeader } from './headers.js';
import { readLogin } from './login.js';
import type { RequestOptions } from './options.js';
import { blameOption, RowFault, unlessFault } from './row-fault.js';
import { isFixed, methodOf, type RowSetting, readSetting } from './row-settings.js';
import { hasPicks, outline, type Placeholder } from './template.js';
import type { TemplateReader } from './template-reader.js';
import type { Address } from './url/address.js';
import { Target } from './url/target.js';
import { readUrl, UNKNOWN_ORIGIN, type UrlTemplate, urlColumn } from './url/url-template.js';

/** What a row sends: all that it is recognised by, and its credentials. */
export interface FilledRequest {
  readonly method: string;
  readonly address: Address;
  readonly headerSet: HeaderSet;
  readonly body: string | undefined;
  readonly upload: FilledUpload | undefined;
}

export const BODY_COLUMN: ColumnRef = { name: 'body', key: 'body' };
const FOREIGN_RECIPIENT: Recipient = { ...SOLE_RECIPIENT, getsInheritedCredentials: false };
const NEVER_READS = new Set(['PUT', 'PATCH', 'DELETE']);

/** The method, URL, headers and body of a request, read and checked. A problem with a row is thrown as a `RowFault`. */
export class RequestTemplate {
  /** Without `--url`, columns have meanings of their own. */
  readonly readsColumns: boolean;
  readonly keyHeader: string;
  readonly url: UrlTemplate;
  readonly base: UrlTemplate | undefined;
  readonly target: Target;
  readonly headerSets: HeaderSets;
  readonly #effect: Effect | undefined;
  readonly #method: RowSetting | undefined;
  readonly #fixedMethod: string | undefined;
  readonly #body: BodyTemplate | undefined;
  readonly #upload: UploadTemplate | undefined;
  readonly #bodyIdentityDiffers: boolean;
  readonly #inheritsCredentialsInBody: boolean;

  /** `own` is what a step says itself. A job without steps inherits nothing. */
  constructor(options: RequestOptions, own: RequestOptions, reader: TemplateReader) {
    this.readsColumns = options.url === undefined;
    this.keyHeader = readKeyHeader(options);
    this.url = options.url === undefined ? urlColumn(reader) : readUrl(options.url, '--url', reader);
    this.base = options.baseUrl === undefined ? undefined : readUrl(options.baseUrl, '--base-url', reader);
    this.target = new Target(this.url, this.base, 'url', '--url');
    this.headerSets = new HeaderSets({
      flags: (options.header ?? []).map((text) => ({
        ...readHeader(text, this.keyHeader, reader),
        isInherited: !own.header?.includes(text),
      })),
      user:
        options.user === undefined
          ? undefined
          : { login: readUser(options.user, reader), isInherited: own.user === undefined },
      keyHeader: this.keyHeader,
      readsColumns: this.readsColumns,
      hasBaseLogin: this.base?.login !== undefined,
      credentials: (upTo) => reader.credentials(upTo),
    });

    const [placeholderCount, secretCount] = [reader.placeholders.length, reader.typedSecrets.length];
    this.#body = readBody(options, reader);
    this.#upload = readUpload(options, reader);
    const inBody = reader.placeholders.slice(placeholderCount);
    const hasCredentials = reader.typedSecrets.length > secretCount || inBody.some(isCredential);
    this.#bodyIdentityDiffers = hasCredentials || hasPicks(inBody);
    this.#inheritsCredentialsInBody =
      hasCredentials && !(own.json ?? own.body ?? own.form ?? own.multipart ?? own.uploadFile);

    const method = readSetting(this.readsColumns && 'method', '--method', options.method, reader);
    if (hasPicks(method?.template ?? []))
      throw new RatebatchError('--method cannot come from a pick. Write a step for each method, with "if".');
    this.#method = method;
    const typedMethod = method && isFixed(method) ? blameOption('method', () => methodOf(method, NO_ROW)) : undefined;
    this.#fixedMethod = method?.column ? undefined : typedMethod;
    this.#effect = EFFECTS.find((effect) => effect === options.effect?.trim().toLowerCase());
    if (!method?.template || typedMethod)
      blameOption('effect', () => this.effectOf(typedMethod ?? this.#defaultMethod(NO_ROW.row)));
  }

  methodOf(scope: Scope): string {
    return this.#fixedMethod ?? (this.#method && methodOf(this.#method, scope)) ?? this.#defaultMethod(scope.row);
  }

  effectOf(method: string): Effect {
    if (this.#effect !== 'read' || !NEVER_READS.has(method)) return this.#effect ?? defaultEffect(method);
    throw new RowFault(
      'bad-method',
      `--effect read cannot be said of ${method}, which changes something. If repeating it is harmless, use --effect set.`,
    );
  }

  /** `baseOrigin` is the only one that gets what a step inherits of credentials. */
  fill(scope: Scope, baseOrigin?: string): FilledRequest {
    const { row } = scope;
    if (row.fault) throw new RowFault(row.fault.code, row.fault.message);
    const cell = this.#bodyCell(row);
    const body = cell ?? this.#body?.fill(scope);
    const upload = cell === undefined ? this.#upload?.fill(scope) : undefined;
    const method = this.methodOf(scope);
    const address = this.target.address(scope);
    const isForeign = baseOrigin !== undefined && address.origin !== baseOrigin;
    if (isForeign && this.#inheritsCredentialsInBody && address.origin !== UNKNOWN_ORIGIN) {
      throw new RowFault(
        'bad-url',
        'it would take the credential in the top-level body to another origin. Give the step a body of its own.',
      );
    }
    const contentType =
      body === undefined ? upload && this.#upload?.contentType : this.#contentType(scope, body, cell !== undefined);
    const headerSet = this.headerSets.of(
      scope,
      isForeign ? FOREIGN_RECIPIENT : SOLE_RECIPIENT,
      address.login,
      contentType,
    );
    return { method, address, headerSet, body, upload };
  }

  /** Of the file that is the whole body, if the row has one that can be sent. */
  fileNameOf(scope: Scope): string | undefined {
    const upload = this.#upload;
    return upload?.defaultMethod === 'PUT' ? unlessFault(() => upload.fill(scope).fileName) : undefined;
  }

  /** The texts by which the request is recognised. */
  identity(scope: Scope, { method, address, headerSet, body, upload }: FilledRequest): string[] {
    const path = withFileName(this.target.identityPath(scope, address), upload?.fileName);
    return [method, address.origin, path, headerSet.identity, this.#bodyIdentity(scope, body, upload) ?? ''];
  }

  #bodyIdentity(scope: Scope, body: string | undefined, upload: FilledUpload | undefined): string | undefined {
    if (upload) return this.#upload?.identity(scope);
    const differs = this.#bodyIdentityDiffers && this.#bodyCell(scope.row) === undefined;
    return differs ? this.#body?.fill(scopeOf(scope.row, 'identity')) : body;
  }

  #defaultMethod(row: Row): string {
    if (this.#body || this.#bodyCell(row) !== undefined) return 'POST';
    return this.#upload?.defaultMethod ?? 'GET';
  }

  #bodyCell(row: Row): string | undefined {
    if (!this.readsColumns) return undefined;
    const cell = cellOf(row, BODY_COLUMN);
    return isBlank(cell) ? undefined : cell;
  }

  #contentType(scope: Scope, body: string, isCell: boolean): string {
    if (!isCell) return this.#body?.contentType ?? contentTypeOf(body, '--body', scope);
    return isContainer(jsonOf(scope.row, BODY_COLUMN) ?? '') ? JSON_TYPE : contentTypeOf(body, 'body', scope);
  }
}

/** As with curl's -T, a path that ends in a slash gets the file's name. */
export function withFileName(path: string, name: string | undefined): string {
  return name === undefined ? path : path.replace(/^[^?]*\/(?=\?|$)/, (folder) => folder + encodeURIComponent(name));
}

function isCredential(part: Placeholder): boolean {
  return part.kind === 'env' ? part.value !== '' : isSecret(part);
}

function readKeyHeader(options: RequestOptions): string {
  const name = keyHeaderOf(options);
  if (/^[\w.-]+$/.test(name)) return name;
  throw new RatebatchError(`--idempotency-header ${quoted(name)} is not a header's name. Write it like X-Request-Id.`);
}

function readUser(text: string, reader: TemplateReader): ReturnType<typeof readLogin> {
  if (/[:\0]/.test(outline(text))) return readLogin(text, '--user', reader);
  throw new RatebatchError('--user takes USER:PASS. For a key with no password, end it with a colon.');
}
