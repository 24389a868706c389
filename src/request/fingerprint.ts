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
// What counts as a credential (`secrets/credentials.ts`) and a column's key (`columnKey`) are thus part of the recipe.
//
// A streamed body stands as the digests of its files, with the names, types and texts of its parts.
// With steps, words 0-2 are of `steps`, the base origin, the id, and what the steps use up to the first write: each
// constant, and where there is no id, each cell with its column's key.

import type { Row } from '../input/row.js';
import { FINGERPRINT_WORDS } from '../journal/fingerprints.js';
import { compact, isContainer } from '../text/json-text.js';
import { Hash } from './hash.js';
import type { PreparedRow, RowIdentity } from './prepared-row.js';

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

/** What a fingerprint is made of. */
export interface Ingredients {
  /** The texts of words 0-2, but for the id. */
  readonly request: readonly string[];
  /** What `request` would be if the row had no id, where that differs. */
  readonly requestLessId?: readonly string[] | undefined;
  readonly id: string | undefined;
  readonly keys: readonly string[];
  /** Without credentials. */
  readonly cells: readonly string[];
}

/** A whole number of 53 bits, never 0. */
export function digestOfTexts(texts: readonly string[]): number {
  const hash = new Hash().start();
  for (const text of texts) hash.add(text);
  return hash.finish().digest();
}

export class Fingerprinter {
  readonly #words = new Uint32Array(FINGERPRINT_WORDS);
  readonly #hash = new Hash();
  readonly #withoutId = new Hash();
  readonly #idKeys: ReadonlySet<string>;
  /** Most rows have the last one's key, which is none, and its credential. */
  #lastOwner = { key: '', credential: '', word: this.#hash.start().add('').add('').finish().a };

  /** `idKeys` are the columns that ids are made of. */
  constructor(idKeys: ReadonlySet<string>) {
    this.#idKeys = idKeys;
  }

  /** The fingerprint's array is reused for the next row. */
  of(
    { request, requestLessId, id, keys, cells }: Ingredients,
    owner: Pick<PreparedRow, 'ownKey' | 'credential'> | undefined,
  ): Omit<RowIdentity, 'formerFingerprint'> {
    const words = this.#words;
    const hash = this.#hash.start();
    for (const text of request) hash.add(text);
    const requestDigest = requestLessId
      ? digestOfTexts([...requestLessId, ''])
      : this.#withoutId.startFrom(hash).add('').finish().digest();
    hash.add(id ?? '').finish();
    words[0] = hash.a;
    words[1] = hash.b;
    words[2] = hash.c;

    let [low, high, otherCells] = [0, 0, 0];
    for (let at = 0; at < cells.length; at++) {
      const value = cells[at]?.trim();
      if (!value) continue;
      const key = keys[at] ?? '';
      hash.start().add(key).add(value).finish();
      low = (low + hash.a) | 0;
      high = (high + hash.b) | 0;
      if (id !== undefined && !this.#idKeys.has(key)) otherCells = (otherCells + hash.a) | 0;
    }
    words[3] = low;
    words[4] = high;
    const label = id === undefined ? undefined : asSpreadsheetLeavesIt(id);
    words[5] = label === undefined ? 0 : hash.start().add(label).finish().a || 1;
    words[6] = this.#ownerWord(owner?.ownKey ?? '', owner?.credential ?? '');
    const idDigest = id === undefined ? 0 : hash.start().add(id).finish().digest();
    return { fingerprint: words, idDigest, requestDigest, otherCellsWord: otherCells >>> 0 };
  }

  #ownerWord(key: string, credential: string): number {
    if (key !== this.#lastOwner.key || credential !== this.#lastOwner.credential) {
      this.#lastOwner = { key, credential, word: this.#hash.start().add(key).add(credential).finish().a };
    }
    return this.#lastOwner.word;
  }
}
