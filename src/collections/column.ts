type Numbers = Uint8Array | Uint32Array | Int32Array | Float64Array;

const PAGE_BITS = 14;
const PAGE_MASK = (1 << PAGE_BITS) - 1;

/** A number for each row, zero until set. Paged, so that it grows without copying and unused stretches cost nothing. */
export class Column {
  readonly #pages: (Numbers | undefined)[] = [];
  readonly #Page: new (
    length: number,
  ) => Numbers;

  constructor(Page: new (length: number) => Numbers) {
    this.#Page = Page;
  }

  get(index: number): number {
    return this.#pages[index >>> PAGE_BITS]?.[index & PAGE_MASK] ?? 0;
  }

  set(index: number, value: number): void {
    let page = this.#pages[index >>> PAGE_BITS];
    if (!page) {
      if (value === 0) return;
      page = new this.#Page(PAGE_MASK + 1);
      this.#pages[index >>> PAGE_BITS] = page;
    }
    page[index & PAGE_MASK] = value;
  }

  clear(): void {
    this.#pages.length = 0;
  }
}
