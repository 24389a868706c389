import type { Row } from './row.js';

/** The rows of an open input. They are counted from 0, and blank ones are not counted. */
export interface Table {
  /** For `failed.EXT`, without the dot. */
  readonly extension: string;
  readonly delimiter?: string;
  /** For JSON, complete only once the whole file has been read. */
  readonly columns: readonly string[];
  /** Whether the user's file has been written to, replaced or removed since it was opened. */
  hasChanged(): boolean;
  /** The line of the file, or the row of the sheet, where a row begins. Cheap when asked in rising order. */
  lineOf(index: number): number;
  /** A file that holds just these rows, in pieces. Those that `mask` leaves alone stand as they were written. */
  excerpt(indexes: Iterable<number>, mask?: (row: Row) => Row): Iterable<string>;
}
