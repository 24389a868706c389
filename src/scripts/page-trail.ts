import type { Request } from '../exchange.js';
import type { Journal } from '../journal/journal.js';
import { listIn, statedTotal } from '../judge/items.js';
import type { Content, JsonPath } from '../judge/json-path.js';
import { contentOf } from '../judge/stored-reply.js';
import { MASK } from '../secrets/mask.js';
import { digest } from './keys.js';
import type { PagePlace } from './next-page.js';
import { unmasked } from './page-query.js';

/** Failures that a larger limit mends, so that the pages before them still hold. */
const LIMIT_CODES = new Set(['max-pages', 'page-too-long']);

/** What the pages of one list have shown so far. It keeps none of them. */
export class PageTrail {
  pageCount = 0;
  itemCount = 0;
  /** The number of items that the replies last said there are. */
  total: number | undefined;
  /** Where the next page is. Nothing before the first. */
  place: PagePlace | undefined;
  /** A place has led to itself, so the server keeps the position and moves it with each request. */
  isCursorKept = false;
  #lastPage: string | undefined;
  readonly #visited: Set<string>;

  constructor(
    first: Request,
    readonly items: JsonPath | undefined,
  ) {
    this.#visited = new Set([keyOf({ path: first.path })]);
  }

  /** The pages that earlier invocations stored. None, if the list has to be begun again. */
  static resume(first: Request, entries: readonly number[], journal: Journal, items: JsonPath | undefined): PageTrail {
    const { ledger } = journal;
    const [entry = 0] = entries;
    const lastPlace = ledger.pagePlacesOf(entry).at(-1);
    const isOpen = (one: number): boolean =>
      !ledger.hasAllPages(one) || LIMIT_CODES.has(journal.stateOf(one).error?.code ?? '');
    const trail = new PageTrail(first, items);
    if (!entries.every((one) => isOpen(one) && ledger.pagePlacesOf(one).at(-1) === lastPlace)) return trail;
    for (const { reply, next, cursor } of journal.pagesOf(entry)) {
      trail.count(contentOf(reply));
      trail.goTo({ path: unmasked(next, first), cursor });
    }
    const isLost = trail.isCursorKept || (trail.place !== undefined && keyOf(trail.place).includes(MASK));
    return isLost && first.effect === 'read' ? new PageTrail(first, items) : trail;
  }

  /** Takes in a page. Gives its number of items, and whether it is the one before all over again. */
  count(content: Content): { readonly itemCount: number; readonly isRepeat: boolean } {
    const items = listIn(content, this.items);
    const page = digest(
      this.items ? `${items?.map(({ text }) => text)}` : (content.document?.text ?? `${this.pageCount}`),
    );
    const isRepeat = page === this.#lastPage;
    this.#lastPage = page;
    this.pageCount += 1;
    this.itemCount += items?.length ?? Number.NaN;
    this.total = statedTotal(content) ?? this.total;
    return { itemCount: items?.length ?? 0, isRepeat };
  }

  isAt(place: PagePlace): boolean {
    return this.place !== undefined && keyOf(this.place) === keyOf(place);
  }

  hasVisited(place: PagePlace): boolean {
    return this.#visited.has(keyOf(place));
  }

  goTo(place: PagePlace): void {
    this.isCursorKept ||= this.isAt(place);
    this.#visited.add(keyOf(place));
    this.place = place;
  }
}

function keyOf({ path, cursor = '' }: PagePlace): string {
  return `${path} ${cursor}`;
}
