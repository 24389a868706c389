import type { JsonDocument } from './json-document.js';
import { type Content, compileJsonPath, type JsonPath } from './json-path.js';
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
  if (!listPaths.has(path)) listPaths.set(path, listPathOf(path.source));
  const list = listPaths.get(path);
  return !list || list.find(content).some(({ text }) => /^[[{]/.test(text));
}

/** What stands before the first segment that can find several values: `$.data.edges` of `$.data.edges[*].node`. */
function listPathOf(source: string): JsonPath | undefined {
  const start = source.search(/\.[.*]|\[\s*(?:[*?]|[-\d\s]*[:,])/);
  return start <= 0 ? undefined : compileJsonPath(source.slice(0, start));
}

/** The items of a page. With no path: the body if it is a list, or else its only list. */
export function listIn(content: Content, path: JsonPath | undefined): readonly JsonDocument[] | undefined {
  const { document } = content;
  if (path) return document ? itemsOf(path, content) : [];
  const lists = document?.isList ? [document] : document?.children.filter(({ isList }) => isList);
  return lists?.length === 1 ? lists[0]?.children : undefined;
}

/** How many items a reply says that its whole list has. */
export function statedTotal({ headers, document }: Content): number | undefined {
  const holders = [document, document?.at('meta'), document?.at('pagination')];
  const members = holders.flatMap((holder) => ['total_count', 'total'].map((name) => holder?.at(name)?.text));
  const total = [headers?.['x-total-count'], ...members].find((text) => /^\d{1,15}$/.test(text ?? ''));
  return total === undefined ? undefined : Number(total);
}

export function shortListWarning(itemCount: number, total: number | undefined): string[] {
  return total !== undefined && itemCount < total ? [warning('short-list', `${itemCount} of ${total}`)] : [];
}
