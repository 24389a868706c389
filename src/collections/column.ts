type Numbers = Uint8Array<ArrayBuffer> | Uint32Array<ArrayBuffer> | Int32Array<ArrayBuffer> | Float64Array<ArrayBuffer>;

/** A number for each row, zero until set. Paged, so that it grows without copying and unused stretches cost nothing. */
export class Column {
  readonly #pages: (Numbers | undefined)[] = [];
  readonly #Page: new (
    length: number,
  ) => Numbers;
  readonly #pageBits: number;
  readonly #pageMask: number;

  constructor(Page: new (length: number) => Numbers, pageBits = 14) {
    this.#Page = Page;
    this.#pageBits = pageBits;
    this.#pageMask = (1 << pageBits) - 1;
  }

  get(index: number): number {
    return this.#pages[index >>> this.#pageBits]?.[index & this.#pageMask] ?? 0;
  }

  set(index: number, value: number): void {
    let page = this.#pages[index >>> this.#pageBits];
    if (!page) {
      if (value === 0) return;
      page = new this.#Page(this.#pageMask + 1);
      this.#pages[index >>> this.#pageBits] = page;
    }
    page[index & this.#pageMask] = value;
  }

  clear(): void {
    // Transferring them frees their memory now, and not at the next full collection.
    structuredClone(undefined, { transfer: this.#pages.splice(0).flatMap((page) => page?.buffer ?? []) });
  }
}
