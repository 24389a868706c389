import { RatebatchError } from '../errors.js';
import { isNearMiss, missingColumns } from './missing-columns.js';
import { brokenRow, columnKey, isBlank, type Row, type Shape } from './row.js';

export const HEADER_ROWS = 20;
/** The rows that may be the header, and a sample below the last of them. */
export const HEAD_ROWS = 2 * HEADER_ROWS;
export const HEAD_BYTES = 2 ** 20;
const MAX_COMPARED_NAMES = 500;

/** A row near the top of a table. One that cannot be split has no cells. */
export interface HeadRow {
  readonly text: string;
  /** The byte after it. */
  readonly end: number;
  readonly cells: readonly string[];
  readonly delimiter: string;
}

export interface ChosenHeader extends HeadRow {
  readonly linesAbove: number;
  /** The cells of the first rows below it. */
  readonly sample: readonly (readonly string[])[];
  /** The needed columns that it lacks. */
  readonly missing: readonly string[];
}

/**
 * The first row that holds every needed column, or else the row that comes nearest. Each of `readings` is the first
 * rows that are not blank, split in one way.
 */
export function findHeader(
  readings: readonly (readonly HeadRow[])[],
  needs: readonly string[] | undefined,
): ChosenHeader | undefined {
  const candidates = readings.flatMap((rows) =>
    rows.slice(0, HEADER_ROWS).map((row, linesAbove): ChosenHeader => {
      const keys = new Set(row.cells.map(columnKey));
      const sample = rows.slice(linesAbove + 1).map(({ cells }) => cells);
      return { ...row, linesAbove, sample, missing: (needs ?? []).filter((name) => !keys.has(columnKey(name))) };
    }),
  );
  const readable = candidates.filter(({ cells }) => cells.length > 0);
  readable.sort((a, b) => a.end - b.end || b.cells.length - a.cells.length);
  return (needs && readable.find(({ missing }) => missing.length === 0)) ?? nearest(readable, needs ?? []);
}

/** The row that was meant as the header: by the names that it nearly has, or else by naming the cells below it. */
function nearest(rows: readonly ChosenHeader[], needs: readonly string[]): ChosenHeader | undefined {
  const filled = (cells: readonly string[]): string[] =>
    cells.slice(0, MAX_COMPARED_NAMES).filter((cell) => !isBlank(cell));
  const score = ({ cells, sample }: ChosenHeader): number => {
    const names = filled(cells);
    const namesNearlyAll = sample.every((row) => 4 * names.length >= 3 * filled(row).length);
    const alike = sample.filter((row) => row.length === cells.length || row.length === cells.length + 1);
    const headsRows = names.length > 1 && namesNearlyAll && sample.length > 0 && 2 * alike.length > sample.length;
    return 2 * needs.filter((need) => names.some((name) => isNearMiss(name, need))).length + Number(headsRows);
  };
  const scores = rows.map(score);
  return rows[scores.indexOf(Math.max(...scores))];
}

/** `advice` follows the list of columns. */
export function refuseMissing({ missing, cells }: ChosenHeader, advice = ''): void {
  if (missing.length === 0) return;
  throw new RatebatchError(
    `${missingColumns(missing, cells)} The header must be among the first ${HEADER_ROWS} rows.${advice}`,
    { column: missing[0] },
  );
}

/** A fault, if the cells are the header's over again. */
export function repeatedHeader(cells: readonly string[], shape: Shape): Row | undefined {
  // In a single column, a value may well equal its name.
  if (cells.length === 1) return undefined;
  for (let at = 0; at < cells.length; at++) if (cells[at]?.trim().length !== shape.names[at]?.length) return undefined;
  if (!cells.every((cell, at) => columnKey(cell) === shape.keys[at])) return undefined;
  return brokenRow(shape, 'repeated-header', 'it repeats the header, as where two files are joined. Remove it.', cells);
}
