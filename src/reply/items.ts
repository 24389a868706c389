import type { JsonDocument } from './json-document.js';
import { type Content, compileJsonPath, type JsonPath } from './json-path.js';
import { nextLink } from './link-header.js';
import { warning } from './warnings.js';

const listPaths = new WeakMap<JsonPath, JsonPath | undefined>();

/** The elements of the list that `path` names, or the elements that it finds. Nothing if there is no such list. */
export function itemsOf(path: JsonPath, content: Content): readonly JsonDocument[] | undefined {
  const found = path.find(content);
  if (path.singular) return found[0]?.isList ? found[0].children : undefined;
  if (found.length > 0) return found;
  return content.document && hasList(path, content) ? found : undefined;
}

/** Tells `$.data[*]` over an empty list from the same over a reply with no `data`. */
function hasList(path: JsonPath, content: Content): boolean {
  const list = outerPathOf(path);
  return !list || list.find(content).some(({ text }) => /^[[{]/.test(text));
}

function outerPathOf(path: JsonPath): JsonPath | undefined {
  if (!listPaths.has(path)) listPaths.set(path, listPathOf(path.source));
  return listPaths.get(path);
}

/** What stands before the first segment that can find several values: `$.data.edges` of `$.data.edges[*].node`. */
function listPathOf(source: string): JsonPath | undefined {
  const start = source.search(/\.[.*]|\[\s*(?:[*?]|[-\d\s]*[:,])/);
  return start <= 0 ? undefined : compileJsonPath(source.slice(0, start));
}

/**
 * A page's list as the server counts it, before a filter in `path` leaves any out. With no path: the body if it is a
 * list, or else its only list.
 */
export function listIn(content: Content, path: JsonPath | undefined): readonly JsonDocument[] | undefined {
  const { document } = content;
  if (!path) {
    const lists = document?.isList ? [document] : document?.children.filter(({ isList }) => isList);
    return lists?.length === 1 ? lists[0]?.children : undefined;
  }
  const [outer] = outerPathOf(path)?.find(content) ?? [];
  if (outer?.isList && /\[\s*\?/.test(path.source)) return outer.children;
  return document ? itemsOf(path, content) : [];
}

/** What the last reply of a list says of its length. */
export interface ListEnd {
  readonly total: number | undefined;
  readonly hasMore: boolean;
}

export function listEndIn({ headers, document }: Content): ListEnd {
  const holders = [document, document?.at('meta'), document?.at('pagination')];
  const members = (...names: string[]): (string | undefined)[] =>
    holders.flatMap((holder) => names.map((name) => holder?.at(name)?.text));
  const totals = [headers?.['x-total-count'], ...members('total_count', 'total')];
  const total = totals.find((text) => /^\d{1,15}$/.test(text ?? ''));
  return {
    total: total === undefined ? undefined : Number(total),
    hasMore: members('has_more', 'hasMore').includes('true') || nextLink(headers?.link) !== undefined,
  };
}

export function shortListWarning(itemCount: number, { total, hasMore }: ListEnd): string[] {
  if (total !== undefined && itemCount < total) return [warning('short-list', `${itemCount} of ${total}`)];
  return hasMore ? [warning('more-pages')] : [];
}
