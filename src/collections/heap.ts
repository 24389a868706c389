/** A priority queue. An item's place is settled when it is pushed. */
export class Heap<Item> {
  readonly #items: Item[] = [];
  readonly #ranks: number[] = [];

  get size(): number {
    return this.#items.length;
  }

  /** The lowest rank, or Infinity. */
  get firstRank(): number {
    return this.#rankAt(0);
  }

  push(item: Item, rank: number): void {
    let at = this.#items.length;
    while (at > 0 && rank < this.#rankAt((at - 1) >> 1)) at = this.#move((at - 1) >> 1, at);
    this.#items[at] = item;
    this.#ranks[at] = rank;
  }

  pop(): Item | undefined {
    const first = this.#items[0];
    const last = this.#items.pop();
    const rank = this.#ranks.pop();
    if (last === undefined || rank === undefined || this.#items.length === 0) return first;
    let at = 0;
    for (;;) {
      const left = 2 * at + 1;
      const child = this.#rankAt(left + 1) < this.#rankAt(left) ? left + 1 : left;
      if (this.#rankAt(child) >= rank) break;
      at = this.#move(child, at);
    }
    this.#items[at] = last;
    this.#ranks[at] = rank;
    return first;
  }

  #rankAt(at: number): number {
    return this.#ranks[at] ?? Number.POSITIVE_INFINITY;
  }

  #move(from: number, to: number): number {
    this.#items[to] = this.#items[from] as Item;
    this.#ranks[to] = this.#rankAt(from);
    return from;
  }
}
