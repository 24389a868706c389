import type { StoredReply } from '../journal/records.js';
import { JsonDocument } from '../reply/json-document.js';
import { type Content, compileJsonPath, type JsonPath, pickJson, pickOf } from '../reply/json-path.js';
import { contentOf } from './stored-reply.js';

/** The JSON of each path's pick from a stored reply. */
export function pickStored(paths: readonly JsonPath[], stored: StoredReply): string[] {
  const content = contentOf(stored);
  return paths.map((path) => stored.picks?.[path.source] ?? pickJson(path, content));
}

/** The same from the list of `count` pages, of which one is held at a time. A header is the last page's. */
export function pickFromPages(paths: readonly JsonPath[], pages: Iterable<StoredReply>, count: number): string[] {
  const picks = paths.map((path) => ({ path, findIn: pageFinder(path, count), found: [] as string[] }));
  let number = 0;
  for (const page of pages) {
    const { headers, document = new JsonDocument(JSON.stringify(page.text ?? null)) } = contentOf(page);
    for (const { findIn, found } of picks) {
      // A slice would keep its whole page in memory.
      for (const { json } of findIn({ headers, document }, number)) found.push(Buffer.from(json).toString());
    }
    number += 1;
  }
  return picks.map(({ path, found }) => pickOf(found, path.singular && !isWholeList(path)));
}

type PageFinder = (page: Content & { readonly document: JsonDocument }, number: number) => readonly JsonDocument[];

function isWholeList({ source }: JsonPath): boolean {
  return source === '$';
}

function pageFinder(path: JsonPath, count: number): PageFinder {
  if (path.header !== undefined) return (page, number) => (number === count - 1 ? path.find(page) : []);
  if (isWholeList(path)) return ({ document }) => [document];
  const [, selector, rest] = /^\$?(\[[-\d:,\s]+\])(.*)$/s.exec(path.source) ?? [];
  // A wildcard, a filter or a descent looks at each page by itself.
  if (selector === undefined) return ({ document }) => path.find({ document: new JsonDocument(`[${document.text}]`) });
  const numbers = new JsonDocument(JSON.stringify(Array.from({ length: count }, (_, number) => number)));
  const chosen = new Set(
    compileJsonPath(selector)
      .find({ document: numbers })
      .map(({ value }) => value),
  );
  const inPage = compileJsonPath(`$${rest}`);
  return (page, number) => (chosen.has(number) ? inPage.find(page) : []);
}
