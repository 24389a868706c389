import { existsSync, fdatasyncSync, fstatSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { messageOf } from '../errors.js';
import { type Disk, type FileDisk, openDisk, syncFolder } from './disk.js';
import { JournalTail } from './journal-tail.js';
import type { Stop } from './records.js';

export const JOURNAL_FILE = 'journal';
const COPY_BYTES = 1024 * 1024;

/** Where the true journal is left if it cannot be put back: in its folder, or failing that beside it. */
export function savedCopyPaths(folder: string): string[] {
  return [join(folder, `${JOURNAL_FILE}.saved`), `${folder.replace(/[\\/]+$/, '')}.${JOURNAL_FILE}.saved`];
}

/**
 * The journal of a folder that is being written to. A sync tool or a person may remove or replace the file meanwhile,
 * and a later run would then send again whatever the other one lacks. The open file is still the true one, so it is
 * copied back. An older copy that is written over it in place lacks only the end, which is kept in memory.
 */
export class JournalFile implements Disk {
  readonly #folder: string;
  readonly #onReplaced: (path: string) => void;
  #path: string;
  #disk: FileDisk;
  /** A sync may still be running on one. */
  readonly #formerDisks: FileDisk[] = [];
  readonly #tail: JournalTail;
  #trouble: Stop | undefined;
  onTrouble: ((stop: Stop) => void) | undefined;

  /** `onReplaced` is told of each new file that takes the journal's place. */
  constructor(folder: string, onReplaced: (path: string) => void) {
    this.#folder = folder;
    this.#onReplaced = onReplaced;
    this.#path = join(folder, JOURNAL_FILE);
    const isNew = !existsSync(this.#path);
    this.#disk = openDisk(this.#path, isNew ? 'wx+' : 'r+');
    this.#tail = new JournalTail(fstatSync(this.#disk.fd).size, this.#disk.read);
    if (!isNew) return;
    onReplaced(this.#path);
    for (const path of [folder, dirname(folder)]) syncFolder(path);
  }

  /** Why sending must stop, if the file has ever been meddled with. */
  check(): Stop | undefined {
    if (!this.#isWhole() || !this.#disk.isAt(this.#path)) this.#putBack();
    return this.#trouble;
  }

  read(into: Uint8Array, position: number): number {
    return this.#disk.read(into, position);
  }

  write(bytes: Uint8Array, position: number): void {
    const isSound = this.#isWhole() || this.#putBack();
    // Written even so: the gap that this leaves is what makes a later run refuse the file.
    this.#disk.write(bytes, position);
    this.#tail.write(bytes, position);
    if (!isSound) throw new Error(this.#trouble?.message);
  }

  truncate(size: number): void {
    if (size >= this.#tail.end) return;
    this.#disk.truncate(size);
    this.#tail.write(new Uint8Array(), size);
  }

  /** Each write waits for a sync, so none leaves on the word of a file that has lost its name. */
  async sync(): Promise<void> {
    await this.#disk.sync();
    if (!this.#disk.isAt(this.#path) && !this.#putBack()) throw new Error(this.#trouble?.message);
    if (this.#trouble) this.onTrouble?.(this.#trouble);
  }

  whenIdle(callback: () => void): void {
    this.#disk.whenIdle(callback);
  }

  close(): void {
    this.check();
    for (const disk of [this.#disk, ...this.#formerDisks]) disk.close();
  }

  #isWhole(): boolean {
    return fstatSync(this.#disk.fd).size === this.#tail.end;
  }

  /** Returns whether the true journal has a name again. */
  #putBack(): boolean {
    const home = join(this.#folder, JOURNAL_FILE);
    const stop = (words: string): void => {
      const cause = `${home} was removed or replaced while the batch ran, perhaps by a program that syncs the folder.`;
      this.#trouble = { reason: 'journal', message: `${cause} ${words}` };
    };
    for (const copyPath of savedCopyPaths(this.#folder)) {
      try {
        this.#moveTo(copyPath);
        renameSync(copyPath, home);
        this.#path = home;
        syncFolder(this.#folder);
        this.#onReplaced(home);
        stop('The true journal has been put back, and nothing is lost. Keep that program off the folder, then resume.');
        return true;
      } catch (error) {
        const isSaved = this.#path === copyPath;
        stop(
          isSaved
            ? `The true journal is saved as ${this.#path}. Move it back, then resume.`
            : `The true journal could not be saved (${messageOf(error)}), so a later run may repeat what this one sent.`,
        );
        if (isSaved) return true;
      }
    }
    return false;
  }

  #moveTo(path: string): void {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    const copy = openDisk(path, 'w+');
    try {
      const buffer = Buffer.allocUnsafe(COPY_BYTES);
      for (let position = 0; position < this.#tail.start; position += COPY_BYTES) {
        const piece = buffer.subarray(0, this.#tail.start - position);
        if (this.#disk.read(piece, position) < piece.length) throw new Error('too much of it was overwritten');
        copy.write(piece, position);
      }
      for (const [piece, position] of this.#tail.pieces()) copy.write(piece, position);
      fdatasyncSync(copy.fd);
    } catch (error) {
      copy.close();
      rmSync(path, { force: true });
      throw error;
    }
    this.#formerDisks.push(this.#disk);
    this.#disk = copy;
    this.#path = path;
  }
}
