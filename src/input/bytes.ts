import { randomUUID } from 'node:crypto';
import { closeSync, fstatSync, openSync, readSync, type Stats, statSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { codeOf, InputChanged, messageOf, RatebatchError } from '../errors.js';

export const CHUNK_BYTES = 2 ** 16;

/** Bytes that can be read at any position. */
export interface Bytes {
  readonly size: number;
  /** Shorter than `length` only at the end. It may use `spare`, if that is long enough. */
  read(position: number, length: number, spare?: Buffer): Buffer;
}

export interface OpenFile extends Bytes {
  /** Whether it has been written to, replaced or removed since it was opened. */
  hasChanged(): boolean;
  close(): void;
}

export function* chunksOf(bytes: Bytes, start = 0, end = bytes.size): Generator<Buffer> {
  for (let at = start; at < end; at += CHUNK_BYTES) yield bytes.read(at, Math.min(CHUNK_BYTES, end - at));
}

/** One of the user's files. A read that finds it changed throws `InputChanged`. */
export class UserFile implements OpenFile {
  readonly size: number;
  readonly #path: string;
  readonly #fd: number;
  readonly #opened: Stats;

  constructor(path: string) {
    this.#path = path;
    this.#fd = openPlainFile(path);
    this.#opened = fstatSync(this.#fd);
    this.size = this.#opened.size;
  }

  read(position: number, length: number, spare?: Buffer): Buffer {
    const bytes = readExactly(this.#fd, position, Math.min(length, this.size - position), spare);
    // Asked after the read, so that no byte of a newer version is ever used.
    if (!bytes || this.hasChanged()) throw new InputChanged(`${this.#path} changed while it was being read.`);
    return bytes;
  }

  hasChanged(): boolean {
    const now = statSync(this.#path, { throwIfNoEntry: false });
    return !now || now.ino !== this.#opened.ino || now.size !== this.size || now.mtimeMs !== this.#opened.mtimeMs;
  }

  close(): void {
    closeSync(this.#fd);
  }
}

/** A private temporary file. It loses its name at once, so nothing is left behind however the process ends. */
export class Spool implements OpenFile {
  size = 0;
  readonly #fd = blameTemporaryFolder(() => {
    const path = join(tmpdir(), `ratebatch-${randomUUID()}`);
    const fd = openSync(path, 'wx+', 0o600);
    unlinkSync(path);
    return fd;
  });
  #unwritten = '';

  /** Text is gathered into larger writes, so `flush` must follow the last. */
  writeText(text: string): void {
    this.#unwritten += text;
    if (this.#unwritten.length >= CHUNK_BYTES) this.flush();
  }

  writeBytes(bytes: Uint8Array): void {
    blameTemporaryFolder(() => writeFileSync(this.#fd, bytes));
    this.size += bytes.length;
  }

  flush(): void {
    this.writeBytes(Buffer.from(this.#unwritten));
    this.#unwritten = '';
  }

  read(position: number, length: number, spare?: Buffer): Buffer {
    const bytes = readExactly(this.#fd, position, Math.min(length, this.size - position), spare);
    if (!bytes) throw new InputChanged('The temporary copy of the input was cut short.');
    return bytes;
  }

  hasChanged(): boolean {
    return false;
  }

  close(): void {
    closeSync(this.#fd);
  }
}

function openPlainFile(path: string): number {
  try {
    // Looked at first, since opening a pipe would block.
    if (statSync(path).isFile()) return openSync(path, 'r');
  } catch (error) {
    throw new RatebatchError(
      `Cannot read ${path}: ${codeOf(error) === 'ENOENT' ? 'no such file' : messageOf(error)}.`,
      { code: 'bad-input', option: 'input' },
    );
  }
  throw new RatebatchError(`${path} is not a plain file. Name a file, or pipe the rows in and name it "-".`);
}

function readExactly(fd: number, position: number, length: number, spare: Buffer | undefined): Buffer | undefined {
  const bytes = spare && spare.length >= length ? spare.subarray(0, length) : Buffer.allocUnsafe(Math.max(length, 0));
  return readSync(fd, bytes, 0, bytes.length, position) === bytes.length ? bytes : undefined;
}

function blameTemporaryFolder<T>(action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw new RatebatchError(
      `Cannot keep a copy of the input in ${tmpdir()}: ${messageOf(error)}. Make room there, or set TMPDIR to another folder.`,
    );
  }
}
