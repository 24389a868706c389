/** An open input file. Rows are counted from 0, and blank ones are not counted. */
export interface Table {
  /** For `failed.EXT`, without the dot. */
  readonly extension: string;
  readonly delimiter?: string;
  /** For NDJSON, complete only once the whole file has been read. */
  readonly columns: readonly string[];
  /** Whether the file has been written to, replaced or removed since it was opened. */
  hasChanged(): boolean;
  /** A file of the same format that holds just these rows, untouched, in pieces. */
  excerpt(indexes: Iterable<number>): Iterable<string | Uint8Array>;
  close(): void;
}

/** Thrown by a read that finds the file changed. */
export class InputChanged extends Error {}
