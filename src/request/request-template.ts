import { RatebatchError } from '../errors.js';
import { quoted } from '../input/missing-columns.js';
import { type BodyTemplate, readBody } from './body.js';
import { placeOf } from './fill.js';
import { type HeaderTemplate, keyHeaderOf, readHeader } from './headers.js';
import { readLogin } from './login.js';
import type { RowOptions } from './options.js';
import { readSave, type SaveTemplate } from './save-path.js';
import { Target } from './target.js';
import { type CellPart, type ColumnRef, type Env, outline, type Template, TemplateReader } from './template.js';
import { readUrl, urlColumn } from './url-template.js';

/** Something that a row may say in a column of its own, or else a flag says. */
export interface Setting {
  readonly column: ColumnRef | undefined;
  readonly template: Template | undefined;
  /** The flag, for messages. */
  readonly where: string;
}

/** The request flags, read and checked. */
export interface RequestTemplate {
  /** Without `--url`, columns have meanings of their own. */
  readonly readsColumns: boolean;
  /** Each column that a template asks for. */
  readonly cells: readonly CellPart[];
  readonly target: Target;
  readonly idempotent: boolean;
  readonly hasBaseLogin: boolean;
  readonly headers: readonly HeaderTemplate[];
  readonly keyHeader: string;
  readonly user: Template | undefined;
  readonly body: BodyTemplate | undefined;
  readonly save: SaveTemplate | undefined;
  readonly method: Setting;
  readonly id: Setting;
  readonly ownKey: Setting;
  readonly group: Setting;
  readonly cost: Setting;
  readonly tokens: Setting;
  readonly quotaKey: Setting;
  /** The flags' credentials: values from the environment, and typed ones. */
  readonly credentials: readonly string[];
  readonly credentialCells: readonly CellPart[];
  readonly bodyHasCredentials: boolean;
  /** Whether a flag puts a credential into requests. */
  readonly sendsCredentials: boolean;
}

export const MEANINGFUL_COLUMNS = [
  'url',
  'method',
  'body',
  'headers',
  'id',
  'idempotency_key',
  'group',
  'cost',
  'tokens',
];

export function readRequestTemplate(options: RowOptions, env: Env): RequestTemplate {
  const reader = new TemplateReader(env, options.withoutCredentials ?? false);
  const readsColumns = options.url === undefined;
  const keyHeader = keyHeaderOf(options);
  if (!/^[\w.-]+$/.test(keyHeader))
    throw new RatebatchError(
      `--idempotency-header ${quoted(keyHeader)} is not a header's name. Write it like X-Request-Id.`,
    );
  if (options.user !== undefined && !/[:\0]/.test(outline(options.user))) {
    throw new RatebatchError('--user takes USER:PASS. For a key with no password, end it with a colon.');
  }

  const url = options.url === undefined ? urlColumn(reader) : readUrl(options.url, '--url', reader);
  const base = options.baseUrl === undefined ? undefined : readUrl(options.baseUrl, '--base-url', reader);
  const headers = (options.header ?? []).map((header) => readHeader(header, keyHeader, reader));
  const user = options.user === undefined ? undefined : readLogin(options.user, '--user', reader);
  const countBeforeBody = reader.credentials().length;
  const body = readBody(options, reader);
  const sent = reader.credentials();
  // A variable that begins the URL says where requests go, and is sent nowhere else.
  const starts = [url.head[0], base?.head[0]].map((part) => (part?.kind === 'env' ? part.value : undefined));

  const setting = (column: string | undefined, flag: string, text: string | undefined): Setting => {
    const template = text === undefined ? undefined : reader.read(text, flag);
    return {
      column: readsColumns && column !== undefined ? { name: column, key: column } : undefined,
      template,
      where: placeOf(flag, template ?? []),
    };
  };
  return {
    readsColumns,
    target: new Target(url, base),
    idempotent: options.idempotent === true,
    hasBaseLogin: base?.login !== undefined,
    headers,
    keyHeader,
    user,
    body,
    save: options.save === undefined ? undefined : readSave(options.save, options.cwd ?? process.cwd(), reader),
    method: setting('method', '--method', options.method),
    id: setting('id', '--id', options.id),
    ownKey: setting('idempotency_key', '--idempotency-key', options.idempotencyKey),
    group: setting('group', '--group', options.group),
    cost: setting('cost', '--cost', options.cost),
    tokens: setting('tokens', '--tokens', options.tokens),
    quotaKey: setting(undefined, '--quota-key', options.quotaKey),
    cells: reader.cells,
    credentials: [...new Set(reader.credentials())].sort(),
    credentialCells: reader.credentialCells,
    bodyHasCredentials: sent.length > countBeforeBody,
    sendsCredentials: options.authCommand !== undefined || sent.some((value) => !starts.includes(value)),
  };
}

/** Whether the flag gives every row the same known text. */
export function isFixed(setting: Setting): boolean {
  return setting.template?.every((part) => part.kind !== 'cell' && (part.kind !== 'env' || part.value)) ?? false;
}
