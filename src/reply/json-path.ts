import { createRequire } from 'node:module';
import type * as JsonP3 from 'json-p3';
import { RatebatchError } from '../errors.js';
import type { Headers } from '../exchange.js';
import { textOfValue } from '../text/json-text.js';
import { JsonDocument, type Key } from './json-document.js';
import { withRankedNumbers } from './long-numbers.js';

/** What a path can look at: a reply, a stored reply, an element of a pack, or an item. */
export interface Content {
  readonly headers?: Headers;
  readonly document: JsonDocument | undefined;
}

/** A JSONPath, several joined by `|`, or `header:NAME`. */
export interface JsonPath {
  readonly source: string;
  /** It can find one value at most. */
  readonly singular: boolean;
  /** The header that it reads in place of the body, in lower case. */
  readonly header?: string;
  find(content: Content): readonly JsonDocument[];
}

export interface NamedPath {
  readonly name: string;
  readonly path: JsonPath;
}

interface Query {
  readonly singular: boolean;
  select(root: JsonDocument): readonly JsonDocument[];
}

/** `.name`, `[3]`, `.*` or `[*]`. Most paths have nothing else, and need neither the library nor a parse. */
const PLAIN_SEGMENT = /\.([a-z_]\w*)|\[(0|-?[1-9]\d{0,8})\]|\.\*|\[\*\]/giy;
const MARKDOWN_FENCE = /```[a-z]*\s*(.*?)```/is;
/** A filter that names a long number, or compares two of the reply's own values. */
const MAY_COMPARE_LONG = /\d{16}|[=<>]\s*[@$]/;
/** The library's own limit for `..` is 50. */
const DEEPEST_DESCENT = 1000;

let environment: JsonP3.JSONPathEnvironment | undefined;

/** The leading `$.` may be left out. */
export function compileJsonPath(source: string): JsonPath {
  const header = /^header:(.*)$/is.exec(source)?.[1]?.trim().toLowerCase();
  if (header !== undefined) return headerPath(source, header);
  const [first, ...later] = splitOutsideBrackets(source, /\|/).map((part) => compileQuery(part.trim(), source));
  return {
    source,
    singular: [first, ...later].every((query) => query?.singular),
    find: ({ document }) =>
      later.reduce(
        (found, query) => found.flatMap(jsonInside).flatMap(query.select),
        (document && first?.select(document)) ?? [],
      ),
  };
}

/** `NAME=PATH` */
export function compilePick(text: string): NamedPath {
  const [, name, path] = /^([^=$]*[^=$\s])\s*=\s*(.+)$/s.exec(text.trim()) ?? [];
  if (name === undefined || path === undefined) {
    throw new RatebatchError(`"${text}" is not NAME=JSONPATH. Write it like 'new_id=$.id'.`);
  }
  return { name, path: compileJsonPath(path) };
}

/** One JSON value for a path: null for nothing, and a list where the path can find several. */
export function pickJson(path: JsonPath, content: Content): string {
  return pickOf(
    path.find(content).map(({ json }) => json),
    path.singular,
  );
}

export function pickOf(found: readonly string[], isSingular: boolean): string {
  return found.length === 0 ? 'null' : isSingular ? found.join() : `[${found.join(',')}]`;
}

/** The pieces between the matches of `sign` that stand outside a path's own brackets and quotes. */
export function splitOutsideBrackets(source: string, sign: RegExp): string[] {
  const tokens = new RegExp(String.raw`'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[[\]]|(${sign.source})`, 'g');
  const pieces: string[] = [];
  let depth = 0;
  let from = 0;
  for (const { 0: token, 1: found, index } of source.matchAll(tokens)) {
    depth += token === '[' ? 1 : token === ']' ? -1 : 0;
    if (found === undefined || depth !== 0) continue;
    pieces.push(source.slice(from, index));
    from = index + found.length;
  }
  return [...pieces, source.slice(from)];
}

function headerPath(source: string, header: string): JsonPath {
  if (!/^[\w!#$%&'*+.^`~-]+$/.test(header)) {
    throw new RatebatchError(`"${source}" names no header. Write it like header:X-Request-Id.`);
  }
  const find = ({ headers = {} }: Content): JsonDocument[] =>
    Object.hasOwn(headers, header) ? [new JsonDocument(JSON.stringify(headers[header]))] : [];
  return { source, singular: true, header, find };
}

function compileQuery(text: string, source: string): Query {
  const expression = text.startsWith('$') ? text : `$${/^[.[]/.test(text) ? '' : '.'}${text}`;
  const segments = [...expression.slice(1).matchAll(PLAIN_SEGMENT)];
  if (`$${segments.map(([segment]) => segment).join('')}` !== expression) return libraryQuery(expression, source);
  // A wildcard has no key.
  const keys = segments.map(([, name, index]): Key | undefined => (index === undefined ? name : Number(index)));
  return {
    singular: !keys.includes(undefined),
    select: (root) =>
      keys.reduce<readonly JsonDocument[]>(
        (parents, key) => parents.flatMap((parent) => (key === undefined ? parent.children : (parent.at(key) ?? []))),
        [root],
      ),
  };
}

/** The library looks at rounded values, so it is asked only where things are. */
function libraryQuery(expression: string, source: string): Query {
  const library: typeof JsonP3 = createRequire(import.meta.url)('json-p3');
  environment ??= new library.JSONPathEnvironment({ maxRecursionDepth: DEEPEST_DESCENT });
  try {
    const compile = environment.compile.bind(environment);
    const query = compile(expression);
    const mayCompareLong = MAY_COMPARE_LONG.test(expression);
    const search = (root: JsonDocument): Iterable<JsonP3.JSONPathNode> => {
      if (!mayCompareLong || !/\d{16}/.test(root.text)) return query.lazyQuery(root.value as JsonP3.JSONValue);
      // Rounded, two 64-bit ids may be equal, and a filter would find another's record.
      const [ranked = expression, json = root.text] = withRankedNumbers([expression, root.text]);
      return compile(ranked).lazyQuery(JSON.parse(json));
    };
    return {
      singular: query.singularQuery(),
      select(root) {
        const found: JsonDocument[] = [];
        try {
          for (const { location } of search(root)) {
            const place = root.descend(location);
            if (place) found.push(place);
          }
        } catch (error) {
          // A reply that is nested deeper than any real one must not end the run.
          if (!(error instanceof library.JSONPathError || error instanceof RangeError)) throw error;
        }
        return found;
      },
    };
  } catch (error) {
    if (!(error instanceof library.JSONPathError)) throw error;
    throw new RatebatchError(`"${source}" is not a JSONPath. Write it like $.id, $.items[0].name or $['odd-name'].`);
  }
}

/** The JSON that a string holds, bare or in a Markdown fence. Any other value is taken as it is. */
function jsonInside(found: JsonDocument): JsonDocument | JsonDocument[] {
  if (!found.text.startsWith('"')) return found;
  const text = textOfValue(found.text);
  return JsonDocument.read(text) ?? JsonDocument.read(MARKDOWN_FENCE.exec(text)?.[1] ?? '') ?? [];
}
