// Fingerprints are stored in run folders. Changing any step here would make finished rows look new, and send them again.
//
// Each is taken from the row's `plainRow`, with `Hash` over the texts listed:
//   words 0-2  method, origin, path and query, headers, body, id. An absent body or id is empty. Headers are sorted
//              `name:value` lines, content type included, without credentials, the idempotency key and content-length.
//              A header that holds a credential and no cell is left out, as is a parameter or field that is a
//              credential by name and holds no cell. Any other credential, such as a variable in the path, is `***`.
//              The origin is always the real one.
//              A row that makes no request has `invalid`, its cells in order, and its id.
//   words 3-4  the sums of the first two words of each cell's hash: column key, trimmed value. Blank cells and
//              credentials are left out, and URLs lose their logins.
//   word 5     the first word of the hash of the id `asSpreadsheetLeavesIt`, or 1 if that is 0; 0 with no id.
//   word 6     the first word of the hash of the row's own key and its credential's digest, each empty if absent.
// What counts as a credential (`isCredentialName`) and a column's key (`columnKey`) are thus part of the recipe.

import type { Row } from '../input/row.js';
import { compact, isContainer } from '../text/json-text.js';
import { Hash } from './hash.js';
import { FINGERPRINT_WORDS, type PreparedRow } from './prepared-row.js';

/** The row without what saving it again may change: line ends inside cells, and the spacing of nested NDJSON values. */
export function plainRow(row: Row): Row {
  let changed: { cells: string[]; json: string[] | undefined } | undefined;
  for (let at = 0; at < row.cells.length; at++) {
    const cell = row.cells[at] ?? '';
    const isNested = row.json !== undefined && isContainer(row.json[at] ?? '');
    const plain = isNested ? compact(cell) : cell.includes('\r') ? cell.replace(/\r\n?/g, '\n') : cell;
    if (plain === cell) continue;
    changed ??= { cells: [...row.cells], json: row.json && [...row.json] };
    changed.cells[at] = plain;
    if (isNested && changed.json) changed.json[at] = plain;
  }
  return changed ? { ...row, ...changed } : row;
}

/** `007`, `7` and `7.0` may be one id, saved again. One rounded to `1.23457E+15` may be any. */
function asSpreadsheetLeavesIt(id: string): string | undefined {
  return /^\d[.,]?\d*E\+\d+$/.test(id) ? undefined : id.replace(/^0*(\d+)(?:\.0+)?$/, '$1');
}

export class Fingerprinter {
  readonly #words = new Uint32Array(FINGERPRINT_WORDS);
  readonly #hash = new Hash();

  /** `request` is the texts of words 0-2 but for the id. The array that is returned is reused. */
  of(
    request: readonly string[],
    id: string | undefined,
    keys: readonly string[],
    cells: readonly string[],
    job: Pick<PreparedRow, 'ownKey' | 'credential'> | undefined,
  ): Uint32Array {
    const words = this.#words;
    const hash = this.#hash.start();
    for (const text of request) hash.add(text);
    hash.add(id ?? '').finish();
    words[0] = hash.a;
    words[1] = hash.b;
    words[2] = hash.c;

    let low = 0;
    let high = 0;
    for (let at = 0; at < cells.length; at++) {
      const value = cells[at]?.trim();
      if (!value) continue;
      hash
        .start()
        .add(keys[at] ?? '')
        .add(value)
        .finish();
      low = (low + hash.a) | 0;
      high = (high + hash.b) | 0;
    }
    words[3] = low;
    words[4] = high;
    const label = id === undefined ? undefined : asSpreadsheetLeavesIt(id);
    words[5] = label === undefined ? 0 : hash.start().add(label).finish().a || 1;
    words[6] = hash
      .start()
      .add(job?.ownKey ?? '')
      .add(job?.credential ?? '')
      .finish().a;
    return words;
  }
}
