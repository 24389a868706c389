/**
 * A map that forgets what has gone longest unused, to stay within a size. It keeps two generations and drops the older
 * one whole, so the latest half of that size is always there, and no step scans anything.
 */
export class RecentMap<Value> {
  #young = new Map<string, { value: Value; bytes: number }>();
  #old = new Map<string, { value: Value; bytes: number }>();
  #youngBytes = 0;
  readonly #mostBytes: number;

  constructor(mostBytes: number) {
    this.#mostBytes = mostBytes;
  }

  get(key: string): Value | undefined {
    const young = this.#young.get(key);
    if (young) return young.value;
    const old = this.#old.get(key);
    if (old) this.set(key, old.value, old.bytes);
    return old?.value;
  }

  /** `bytes` is the caller's estimate for the whole entry. */
  set(key: string, value: Value, bytes: number): void {
    this.#youngBytes += bytes - (this.#young.get(key)?.bytes ?? 0);
    this.#young.set(key, { value, bytes });
    if (this.#youngBytes < this.#mostBytes / 2) return;
    this.#old = this.#young;
    this.#young = new Map();
    this.#youngBytes = 0;
  }
}
