import type { Flags } from '../options/flags.js';
import { isContainer, membersOf } from '../text/json-text.js';

/** The options of a new job that describe its request, in the order in which they are written. */
export const REQUEST_KEYS = [
  'baseUrl',
  'method',
  'url',
  'header',
  'user',
  'json',
  'form',
  'multipart',
  'uploadFile',
  'body',
  'save',
  'timeout',
  'connectTimeout',
  'cacert',
  'cert',
  'key',
] as const;

export type JobRequest = Pick<Flags, (typeof REQUEST_KEYS)[number]>;

export const PLACEHOLDER = /\{\{([^{}]*)\}\}/g;

/** The columns that a text's placeholders name. */
export function columnsIn(text: string): string[] {
  const names = Array.from(text.matchAll(PLACEHOLDER), ([, inner = '']) => inner.split('|')[0]?.trim() ?? '');
  return [...new Set(names)].filter((name) => !/^((env|var|steps|picks)\.|file:|$)/.test(name));
}

export function columnsOf(request: JobRequest): string[] {
  const texts = Object.values(request).flatMap((value) => value ?? []);
  // In JSON, a column's name is escaped like any text.
  return columnsIn(texts.map((text) => (text === request.json ? text.replace(/\\(["\\/])/g, '$1') : text)).join('\n'));
}

/** The text with `change` applied to all that stands between its placeholders. */
export function mapLiterals(text: string, change: (literal: string) => string): string {
  return text
    .split(/(\{\{[^{}]*\}\})/)
    .map((piece, at) => (at % 2 === 0 ? change(piece) : piece))
    .join('');
}

/** `NAME=VALUE` in its two parts. The value is undefined if there is no `sign`. */
export function cutPair(text: string, sign: string): [name: string, value: string | undefined] {
  const at = text.replace(PLACEHOLDER, (found) => ' '.repeat(found.length)).indexOf(sign);
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + 1)];
}

/** Gives a value's new JSON text, or undefined to leave it out. `path` is the keys and indexes that lead to it. */
export type ChangeLeaf = (json: string, path: readonly string[]) => string | undefined;

/** Valid JSON with each string, number, boolean and null changed, and indented anew. No digit or key moves. */
export function mapJson(json: string, change: ChangeLeaf, path: readonly string[] = []): string | undefined {
  if (!isContainer(json)) return change(json, path);
  const isList = json.startsWith('[');
  const { names, values } = membersOf(json);
  const members = names.flatMap((name, at) => {
    const value = mapJson(values[at] ?? 'null', change, [...path, name]);
    return value === undefined ? [] : [isList ? value : `${JSON.stringify(name)}: ${value}`];
  });
  const [opening, closing] = isList ? '[]' : '{}';
  const inOneLine = members.join(', ');
  if (inOneLine.length < 80 && !inOneLine.includes('\n')) {
    return isList || members.length === 0 ? `${opening}${inOneLine}${closing}` : `{ ${inOneLine} }`;
  }
  return `${opening}\n  ${members.join(',\n').replaceAll('\n', '\n  ')}\n${closing}`;
}
