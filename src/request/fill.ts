import { quoted } from '../input/missing-columns.js';
import { AMBIGUOUS, columnKey, isBlank, type Row, Shape } from '../input/row.js';
import { MASK } from '../secrets/secrets.js';
import { isContainer, membersOf, textOfValue } from '../text/json-text.js';
import { RowFault } from './row-fault.js';
import type { CellPart, ColumnRef, EnvPart, Template } from './template.js';
import type { Warnings } from './warnings.js';

/** A row, and what it is being filled in for: the wire, people (credentials masked), or its fingerprint (left out). */
export interface Scope {
  readonly row: Row;
  readonly view: 'sent' | 'shown' | 'identity';
  /** Only while the file is checked. */
  readonly warnings: Warnings | undefined;
}

export type Escape = (value: string, part: CellPart | EnvPart) => string;

/** For templates without cells. */
export const NO_ROW: Scope = {
  row: { shape: new Shape([]), cells: [], json: undefined, fault: undefined },
  view: 'sent',
  warnings: undefined,
};

/** Passes as a number, a boolean, JSON and a path segment, so that a missing credential makes no row invalid. */
const UNSET_VALUE = '1';

export function viewOf(row: Row, view: Scope['view']): Scope {
  return { row, view, warnings: undefined };
}

/** The template's text for a row, or undefined where a blank cell asks for it to be left out. */
export function fill(template: Template, scope: Scope, encode?: Escape): string | undefined {
  let text = '';
  for (const part of template) {
    if (part.kind === 'cell' || part.kind === 'env') {
      const value = valueFor(part, scope);
      if (part.ifBlank && isBlank(value)) return undefined;
      if (value === '' && template.length > 1) scope.warnings?.sawBlank(part);
      if (part.kind === 'env' && scope.view !== 'sent') text += scope.view === 'shown' ? `{{env.${part.name}}}` : MASK;
      else text += encode && !part.raw ? encode(value, part) : value;
    } else text += part.kind === 'typed' && scope.view !== 'sent' ? MASK : part.source;
  }
  return text;
}

export function valueFor(part: CellPart | EnvPart, scope: Scope): string {
  if (part.kind === 'env') return part.value ?? UNSET_VALUE;
  const cell = cellOf(scope.row, part);
  scope.warnings?.sawCell(part, cell);
  return cell;
}

/** Blank where the row has no such column. */
export function cellOf(row: Row, column: ColumnRef): string {
  const index = indexIn(row.shape, column);
  if (index >= 0) return row.cells[index] ?? '';
  return column.path ? textOfValue(jsonOf(row, column) ?? 'null') : '';
}

/** An NDJSON value as it was written. A key of the very name beats a path. */
export function jsonOf(row: Row, column: ColumnRef): string | undefined {
  if (!row.json) return undefined;
  const index = indexIn(row.shape, column);
  if (index >= 0) return row.json[index];
  if (!column.path) return undefined;
  const [first = '', ...steps] = column.path;
  let json = row.json[row.shape.indexOf(first)];
  for (const step of steps) {
    if (json === undefined || !isContainer(json)) return undefined;
    const { names, values } = membersOf(json);
    const at = names.indexOf(step);
    json = values[at >= 0 ? at : names.findIndex((name) => columnKey(name) === step)];
  }
  return json;
}

function indexIn(shape: Shape, column: ColumnRef): number {
  const index = shape.indexOf(column.key);
  if (index === AMBIGUOUS) throw new RowFault('duplicate-column', twoColumns(column.name));
  return index;
}

export function twoColumns(name: string): string {
  return `more than one column is named ${quoted(name)} (letter case aside). Rename or remove the others.`;
}

/** For messages. */
export function nameOf(part: CellPart | EnvPart): string {
  return part.kind === 'env' ? `the environment variable ${part.name}` : `column ${quoted(part.name)}`;
}

/** Where a template's text comes from, for messages: its flag, and its columns if it has any. */
export function placeOf(flag: string, template: Template): string {
  const columns = template.flatMap((part) => (part.kind === 'cell' ? [nameOf(part)] : []));
  return columns.length > 0 ? `${flag} (${columns.join(', ')})` : flag;
}

export function escapeForUrl(value: string, part: CellPart | EnvPart): string {
  if (!/[^\w.~-]/.test(value)) return value;
  if (/\p{Surrogate}/u.test(value))
    throw new RowFault('bad-value', `${nameOf(part)} holds half a character. Remove it.`);
  return encodeURIComponent(value);
}
