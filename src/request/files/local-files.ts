import { createHash } from 'node:crypto';
import { closeSync, openSync, readFileSync, readSync, realpathSync, type Stats, statSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { basename, isAbsolute, relative, resolve, sep } from 'node:path';
import { codeOf, InputChanged } from '../../errors.js';
import { CHUNK_BYTES } from '../../input/bytes.js';
import { quoted } from '../../input/missing-columns.js';
import { RowFault } from '../row-fault.js';

/** A file to be sent, as it was when it was first seen. Reading it throws `InputChanged` once it is no longer that. */
export class LocalFile {
  /** As the row or the flag names it, whatever link it is reached by. */
  readonly name: string;
  readonly sizeBytes: number;
  readonly #path: string;
  readonly #stamp: string;
  #digest: string | undefined;

  constructor(name: string, realPath: string, stats: Stats) {
    this.name = name;
    this.sizeBytes = stats.size;
    this.#path = realPath;
    this.#stamp = stampOf(stats);
  }

  get digest(): string {
    this.#digest ??= this.#hash();
    return this.#digest;
  }

  bytes(): Buffer {
    this.#mustBeUnchanged();
    const bytes = readFileSync(this.#path);
    this.#mustBeUnchanged();
    return bytes;
  }

  async *stream(): AsyncGenerator<Uint8Array> {
    this.#mustBeUnchanged();
    const file = await open(this.#path);
    try {
      for (let left = this.sizeBytes; left > 0; ) {
        const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(Math.min(left, CHUNK_BYTES)));
        left -= bytesRead;
        // Held back until the file is known to be the same, so that a changed one never arrives whole.
        if (left === 0) this.#mustBeUnchanged();
        if (bytesRead === 0) throw this.#changed();
        yield buffer.subarray(0, bytesRead);
      }
    } finally {
      await file.close();
    }
  }

  #hash(): string {
    const hash = createHash('sha256');
    const buffer = Buffer.allocUnsafe(Math.min(this.sizeBytes + 1, 16 * CHUNK_BYTES));
    const descriptor = openSync(this.#path, 'r');
    try {
      for (let count = readSync(descriptor, buffer); count > 0; count = readSync(descriptor, buffer)) {
        hash.update(buffer.subarray(0, count));
      }
    } finally {
      closeSync(descriptor);
    }
    return hash.digest('base64url');
  }

  #mustBeUnchanged(): void {
    const stats = statSync(this.#path, { throwIfNoEntry: false });
    if (!stats || stampOf(stats) !== this.#stamp) throw this.#changed();
  }

  #changed(): InputChanged {
    return new InputChanged(`${this.#path} has changed since the run began.`);
  }
}

function stampOf({ dev, ino, size, mtimeMs }: Stats): string {
  return `${dev} ${ino} ${size} ${mtimeMs}`;
}

/** The files that a run sends. Each is looked at once, in the check. */
export class LocalFiles {
  readonly #known = new Map<string, LocalFile>();

  /** A path that the user typed, which may lead anywhere. */
  typed(path: string, label: string): LocalFile {
    return this.#find(path, path, undefined, label);
  }

  /** A path from a cell, which cannot leave the folder. */
  inside(folder: string, name: string, label: string): LocalFile {
    return this.#find(resolve(folder, name), name, folder, label);
  }

  #find(path: string, name: string, folder: string | undefined, label: string): LocalFile {
    const key = `${folder}\n${path}`;
    let file = this.#known.get(key);
    if (!file) {
      file = lookAt(path, folder, (why) => new RowFault('bad-file', `${label} names ${quoted(name)}, which ${why}.`));
      this.#known.set(key, file);
    }
    return file;
  }
}

function lookAt(path: string, folder: string | undefined, refuse: (why: string) => RowFault): LocalFile {
  const outside = `lies outside ${folder}. Move the file there, or type its folder before the placeholder`;
  if (folder !== undefined && !isInside(folder, path)) throw refuse(outside);
  try {
    const realPath = realpathSync.native(path);
    if (folder !== undefined && !isInside(realpathSync.native(folder), realPath)) throw refuse(`by a link ${outside}`);
    const stats = statSync(realPath);
    if (!stats.isFile()) throw refuse('is not a plain file');
    closeSync(openSync(realPath, 'r'));
    return new LocalFile(basename(path), realPath, stats);
  } catch (error) {
    if (error instanceof RowFault) throw error;
    if (codeOf(error) !== 'ENOENT') throw refuse(`cannot be read (${codeOf(error)})`);
    throw refuse(folder === undefined ? 'does not exist' : `does not exist in ${folder}`);
  }
}

function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== '..' && !isAbsolute(way);
}
