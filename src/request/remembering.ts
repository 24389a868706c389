import type { Shape } from '../input/row.js';

/** Works something out once for each set of column names, and not once a row. */
export function perShape<T extends object>(derive: (shape: Shape) => T): (shape: Shape) => T {
  const known = new WeakMap<Shape, T>();
  return (shape) => {
    let value = known.get(shape);
    if (!value) {
      value = derive(shape);
      known.set(shape, value);
    }
    return value;
  };
}

const MAX_REMEMBERED = 1024;
const MAX_KEY_LENGTH = 8192;

/** Keeps what has lately been made for each key, in bounded memory. */
export class Memo<T> {
  readonly #known = new Map<string, T>();

  get(key: string): T | undefined {
    return this.#known.get(key);
  }

  set(key: string, value: T): T {
    if (this.#known.size === MAX_REMEMBERED) this.#known.clear();
    if (key.length <= MAX_KEY_LENGTH) this.#known.set(key, value);
    return value;
  }
}

export function remembering<T>(make: (key: string) => T): (key: string) => T {
  const memo = new Memo<T>();
  return (key) => memo.get(key) ?? memo.set(key, make(key));
}
