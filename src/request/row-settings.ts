import { METHODS } from 'node:http';
import { type ColumnRef, cellOf } from './cells.js';
import { fill, type Scope } from './fill.js';
import { RowFault } from './row-fault.js';
import { hasPicks, placeOf, type Template, varies } from './template.js';
import type { TemplateReader } from './template-reader.js';

/** Something that a row may say in a column of its own, or else a flag says. */
export interface RowSetting {
  readonly column: ColumnRef | undefined;
  readonly template: Template | undefined;
  /** The flag, for messages. */
  readonly where: string;
}

/** The columns of a file of requests, besides `header.NAME`. */
export const MEANINGFUL_COLUMNS = [
  'url',
  'method',
  'body',
  'headers',
  'id',
  'idempotency_key',
  'group',
  'cost',
  'tokens',
];
/** Each gives itself, since V8 compares that one copy far faster than a cell's text. */
const KNOWN_METHODS = new Map([...METHODS, 'QUERY'].filter((name) => name !== 'CONNECT').map((name) => [name, name]));

/** Undefined if neither a column nor the flag can give it, as for most of them in most jobs. */
export function readSetting(
  column: string | false,
  flag: string,
  text: string | undefined,
  reader: TemplateReader,
): RowSetting | undefined {
  if (column === false && text === undefined) return undefined;
  const template = text === undefined ? undefined : reader.read(text, flag);
  return { column: column ? { name: column, key: column } : undefined, template, where: placeOf(flag, template ?? []) };
}

/** Whether the flag gives every row the same known text. */
export function isFixed(setting: RowSetting | undefined): boolean {
  return setting?.template?.every((part) => !varies(part) && (part.kind !== 'env' || part.value)) ?? false;
}

/** The row's filled cell, or else the flag's text for it; trimmed, and undefined if blank. */
export function textOf({ column, template }: RowSetting, scope: Scope): string | undefined {
  return (column && cellOf(scope.row, column).trim()) || (template && fill(template, scope)?.trim()) || undefined;
}

/** The column or flag that `textOf` took its text from, for messages. */
export function sourceOf({ column, where }: RowSetting, scope: Scope): string {
  return column && cellOf(scope.row, column).trim() ? `column "${column.name}"` : where;
}

/** Undefined if the row names none. */
export function methodOf(setting: RowSetting, scope: Scope): string | undefined {
  const text = textOf(setting, scope);
  if (text === undefined) return undefined;
  const known = KNOWN_METHODS.get(text) ?? KNOWN_METHODS.get(text.toUpperCase());
  if (known) return known;
  const method = text.toUpperCase();
  // In a cell an unknown method is a slip. Typed as the flag, it is taken to be meant.
  const source = sourceOf(setting, scope);
  if (isFixed(setting) && source === setting.where && /^(?!CONNECT$)[A-Z][A-Z_-]*$/.test(method)) return method;
  const shown = /^[A-Z ]{1,8}$/.test(method) ? `gives "${method}", which is` : 'is';
  throw new RowFault(
    'bad-method',
    `${source} ${shown} not a method. Use GET, POST, PUT, PATCH, DELETE, HEAD or OPTIONS.`,
  );
}

export function amountOf(setting: RowSetting, scope: Scope, code: string): number | undefined {
  const text = textOf(setting, scope);
  if (text === undefined || (!scope.picks && hasPicks(setting.template ?? []))) return undefined;
  if (/^(?:\d{1,15}(?:\.\d+)?|\.\d+)$/.test(text)) return Number(text);
  throw new RowFault(
    code,
    `${sourceOf(setting, scope)} is not a plain number, zero or more. Write it like 1500 or 2.5.`,
  );
}
