import { once } from 'node:events';
import { closeSync, existsSync, fstatSync, openSync } from 'node:fs';
import { createRequire } from 'node:module';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { codeOf } from '../errors.js';

export const LOCK_FILE = 'lock';
/** Windows lets no other process read what is locked, so there it is a byte past any end. Elsewhere, the whole file. */
const [LOCK_OFFSET, LOCK_LENGTH] = process.platform === 'win32' ? [2 ** 50, 1] : [0, 0];

interface KernelLocks {
  tryLock(fd: number, offset: number, length: number, options: { shared: boolean }): boolean;
}

/**
 * The right to write to a run folder, which the system takes back when the process dies. Its holder makes every claim
 * that it can, so that two processes which have any one in common exclude each other:
 * - a kernel lock on the file `lock`, and on the journal, so that deleting either frees nothing;
 * - on Linux, a socket named after the folder, which needs no file, nor the addon that has no build for musl.
 */
export class FolderLock {
  readonly #releases: (() => void)[] = [];

  /** Gives nothing if another process holds it. `files` are those of the folder to lock besides `lock`, if they exist. */
  static async take(folder: string, files: readonly string[]): Promise<FolderLock | undefined> {
    const lock = new FolderLock();
    let isHeld = false;
    try {
      isHeld =
        (await lock.#claimName(folder)) &&
        lock.claimFile(join(folder, LOCK_FILE)) &&
        files.every((name) => !existsSync(join(folder, name)) || lock.claimFile(join(folder, name)));
    } finally {
      if (!isHeld) lock.release();
    }
    return isHeld ? lock : undefined;
  }

  /** Extends the lock to a file, which is made if need be. Returns false if another process holds it. */
  claimFile(path: string): boolean {
    const fd = openSync(path, 'a+', 0o600);
    this.#releases.push(() => closeSync(fd));
    return kernelLocks()?.tryLock(fd, LOCK_OFFSET, LOCK_LENGTH, { shared: false }) ?? true;
  }

  release(): void {
    for (const release of this.#releases.splice(0)) release();
  }

  async #claimName(folder: string): Promise<boolean> {
    if (process.platform !== 'linux') return true;
    // While it is open, no other folder can get its number.
    const fd = openSync(folder, 'r');
    const server = createServer((socket) => socket.destroy()).unref();
    this.#releases.push(
      () => server.close(),
      () => closeSync(fd),
    );
    try {
      await once(server.listen({ path: socketName(fd), exclusive: true }), 'listening');
      return true;
    } catch (error) {
      if (codeOf(error) === 'EADDRINUSE') return false;
      // A sandbox may forbid sockets, and then the files' locks are enough.
      if (kernelLocks()) return true;
      throw error;
    }
  }
}

/** Whether some process holds a folder's lock. It writes nothing, so the folder may be read-only. */
export async function isLocked(folder: string, files: readonly string[]): Promise<boolean> {
  const isFileLocked = (path: string): boolean =>
    existsSync(path) &&
    whileOpen(path, (fd) => kernelLocks()?.tryLock(fd, LOCK_OFFSET, LOCK_LENGTH, { shared: true }) === false);
  if ([LOCK_FILE, ...files].some((name) => isFileLocked(join(folder, name)))) return true;
  if (process.platform !== 'linux') return false;
  const socket = connect(whileOpen(folder, socketName));
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

function whileOpen<T>(path: string, use: (fd: number) => T): T {
  const fd = openSync(path, 'r');
  try {
    return use(fd);
  } finally {
    closeSync(fd);
  }
}

/** Only one process can listen on a name, and one that begins with a zero byte is no file. */
function socketName(folderFd: number): string {
  const { dev, ino } = fstatSync(folderFd, { bigint: true });
  return `\0ratebatch-${dev}-${ino}`;
}

function kernelLocks(): KernelLocks | undefined {
  try {
    return createRequire(import.meta.url)('fs-native-extensions');
  } catch (error) {
    if (process.platform === 'linux') return undefined;
    throw error;
  }
}
