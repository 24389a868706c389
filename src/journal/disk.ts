import {
  closeSync,
  fdatasync,
  fstatSync,
  fsyncSync,
  ftruncateSync,
  openSync,
  readSync,
  statSync,
  writeSync,
} from 'node:fs';
import { promisify } from 'node:util';
import { codeOf } from '../errors.js';

/** One file, as the journal needs it. */
export interface Disk {
  /** Returns the count of bytes read. */
  read(into: Uint8Array, position: number): number;
  /** The bytes are only lent. */
  write(bytes: Uint8Array, position: number): void;
  truncate(size: number): void;
  sync(): Promise<void>;
  /** Calls back once the work at hand is done, so that its records share one write. */
  whenIdle(callback: () => void): void;
  close(): void;
}

const datasync = promisify(fdatasync);

export interface FileDisk extends Disk {
  readonly fd: number;
  /** Whether this is the file that the path names now. */
  isAt(path: string): boolean;
}

export function openDisk(path: string, flags: 'r' | 'r+' | 'w+' | 'wx+'): FileDisk {
  const fd = openSync(path, flags, 0o600);
  const own = fstatSync(fd, { bigint: true });
  return {
    fd,
    isAt(other) {
      try {
        const there = statSync(other, { bigint: true });
        return own.ino === there.ino && own.dev === there.dev;
      } catch {
        return false;
      }
    },
    read: (into, position) => readSync(fd, into, 0, into.length, position),
    write(bytes, position) {
      for (let done = 0; done < bytes.length; )
        done += writeSync(fd, bytes, done, bytes.length - done, position + done);
    },
    truncate: (size) => ftruncateSync(fd, size),
    sync: () => datasync(fd),
    whenIdle: (callback) => setImmediate(callback),
    close: () => closeSync(fd),
  };
}

/** A new file's name must survive a power cut, as its content does. */
export function syncFolder(path: string): void {
  if (process.platform === 'win32') return;
  const fd = openSync(path, 'r');
  try {
    fsyncSync(fd);
  } catch (error) {
    // Like Windows, some mounts have no such call.
    if (codeOf(error) !== 'EINVAL' && codeOf(error) !== 'ENOTSUP') throw error;
  } finally {
    closeSync(fd);
  }
}

/** Reads through to `base`, and keeps what is written to itself. */
export function memoryDisk(base?: Disk): Disk {
  let baseBytes = Number.POSITIVE_INFINITY;
  let added = Buffer.alloc(0);
  let addedBytes = 0;
  return {
    read(into, position) {
      const count = position < baseBytes ? (base?.read(into.subarray(0, baseBytes - position), position) ?? 0) : 0;
      const from = position + count - baseBytes;
      return from >= 0 && from < addedBytes ? count + added.copy(into, count, from, addedBytes) : count;
    },
    write(bytes, position) {
      addedBytes = position - baseBytes + bytes.length;
      if (addedBytes > added.length) added = Buffer.concat([added], addedBytes * 2);
      added.set(bytes, position - baseBytes);
    },
    truncate(size) {
      baseBytes = size;
    },
    sync: () => Promise.resolve(),
    whenIdle: (callback) => queueMicrotask(callback),
    close: () => base?.close(),
  };
}
