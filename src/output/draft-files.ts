import { closeSync, openSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf } from '../errors.js';

/** Longer text would have left the CPU's cache by the time that its pieces are joined. */
const BUFFER_LENGTH = 16 * 1024;
const MAX_BYTES_PER_CHARACTER = 3;
/** What Windows says when another program has the file open. */
const HELD_OPEN = ['EPERM', 'EBUSY', 'EACCES'];

interface DraftFile {
  readonly path: string;
  fd: number | undefined;
  flush(): void;
}

/** Files that are written under other names, and replace the real ones only when all are whole. */
export class DraftFiles {
  readonly #folder: string;
  readonly #drafts = new Map<string, DraftFile>();
  /** Used again and again, since fresh memory for each large reply costs more than the writing. */
  #bytes = Buffer.alloc(0);

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** Returns the function that adds to the file. */
  open(name: string): (piece: string | Uint8Array) => void {
    const path = join(this.#folder, `.${name}.draft`);
    const fd = openSync(path, 'w', 0o600);
    let buffered = '';
    const flush = (): void => {
      if (buffered !== '') writeFileSync(fd, this.#encode(buffered));
      buffered = '';
    };
    this.#drafts.set(name, { path, fd, flush });
    return (piece) => {
      if (typeof piece === 'string' && piece.length < BUFFER_LENGTH) {
        buffered += piece;
        if (buffered.length > BUFFER_LENGTH) flush();
        return;
      }
      flush();
      writeFileSync(fd, typeof piece === 'string' ? this.#encode(piece) : piece);
    };
  }

  has(name: string): boolean {
    return this.#drafts.has(name);
  }

  /** Returns the names of the files that another program kept from being replaced. */
  publish(): string[] {
    for (const draft of this.#drafts.values()) {
      draft.flush();
      close(draft);
    }
    const held: string[] = [];
    for (const [name, { path }] of this.#drafts) {
      try {
        renameSync(path, join(this.#folder, name));
      } catch (error) {
        if (!HELD_OPEN.includes(codeOf(error) ?? '')) throw error;
        held.push(name);
      }
    }
    return held;
  }

  /** Removes whatever has not been published. */
  discard(): void {
    for (const draft of this.#drafts.values()) {
      close(draft);
      rmSync(draft.path, { force: true });
    }
  }

  #encode(text: string): Buffer {
    const mostBytes = text.length * MAX_BYTES_PER_CHARACTER;
    if (mostBytes > this.#bytes.length) this.#bytes = Buffer.allocUnsafe(mostBytes + BUFFER_LENGTH);
    return this.#bytes.subarray(0, this.#bytes.write(text));
  }
}

function close(draft: DraftFile): void {
  if (draft.fd !== undefined) closeSync(draft.fd);
  draft.fd = undefined;
}
