import { Column } from '../collections/column.js';
import { Hash } from './hash.js';

/** Finds the row that first had a text, in about 20 bytes a row: it keeps 64 bits of each text's hash, not the text. */
export class FirstSeen {
  readonly #hash = new Hash();
  readonly #low = new Column(Int32Array);
  readonly #high = new Column(Int32Array);
  /** Row numbers, placed by their hash. */
  #slots = new Uint32Array(1024);
  #count = 0;

  /** The earlier row with this text, or else 0, and then `row` has it. Rows count from 1, and each has one text. */
  claim(text: string, row: number): number {
    const { a, b } = this.#hash.start().add(text).finish();
    const slot = this.#slotOf(a, b);
    const earlier = this.#slots[slot];
    if (earlier) return earlier;
    this.#low.set(row, a);
    this.#high.set(row, b);
    this.#slots[slot] = row;
    if (++this.#count * 2 > this.#slots.length) this.#grow();
    return 0;
  }

  #slotOf(low: number, high: number): number {
    const mask = this.#slots.length - 1;
    for (let slot = low & mask; ; slot = (slot + 1) & mask) {
      const row = this.#slots[slot];
      if (!row || (this.#low.get(row) === low && this.#high.get(row) === high)) return slot;
    }
  }

  #grow(): void {
    const rows = this.#slots;
    this.#slots = new Uint32Array(rows.length * 2);
    for (const row of rows) if (row) this.#slots[this.#slotOf(this.#low.get(row), this.#high.get(row))] = row;
  }
}
