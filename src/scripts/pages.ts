import type { Reply } from '../exchange.js';
import { withHeader } from '../exchange.js';
import type { Journal } from '../journal/journal.js';
import type { Answer, Savings } from '../journal/records.js';
import { judgePage } from '../judge/judge.js';
import type { ReplyOptions } from '../judge/policy.js';
import { listIn } from '../reply/items.js';
import { bodyOf } from '../reply/reply-body.js';
import { uuidOf } from '../text/digest.js';
import { isPlace, maskedPlace, type PageOptions, placeAfter, requestAt } from './next-page.js';
import { parameterIn } from './page-query.js';
import { GAP_CODE, PageTrail } from './page-trail.js';
import type { Fetch, Hop, Script, TaskResult } from './task.js';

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
  const list = { first: request, items: paging.options.items, pages: paging.pages };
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
  let trail = PageTrail.resume(list, entries, paging.journal);
  for (; ; restarts++) {
    const { answer, mustRestart } = yield* followPages(first, trail, { ...paging, fetch });
    if (!mustRestart || request.effect !== 'read' || restarts === MAX_RESTARTS) return { answers: [answer], thrift };
    trail = new PageTrail(list);
  }
}

interface ListResult {
  readonly answer: Answer;
  /** The answer is a failure that beginning the list again may mend. */
  readonly mustRestart?: boolean;
}

function* followPages(first: Hop, trail: PageTrail, paging: Paging): Script<ListResult> {
  const { fetch, journal, pages, options } = paging;
  for (;;) {
    const number = trail.pageCount + 1;
    const hop = pageHop(first, trail, paging);
    const exchange = yield* fetch(hop);
    const answer = judgePage(hop, exchange, options);
    const { reply, request, thrift } = exchange;
    if (answer.error || !answer.reply || !reply) {
      const mustRestart = trail.isPlaceOld && STALE_CURSOR_STATUSES.has(reply?.status ?? 0);
      return { answer: number === 1 ? answer : laterFailure(answer, hop, number, pages), mustRestart };
    }

    const itemCount = trail.count(bodyOf(reply), answer.warnings);
    const next = placeAfter({ first: first.request, asked: hop.request, answered: request, reply, itemCount }, pages);
    const error = trail.faultBefore(next, exchange.lost, request.secrets);
    const ended = { ...answer, pages: number, warnings: trail.warnings(next === undefined) };
    if (error) {
      const applied = first.request.effect === 'create' || undefined;
      return { answer: { ...ended, outcome: 'failed', error, applied }, mustRestart: error.code === GAP_CODE };
    }
    if (!isPlace(next)) return { answer: ended };
    if (number >= (pages.maxPages ?? Number.POSITIVE_INFINITY)) {
      return { answer: { ...ended, reply: { ...answer.reply, truncated: true } } };
    }

    const { path, cursor } = maskedPlace(next, request.secrets);
    journal.append({ type: 'page', entries: first.entries, number, reply: answer.reply, next: path, cursor });
    trail.goTo(next, Boolean(thrift?.cache || thrift?.revalidated));
  }
}

function pageHop(first: Hop, trail: PageTrail, { pages, options: { keyHeader, items } }: Paging): Hop {
  const asked = trail.place ? requestAt(trail.place, first.request, pages) : first.request;
  const key = trail.place && asked.headers[keyHeader];
  // Under the first page's key, the server would send the first page again.
  const request = key ? withHeader(asked, keyHeader, uuidOf(`${key} page ${trail.pageCount + 1}`)) : asked;
  // A list grows at its end, and GitHub's ETag does not change when the last page gains a Link.
  const takesCached = (reply: Reply): boolean => {
    const itemCount = items && listIn(bodyOf(reply), items)?.length;
    const next = placeAfter({ first: first.request, asked, answered: asked, reply, itemCount }, pages);
    return isPlace(next) && !trail.isCursorKept && !trail.isAt(next);
  };
  return { ...first, request, takesCached };
}

function laterFailure(answer: Answer, { request }: Hop, number: number, pages: PageOptions): Answer {
  const { next, nextParam, nextField } = pages;
  const { error, reply } = answer;
  const status = reply?.status ?? 0;
  let advice = '';
  if (status >= 400 && status < 500 && /%[\da-f]{2}/i.test(parameterIn(request.path, nextParam ?? '') ?? '')) {
    advice =
      '. The likely cause is that the cursor came percent-encoded, and so was encoded twice. Point --next at a whole URL, or at a plain cursor';
  } else if (status === 404 && typeof next === 'string') {
    advice = '. If that is how this API says that the list has ended, add --accept 404';
  } else if (STALE_CURSOR_STATUSES.has(status) && number === 2 && next && !nextParam && !nextField) {
    advice = '. If --next finds a cursor, and not a URL, add --next-param';
  }
  return { ...answer, error: error && { ...error, message: `page ${number}: ${error.message}${advice}` } };
}
