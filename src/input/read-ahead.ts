import type { Bytes } from './bytes.js';

const WINDOWS = 8;
const FIRST_READ_BYTES = 2 ** 11;
const MAX_READ_BYTES = 2 ** 16;
const NO_BYTES = Buffer.alloc(0);

interface Window {
  position: number;
  bytes: Buffer;
}

/** Reads records anywhere in a source. A jump costs one small read; each of a few places read in order gets a growing buffer. */
export class ReadAhead {
  readonly #source: Bytes;
  readonly #windows: Window[] = [];
  #oldest = 0;

  constructor(source: Bytes) {
    this.#source = source;
  }

  text(position: number, length: number): string {
    const window = this.#windowOver(position, length);
    const from = position - window.position;
    return window.bytes.toString('utf8', from, from + length);
  }

  #windowOver(position: number, length: number): Window {
    let outrun: Window | undefined;
    for (const window of this.#windows) {
      const from = position - window.position;
      if (from < 0) continue;
      if (from + length <= window.bytes.length) return window;
      if (from < window.bytes.length + FIRST_READ_BYTES) outrun = window;
    }
    const ahead = outrun ? Math.min(outrun.bytes.length * 2, MAX_READ_BYTES) : FIRST_READ_BYTES;
    // A buffer lives long enough to escape the quick collections, so new ones would pile up to the size of the file.
    const spare = outrun?.bytes;
    // The read may overwrite it and then fail.
    if (outrun) outrun.bytes = NO_BYTES;
    const window = { position, bytes: this.#source.read(position, Math.max(length, ahead), spare) };
    if (outrun) return Object.assign(outrun, window);
    this.#windows[this.#oldest] = window;
    this.#oldest = (this.#oldest + 1) % WINDOWS;
    return window;
  }
}
