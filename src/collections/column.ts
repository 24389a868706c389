type Numbers = Uint8Array<ArrayBuffer> | Uint32Array<ArrayBuffer> | Int32Array<ArrayBuffer> | Float64Array<ArrayBuffer>;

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
    // Transferring them frees their memory now, and not at the next full collection.
    structuredClone(undefined, { transfer: this.#pages.splice(0).flatMap((page) => page?.buffer ?? []) });
  }
}
