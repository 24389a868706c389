import { columnKey, isBlank } from '../input/row.js';
import type { RowFile } from '../input/row-file.js';

const SAMPLE_ROWS = 1000;

/** A column, as the first rows show it. */
export interface SampledColumn {
  /** On one line, as a placeholder names it. */
  readonly name: string;
  readonly isAlwaysFilled: boolean;
  readonly isUnique: boolean;
  readonly holdsUrls: boolean;
  readonly meanLength: number;
}

/** The columns that a placeholder can name. */
export function sampleColumns(file: RowFile): SampledColumn[] {
  const rows = [];
  for (const row of file.rows()) {
    if (!row.fault && rows.push(row) === SAMPLE_ROWS) break;
  }
  const table = rows.map(({ shape, cells }) => file.inColumnOrder(shape, cells));
  const keys = file.columns.map(columnKey);
  return file.columns.flatMap((name, at) => {
    const key = keys[at] ?? '';
    if (/^$|^env\.|[{}|]/.test(key) || keys.indexOf(key) !== keys.lastIndexOf(key)) return [];
    const filled = table.map((cells) => cells[at] ?? '').filter((cell) => !isBlank(cell));
    return {
      name: name.replace(/\s+/g, ' ').trim(),
      isAlwaysFilled: filled.length === table.length,
      isUnique: new Set(filled).size === table.length,
      holdsUrls: filled.length > 0 && filled.every((cell) => /^\s*https?:\/\//i.test(cell)),
      meanLength: filled.reduce((sum, cell) => sum + cell.length, 0) / (table.length || 1),
    };
  });
}

/** The column that is likeliest to tell the rows apart. `names` are what it might be called, the best first. */
export function keyColumn(columns: readonly SampledColumn[], names: readonly RegExp[]): SampledColumn | undefined {
  const filled = columns.filter(({ isAlwaysFilled }) => isAlwaysFilled);
  const unique = filled.filter(({ isUnique }) => isUnique);
  const named = (among: readonly SampledColumn[]): SampledColumn[] =>
    names.flatMap((pattern) => among.filter(({ name }) => pattern.test(name)));
  return [...named(unique), ...named(filled), ...unique, ...filled, ...columns][0];
}

export const ID_NAMES = [/^id$/i, /[ _-]id$|[a-z]Id$/i, /^(sku|key|code|number|e-?mail)\b/i];
