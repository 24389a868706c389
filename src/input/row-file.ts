import { extname } from 'node:path';
import { Column } from '../collections/column.js';
import { RatebatchError } from '../errors.js';
import { formatCount } from '../text/units.js';
import { BAD_QUOTE } from './delimited.js';
import { chooseFormat, type FormatOptions } from './format.js';
import { NO_NAMES } from './ndjson.js';
import { ReadAhead } from './read-ahead.js';
import { MAX_RECORD_BYTES, readRecords, unclosedQuote } from './records.js';
import { brokenRow, type Format, type Row, type Shape } from './row.js';
import { openSource, type Source } from './source.js';
import type { Table } from './table.js';

/** NDJSON rows may each bring new keys. Those past this many stay in their rows, but get no column. */
const MAX_NDJSON_COLUMNS = 1000;
const PIECE_LENGTH = 2 ** 16;

/** A file of rows: read once in order, and after that at any index. It keeps only where each row lies. */
export class RowFile implements Table {
  readonly extension: string;
  readonly columns: string[];
  readonly #path: string;
  readonly #source: Source;
  readonly #format: Format;
  readonly #reader: ReadAhead;
  readonly #positions = new Column(Float64Array);
  readonly #lengths = new Column(Uint32Array);
  readonly #broken = new Column(Uint8Array);
  readonly #columnIndexes = new Map<string, number>();
  #hasMoreKeys = false;

  /** `needs` are the columns by which the header is found. */
  constructor(path: string, options: FormatOptions & { readonly encoding?: string }, needs: readonly string[]) {
    this.#path = path;
    this.#source = openSource(path, options.encoding);
    try {
      this.#format = chooseFormat(this.#source, path, options, needs);
    } catch (error) {
      this.#source.close();
      throw error;
    }
    this.#reader = new ReadAhead(this.#source);
    this.extension =
      /^\.(csv|tsv|tab|psv|txt|ndjson|jsonl|json)$/.exec(extname(path).toLowerCase())?.[1] ?? this.#format.extension;
    this.columns = [...(this.#format.shape?.names ?? [])];
  }

  get delimiter(): string {
    return this.#format.delimiter;
  }

  /** Undefined for NDJSON, where each row has its own. */
  get shape(): Shape | undefined {
    return this.#format.shape;
  }

  *rows(): Generator<Row> {
    let count = 0;
    let shape = this.shape;
    for (const { position, length, text } of readRecords(this.#source, this.#format.dataStart, this.#format)) {
      const row = this.#parse(text, false);
      if (!row) continue;
      // A stray quote that reaches into later lines has swallowed rows, which could then not be counted.
      if (row.fault?.code === BAD_QUOTE && /[\r\n]/.test(text ?? '')) throw unclosedQuote(this.#source, position);
      if (row.shape !== shape) this.#addColumns(row.shape);
      shape = row.shape;
      if (row.fault) this.#broken.set(count, 1);
      this.#positions.set(count, position);
      this.#lengths.set(count++, length);
      yield row;
    }
    if (count === 0)
      throw new RatebatchError(
        `${this.#path} has no rows${this.#format.heading.length > 0 ? ' below its header' : ''}.`,
      );
  }

  rowAt(index: number): Row {
    const length = this.#lengths.get(index);
    const text = length > MAX_RECORD_BYTES ? undefined : this.#textAt(index);
    const row = this.#parse(text, this.#broken.get(index) === 0);
    if (!row) throw new RangeError(`Row ${index} has not been read.`);
    return row;
  }

  /** Cells in a row's own order, put in the order of `columns`. */
  inColumnOrder(shape: Shape, cells: readonly string[]): readonly string[] {
    if (this.shape) return cells;
    const ordered = this.columns.map(() => '');
    for (let at = 0; at < cells.length; at++) {
      const index = this.#columnIndexes.get(shape.names[at] ?? '');
      if (index !== undefined) ordered[index] = cells[at] ?? '';
    }
    return ordered;
  }

  warnings(): string[] {
    const capped = `Only the first ${formatCount(MAX_NDJSON_COLUMNS)} different keys become columns of results.csv.`;
    return [...this.#format.warnings(), ...(this.#hasMoreKeys ? [capped] : [])];
  }

  hasChanged(): boolean {
    return this.#source.hasChanged();
  }

  *excerpt(indexes: Iterable<number>): Generator<string> {
    const { heading, dataStart } = this.#format;
    const lineEnd = this.#source.read(dataStart, 1)[0] === 13 ? '\r\n' : '\n';
    let piece = (this.#source.marked ? '\ufeff' : '') + heading.map((line) => line + lineEnd).join('');
    for (const index of indexes) {
      piece += this.#textAt(index) + lineEnd;
      if (piece.length < PIECE_LENGTH) continue;
      yield piece;
      piece = '';
    }
    yield piece;
  }

  close(): void {
    this.#source.close();
  }

  #textAt(index: number): string {
    return this.#reader.text(this.#positions.get(index), this.#lengths.get(index));
  }

  #parse(text: string | undefined, wasWhole: boolean): Row | undefined {
    if (text !== undefined) return this.#format.parse(text, wasWhole);
    return brokenRow(this.shape ?? NO_NAMES, 'too-large', 'it is over 16 MiB, the limit for a record. Shorten it.');
  }

  #addColumns(shape: Shape): void {
    for (const name of shape.names) {
      if (this.#columnIndexes.has(name)) continue;
      if (this.columns.length < MAX_NDJSON_COLUMNS) this.#columnIndexes.set(name, this.columns.push(name) - 1);
      else this.#hasMoreKeys = true;
    }
  }
}
