// JSON is handled as text here, never as values, so that no number is rounded and no key is moved.

import { isSurelyJson } from './json-grammar.js';

export const MAX_DEPTH = 200;
/** Only a run that checks this much text repays the 20 ms that it takes to compile the grammar. */
const LENGTH_FOR_GRAMMAR = 50_000;
const [QUOTE, COMMA, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = [34, 44, 92, 91, 93, 123, 125];

let checkedLength = 0;

/** The members of an object or a list, in order. A list's names are its indexes. */
export interface Members {
  readonly names: string[];
  readonly values: string[];
}

/** Undefined if the text is not JSON. For looking at a value only: long numbers come out rounded. */
export function parsedJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

export function isJson(text: string): boolean {
  checkedLength += text.length;
  return (checkedLength > LENGTH_FOR_GRAMMAR && isSurelyJson(text)) || parsedJson(text) !== undefined;
}

/** As `JSON.stringify` gives it, but faster for the usual text that needs no escape. */
export function jsonString(text: string): string {
  return /[^ !#-[\]-\ud7ff]/.test(text) ? JSON.stringify(text) : `"${text}"`;
}

export function isTooDeep(text: string): boolean {
  if (text.length <= MAX_DEPTH) return false;
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = closingQuote(text, at);
    else if (code === CLOSE_OBJECT || code === CLOSE_LIST) depth--;
    else if ((code === OPEN_OBJECT || code === OPEN_LIST) && ++depth > MAX_DEPTH) return true;
  }
  return false;
}

/** `json` is a valid object or list with no space around it. */
export function membersOf(json: string): Members {
  const members: Members = { names: [], values: [] };
  const isList = json.charCodeAt(0) === OPEN_LIST;
  for (let at = 1; at < json.length; ) {
    let name = isList ? String(members.names.length) : '';
    if (!isList) {
      const opening = json.indexOf('"', at);
      if (opening < 0) break;
      const closing = closingQuote(json, opening);
      name = textOfValue(json.slice(opening, closing + 1));
      at = json.indexOf(':', closing) + 1;
    }
    const end = valueEnd(json, at);
    const value = json.slice(at, end).trim();
    if (value === '') break;
    members.names.push(name);
    members.values.push(value);
    at = end + 1;
  }
  return members;
}

/** A string's content, nothing for null, and any other value as it is written. */
export function textOfValue(json: string): string {
  if (json.charCodeAt(0) !== QUOTE) return json === 'null' ? '' : json;
  return json.includes('\\') ? JSON.parse(json) : json.slice(1, -1);
}

export function isContainer(json: string): boolean {
  const code = json.charCodeAt(0);
  return code === OPEN_OBJECT || code === OPEN_LIST;
}

/** Valid JSON without its optional spaces and escapes. */
export function compact(json: string): string {
  if (!/[\s\\]/.test(json)) return json;
  let result = '';
  for (let at = 0; at < json.length; ) {
    const found = json.indexOf('"', at);
    result += json.slice(at, found < 0 ? json.length : found).replace(/\s+/g, '');
    if (found < 0) break;
    at = closingQuote(json, found) + 1;
    const string = json.slice(found, at);
    result += /\\[u/]/.test(string) ? JSON.stringify(JSON.parse(string)) : string;
  }
  return result;
}

function closingQuote(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let before = at - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((at - before) % 2 === 1) return at;
  }
  return text.length;
}

/** The comma or bracket that follows the value at `from`. */
function valueEnd(json: string, from: number): number {
  let depth = 0;
  for (let at = from; at < json.length; at++) {
    const code = json.charCodeAt(at);
    if (code === QUOTE) at = closingQuote(json, at);
    else if (code === OPEN_OBJECT || code === OPEN_LIST) depth++;
    else if (code === CLOSE_OBJECT || code === CLOSE_LIST ? depth-- === 0 : code === COMMA && depth === 0) return at;
  }
  return json.length;
}
