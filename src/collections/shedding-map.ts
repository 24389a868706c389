/** The states of scopes that have no work are dropped once there are more than this. So many are a few megabytes. */
const STATES_KEPT = 1000;

/** A map whose values are made on first use, and which sheds idle ones, so that a key for each row costs no memory. */
export class SheddingMap<Value> {
  readonly #values = new Map<string, Value>();
  readonly #isIdle: (value: Value) => boolean;
  #shedAtSize = STATES_KEPT;

  constructor(isIdle: (value: Value) => boolean) {
    this.#isIdle = isIdle;
  }

  get size(): number {
    return this.#values.size;
  }

  get(key: string): Value | undefined {
    return this.#values.get(key);
  }

  keys(): Iterable<string> {
    return this.#values.keys();
  }

  values(): Iterable<Value> {
    return this.#values.values();
  }

  obtain(key: string, create: () => Value): Value {
    const known = this.#values.get(key);
    if (known) return known;
    if (this.#values.size >= this.#shedAtSize) {
      for (const [oldKey, old] of this.#values) if (this.#isIdle(old)) this.#values.delete(oldKey);
      this.#shedAtSize = Math.max(STATES_KEPT, 2 * this.#values.size);
    }
    const value = create();
    this.#values.set(key, value);
    return value;
  }
}
