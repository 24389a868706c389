import { closeSync, openSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';

const BUFFER_LENGTH = 64 * 1024;

/** A file that is written under another name, and replaces the real one only when it is whole. */
export class DraftFile {
  readonly #path: string;
  readonly #draftPath: string;
  readonly #fd: number;
  #buffered = '';

  constructor(path: string) {
    this.#path = path;
    this.#draftPath = join(dirname(path), `.${basename(path)}.draft`);
    this.#fd = openSync(this.#draftPath, 'w', 0o600);
  }

  readonly write = (piece: string | Uint8Array): void => {
    if (typeof piece === 'string') this.#buffered += piece;
    if (typeof piece !== 'string' || this.#buffered.length > BUFFER_LENGTH) this.flush();
    if (typeof piece !== 'string') writeFileSync(this.#fd, piece);
  };

  flush(): void {
    if (this.#buffered !== '') writeFileSync(this.#fd, this.#buffered);
    this.#buffered = '';
  }

  /** After `flush`. */
  publish(): void {
    closeSync(this.#fd);
    renameSync(this.#draftPath, this.#path);
  }

  discard(): void {
    closeSync(this.#fd);
    rmSync(this.#draftPath, { force: true });
  }
}
