import { splitCells } from './cells.js';
import { isNearMiss } from './missing-columns.js';
import { recordEnd } from './records.js';
import { columnKey, isBlank } from './row.js';

export const HEADER_ROWS = 20;
const SAMPLE_ROWS = 20;
const MAX_COMPARED_NAMES = 500;
export const DELIMITERS = [',', ';', '\t', '|'];

interface Line {
  readonly text: string;
  /** The byte after it. */
  readonly end: number;
  readonly cells: readonly string[];
}

export interface Header extends Line {
  /** Empty for a single column. */
  readonly delimiter: string;
  readonly linesAbove: number;
  /** The cells of the first rows below it. */
  readonly sample: readonly (readonly string[])[];
  /** The needed columns that it lacks. */
  readonly missing: readonly string[];
}

/**
 * The first row that holds every needed column under one of the delimiters, or else the row that comes nearest.
 * `head` is the file's beginning, and its text starts at `start`.
 */
export function findHeader(
  head: Buffer,
  start: number,
  delimiters: readonly string[],
  needs: readonly string[],
): Header | undefined {
  const candidates = delimiters.flatMap((delimiter) => {
    const lines = firstLines(head, start, delimiter);
    return lines.slice(0, HEADER_ROWS).map((line, linesAbove): Header => {
      const keys = new Set(line.cells.map(columnKey));
      const sample = lines.slice(linesAbove + 1).map(({ cells }) => cells);
      return { ...line, delimiter, linesAbove, sample, missing: needs.filter((name) => !keys.has(columnKey(name))) };
    });
  });
  const readable = candidates.filter(({ cells }) => cells.length > 0);
  readable.sort((a, b) => a.end - b.end || b.cells.length - a.cells.length);
  const best = readable.find(({ missing }) => missing.length === 0) ?? nearest(readable, needs);
  return best?.cells.length === 1 && delimiters.length > 1 ? { ...best, delimiter: '' } : best;
}

/** The row that was meant as the header, for a message: by the names that it nearly has, or else by its width. */
function nearest(rows: readonly Header[], needs: readonly string[]): Header | undefined {
  const score = ({ cells, sample }: Header): number => {
    const names = cells.slice(0, MAX_COMPARED_NAMES).filter((cell) => !isBlank(cell));
    const headsRows = names.length > 1 && sample[0]?.length === cells.length;
    return 2 * needs.filter((need) => names.some((name) => isNearMiss(name, need))).length + Number(headsRows);
  };
  const scores = rows.map(score);
  return rows[scores.indexOf(Math.max(...scores))];
}

/** The first rows that are not blank. One that cannot be split has no cells. */
function firstLines(head: Buffer, start: number, delimiter: string): Line[] {
  const lines: Line[] = [];
  for (let from = start; from < head.length && lines.length < HEADER_ROWS + SAMPLE_ROWS; ) {
    const end = recordEnd(head, from, { quoting: true, delimiter });
    if (end < 0) break;
    const text = head.toString('utf8', from, end);
    const cells = splitCells(text, delimiter);
    if (!cells?.every(isBlank)) lines.push({ text, end, cells: cells ?? [] });
    from = end + 1;
  }
  return lines;
}
