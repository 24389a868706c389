import { extname } from 'node:path';
import { Column } from '../collections/column.js';
import { RatebatchError } from '../errors.js';
import { formatCount } from '../text/units.js';
import { CHUNK_BYTES } from './bytes.js';
import { NO_NAMES } from './json-rows.js';
import { LineCounter } from './lines.js';
import { ReadAhead } from './read-ahead.js';
import { MAX_RECORD_BYTES } from './records.js';
import { brokenRow, type Format, type Row, type Shape } from './row.js';
import type { TextSource } from './source.js';
import type { Table } from './table.js';

/** JSON rows may each bring new keys. Those past this many stay in their rows, but get no column. */
const MAX_JSON_COLUMNS = 1000;
const TOTAL = /^\s*(?:grand |sub)?totals?:?\s*$/i;

/** The user's file, of which the text that is read may be a copy. */
export interface Origin {
  /** Its path, or other words for it in messages. */
  readonly name: string;
  readonly allowEmpty: boolean;
  hasChanged(): boolean;
}

/** A file of rows: read once in order, and after that at any index. It keeps only where each row lies. */
export class RowFile implements Table {
  readonly extension: string;
  readonly delimiter: string;
  readonly columns: string[];
  /** Undefined for JSON, where each row has its own. */
  readonly shape: Shape | undefined;
  readonly isWorkbook: boolean;
  readonly #origin: Origin;
  readonly #format: Format;
  readonly #reader: ReadAhead;
  readonly #lines: LineCounter;
  readonly #positions = new Column(Float64Array);
  readonly #lengths = new Column(Uint32Array);
  readonly #broken = new Column(Uint8Array);
  readonly #columnIndexes = new Map<string, number>();
  #hasMoreKeys = false;
  #hasSubtotal = false;

  constructor(source: TextSource, format: Format, origin: Origin) {
    this.#origin = origin;
    this.#format = format;
    this.#reader = new ReadAhead(source);
    this.#lines = new LineCounter(source);
    this.isWorkbook = format.kind === 'sheet';
    const ownExtension = /^\.(csv|tsv|tab|psv|txt|ndjson|jsonl|json)$/.exec(extname(origin.name).toLowerCase())?.[1];
    this.extension = (this.isWorkbook ? undefined : ownExtension) ?? format.extension;
    this.delimiter = format.delimiter;
    this.shape = format.shape;
    this.columns = [...(format.shape?.names ?? [])];
  }

  *rows(): Generator<Row> {
    const mayHaveTotals = this.#format.kind === 'table' || this.isWorkbook;
    let count = 0;
    let shape = this.shape;
    let followsTotal = false;
    for (const { position, length, text } of this.#format.records()) {
      const row = this.#parse(text, position, false);
      if (!row) continue;
      if (row.shape !== shape) this.#addColumns(row.shape);
      shape = row.shape;
      this.#hasSubtotal ||= followsTotal;
      followsTotal = mayHaveTotals && TOTAL.test(row.cells[0] ?? '');
      if (row.fault) this.#broken.set(count, 1);
      this.#positions.set(count, position);
      this.#lengths.set(count++, length);
      yield row;
    }
    if (count > 0 || this.#origin.allowEmpty) return;
    const where = mayHaveTotals ? ' below its header' : '';
    const sheets = this.isWorkbook ? this.#format.warnings().map((warning) => ` ${warning}`) : [];
    throw new RatebatchError(
      `${this.#origin.name} has no rows${where}. If that is no mistake, add --allow-empty.${sheets.join('')}`,
    );
  }

  rowAt(index: number): Row {
    const text = this.#lengths.get(index) > MAX_RECORD_BYTES ? undefined : this.#textAt(index);
    const row = this.#parse(text, this.#positions.get(index), this.#broken.get(index) === 0);
    if (!row || text === '') throw new RangeError(`Row ${index} has not been read.`);
    return row;
  }

  lineOf(index: number): number {
    return this.#lines.lineAt(this.#positions.get(index));
  }

  /** Cells in a row's own order, put in the order of `columns`. */
  inColumnOrder(shape: Shape, cells: readonly string[]): readonly string[] {
    const { columns } = this;
    if (this.shape || (cells.length === columns.length && shape.names.every((name, at) => name === columns[at]))) {
      return cells;
    }
    const ordered = columns.map(() => '');
    for (let at = 0; at < cells.length; at++) {
      const index = this.#columnIndexes.get(shape.names[at] ?? '');
      if (index !== undefined) ordered[index] = cells[at] ?? '';
    }
    return ordered;
  }

  warnings(): string[] {
    const found = this.#format.warnings();
    if (this.#hasMoreKeys) {
      found.push(`Only the first ${formatCount(MAX_JSON_COLUMNS)} different keys become columns of results.csv.`);
    }
    if (this.#hasSubtotal) {
      found.push('A row begins with "Total", and counts as a request like any other. If it sums up others, remove it.');
    }
    return found;
  }

  hasChanged(): boolean {
    return this.#origin.hasChanged();
  }

  *excerpt(indexes: Iterable<number>, mask = (row: Row): Row => row): Generator<string> {
    const { head, separator, tail } = this.#format.frame;
    let piece = head;
    let isFirst = true;
    for (const index of indexes) {
      const row = this.rowAt(index);
      const masked = mask(row);
      const record = masked === row && !this.isWorkbook ? this.#textAt(index) : this.#format.write(masked);
      piece += isFirst ? record : separator + record;
      isFirst = false;
      if (piece.length < CHUNK_BYTES) continue;
      yield piece;
      piece = '';
    }
    yield piece + tail;
  }

  #textAt(index: number): string {
    return this.#reader.text(this.#positions.get(index), this.#lengths.get(index));
  }

  #parse(text: string | undefined, position: number, wasWhole: boolean): Row | undefined {
    if (text !== undefined) return this.#format.parse(text, position, wasWhole);
    return brokenRow(this.shape ?? NO_NAMES, 'too-large', 'it is over 16 MiB, the limit for a record. Shorten it.');
  }

  #addColumns(shape: Shape): void {
    for (const name of shape.names) {
      if (this.#columnIndexes.has(name)) continue;
      if (this.columns.length < MAX_JSON_COLUMNS) this.#columnIndexes.set(name, this.columns.push(name) - 1);
      else this.#hasMoreKeys = true;
    }
  }
}
