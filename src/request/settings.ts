import { METHODS } from 'node:http';

import { cellOf, fill, type Scope } from './fill.js';
import { isFixed, type Setting } from './request-template.js';
import { RowFault } from './row-fault.js';

const KNOWN_METHODS = new Set([...METHODS, 'QUERY']);

/** The row's filled cell, or else the flag's text for it; trimmed, and undefined if blank. */
export function textOf(setting: Setting, scope: Scope): string | undefined {
  const cell = setting.column && cellOf(scope.row, setting.column).trim();
  if (cell && setting.column) scope.warnings?.sawCell(setting.column, cell);
  return cell || (setting.template && fill(setting.template, scope)?.trim()) || undefined;
}

/** The column or flag that `textOf` took its text from, for messages. */
export function sourceOf(setting: Setting, scope: Scope): string {
  return setting.column && cellOf(scope.row, setting.column).trim() ? `column "${setting.column.name}"` : setting.where;
}

export function methodOf(setting: Setting, scope: Scope, hasBody: boolean): string {
  const method = textOf(setting, scope)?.toUpperCase() ?? (hasBody ? 'POST' : 'GET');
  if (KNOWN_METHODS.has(method) && method !== 'CONNECT') return method;
  // In a cell an unknown method is a slip. Typed as the flag, it is taken to be meant.
  const source = sourceOf(setting, scope);
  if (isFixed(setting) && source === setting.where && /^(?!CONNECT$)[A-Z][A-Z_-]*$/.test(method)) return method;
  const shown = /^[A-Z ]{1,8}$/.test(method) ? `gives "${method}", which is` : 'is';
  throw new RowFault(
    'bad-method',
    `${source} ${shown} not a method. Use GET, POST, PUT, PATCH, DELETE, HEAD or OPTIONS.`,
  );
}

export function amountOf(setting: Setting, scope: Scope, code: string): number | undefined {
  const text = textOf(setting, scope);
  if (text === undefined) return undefined;
  if (/^(?:\d{1,15}(?:\.\d+)?|\.\d+)$/.test(text)) return Number(text);
  throw new RowFault(
    code,
    `${sourceOf(setting, scope)} is not a plain number, zero or more. Write it like 1500 or 2.5.`,
  );
}
