import { exec } from 'jsonpath-rfc9535';
import parseJsonPath from 'jsonpath-rfc9535/parser';
import { parse as parseExact, stringify as stringifyExact } from 'lossless-json';
import { RatebatchError } from '../errors.js';
import { parsedJson } from '../text/json-text.js';

type Key = string | number;

/** A JSON text, parsed only as far as it is asked about. Numbers come out digit for digit. */
export class JsonDocument {
  readonly #text: string;
  #exact: unknown;
  /** Undefined if the text is not JSON. Its numbers are rounded. */
  readonly value: unknown;

  constructor(text: string) {
    this.#text = text;
    this.value = parsedJson(text);
  }

  /** The JSON of what lies at these keys. */
  jsonAt(keys: readonly Key[]): string | undefined {
    const value = descend(this.value, keys);
    if (typeof value !== 'number' && (typeof value !== 'object' || value === null)) return JSON.stringify(value);
    try {
      this.#exact ??= parseExact(this.#text, null, { onDuplicateKey: ({ newValue }) => newValue });
      return stringifyExact(descend(this.#exact, keys));
    } catch (error) {
      // Nested too deep for the exact parser: nothing is better than rounded digits.
      if (error instanceof RangeError) return undefined;
      throw error;
    }
  }
}

export interface JsonPath {
  readonly source: string;
  /** It can find one value at most. */
  readonly singular: boolean;
  /** The JSON of each value found. */
  find(document: JsonDocument): string[];
}

/** The leading `$.` may be left out. */
export function compileJsonPath(source: string): JsonPath {
  const expression = source.startsWith('$') ? source : `$${/^[.[]/.test(source) ? '' : '.'}${source}`;
  const keys = singularKeys(expression, source);
  const find = (document: JsonDocument): string[] => {
    if (document.value === undefined) return [];
    const places: (readonly Key[])[] = keys ? [keys] : [];
    if (!keys) exec(document.value as null, expression, (_, path) => places.push(path.map(unescapeKey)));
    return places.flatMap((place) => document.jsonAt(place) ?? []);
  };
  return { source, singular: keys !== undefined, find };
}

/** One JSON value for a path: null for nothing, and a list where the path can find several. */
export function pickJson(path: JsonPath, document: JsonDocument): string {
  const found = path.find(document);
  return found.length === 0 ? 'null' : path.singular ? found.join() : `[${found.join(',')}]`;
}

export function descend(root: unknown, keys: readonly Key[]): unknown {
  let value = root;
  for (const key of keys) {
    if (Array.isArray(value)) value = typeof key === 'number' ? value.at(key) : undefined;
    else if (typeof value !== 'object' || value === null || typeof key !== 'string') return undefined;
    else value = Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined;
  }
  return value;
}

/** The library parses its expression anew for each document, so plain paths are walked without it. */
function singularKeys(expression: string, source: string): Key[] | undefined {
  let query: ReturnType<typeof parseJsonPath>;
  try {
    query = parseJsonPath(expression);
  } catch {
    throw new RatebatchError(`"${source}" is not a JSONPath. Write it like $.id, $.items[0].name or $['odd-name'].`);
  }
  const keys: Key[] = [];
  for (const { type, node } of query.segments) {
    const [selector, ...more] = node.type === 'BracketedSelection' ? node.selectors : [node];
    if (type !== 'ChildSegment' || more.length > 0 || !selector || !('value' in selector)) return undefined;
    if (typeof selector.value === 'object') return undefined;
    keys.push(selector.value);
  }
  return keys;
}

/** The library gives names as they stand in a normalized path. */
function unescapeKey(key: Key): Key {
  if (typeof key === 'number') return key;
  return key.replace(/\\(u[\da-f]{4}|.)/g, (sequence) => (sequence === "\\'" ? "'" : JSON.parse(`"${sequence}"`)));
}
