import { quoted } from '../input/missing-columns.js';
import { AMBIGUOUS, columnKey, type Row, type Shape } from '../input/row.js';
import { isContainer, membersOf, textOfValue } from '../text/json-text.js';
import { RowFault } from './row-fault.js';

/** A column that a row is asked for. */
export interface ColumnRef {
  readonly name: string;
  readonly key: string;
  /** Where the name can also be read as a path into NDJSON, like `user.tags[0]`: its keys. */
  readonly path?: readonly string[];
}

/** The columns that `results.csv` adds to a table's own. */
export const RESULT_COLUMNS = ['_outcome', '_status', '_attempts', '_error', '_settled'];
/** What `results.csv` puts before a cell that a spreadsheet would take for a formula. */
const FORMULA_GUARD = /^'(?=\s*[=+\-@＝＋－＠]|[\t\r])/;

export function columnRef(name: string): ColumnRef {
  const key = columnKey(name);
  const path = key.replace(/\[(\d+)\]/g, '.$1').split('.');
  return { name, key, path: path.length > 1 ? path : undefined };
}

/** Blank where the row has no such column. */
export function cellOf(row: Row, column: ColumnRef): string {
  const index = indexIn(row.shape, column);
  if (index < 0) return column.path ? textOfValue(jsonOf(row, column) ?? 'null') : '';
  const fault = row.cellFaults?.get(index);
  if (fault !== undefined) throw new RowFault('bad-value', `column ${quoted(column.name)} ${fault}`);
  return row.cells[index] ?? '';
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

export function hasColumn(row: Row, column: ColumnRef): boolean {
  return row.shape.indexOf(column.key) !== -1 || jsonOf(row, column) !== undefined;
}

function indexIn(shape: Shape, column: ColumnRef): number {
  const index = shape.indexOf(column.key);
  if (index === AMBIGUOUS) throw new RowFault('duplicate-column', twoColumns(column.name));
  return index;
}

export function twoColumns(name: string): string {
  return `more than one column is named ${quoted(name)} (letter case aside). Rename or remove the others.`;
}

/** Whether the row comes from an earlier run's `results.csv`. */
export function isFromResults(shape: Shape): boolean {
  return shape.indexOf('_outcome') !== -1;
}

/** A row of `results.csv` without the guards that were put into it, and any other row as it is. */
export function unguarded(row: Row): Row {
  if (row.json || !isFromResults(row.shape) || !row.cells.some((cell) => FORMULA_GUARD.test(cell))) return row;
  const cells = row.cells.map((cell) => cell.replace(FORMULA_GUARD, ''));
  return { ...row, cells, formerCells: row.formerCells ?? row.cells };
}

/** The row with a blank for each cell that is one of these texts. */
export function blanked(row: Row, texts: ReadonlySet<string>): Row {
  if (texts.size === 0) return row;
  const isKept = row.cells.map((cell) => !texts.has(cell.trim()));
  if (!isKept.includes(false)) return row;
  return {
    ...row,
    cells: row.cells.map((cell, at) => (isKept[at] ? cell : '')),
    json: row.json?.map((value, at) => (isKept[at] ? value : '""')),
    cellFaults: row.cellFaults && new Map([...row.cellFaults].filter(([at]) => isKept[at])),
  };
}
