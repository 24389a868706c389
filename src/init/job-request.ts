import type { Flags } from '../options/flags.js';
import { placed } from '../options/layers.js';
import { RowTemplate } from '../request/row-template.js';
import { PLACEHOLDER } from '../request/template.js';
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

/** The columns that a request asks for. It throws what a run would say of its templates. `folder` is the job's. */
export function columnsOf(request: JobRequest, folder: string): string[] {
  const { cells } = new RowTemplate({ ...placed(request, folder), withoutCredentials: true }, {});
  return [...new Set(cells.map(({ name }) => name))];
}

export function hasColumn(text: string): boolean {
  return /\{\{(?!\s*env\.)/.test(text);
}

/** The text with `change` applied to all that stands between its placeholders. */
export function mapLiterals(text: string, change: (literal: string) => string): string {
  return text
    .split(PLACEHOLDER)
    .map((piece, at) => (at % 2 === 0 ? change(piece) : piece))
    .join('');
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
