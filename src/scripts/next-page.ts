import { RatebatchError } from '../errors.js';
import type { Fault, Reply, Request } from '../exchange.js';
import { JsonDocument } from '../reply/json-document.js';
import { compileJsonPath, type JsonPath } from '../reply/json-path.js';
import { nextLink } from '../reply/link-header.js';
import { bodyOf } from '../reply/reply-body.js';
import { isFilled, type Rule } from '../reply/rule.js';
import { mask, maskJson } from '../secrets/mask.js';
import { isContainer, textOfValue } from '../text/json-text.js';
import { plainText } from '../text/plain-text.js';
import { parameterIn, withCredentialsOf, withParameter } from './page-query.js';
import { aimedAt, linkIn, resolve } from './redirects.js';

export type NextSource = JsonPath | 'count:page' | 'count:offset';

export interface PageOptions {
  /** Without it, the `Link` header names the next page. */
  readonly next: NextSource | undefined;
  readonly nextParam: string | undefined;
  readonly nextField: string | undefined;
  readonly lastIf: Rule | 'empty' | undefined;
  readonly maxPages: number | undefined;
}

/** Where a page is to be had. */
export interface PagePlace {
  readonly path: string;
  /** The JSON for `--next-field`. */
  readonly cursor?: string;
}

export interface Page {
  /** The list's first request, and the one that asked for this page. */
  readonly first: Request;
  readonly asked: Request;
  /** Where redirects led. */
  readonly answered: Request;
  readonly reply: Reply;
  readonly itemCount: number | undefined;
}

export function compileNext(source: string): NextSource {
  if (source === 'count:page' || source === 'count:offset') return source;
  if (!/^count:/i.test(source)) return compileJsonPath(source);
  throw new RatebatchError(`"${source}" cannot be counted. Write count:page or count:offset.`);
}

/** Why a row's first request cannot be paged in this way. */
export function pageObjection(request: Request, options: PageOptions): Fault | undefined {
  const { next, nextParam, nextField } = options;
  const objection = (message: string): Fault => ({ code: 'not-pageable', message });
  if (nextField !== undefined && !JsonDocument.read(request.body ?? '')?.text.startsWith('{')) {
    return objection('--next-field needs a JSON object as the body. Give one with --json, or use --next-param');
  }
  if (typeof next !== 'string' || /^\d{1,15}$/.test(countIn(request, options))) return undefined;
  const example = nextField === undefined ? `${nextParam}=N in the URL's query` : `${nextField} in the body`;
  return objection(
    `--next ${next} counts on from the first request, so put the number of its first page there: ${example}`,
  );
}

/** Nothing if this page is the last. */
export function placeAfter(page: Page, options: PageOptions): PagePlace | Fault | undefined {
  const { next, nextParam, nextField, lastIf } = options;
  const { asked, reply, itemCount } = page;
  if (itemCount === 0 && (lastIf === 'empty' || typeof next === 'string')) return undefined;
  if (typeof lastIf === 'object' && lastIf.holds(bodyOf(reply))) return undefined;
  if (next === undefined) return placeOfLink(linkIn(nextLink(reply.headers.link)), page);

  const found = typeof next === 'string' ? counted(page, options) : next.find(bodyOf(reply))[0];
  if (!found || !isFilled(found)) return undefined;
  const { json } = found;
  if (json === 'true' || (isContainer(json) && nextField === undefined)) {
    const message = `--next finds ${plainText(mask(json, asked.secrets))}. Point it at the next page's URL or cursor`;
    return { code: 'bad-next', message };
  }
  if (nextField !== undefined) return { path: asked.path, cursor: json };
  const text = textOfValue(json);
  if (nextParam !== undefined) return { path: withParameter(asked.path, nextParam, text) };
  return placeOfLink(typeof next === 'object' && next.header ? linkIn(text) : text, page);
}

export function isPlace(next: PagePlace | Fault | undefined): next is PagePlace {
  return next !== undefined && 'path' in next;
}

export function maskedPlace({ path, cursor }: PagePlace, secrets: readonly string[]): PagePlace {
  return { path: mask(path, secrets), cursor: cursor && maskJson(cursor, secrets) };
}

export function requestAt({ path, cursor }: PagePlace, first: Request, { nextField }: PageOptions): Request {
  const request = aimedAt(first, new URL(first.origin + path), first.secrets);
  if (cursor === undefined || nextField === undefined) return request;
  return { ...request, body: withField(JsonDocument.read(first.body ?? ''), nextField.split('.'), cursor) };
}

function fieldIn({ body = '' }: Request, field: string): JsonDocument | undefined {
  return JsonDocument.read(body)?.descend(field.split('.'));
}

/** The page number or offset that a request asks for. */
function countIn(request: Request, { next, nextParam = '', nextField }: PageOptions): string {
  const given =
    nextField === undefined
      ? parameterIn(request.path, nextParam)
      : textOfValue(fieldIn(request, nextField)?.text ?? '');
  return given || (next === 'count:offset' ? '0' : '');
}

function counted({ asked, itemCount = 0 }: Page, options: PageOptions): JsonDocument {
  const count = Number(countIn(asked, options)) + (options.next === 'count:page' ? 1 : itemCount);
  const isText = options.nextField !== undefined && fieldIn(asked, options.nextField)?.text.startsWith('"');
  return new JsonDocument(isText ? `"${count}"` : `${count}`);
}

function placeOfLink(link: string | undefined, { first, answered }: Page): PagePlace | Fault | undefined {
  if (!link) return undefined;
  const url = resolve(link, answered);
  // A server behind a proxy that ends TLS often takes itself for an http one.
  if (url && first.origin.startsWith('https:')) url.protocol = 'https:';
  if (url?.origin === first.origin) return { path: withCredentialsOf(first, url.pathname + url.search) };
  const message = `the next page is not on the same origin: ${plainText(mask(link, answered.secrets))}`;
  return { code: 'page-elsewhere', message };
}

/** The other members stay as they were written. */
function withField(object: JsonDocument | undefined, [name, ...deeper]: readonly string[], json: string): string {
  if (name === undefined) return json;
  const members = new Map(object?.names.map((one) => [one, object.at(one)?.text]));
  members.set(name, withField(object?.at(name), deeper, json));
  return `{${Array.from(members, ([one, value]) => `${JSON.stringify(one)}:${value}`).join(',')}}`;
}
