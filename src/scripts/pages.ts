import { type Fault, isRead, type Reply, type Request } from '../exchange.js';
import type { Journal } from '../journal/journal.js';
import type { Answer, PageRecord, Savings } from '../journal/records.js';
import { JsonDocument, type JsonPath } from '../judge/json-path.js';
import { type JudgeOptions, judge, wholeReply } from '../judge/judge.js';
import { MASK, scrub } from '../secrets/secrets.js';
import { textOfValue } from '../text/json-text.js';
import { plainText } from '../text/plain-text.js';
import { counted } from '../text/units.js';
import { uuidOf, withHeaders } from './keys.js';
import { aimedAt, linkIn, resolve } from './redirects.js';
import type { Fetch, Hop, Script, TaskResult } from './task.js';

const DEFAULT_MAX_PAGES = 1000;
/** How APIs turn away a cursor that has expired. */
const STALE_CURSOR_STATUSES = new Set([400, 404, 410, 422]);
const NO_NEXT = new Set(['null', 'false', '[]', '{}']);
/** Failures that a larger limit mends, so that the pages before them still hold. */
const LIMIT_CODES = new Set(['max-pages', 'page-too-long']);

export interface PageOptions {
  /** Where the body names the next page. Without it, the `Link` header does. */
  readonly next: JsonPath | undefined;
  readonly nextParam: string | undefined;
  readonly maxPages: number | undefined;
}

interface Paging extends PageOptions {
  readonly fetch: Fetch;
  readonly journal: Journal;
  readonly judging: JudgeOptions;
  readonly keyHeader: string;
}

/** Fetches a list page by page. Each is journalled as it comes, and a later invocation goes on from the last. */
export function paginate(first: Hop, entries: readonly number[], paging: Paging): Script<TaskResult> {
  return pagesAfter(pathsSoFar(first.request, entries, paging.journal), first, entries, paging);
}

function* pagesAfter(
  earlier: readonly string[],
  first: Hop,
  entries: readonly number[],
  paging: Paging,
): Script<TaskResult> {
  const { fetch, journal, judging } = paging;
  const seen = new Set([first.request.path, ...earlier]);
  const thrift: { -readonly [Key in keyof Savings]: number } = {};
  const end = (answer: Answer): TaskResult => ({ answers: [answer], thrift });
  let path = earlier.at(-1);
  for (let number = earlier.length + 1; ; number++) {
    const hop = path === undefined ? first : laterPage(first, path, number, paging.keyHeader);
    const exchange = yield* fetch(number > earlier.length + 1 ? { ...hop, follows: true } : hop);
    for (const key of ['cache', 'revalidated', 'cacheMiss'] as const) {
      if (exchange.thrift?.[key]) thrift[key] = (thrift[key] ?? 0) + 1;
    }
    const answer = judge(entries, hop.request.method, exchange, wholeReply(exchange, judging), judging);
    const { reply, error } = answer;
    if (error && number === 1) return end(answer);
    if (error) {
      const isRejected = STALE_CURSOR_STATUSES.has(reply?.status ?? 0);
      // Or else every resume would fail on the same old cursor.
      if (isRejected && number === earlier.length + 1 && isRead(hop.request.method)) {
        return yield* pagesAfter([], { ...first, follows: true }, entries, paging);
      }
      const mayBeCursor = isRejected && number === 2 && paging.next && paging.nextParam === undefined;
      const advice = mayBeCursor ? '. If --next finds a cursor, and not a URL, add --next-param' : '';
      return end({ ...answer, error: { ...error, message: `page ${number}: ${error.message}${advice}` } });
    }
    const next = reply && exchange.reply && nextPath(exchange.reply, exchange.request, first.request.origin, paging);
    if (!reply || next === undefined) return end({ ...answer, pages: number });

    const failed = (fault: Fault): TaskResult =>
      end({ ...answer, outcome: 'failed', error: fault, pages: number, applied: first.keyTag ? true : undefined });
    if (typeof next !== 'string') return failed(next);
    const shown = scrub(next, exchange.request.secrets);
    if (seen.has(next)) {
      const message = `the pages go round in a loop: page ${number} leads back to ${plainText(shown)}. Check --next`;
      return failed({ code: 'page-loop', message });
    }
    // A limit that the user set is what they asked for. One that they did not set must not cut a list short unseen.
    if (number >= (paging.maxPages ?? DEFAULT_MAX_PAGES)) {
      if (paging.maxPages !== undefined) return end({ ...answer, reply: { ...reply, truncated: true }, pages: number });
      return failed({ code: 'max-pages', message: `there are more than ${counted(number, 'page')}. Set --max-pages` });
    }
    journal.append({ type: 'page', entries, number, reply, next: shown });
    seen.add(next);
    path = next;
  }
}

/** The path that each stored page leads to. Empty if the list has to be begun again. */
function pathsSoFar(request: Request, entries: readonly number[], journal: Journal): string[] {
  const { ledger } = journal;
  const [entry = 0] = entries;
  const lastPlace = ledger.pagePlacesOf(entry).at(-1);
  const isOpen = (one: number): boolean =>
    !ledger.hasAllPages(one) || LIMIT_CODES.has(journal.stateOf(one).error?.code ?? '');
  const alike = (one: number): boolean => isOpen(one) && ledger.pagePlacesOf(one).at(-1) === lastPlace;
  if (!entries.every(alike)) return [];
  const paths = Array.from(journal.pagesOf(entry), (page) => withCredentials(page, request));
  return paths.at(-1)?.includes(MASK) && request.method === 'GET' ? [] : paths;
}

/** Puts back what was cut from a stored path, from the same segment or parameter of the row's own request. */
function withCredentials({ next }: PageRecord, { path }: Request): string {
  if (!next.includes(MASK)) return next;
  const own = path.split(/(?=[/?&])/);
  const nameOf = (part: string): string | undefined => /^[?&]([^=]*)=/.exec(part)?.[1];
  const restored = next.split(/(?=[/?&])/).map((part, at) => {
    const name = nameOf(part);
    const original = name === undefined ? own[at] : own.find((one) => nameOf(one) === name);
    return part.includes(MASK) && original ? part.charAt(0) + original.slice(1) : part;
  });
  return restored.join('');
}

function laterPage(first: Hop, path: string, number: number, keyHeader: string): Hop {
  const request = aimedAt(first.request, new URL(first.request.origin + path), first.request.secrets);
  const key = request.headers[keyHeader];
  // Under the first page's key, the server would send the first page again.
  return { ...first, request: key ? withHeaders(request, { [keyHeader]: uuidOf(`${key} page ${number}`) }) : request };
}

function nextPath(
  reply: Reply,
  request: Request,
  origin: string,
  { next, nextParam }: PageOptions,
): string | Fault | undefined {
  if (next && reply.truncated) {
    return { code: 'page-too-long', message: 'the page was cut, so the next cannot be found. Raise --max-body' };
  }
  const [found = 'null'] = next?.find(new JsonDocument(reply.body.toString())) ?? [];
  if (!NO_NEXT.has(found) && !/^["\d-]/.test(found)) {
    const message = `--next finds ${plainText(scrub(found, request.secrets))}. Point it at the next page's URL or cursor`;
    return { code: 'bad-next', message };
  }
  const link = next ? !NO_NEXT.has(found) && textOfValue(found) : linkIn(nextLink(reply.headers.link));
  if (!link) return undefined;
  const url = resolve(nextParam === undefined ? link : withParameter(request.path, nextParam, link), request);
  if (url?.origin === origin) return url.pathname + url.search;
  const message = `the next page is not on the same origin: ${plainText(scrub(link, request.secrets))}`;
  return { code: 'page-elsewhere', message };
}

/** Leaves the other parameters exactly as they were written. */
function withParameter(path: string, name: string, value: string): string {
  const [base = '', query = ''] = path.split(/\?(.*)/s);
  const others = query.split('&').filter((pair) => pair !== '' && !new URLSearchParams(pair).has(name));
  return `${base}?${[...others, new URLSearchParams({ [name]: value }).toString()].join('&')}`;
}

/** RFC 8288: a link is `<target>` and then its parameters, whose quoted values may hold anything. */
export function nextLink(header = ''): string | undefined {
  for (const [, target, parameters = ''] of header.matchAll(/<([^<>]*)>((?:"[^"]*"|[^",<])*)/g)) {
    for (const [, name = '', quoted, bare] of parameters.matchAll(/;\s*([\w*-]+)\s*=\s*(?:"([^"]*)"|([^;\s]*))/g)) {
      const relations = (quoted ?? bare ?? '').toLowerCase().split(/\s+/);
      if (name.toLowerCase() === 'rel' && relations.includes('next')) return target;
    }
  }
  return undefined;
}
