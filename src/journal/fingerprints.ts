import { Column } from '../collections/column.js';
import type { RowsRecord } from './records.js';

/** The 32-bit words in a fingerprint, and the further ones of a row with an id. `request/fingerprint.ts` makes them. */
export const FINGERPRINT_WORDS = 7;
const ID_WORDS = 5;

/** Which words stand for what. A row with no id, and an entry from format 1, has zeros for the last three. */
export const WORDS = {
  /** The request, with the id. */
  request: [0, 1, 2],
  cells: [3, 4],
  /** The id as a spreadsheet leaves it, so that `007` and `7` are one. Zero if it could be any. */
  looseId: [5],
  /** The row's own key and its credential, which may change under a row. */
  owner: [6],
  exactId: [7, 8],
  requestLessId: [9, 10],
  cellsLessId: [11],
} as const;

/** Pages of 2 MB go back to the system when they are cleared. Small ones would stay with the allocator. */
const PAGE_BITS = 19;
const WORD = 2 ** 32;
/** A digest has 53 bits, so its high word has room for this. */
const FRAGILE_ID = 2 ** 31;

/** What tells a row with an id from others, besides its fingerprint. Digests are whole numbers of 53 bits. */
export interface IdFacts {
  readonly idDigest: number;
  /** A spreadsheet may rewrite it, or may have written it. */
  readonly isFragile: boolean;
  /** What `wholeDigestOf` would be without the id. */
  readonly requestDigest: number;
  readonly otherCellsWord: number;
}

/** The words by which rows or entries are recognised. Those of an id are numbered on from the fingerprint's. */
export class Fingerprints {
  readonly #words = new Column(Uint32Array, PAGE_BITS);
  readonly #idWords = new Column(Uint32Array, PAGE_BITS);

  word(index: number, word: number): number {
    return word < FINGERPRINT_WORDS
      ? this.#words.get(index * FINGERPRINT_WORDS + word)
      : this.#idWords.get(index * ID_WORDS + word - FINGERPRINT_WORDS);
  }

  /** Whether these words were taken. */
  has(index: number, words: readonly number[]): boolean {
    return words.some((word) => this.word(index, word) !== 0);
  }

  /** Whether these words are the same here and at an index of `other`. */
  agree(index: number, other: Fingerprints, otherIndex: number, words: readonly number[]): boolean {
    for (const word of words) if (this.word(index, word) !== other.word(otherIndex, word)) return false;
    return true;
  }

  hasFragileId(index: number): boolean {
    return this.word(index, WORDS.exactId[1]) >= FRAGILE_ID;
  }

  /** Of the request with its id. */
  wholeDigestOf(index: number): number {
    return this.word(index, 0) * 2 ** 21 + (this.word(index, 1) >>> 11);
  }

  /** Of the request, whatever its id. */
  requestDigestOf(index: number): number {
    const [low, high] = WORDS.requestLessId;
    return this.word(index, low) + this.word(index, high) * WORD || this.wholeDigestOf(index);
  }

  set(index: number, fingerprint: ArrayLike<number>, id?: IdFacts): void {
    for (let word = 0; word < FINGERPRINT_WORDS; word++)
      this.#words.set(index * FINGERPRINT_WORDS + word, fingerprint[word] ?? 0);
    if (!id) return;
    const first = index * ID_WORDS;
    this.#idWords.set(first, id.idDigest % WORD);
    this.#idWords.set(first + 1, Math.floor(id.idDigest / WORD) + (id.isFragile ? FRAGILE_ID : 0));
    this.#idWords.set(first + 2, id.requestDigest % WORD);
    this.#idWords.set(first + 3, id.requestDigest / WORD);
    this.#idWords.set(first + 4, id.otherCellsWord);
  }

  /** The words of these indexes, as a record holds them. */
  encode(indexes: readonly number[]): Pick<RowsRecord, 'fingerprints' | 'idWords'> {
    const hasIds = indexes.some((index) => this.has(index, WORDS.exactId));
    return {
      fingerprints: toBytes(this.#words, FINGERPRINT_WORDS, indexes).toString('base64'),
      idWords: hasIds ? toBytes(this.#idWords, ID_WORDS, indexes).toString('base64') : undefined,
    };
  }

  decode(record: RowsRecord, entryAt: (position: number) => number): void {
    const words = Buffer.from(record.fingerprints, 'base64');
    const idWords = Buffer.from(record.idWords ?? '', 'base64');
    for (let position = 0; position < rowCountOf(record); position++) {
      const entry = entryAt(position);
      for (let word = 0; word < FINGERPRINT_WORDS; word++)
        this.#words.set(
          entry * FINGERPRINT_WORDS + word,
          words.readUInt32LE((position * FINGERPRINT_WORDS + word) * 4),
        );
      for (let word = 0; word < ID_WORDS; word++) {
        const value = idWords.length === 0 ? 0 : idWords.readUInt32LE((position * ID_WORDS + word) * 4);
        this.#idWords.set(entry * ID_WORDS + word, value);
      }
    }
  }

  clear(): void {
    this.#words.clear();
    this.#idWords.clear();
  }
}

export function rowCountOf({ fingerprints }: RowsRecord): number {
  return Buffer.byteLength(fingerprints, 'base64') / (FINGERPRINT_WORDS * 4);
}

function toBytes(column: Column, width: number, indexes: readonly number[]): Buffer {
  const bytes = Buffer.allocUnsafe(indexes.length * width * 4);
  const view = new DataView(bytes.buffer, bytes.byteOffset);
  let filled = 0;
  for (const index of indexes) {
    for (let word = 0; word < width; word++, filled += 4)
      view.setUint32(filled, column.get(index * width + word), true);
  }
  return bytes;
}
