import { isBlank } from '../input/row.js';
import { isCredentialName } from '../secrets/secrets.js';
import { percentDecoded } from './address.js';
import { type Field, fillFields, readField } from './fields.js';
import { type Escape, escapeForUrl, fill, NO_ROW, nameOf, placeOf, type Scope } from './fill.js';
import { readLogin } from './login.js';
import { RowFault } from './row-fault.js';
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
  /** Up to the query, without the login. */
  readonly head: Template;
  /** How each part of the head is filled in. */
  readonly steps: readonly Step[];
  readonly query: readonly Field[];
  readonly hasCredentials: boolean;
  /** As typed, but for the credentials typed into it. */
  readonly masked: string;
}

interface Step {
  readonly part: Part;
  readonly alone: Template;
  readonly encode: Escape | undefined;
}

/** Too common as fields to be credentials there, but in a query they nearly always are. */
const QUERY_CREDENTIALS = /^(key|appid|sig)$/i;
const ENDS_IN_HOST = /^[^/]*\/\/[^/]*$/;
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
    where: placeOf(flag, head),
    login,
    head,
    steps: head.map((part, index) => ({ part, alone: [part], encode: escapeAfter(head.slice(0, index)) })),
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

/** A placeholder that begins the URL is taken as it is. */
function escapeAfter(before: Template): Escape | undefined {
  if (before.length === 0) return undefined;
  const text = before
    .map((part) => (part.kind === 'env' ? part.value : part.kind === 'cell' ? '' : part.source))
    .join('');
  return ENDS_IN_HOST.test(text) ? escapeForHost : escapeForUrl;
}

/** The template for the column that holds whole URLs. */
export function urlColumn(reader: TemplateReader): UrlTemplate {
  return { ...readUrl('{{url}}', 'url', reader), where: 'column "url"' };
}

/** What every row's URL begins with, if that is enough to tell its origin. */
export function fixedStart(url: UrlTemplate): string | undefined {
  const firstCell = url.head.findIndex((part) => part.kind === 'cell');
  if (firstCell < 0) return fillHead(url, NO_ROW);
  const start = fillHead({ ...url, steps: url.steps.slice(0, firstCell) }, NO_ROW);
  return start.includes('/') && !ENDS_IN_HOST.test(start) ? start : undefined;
}

export function fillHead(url: UrlTemplate, scope: Scope): string {
  let text = '';
  let spans: [start: number, end: number, part: CellPart][] | undefined;
  for (const { part, alone, encode } of url.steps) {
    const filled = fill(alone, scope, encode) ?? '';
    const value = encode || part.kind === 'text' ? filled : filled.trim();
    const start = text.length;
    text += value;
    if (part.kind !== 'cell' || scope.view !== 'sent') continue;
    if (!encode) checkLeadingCell(value, part, url.head.length > 1);
    else if (!/^[\w-]+$/.test(value)) {
      scope.warnings?.sawPathCell(part, value);
      spans ??= [];
      spans.push([start, text.length, part]);
    }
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
function checkLeadingCell(url: string, part: CellPart, hasMore: boolean): void {
  if (hasMore && url === '')
    throw new RowFault('bad-url', `${nameOf(part)} is blank, and the URL begins with it. Fill it in.`);
  if (hasMore && url.includes('#')) throw cutShort(part);
  const dots = url.search(/(?:^|[/\\])(?:\.|%2e){1,2}(?:[/\\?#]|$)/i);
  if (dots >= 0 && !/[?#]/.test(url.slice(0, dots))) throw badSegment(part, 'is "." or ".."');
}

/** Checks each path segment that the cell between `start` and `end` has a part in. */
function checkSegments(text: string, start: number, end: number, part: CellPart): void {
  if (end < text.length && text.slice(start, end).includes('#')) throw cutShort(part);
  const [path = ''] = text.split(/[?#]/, 1);
  if (start > path.length) return;
  if (start === end && ENDS_IN_HOST.test(text.slice(0, start))) {
    throw new RowFault('bad-url', `${nameOf(part)} is blank, and the URL needs it. Fill it in.`);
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
    'bad-path-segment',
    `${nameOf(part)} makes a path segment that ${what}, so the request would go to another resource. Correct the cell.`,
  );
}

function cutShort(part: CellPart): RowFault {
  return new RowFault(
    'bad-url',
    `${nameOf(part)} holds a "#", which would cut off the rest of the URL. Write it as %23.`,
  );
}
