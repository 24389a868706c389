import { crc32 } from 'node:zlib';
import { RatebatchError } from '../errors.js';
import type { Disk } from './disk.js';

// A line is eight hex digits, a space and JSON. The digits are the CRC-32 of all the JSON so far, so a line that is
// lost or moved shows as well as one that is altered.
export const PREFIX_BYTES = 9;
export const NEWLINE = 0x0a;
const COMMA = 0x2c;
const NO_BYTES = Buffer.alloc(0);
const WINDOW_BYTES = 64 * 1024;
/** Replies are recorded a little out of order, so the next one wanted may lie just behind. */
const LOOK_BACK_BYTES = 16 * 1024;
const FLUSH_BYTES = 1024 * 1024;
/** Reads wait for no sync. Starting one now and then keeps the disk at work, and the last one short. */
const MAX_UNSYNCED_BYTES = 64 * 1024 * 1024;
/** So many callers get their sync at once, so that the disk works while the next group gathers. */
const FULL_GROUP = 32;
const MAX_BYTES_PER_CHARACTER = 3;

/** A line's JSON. A long one may come in pieces, since joining them would copy it. */
export type Line = string | readonly string[];

/** The callers who share the next sync. */
class SyncGroup {
  callers = 0;
  release = (): void => {};
  readonly synced = new Promise<void>((resolve) => {
    this.release = resolve;
  });
}

export class JournalDamaged extends RatebatchError {}

/** An append-only file of checked lines, written in groups. A line's place is its byte offset. */
export class Log {
  /** Set by the first write or sync that fails. Nothing is written after it. */
  failure: Error | undefined;
  onFailure: ((error: Error) => void) | undefined;
  readonly #disk: Disk;
  #checksum = 0;
  #writtenBytes = 0;
  #totalBytes = 0;
  /** How far the last sync that has begun reaches. */
  #syncedBytes = 0;
  // Both buffers are used again and again: large replies would leave more behind than the collector keeps up with.
  #writeBuffer = Buffer.allocUnsafe(WINDOW_BYTES);
  #readBuffer = Buffer.allocUnsafe(WINDOW_BYTES);
  #trimmed = false;
  #closed = false;
  #window: Buffer = NO_BYTES;
  #windowPlace = 0;
  #isSyncing = false;
  #group: SyncGroup | undefined;

  constructor(disk: Disk) {
    this.#disk = disk;
  }

  /** Visits each whole line. A torn last one is passed over, and cut off by the first write. */
  replay(visit: (json: string, place: number) => void): void {
    for (let number = 1; ; number++) {
      const place = this.#totalBytes;
      const { bytes: line, found: whole } = this.#piece(place, NEWLINE);
      // A good line with a stray last byte was once whole, and may have been acted on.
      if (!whole && this.#verify(line.subarray(0, -1)) === undefined) break;
      const checksum = whole ? this.#verify(line) : undefined;
      if (checksum === undefined) throw new JournalDamaged(`line ${number} does not match its checksum`);
      this.#checksum = checksum;
      this.#totalBytes += line.length + 1;
      visit(line.toString('utf8', PREFIX_BYTES), place);
    }
    this.#writtenBytes = this.#syncedBytes = this.#totalBytes;
    this.#window = NO_BYTES;
  }

  /** Before any replay: the first line, if it is whole and good. */
  firstLine(): string | undefined {
    const { bytes, found } = this.#piece(0, NEWLINE);
    return found && this.#verify(bytes) !== undefined ? bytes.toString('utf8', PREFIX_BYTES) : undefined;
  }

  append(json: Line): number {
    const place = this.#totalBytes;
    if (this.failure) return place;
    const isWhole = typeof json === 'string';
    const length = isWhole ? json.length : json.reduce((sum, piece) => sum + piece.length, 0);
    const start = place - this.#writtenBytes;
    if (start === 0) this.#disk.whenIdle(() => this.flush());
    const jsonStart = start + PREFIX_BYTES;
    const mostBytes = jsonStart + length * MAX_BYTES_PER_CHARACTER + 1;
    if (mostBytes > this.#writeBuffer.length) {
      const larger = Buffer.allocUnsafe(mostBytes + FLUSH_BYTES);
      this.#writeBuffer.copy(larger, 0, 0, start);
      this.#writeBuffer = larger;
    }
    const buffer = this.#writeBuffer;
    let end = jsonStart;
    if (isWhole) end += buffer.write(json, end);
    else for (const piece of json) end += buffer.write(piece, end);
    this.#checksum = crc32(isWhole ? json : buffer.subarray(jsonStart, end), this.#checksum);
    for (let at = 0; at < PREFIX_BYTES; at++) buffer[start + at] = prefixByte(this.#checksum, at);
    buffer[end] = NEWLINE;
    this.#totalBytes += end + 1 - start;
    if (end > FLUSH_BYTES) this.flush();
    return place;
  }

  read(place: number): string {
    const end = this.#scan(this.#written(place) + PREFIX_BYTES, NEWLINE);
    return this.#window.toString('utf8', place + PREFIX_BYTES - this.#windowPlace, end);
  }

  /** Whether the line at a place begins with this ASCII text, which has no comma. It reads no further than one. */
  beginsWith(place: number, text: string): boolean {
    this.#scan(this.#written(place) + PREFIX_BYTES, COMMA);
    const start = place + PREFIX_BYTES - this.#windowPlace;
    for (let at = 0; at < text.length; at++) if (this.#window[start + at] !== text.charCodeAt(at)) return false;
    return true;
  }

  /** The bytes from any position up to the next `delimiter`. They are good until the next read. */
  bytesAt(position: number, delimiter: number): Buffer {
    return this.#piece(this.#written(position), delimiter).bytes;
  }

  /** Every line so far, again. */
  *lines(): Iterable<string> {
    for (let place = 0, end = this.#totalBytes; place < end; ) {
      const bytes = this.bytesAt(place, NEWLINE);
      place += bytes.length + 1;
      yield bytes.toString('utf8', PREFIX_BYTES);
    }
  }

  /** Hands what is appended to the system, where it survives the death of this process. */
  flush(): void {
    if (this.#totalBytes === this.#writtenBytes || this.failure || this.#closed) return;
    const bytes = this.#writeBuffer.subarray(0, this.#totalBytes - this.#writtenBytes);
    try {
      if (!this.#trimmed) this.#disk.truncate(this.#writtenBytes);
      this.#trimmed = true;
      this.#disk.write(bytes, this.#writtenBytes);
      this.#writtenBytes += bytes.length;
    } catch (error) {
      this.#fail(error);
    }
    if (!this.#group && this.#writtenBytes - this.#syncedBytes > MAX_UNSYNCED_BYTES) void this.sync();
  }

  /** Resolves once all that is appended would survive a power cut, or `failure` is set. Callers share one sync. */
  sync(): Promise<void> {
    this.#group ??= new SyncGroup();
    const { synced } = this.#group;
    const callers = ++this.#group.callers;
    if (callers === 1 || callers === FULL_GROUP) this.#syncSoon();
    return synced;
  }

  /** May be called again. */
  close(): void {
    if (this.#closed) return;
    this.flush();
    this.#closed = true;
    this.#disk.close();
  }

  #syncSoon(): void {
    if (!this.#group || this.#isSyncing) return;
    if (this.#group.callers >= FULL_GROUP) void this.#syncNow();
    else this.#disk.whenIdle(() => void this.#syncNow());
  }

  async #syncNow(): Promise<void> {
    const group = this.#group;
    if (!group || this.#isSyncing) return;
    this.#group = undefined;
    this.#isSyncing = true;
    this.#syncedBytes = this.#totalBytes;
    this.flush();
    await this.#disk.sync().catch((error: unknown) => this.#fail(error));
    this.#isSyncing = false;
    this.#syncSoon();
    group.release();
  }

  #fail(error: unknown): void {
    if (this.failure) return;
    this.failure = error instanceof Error ? error : new Error(String(error));
    this.onFailure?.(this.failure);
  }

  /** The checksum after this line, if the line is good. */
  #verify(line: Buffer): number | undefined {
    if (line.length <= PREFIX_BYTES) return undefined;
    const checksum = crc32(line.subarray(PREFIX_BYTES), this.#checksum);
    for (let at = 0; at < PREFIX_BYTES; at++) if (line[at] !== prefixByte(checksum, at)) return undefined;
    return checksum;
  }

  /** Returns the position, once it can be read. */
  #written(position: number): number {
    if (position >= this.#writtenBytes) this.flush();
    if (this.failure && position >= this.#writtenBytes) throw this.failure;
    return position;
  }

  /** The bytes from a position up to the next `delimiter`, or else to the end. They are good until the next call. */
  #piece(position: number, delimiter: number): { bytes: Buffer; found: boolean } {
    const end = this.#scan(position, delimiter);
    return { bytes: this.#window.subarray(position - this.#windowPlace, end), found: end !== undefined };
  }

  /** Moves the window over a position, and returns where in it the next `delimiter` is. */
  #scan(position: number, delimiter: number): number | undefined {
    let start = position - this.#windowPlace;
    let end = start < 0 ? -1 : this.#window.indexOf(delimiter, start);
    if (end < 0) {
      this.#windowPlace = Math.max(0, position - LOOK_BACK_BYTES);
      this.#window = NO_BYTES;
      start = position - this.#windowPlace;
      for (let searched = 0; end < 0 && this.#widenWindow(); searched = this.#window.length) {
        end = this.#window.indexOf(delimiter, Math.max(start, searched));
      }
    }
    return end < 0 ? undefined : end;
  }

  /** Returns whether there was more to read. */
  #widenWindow(): boolean {
    const filled = this.#window.length;
    const wanted = filled + Math.max(WINDOW_BYTES, filled >> 1);
    if (wanted > this.#readBuffer.length) this.#readBuffer = Buffer.concat([this.#window], wanted * 2);
    const count = this.#disk.read(this.#readBuffer.subarray(filled, wanted), this.#windowPlace + filled);
    this.#window = this.#readBuffer.subarray(0, filled + count);
    return count > 0;
  }
}

function prefixByte(checksum: number, at: number): number {
  return at === PREFIX_BYTES - 1 ? 0x20 : '0123456789abcdef'.charCodeAt((checksum >>> (28 - 4 * at)) & 15);
}
