import { isBlank } from '../input/row.js';
import { hasScheme, percentDecoded } from './address.js';
import { type Field, fillFields, readField } from './fields.js';
import { escapeForUrl, fill, NO_ROW, nameOf, originOf, type Scope } from './fill.js';
import { readLogin } from './login.js';
import { RowFault } from './row-fault.js';
import { isCredentialName } from './secrets.js';
import {
  type CellPart,
  cutAt,
  type EnvPart,
  hasCredentials,
  maskedSource,
  outline,
  type Part,
  type Template,
  type TemplateReader,
} from './template.js';

export interface UrlTemplate {
  /** For messages. */
  readonly where: string;
  readonly login: Template | undefined;
  /** Up to the query, without the login: each part as a template of its own. */
  readonly head: readonly (readonly [Part])[];
  readonly query: readonly Field[];
  readonly hasCredentials: boolean;
  /** As typed, but for the credentials typed into it. */
  readonly masked: string;
}

/** Too common as fields to be credentials there, but in a query they nearly always are. */
const QUERY_CREDENTIALS = /^(key|appid|sig)$/i;
const DOTS = /^(?:\.|%2e){1,2}$/i;

export function readUrl(text: string, flag: string, reader: TemplateReader): UrlTemplate {
  const trimmed = text.trim();
  const [, scheme = '', userinfo] = /^([^/?#]*\/\/)([^/?#]*)@/.exec(outline(trimmed)) ?? [];
  const loginEnd = userinfo === undefined ? 0 : scheme.length + userinfo.length + 1;
  const loginText = trimmed.slice(scheme.length, Math.max(0, loginEnd - 1));
  const login = userinfo === undefined ? undefined : readLogin(loginText, flag, reader, percentDecoded);
  const [address] = cutAt(trimmed.slice(0, scheme.length) + trimmed.slice(loginEnd), '#');
  const [headText, queryText] = cutAt(address, '?');
  const head = reader.read(headText, flag, ['raw']).map(withStandIn);

  const query: Field[] = [];
  for (let rest = queryText; rest; ) {
    const [param, after] = cutAt(rest, '&');
    const [name, value] = cutAt(param, '=');
    const isCredential = isCredentialName(percentDecoded(outline(name))) || QUERY_CREDENTIALS.test(name);
    query.push(readField({ name, value, isCredential, decode: percentDecoded }, flag, reader));
    rest = after;
  }

  const all = [...head, ...query.flatMap((field) => field.template)];
  const maskedHead = maskedSource(head).replace('//', () => (login ? `//${maskedSource(login)}@` : '//'));
  const maskedQuery = query.map((field) => maskedSource(field.template)).join('&');
  return {
    where: originOf(flag, head),
    login,
    head: head.map((part) => [part]),
    query,
    hasCredentials: hasCredentials(all),
    masked: maskedQuery ? `${maskedHead}?${maskedQuery}` : maskedHead,
  };
}

/** A missing variable gets a value that keeps the URL valid, so that the row can still be shown. */
function withStandIn(part: Part, index: number, parts: Template): Part {
  if (part.kind !== 'env' || part.value !== undefined || parts[index - 1]?.source.endsWith(':')) return part;
  return {
    ...part,
    value: index > 0 ? 'unset' : parts[1]?.source.startsWith('://') ? 'https' : 'https://unset.invalid',
  };
}

/** The template for a column that holds whole URLs. */
export function urlColumn(part: CellPart): UrlTemplate {
  return {
    where: nameOf(part),
    login: undefined,
    head: [[part]],
    query: [],
    hasCredentials: false,
    masked: part.source,
  };
}

/** The text before the first cell: what every row's URL begins with. */
export function fixedStart(url: UrlTemplate): string {
  const firstCell = url.head.findIndex(([part]) => part.kind === 'cell');
  return fillHead({ ...url, head: firstCell < 0 ? url.head : url.head.slice(0, firstCell) }, NO_ROW);
}

export function fillHead(url: UrlTemplate, scope: Scope): string {
  let text = '';
  let spans: [start: number, end: number, part: CellPart][] | undefined;
  for (const template of url.head) {
    const part = template[0];
    const start = text.length;
    if (part === url.head[0]?.[0]) {
      text = fill(template, scope) ?? '';
      if (part.kind === 'text') continue;
      text = text.trim();
      if (part.kind === 'cell') refuseDots(text, part, url.head.length > 1);
      continue;
    }
    const value = fill(template, scope, /^[^/]*\/\/[^/]*$/.test(text) ? escapeForHost : escapeForUrl) ?? '';
    text += value;
    // A cell with a plain character and no slash leaves no segment empty or dotted.
    if (part.kind !== 'cell' || scope.view !== 'sent' || /^[\w-][^/\\#]*$/.test(value)) continue;
    spans ??= [];
    spans.push([start, text.length, part]);
  }
  if (spans) for (const [start, end, part] of spans) checkSegments(text, start, end, part);
  return text;
}

/** `text` with the template's query added to its own. */
export function withQuery(text: string, url: UrlTemplate, scope: Scope): string {
  const query = fillFields(url.query, scope, escapeForUrl);
  if (query === '') return text;
  const [address = ''] = text.split('#', 1);
  return `${address}${address.includes('?') ? '&' : '?'}${query}`;
}

function escapeForHost(value: string, part: CellPart | EnvPart): string {
  return escapeForUrl(value.trim(), part).replace(/%3A(?=\d+$)/, ':');
}

/** A whole URL is taken as it is, but `..` would quietly send it somewhere else. */
function refuseDots(url: string, part: CellPart, hasMore: boolean): void {
  if (hasMore && url === '')
    throw new RowFault('bad_url', `${nameOf(part)} is blank, and the URL begins with it. Fill it in.`);
  if (hasMore && url.includes('#')) throw cutShort(part);
  if (/^[^?#]*?(?:^|[/\\])(?:\.|%2e){1,2}(?:[/\\?#]|$)/i.test(url)) throw badSegment(part, 'is "." or ".."');
}

/** Checks each path segment that the cell between `start` and `end` has a part in. */
function checkSegments(text: string, start: number, end: number, part: CellPart): void {
  if (end < text.length && text.slice(start, end).includes('#')) throw cutShort(part);
  const [path = ''] = text.split(/[?#]/, 1);
  if (start > path.length) return;
  if (hasScheme(text) && /^[^/]*\/\/[^/]*$/.test(text.slice(0, start)) && !part.raw && start === end) {
    throw new RowFault('bad_url', `${nameOf(part)} is blank, and the host is made from it. Fill it in.`);
  }
  const after = path.indexOf('/', end);
  for (const segment of path
    .slice(path.lastIndexOf('/', start - 1) + 1, after < 0 ? undefined : after)
    .split(/[/\\]/)) {
    if (isBlank(percentDecoded(segment))) throw badSegment(part, 'is empty');
    if (DOTS.test(segment.trim())) throw badSegment(part, 'is "." or ".."');
  }
}

function badSegment(part: CellPart, what: string): RowFault {
  return new RowFault(
    'bad_path_segment',
    `${nameOf(part)} makes a path segment that ${what}, so the request would go to another resource. Correct the cell.`,
  );
}

function cutShort(part: CellPart): RowFault {
  return new RowFault(
    'bad_url',
    `${nameOf(part)} holds a "#", which would cut off the rest of the URL. Write it as %23.`,
  );
}
