import type { Fingerprints } from '../journal/fingerprints.js';

/** No entry, or no row. */
export const NONE = 0xffffffff;

/** Finds entries, or rows, by some words of their fingerprints. Of those that agree, the one added last comes first. */
export class WordIndex {
  readonly #own: Fingerprints;
  readonly #words: readonly number[];
  /** Each bucket's first member, and each member's next. */
  readonly #heads: Uint32Array;
  readonly #links: Uint32Array;

  /** Members are numbers below `size`. */
  constructor(own: Fingerprints, words: readonly number[], size: number) {
    this.#own = own;
    this.#words = words;
    this.#heads = new Uint32Array(2 ** Math.ceil(Math.log2(size + 1))).fill(NONE);
    this.#links = new Uint32Array(size);
  }

  add(member: number): void {
    const bucket = this.#bucketOf(this.#own, member);
    this.#links[member] = this.#heads[bucket] ?? NONE;
    this.#heads[bucket] = member;
  }

  /** The first member that agrees with an index of `other`, or NONE. With `take`, it is removed. */
  find(other: Fingerprints, index: number, take = false): number {
    const bucket = this.#bucketOf(other, index);
    let before = NONE;
    for (let member = this.#heads[bucket] ?? NONE; member !== NONE; member = this.#links[member] ?? NONE) {
      if (this.#own.agree(member, other, index, this.#words)) {
        if (take && before === NONE) this.#heads[bucket] = this.#links[member] ?? NONE;
        else if (take) this.#links[before] = this.#links[member] ?? NONE;
        return member;
      }
      before = member;
    }
    return NONE;
  }

  #bucketOf(of: Fingerprints, index: number): number {
    let mixed = 0;
    for (const word of this.#words) mixed ^= of.word(index, word);
    return mixed & (this.#heads.length - 1);
  }
}
