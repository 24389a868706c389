import type { Fault, Request } from '../exchange.js';
import type { Journal } from '../journal/journal.js';
import { contentOf } from '../judge/stored-reply.js';
import { type ListEnd, listEndIn, listIn, shortListWarning } from '../reply/items.js';
import type { Content, JsonPath } from '../reply/json-path.js';
import { MASK } from '../secrets/mask.js';
import { digest } from '../text/digest.js';
import { plainText } from '../text/plain-text.js';
import { counted } from '../text/units.js';
import { isPlace, maskedPlace, type PageOptions, type PagePlace } from './next-page.js';
import { unmasked } from './page-query.js';

export const GAP_CODE = 'page-lost';
/** A limit that the user did not set must not cut a list short unseen, so passing this one fails the row. */
const DEFAULT_MAX_PAGES = 1000;
/** Failures that a larger limit mends, so that the pages before them still hold. Format 1 has the second. */
const LIMIT_CODES = new Set(['max-pages', 'page-too-long']);
/** The faults of a request whose reply did arrive. */
const HEARD_FAULT = /^(http-\d+|throttled|unreadable-reply|no-items|error-in-body|fail-if)$/;

interface List {
  readonly first: Request;
  readonly items: JsonPath | undefined;
  readonly pages: PageOptions;
}

/** What the pages of one list have shown so far, and whether it is sound to go on. It keeps none of them. */
export class PageTrail {
  pageCount = 0;
  /** Where the next page is. Nothing before the first. */
  place: PagePlace | undefined;
  /** That place comes from an earlier invocation or from the cache, and may have expired. */
  isPlaceOld = false;
  /** A place has led to itself, so the server keeps the position and moves it with each request. */
  isCursorKept = false;
  readonly #list: List;
  readonly #visited: Set<string>;
  /** The first of each code. */
  readonly #warnings = new Map<string | undefined, string>();
  /** NaN if a page had no list to count. */
  #itemCount = 0;
  #end: ListEnd = { total: undefined, hasMore: false };
  #last: { readonly digest: string; readonly itemCount: number; readonly isRepeat: boolean } | undefined;
  /** An earlier invocation asked for the page at `place`, and may never have heard the reply. */
  #wasInterrupted = false;

  constructor(list: List) {
    this.#list = list;
    this.#visited = new Set([keyOf({ path: list.first.path })]);
  }

  /** The pages that earlier invocations stored. None, if the list has to be begun again. */
  static resume(list: List, entries: readonly number[], journal: Journal): PageTrail {
    const { ledger } = journal;
    const [entry = 0] = entries;
    const codeOf = (one: number): string => journal.stateOf(one).error?.code ?? '';
    const lastPage = ledger.pagePlacesOf(entry).at(-1);
    const goesOn = (one: number): boolean =>
      ledger.pagePlacesOf(one).at(-1) === lastPage && (!ledger.hasAllPages(one) || LIMIT_CODES.has(codeOf(one)));
    const trail = new PageTrail(list);
    if (lastPage === undefined || !entries.every(goesOn)) return trail;
    for (const { reply, next, cursor } of journal.pagesOf(entry)) {
      trail.count({ ...contentOf(reply), text: reply.text });
      trail.goTo({ path: unmasked(next, list.first), cursor }, true);
    }
    trail.#wasInterrupted = !HEARD_FAULT.test(codeOf(entry));
    const isLost = trail.isCursorKept || (trail.place !== undefined && keyOf(trail.place).includes(MASK));
    return isLost && list.first.effect === 'read' ? new PageTrail(list) : trail;
  }

  /** Takes in a page, and gives its number of items. */
  count(page: Content & { readonly text: string | undefined }, warnings: readonly string[] = []): number {
    const items = listIn(page, this.#list.items);
    const itemCount = items?.length ?? 0;
    const own = digest((this.#list.items ? items?.map(({ text }) => text).join() : page.text) ?? '');
    this.#last = { digest: own, itemCount, isRepeat: own === this.#last?.digest };
    this.pageCount += 1;
    this.#itemCount += items ? itemCount : Number.NaN;
    const { total = this.#end.total, hasMore } = listEndIn(page);
    // Some APIs link on for ever, and their lists end by an empty page or the user's rule.
    this.#end = { total, hasMore: hasMore && itemCount > 0 && typeof this.#list.pages.lastIf !== 'object' };
    for (const warning of warnings) {
      const [code] = warning.split(':');
      if (!this.#warnings.has(code)) this.#warnings.set(code, warning);
    }
    return itemCount;
  }

  /** Why the list cannot go on to `next`, or end here if there is none. `lost` befell an earlier try of the last page. */
  faultBefore(
    next: PagePlace | Fault | undefined,
    lost: Fault | undefined,
    secrets: readonly string[],
  ): Fault | undefined {
    const { items, pages } = this.#list;
    const page = `page ${this.pageCount}`;
    const isStill = isPlace(next) && this.isAt(next);
    if (this.#mayHaveSkipped(isStill, next === undefined, lost)) {
      return { code: GAP_CODE, message: `the server keeps the cursor, and the reply to ${page} was lost` };
    }
    if (this.#last?.isRepeat && (isStill || (items && this.#last.itemCount > 0))) {
      const advice = 'Check that the server reads what --next sends it, or say where the list ends with --last-if';
      return { code: 'page-loop', message: `${page} repeats the one before. ${advice}` };
    }
    if (!isPlace(next)) return next;
    if (!isStill && this.#visited.has(keyOf(next))) {
      const { path, cursor = path } = maskedPlace(next, secrets);
      const message = `the pages go round in a loop: ${page} leads back to ${plainText(cursor)}. Check --next`;
      return { code: 'page-loop', message };
    }
    if (pages.maxPages !== undefined || this.pageCount < DEFAULT_MAX_PAGES) return undefined;
    return { code: 'max-pages', message: `there are more than ${counted(this.pageCount, 'page')}. Set --max-pages` };
  }

  warnings(isWhole: boolean): string[] | undefined {
    const all = [...this.#warnings.values(), ...(isWhole ? shortListWarning(this.#itemCount, this.#end) : [])];
    return all.length > 0 ? all : undefined;
  }

  isAt(place: PagePlace): boolean {
    return this.place !== undefined && keyOf(this.place) === keyOf(place);
  }

  goTo(place: PagePlace, isOld: boolean): void {
    this.isCursorKept ||= this.isAt(place);
    this.#visited.add(keyOf(place));
    this.place = place;
    this.isPlaceOld = isOld;
    this.#wasInterrupted = false;
  }

  /** Whether the server may have moved its cursor past a page that never reached us. */
  #mayHaveSkipped(isStill: boolean, isLast: boolean, lost: Fault | undefined): boolean {
    if (this.isCursorKept || isStill) return this.isPlaceOld || lost !== undefined;
    // A list that ends on its second page has not shown whether its cursor changes.
    const isUnproven = isLast && this.pageCount === 2 && typeof this.#list.pages.next === 'object';
    return isUnproven && (this.#wasInterrupted || (lost !== undefined && !HEARD_FAULT.test(lost.code)));
  }
}

function keyOf({ path, cursor = '' }: PagePlace): string {
  return `${path} ${cursor}`;
}
