import { existsSync, fdatasyncSync, fstatSync, mkdirSync, renameSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { messageOf } from '../errors.js';
import { type Disk, type FileDisk, openDisk, syncFolder } from './disk.js';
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
 * copied back. That is checked at every sync, and so before each write leaves.
 */
export class JournalFile implements Disk {
  readonly #folder: string;
  readonly #onReplaced: (path: string) => void;
  #path: string;
  #disk: FileDisk;
  /** A sync may still be running on one. */
  readonly #formerDisks: FileDisk[] = [];
  #sizeBytes: number;
  #trouble: Stop | undefined;
  onTrouble: ((stop: Stop) => void) | undefined;

  /** `onReplaced` is told of each new file that takes the journal's place. */
  constructor(folder: string, onReplaced: (path: string) => void) {
    this.#folder = folder;
    this.#onReplaced = onReplaced;
    this.#path = join(folder, JOURNAL_FILE);
    const isNew = !existsSync(this.#path);
    this.#disk = openDisk(this.#path, isNew ? 'wx+' : 'r+');
    this.#sizeBytes = fstatSync(this.#disk.fd).size;
    if (!isNew) return;
    onReplaced(this.#path);
    for (const path of [folder, dirname(folder)]) syncFolder(path);
  }

  /** Why sending must stop, if the file has ever been meddled with. */
  check(): Stop | undefined {
    if (!this.#isInPlace()) this.#putBack();
    return this.#trouble;
  }

  read(into: Uint8Array, position: number): number {
    return this.#disk.read(into, position);
  }

  write(bytes: Uint8Array, position: number): void {
    const wasCut = fstatSync(this.#disk.fd).size < this.#sizeBytes;
    // Written all the same: the gap that this leaves is what makes a later run refuse the file.
    this.#disk.write(bytes, position);
    this.#sizeBytes = position + bytes.length;
    if (wasCut)
      throw new Error(`${this.#path} was overwritten by another program, and no longer holds all that was sent`);
  }

  truncate(size: number): void {
    if (size < this.#sizeBytes) this.#disk.truncate(size);
    this.#sizeBytes = size;
  }

  async sync(): Promise<void> {
    await this.#disk.sync();
    if (this.#isInPlace()) return;
    if (!this.#putBack()) throw new Error(this.#trouble?.message);
    if (this.#trouble) this.onTrouble?.(this.#trouble);
  }

  whenIdle(callback: () => void): void {
    this.#disk.whenIdle(callback);
  }

  close(): void {
    this.check();
    for (const disk of [this.#disk, ...this.#formerDisks]) disk.close();
  }

  #isInPlace(): boolean {
    const own = fstatSync(this.#disk.fd, { bigint: true });
    try {
      const there = statSync(this.#path, { bigint: true });
      return own.ino === there.ino && own.dev === there.dev;
    } catch {
      return false;
    }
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
        const isSaved = this.#isInPlace();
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
      for (let position = 0, count = 1; count > 0; position += count) {
        count = this.#disk.read(buffer, position);
        copy.write(buffer.subarray(0, count), position);
      }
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
