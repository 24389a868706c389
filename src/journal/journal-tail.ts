const TAIL_BYTES = 4 * 1024 * 1024;

/** The last bytes of a file, in a ring: each lies at its position in the file, modulo the ring's size. */
export class JournalTail {
  readonly #ring = Buffer.allocUnsafe(TAIL_BYTES);
  /** The position of the first byte that it holds. */
  start: number;
  /** The size of the file. */
  end: number;

  constructor(sizeBytes: number, read: (into: Uint8Array, position: number) => number) {
    this.start = Math.max(0, sizeBytes - TAIL_BYTES);
    this.end = sizeBytes;
    for (const [piece, position] of this.pieces()) read(piece, position);
  }

  /** The file now ends with these bytes. */
  write(bytes: Uint8Array, position: number): void {
    this.end = position + bytes.length;
    this.start = Math.max(Math.min(this.start, position), this.end - TAIL_BYTES);
    for (const [piece, at] of this.pieces(position)) piece.set(bytes.subarray(at - position).subarray(0, piece.length));
  }

  /** What it holds from a position on, each piece with its position. */
  *pieces(from = 0): Iterable<[Buffer, number]> {
    for (let position = Math.max(from, this.start); position < this.end; ) {
      const offset = position % TAIL_BYTES;
      const piece = this.#ring.subarray(offset, offset + this.end - position);
      yield [piece, position];
      position += piece.length;
    }
  }
}
