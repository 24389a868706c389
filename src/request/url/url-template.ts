import { RatebatchError } from '../../errors.js';
import { isBlank } from '../../input/row.js';
import { secrecyOfParameter } from '../../secrets/credentials.js';
import { type Escape, escapeForUrl, fillPart, NO_ROW, type Scope } from '../fill.js';
import { readLogin } from '../login.js';
import { RowFault } from '../row-fault.js';
import {
  cutAt,
  isPlaceholder,
  maskedSource,
  outline,
  type Part,
  type Placeholder,
  placeOf,
  type Template,
  varies,
} from '../template.js';
import type { TemplateReader } from '../template-reader.js';
import { percentDecoded } from './address.js';
import { type Field, fillFields, readField } from './fields.js';

export interface UrlTemplate {
  /** For messages. */
  readonly where: string;
  readonly login: Template | undefined;
  /** Up to the query, without the login. */
  readonly head: readonly HeadPart[];
  readonly query: readonly Field[];
  /** Those of the head and the query. */
  readonly parts: Template;
  /** As typed, but for the credentials typed into it. */
  readonly masked: string;
}

interface HeadPart {
  readonly part: Part;
  /** Undefined for a placeholder that begins the URL, which is taken as it is. */
  readonly escape: Escape | undefined;
  /** For a pick or a variable that has no value: what keeps the URL valid, so that the row can still be shown. */
  readonly standIn: string;
}

/** The origin of a URL that a pick or a variable would give, while it has no value. */
export const UNKNOWN_ORIGIN = 'https://unknown.invalid';
const ENDS_IN_HOST = /^[^/]*\/\/[^/]*$/;
const DOTS = /^(?:\.|%2e){1,2}$/i;

export function readUrl(text: string, flag: string, reader: TemplateReader): UrlTemplate {
  const trimmed = text.trim();
  if (outline(trimmed).includes('%\0')) {
    throw new RatebatchError(
      `${flag} has a "%" just before a placeholder, where it would eat the value's start. Write it as %25.`,
    );
  }
  const [, scheme = '', userinfo] = /^([^/?#]*\/\/)([^/?#]*)@/.exec(outline(trimmed)) ?? [];
  const loginEnd = userinfo === undefined ? 0 : scheme.length + userinfo.length + 1;
  const loginText = trimmed.slice(scheme.length, Math.max(0, loginEnd - 1));
  const login = userinfo === undefined ? undefined : readLogin(loginText, flag, reader, percentDecoded);
  const [address] = cutAt(trimmed.slice(0, scheme.length) + trimmed.slice(loginEnd), '#');
  const [headText, queryText] = cutAt(address, '?');
  const head = reader.read(headText, flag, 'path');

  const query: Field[] = [];
  for (let rest = queryText; rest; ) {
    const [parameter, after] = cutAt(rest, '&');
    const [name, value] = cutAt(parameter, '=');
    query.push(readField(name, value, secrecyOfParameter(percentDecoded(outline(name))), flag, reader));
    rest = after;
  }

  const maskedHead = maskedSource(head).replace('//', () => (login ? `//${maskedSource(login)}@` : '//'));
  const maskedQuery = query.map((field) => maskedSource(field.template)).join('&');
  return {
    where: placeOf(flag, head),
    login,
    head: headPartsOf(head),
    query,
    parts: [...head, ...query.flatMap((field) => field.template)],
    masked: maskedQuery ? `${maskedHead}?${maskedQuery}` : maskedHead,
  };
}

function headPartsOf(head: Template): HeadPart[] {
  let before = '';
  return head.map((part, index) => {
    const inHost = ENDS_IN_HOST.test(before);
    const start = head[1]?.source.startsWith('://') ? 'https' : UNKNOWN_ORIGIN;
    const standIn = index === 0 ? start : before.endsWith(':') ? '1' : 'unknown';
    if (part.kind === 'env') part.inOrigin = index === 0 || inHost;
    if (!isPlaceholder(part)) before += part.source;
    else if (part.kind === 'env' || part.kind === 'constant') before += part.value ?? standIn;
    return { part, escape: index === 0 ? undefined : inHost ? escapeForHost : escapeForUrl, standIn };
  });
}

/** The template for the column that holds whole URLs. */
export function urlColumn(reader: TemplateReader): UrlTemplate {
  return { ...readUrl('{{url}}', 'url', reader), where: 'column "url"' };
}

/** What every row's URL begins with, if that is enough to tell its origin. */
export function fixedStart(url: UrlTemplate): string | undefined {
  const fixedCount = url.head.findIndex(({ part }) => varies(part));
  if (fixedCount < 0) return fillHead(url, NO_ROW);
  const start = fillHead({ ...url, head: url.head.slice(0, fixedCount) }, NO_ROW);
  return start.includes('/') && !ENDS_IN_HOST.test(start) ? start : undefined;
}

export function fillHead(url: UrlTemplate, scope: Scope): string {
  let text = '';
  let spans: [start: number, end: number, part: Placeholder][] | undefined;
  for (const { part, escape: escaped, standIn } of url.head) {
    if (part.kind === 'text') {
      text += part.source;
      continue;
    }
    const hasNoValue = part.kind === 'pick' ? !scope.picks : part.kind === 'env' && part.value === undefined;
    const filled = hasNoValue && scope.view === 'sent' ? standIn : (fillPart(part, scope, escaped) ?? '');
    const value = escaped ? filled : filled.trim();
    const start = text.length;
    text += value;
    if (scope.view !== 'sent' || part.kind === 'env' || !isPlaceholder(part)) continue;
    if (!escaped) checkLeadingValue(value, part, url.head.length > 1);
    else if (!/^[\w-]+$/.test(value)) {
      if (part.kind === 'cell') scope.warnings?.sawPathCell(part, value);
      spans ??= [];
      spans.push([start, text.length, part]);
    }
  }
  if (spans) for (const [start, end, part] of spans) checkSegments(text, start, end, part);
  return text;
}

/** `text` with the template's query added to its own. */
export function withQuery(text: string, url: UrlTemplate, scope: Scope): string {
  const query = fillFields(url.query, scope);
  if (query === '') return text;
  const fragmentAt = text.indexOf('#');
  const address = fragmentAt < 0 ? text : text.slice(0, fragmentAt);
  return `${address}${address.includes('?') ? '&' : '?'}${query}`;
}

function escapeForHost(value: string, part: Placeholder): string {
  return escapeForUrl(value.trim(), part).replace(/%3A(?=\d+$)/, ':');
}

/** A whole URL is taken as it is, but `..` would quietly send it somewhere else. */
function checkLeadingValue(url: string, part: Placeholder, hasMore: boolean): void {
  if (hasMore && url === '')
    throw new RowFault('bad-url', `${part.label} is blank, and the URL begins with it. ${fixFor(part)}`);
  if (hasMore && url.includes('#')) throw cutShort(part);
  const dots = url.search(/(?:^|[/\\])(?:\.|%2e){1,2}(?:[/\\?#]|$)/i);
  if (dots >= 0 && !/[?#]/.test(url.slice(0, dots))) throw badSegment(part, 'is "." or ".."');
}

/** Checks each path segment that the value between `start` and `end` has a part in. */
function checkSegments(text: string, start: number, end: number, part: Placeholder): void {
  if (end < text.length && text.slice(start, end).includes('#')) throw cutShort(part);
  const [path = ''] = text.split(/[?#]/, 1);
  if (start > path.length) return;
  if (start === end && ENDS_IN_HOST.test(text.slice(0, start))) {
    throw new RowFault('bad-url', `${part.label} is blank, and the URL needs it. ${fixFor(part)}`);
  }
  const after = path.indexOf('/', end);
  const segments = path.slice(path.lastIndexOf('/', start - 1) + 1, after < 0 ? undefined : after).split(/[/\\]/);
  for (const segment of segments) {
    if (isBlank(percentDecoded(segment))) throw badSegment(part, 'is empty');
    if (DOTS.test(segment.trim())) throw badSegment(part, 'is "." or ".."');
  }
}

function badSegment(part: Placeholder, what: string): RowFault {
  const harm = 'so the request would go to another resource';
  return new RowFault('bad-path-segment', `${part.label} makes a path segment that ${what}, ${harm}. ${fixFor(part)}`);
}

function cutShort(part: Placeholder): RowFault {
  return new RowFault(
    'bad-url',
    `${part.label} holds a "#", which would cut off the rest of the URL. Write it as %23.`,
  );
}

function fixFor(part: Placeholder): string {
  if (part.kind === 'pick') return "Check the pick's path against the reply.";
  return part.kind === 'cell' ? 'Correct the cell.' : 'Correct its value.';
}
