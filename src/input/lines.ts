import { type Bytes, CHUNK_BYTES } from './bytes.js';

const [LF, CR] = [10, 13];

/** Finds the line of a position by counting on from the last one, so that rows with no problem cost nothing. */
export class LineCounter {
  readonly #bytes: Bytes;
  #chunk: Buffer = Buffer.alloc(0);
  #chunkStart = 0;
  #position = 0;
  #line = 1;
  #previous = 0;

  constructor(bytes: Bytes) {
    this.#bytes = bytes;
  }

  lineAt(position: number): number {
    if (position < this.#position) [this.#position, this.#line, this.#previous] = [0, 1, 0];
    for (; this.#position < position; this.#position++) {
      let byte = this.#chunk[this.#position - this.#chunkStart];
      if (byte === undefined) {
        this.#chunkStart = this.#position;
        this.#chunk = this.#bytes.read(this.#position, CHUNK_BYTES);
        byte = this.#chunk[0] ?? 0;
      }
      if (byte === CR || (byte === LF && this.#previous !== CR)) this.#line++;
      this.#previous = byte;
    }
    return this.#line;
  }
}

export function lineAt(bytes: Bytes, position: number): number {
  return new LineCounter(bytes).lineAt(position);
}
