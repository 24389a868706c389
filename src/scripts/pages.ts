import type { Fault, Reply } from '../exchange.js';
import type { Journal } from '../journal/journal.js';
import type { Answer, Savings } from '../journal/records.js';
import { itemsOf, shortListWarning } from '../judge/items.js';
import { judgePage } from '../judge/judge.js';
import type { ReplyOptions } from '../judge/policy.js';
import { bodyOf } from '../judge/reply-body.js';
import { mask, maskJson } from '../secrets/mask.js';
import { plainText } from '../text/plain-text.js';
import { counted } from '../text/units.js';
import { uuidOf, withHeaders } from './keys.js';
import { type PageOptions, type PagePlace, placeAfter, requestAt } from './next-page.js';
import { parameterIn } from './page-query.js';
import { PageTrail } from './page-trail.js';
import type { Exchange, Fetch, Hop, Script, TaskResult } from './task.js';

const DEFAULT_MAX_PAGES = 1000;
const MAX_RESTARTS = 4;
/** How APIs turn away a cursor that has expired. */
const STALE_CURSOR_STATUSES = new Set([400, 404, 410, 422]);

export interface Paging {
  readonly fetch: Fetch;
  readonly journal: Journal;
  readonly pages: PageOptions;
  readonly options: ReplyOptions & { readonly keyHeader: string };
}

/** Fetches a list page by page. Each is journalled as it comes, and a later invocation goes on from the last. */
export function* paginate(first: Hop, paging: Paging): Script<TaskResult> {
  const { request, entries } = first;
  const { items } = paging.options;
  const thrift: { -readonly [Key in keyof Savings]: number } = {};
  let follows = first.follows;
  let restarts = 0;
  const fetch: Fetch = function* (hop) {
    // What made the list begin again may have come from the cache.
    const exchange = yield* paging.fetch({ ...hop, follows, ...(restarts > 0 && { takesCached: () => false }) });
    follows = true;
    for (const key of ['cache', 'revalidated', 'cacheMiss'] as const) {
      if (exchange.thrift?.[key]) thrift[key] = (thrift[key] ?? 0) + 1;
    }
    return exchange;
  };
  let trail = PageTrail.resume(request, entries, paging.journal, items);
  for (; ; restarts++) {
    const { answer, mustRestart } = yield* followPages(first, trail, { ...paging, fetch });
    if (!mustRestart || request.effect !== 'read' || restarts === MAX_RESTARTS) return { answers: [answer], thrift };
    trail = new PageTrail(request, items);
  }
}

interface Ending {
  readonly answer: Answer;
  /** The answer is a failure that beginning the list again may mend. */
  readonly mustRestart?: boolean;
}

function* followPages(first: Hop, trail: PageTrail, paging: Paging): Script<Ending> {
  const { fetch, journal, pages, options } = paging;
  const warnings = new Map<string | undefined, string>();
  /** The place comes from an earlier invocation or from the cache, and may have expired. */
  let isPlaceOld = trail.place !== undefined;
  for (;;) {
    const number = trail.pageCount + 1;
    const hop = pageHop(first, trail, paging);
    const exchange = yield* fetch(hop);
    const answer = judgePage(hop, exchange, options);
    const { reply, request } = exchange;
    if (answer.error || !answer.reply || !reply) {
      const mustRestart = isPlaceOld && STALE_CURSOR_STATUSES.has(reply?.status ?? 0);
      return { answer: number === 1 ? answer : laterFailure(answer, hop, number, pages), mustRestart };
    }
    for (const warning of answer.warnings ?? []) warnings.set(warning.split(':')[0], warning);

    const { itemCount, isRepeat } = trail.count(bodyOf(reply));
    const page = { first: first.request, asked: hop.request, answered: request, reply, itemCount };
    const next = placeAfter(page, pages);
    const place = next && 'path' in next ? next : undefined;
    const isStill = place !== undefined && trail.isAt(place);
    const failed = (error: Fault): Answer => ({
      ...answer,
      outcome: 'failed',
      error,
      pages: number,
      applied: first.keyTag ? true : undefined,
    });

    if (mayHaveSkipped(exchange, trail, { isPlaceOld, isStill, isLast: !next }, pages)) {
      const message = `the server keeps the cursor, and the reply to page ${number} was lost, so the list has a gap`;
      return { answer: failed({ code: 'page-lost', message }), mustRestart: true };
    }
    if (isRepeat && (isStill || (options.items && itemCount > 0))) return { answer: failed(repeatFault(number)) };
    if (next && !('path' in next)) return { answer: failed(next) };
    if (!next) {
      const all = [...warnings.values(), ...shortListWarning(trail.itemCount, trail.total)];
      return { answer: { ...answer, pages: number, warnings: all.length > 0 ? all : undefined } };
    }
    const shown = {
      next: mask(next.path, request.secrets),
      cursor: next.cursor && maskJson(next.cursor, request.secrets),
    };
    if (!isStill && trail.hasVisited(next)) return { answer: failed(loopFault(number, shown.cursor ?? shown.next)) };
    if (number >= (pages.maxPages ?? DEFAULT_MAX_PAGES)) {
      // A limit that the user set is what they asked for. One that they did not set must not cut a list short unseen.
      if (pages.maxPages !== undefined)
        return { answer: { ...answer, reply: { ...answer.reply, truncated: true }, pages: number } };
      return {
        answer: failed({
          code: 'max-pages',
          message: `there are more than ${counted(number, 'page')}. Set --max-pages`,
        }),
      };
    }
    journal.append({ type: 'page', entries: first.entries, number, reply: answer.reply, ...shown });
    trail.goTo(next);
    isPlaceOld = Boolean(exchange.thrift?.cache || exchange.thrift?.revalidated);
  }
}

function pageHop(first: Hop, { place, pageCount, isCursorKept }: PageTrail, { pages, options }: Paging): Hop {
  const { keyHeader, items } = options;
  const asked = place ? requestAt(place, first.request, pages) : first.request;
  const key = place && asked.headers[keyHeader];
  // Under the first page's key, the server would send the first page again.
  const request = key ? withHeaders(asked, { [keyHeader]: uuidOf(`${key} page ${pageCount + 1}`) }) : asked;
  // A list grows at its end, and GitHub's ETag does not change when the last page gains a Link.
  const takesCached = (reply: Reply): boolean => {
    const itemCount = items && itemsOf(items, bodyOf(reply))?.length;
    const next = placeAfter({ first: first.request, asked, answered: asked, reply, itemCount }, pages);
    return !isCursorKept && next !== undefined && 'path' in next && !isSame(next, place);
  };
  return { ...first, request, ...{ takesCached } };
}

function isSame(one: PagePlace, other: PagePlace | undefined): boolean {
  return one.path === other?.path && one.cursor === other.cursor;
}

/** Whether the server may have moved its cursor past a page that never reached us. */
function mayHaveSkipped(
  { lost }: Exchange & { readonly lost?: Fault },
  { isCursorKept, pageCount }: PageTrail,
  { isPlaceOld, isStill, isLast }: Readonly<Record<'isPlaceOld' | 'isStill' | 'isLast', boolean>>,
  { next }: PageOptions,
): boolean {
  if (isCursorKept || isStill) return isPlaceOld || lost !== undefined;
  // A list that ends on its second page has not shown whether its cursor changes.
  const isUnproven = isLast && pageCount === 2 && typeof next === 'object';
  return isUnproven && lost !== undefined && !/^http-|^unreadable/.test(lost.code);
}

function laterFailure(answer: Answer, { request }: Hop, number: number, pages: PageOptions): Answer {
  const { next, nextParam, nextField } = pages;
  const { error, reply } = answer;
  const status = reply?.status ?? 0;
  let advice = '';
  if (status >= 400 && status < 500 && /%[\da-f]{2}/i.test(parameterIn(request.path, nextParam ?? '') ?? '')) {
    advice =
      '. The likely cause is that the cursor came percent-encoded, and so was encoded twice. Point --next at a whole URL, or at a plain cursor';
  } else if (STALE_CURSOR_STATUSES.has(status) && number === 2 && next && !nextParam && !nextField) {
    advice = '. If --next finds a cursor, and not a URL, add --next-param';
  }
  return { ...answer, error: error && { ...error, message: `page ${number}: ${error.message}${advice}` } };
}

function repeatFault(number: number): Fault {
  const message = `page ${number} repeats the one before. Check that the server reads what --next sends it, or say where the list ends with --last-if`;
  return { code: 'page-loop', message };
}

function loopFault(number: number, place: string): Fault {
  const message = `the pages go round in a loop: page ${number} leads back to ${plainText(place)}. Check --next`;
  return { code: 'page-loop', message };
}
