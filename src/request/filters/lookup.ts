import { resolve } from 'node:path';
import { RatebatchError } from '../../errors.js';
import { type Input, openInput } from '../../input/input.js';
import { missingColumns, quoted } from '../../input/missing-columns.js';
import { isBlank, type Row } from '../../input/row.js';
import { blanked, cellOf, columnRef, hasColumn, unguarded } from '../cells.js';
import { holding, orFault, RowFault } from '../row-fault.js';

/** One pair of columns of one table. */
interface Index {
  readonly path: string;
  readonly keyName: string;
  readonly valueName: string;
  /** A value, or why a key gives none. */
  readonly values: Map<string, string | { readonly problem: string }>;
}

/** The tables of a job's `lookup` filters. Each is read once, into an index. */
export class LookupTables {
  readonly #indexes = new Map<string, Index>();
  readonly #blanks: ReadonlySet<string>;

  constructor(blanks: ReadonlySet<string>) {
    this.#blanks = blanks;
  }

  /** The function finds nothing until `load` has run. */
  finder(folder: string, file: string, keyName: string, valueName: string): (text: string, label: string) => string {
    if ([file, keyName, valueName].some(isBlank)) throw new RatebatchError('takes |lookup:FILE:KEY:VALUE.');
    const path = resolve(folder, file.trim());
    const name = JSON.stringify([path, keyName, valueName]);
    const index = this.#indexes.get(name) ?? { path, keyName, valueName, values: new Map() };
    this.#indexes.set(name, index);
    return (text, label) => {
      const found = index.values.get(comparable(text));
      if (typeof found === 'string') return found;
      const problem = found?.problem ?? `is in no row of column ${quoted(keyName)}. Add it there, or correct the cell`;
      throw new RowFault('bad-value', `${holding(label, text)} in ${file} ${problem}.`);
    };
  }

  async load(): Promise<void> {
    for (const index of this.#indexes.values()) {
      let input: Input | undefined;
      try {
        input = await openInput(index.path, { allowEmpty: true });
        const table = input.open([index.keyName, index.valueName]);
        const missing = fillIndex(index, table.rows(), this.#blanks);
        if (missing.length > 0 && table.columns.length > 0)
          throw new RatebatchError(missingColumns(missing, table.columns));
      } catch (error) {
        if (!(error instanceof RatebatchError)) throw error;
        // --encoding is for the input alone.
        const reason = error.option === 'encoding' ? 'It is not UTF-8 text. Save it as "CSV UTF-8".' : error.message;
        throw new RatebatchError(`|lookup cannot use ${index.path}. ${reason}`);
      } finally {
        input?.close();
      }
    }
  }
}

/** Gives the names that no row had. */
function fillIndex({ keyName, valueName, values }: Index, rows: Iterable<Row>, blanks: ReadonlySet<string>): string[] {
  const [keyColumn, valueColumn] = [columnRef(keyName), columnRef(valueName)];
  let unseen = [keyColumn, valueColumn];
  let number = 0;
  for (const read of rows) {
    number += 1;
    // The row that cannot be read may be the one that is looked for.
    if (read.fault) throw new RatebatchError(`Row ${number}: ${read.fault.message}`);
    const row = blanked(unguarded(read), blanks);
    if (unseen.length > 0) unseen = unseen.filter((column) => !hasColumn(row, column));
    const key = orFault(() => comparable(cellOf(row, keyColumn)));
    if (key instanceof RowFault && key.code === 'duplicate-column') throw new RatebatchError(key.message);
    if (key instanceof RowFault) continue;
    const value = orFault(() => cellOf(row, valueColumn));
    const earlier = values.get(key);
    if (value instanceof RowFault)
      values.set(key, { problem: `is in row ${number}, where ${value.message.slice(0, -1)}` });
    else if (earlier === undefined) values.set(key, value);
    else if (earlier !== value)
      values.set(key, { problem: `is in several rows, which differ in ${quoted(valueName)}. Keep one` });
  }
  return unseen.map(({ name }) => name);
}

/** Outer spaces and the form of accents cannot be seen. Letter case can, and may tell two keys apart. */
function comparable(key: string): string {
  return key.trim().normalize('NFC');
}
