import { JsonDocument } from './json-document.js';
import { type Content, compileJsonPath, type JsonPath } from './json-path.js';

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

/** What `path` finds in the list of `pages`, taking one page at a time. */
export function* findInPages(path: JsonPath, pages: Iterable<JsonDocument>, count: number): Iterable<JsonDocument> {
  const [, selector, rest] = /^\$?(\[[-\d:,\s]+\])(.*)$/s.exec(path.source) ?? [];
  if (selector === undefined) {
    // A wildcard, a filter or a descent looks at each page by itself.
    for (const page of pages) yield* path.find({ document: new JsonDocument(`[${page.text}]`) });
    return;
  }
  const numbers = new JsonDocument(JSON.stringify(Array.from({ length: count }, (_, number) => number)));
  const chosen = compileJsonPath(selector).find({ document: numbers });
  const wanted = new Set(chosen.map(({ value }) => value));
  const inPage = compileJsonPath(`$${rest}`);
  let number = 0;
  for (const document of pages) if (wanted.has(number++)) yield* inPage.find({ document });
}
