import type { Fault } from '../exchange.js';
import type { RawRecord } from './records.js';

/** What `Shape.indexOf` gives for a name that several columns have. */
export const AMBIGUOUS = -2;

/** A name without what people cannot see or do not mean: case, outer and odd spaces, the form of accents. */
export function columnKey(name: string): string {
  return name
    .normalize('NFC')
    .replace(/[\u200b\u200e\u200f\u2060\ufeff\u00ad]/g, '')
    .replace(/\s+/g, ' ')
    .trim()
    .toLowerCase();
}

/** The names of a row's cells. Rows with the same names share one. */
export class Shape {
  readonly names: readonly string[];
  readonly keys: readonly string[];
  readonly #indexes = new Map<string, number>();

  constructor(names: readonly string[]) {
    this.names = names;
    this.keys = names.map(columnKey);
    for (const [index, key] of this.keys.entries()) this.#indexes.set(key, this.#indexes.has(key) ? AMBIGUOUS : index);
  }

  /** -1 for a name that is not there. */
  indexOf(key: string): number {
    return this.#indexes.get(key) ?? -1;
  }
}

export interface Row {
  readonly shape: Shape;
  /** One for each name. JSON's null is blank, and any other value that is no string is its JSON text. */
  readonly cells: readonly string[];
  /** For NDJSON, each value as it was written. */
  readonly json: readonly string[] | undefined;
  /** Why the record is not a whole row. Its cells may then be out of place. */
  readonly fault: Fault | undefined;
  /** By index, why cells of a workbook have no value to send. Each is worded to follow the column's name. */
  readonly cellFaults?: ReadonlyMap<number, string>;
  /** The cells by which journal format 1 knows the row, if they are not these. */
  readonly formerCells?: readonly string[];
}

/** How one kind of file is laid out, read and written. */
export interface Format {
  readonly kind: 'table' | 'urls' | 'json' | 'sheet';
  readonly extension: string;
  /** Empty unless a record is divided into cells by one. */
  readonly delimiter: string;
  /** Undefined where each row brings its own names. */
  readonly shape: Shape | undefined;
  readonly frame: Frame;
  records(): Iterable<RawRecord>;
  /** Undefined for a blank row. `wasWhole` spares the checks for a record that has passed them before. */
  parse(text: string, position: number, wasWhole: boolean): Row | undefined;
  /** The record for a row in an excerpt. */
  write(row: Row): string;
  /** What was assumed in reading the rows so far. */
  warnings(): string[];
}

/** The text before, between and after the records of an excerpt. */
export interface Frame {
  readonly head: string;
  readonly separator: string;
  readonly tail: string;
}

export function isBlank(cell: string): boolean {
  const first = cell.charCodeAt(0);
  // Most cells begin with a visible ASCII character.
  return !(first > 32 && first < 127) && cell.trim() === '';
}

export function brokenRow(shape: Shape, code: string, message: string, cells: readonly string[] = []): Row {
  return { shape, cells: shape.names.map((_, index) => cells[index] ?? ''), json: undefined, fault: { code, message } };
}

/** A record on each line, below the lines of `heading`. `marked` puts a byte order mark first. */
export function linesFrame(heading: readonly string[], lineEnd: string, marked: boolean): Frame {
  const head = (marked ? '\ufeff' : '') + heading.map((line) => line + lineEnd).join('');
  return { head, separator: lineEnd, tail: lineEnd };
}
