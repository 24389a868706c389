import { closeSync, fdatasync, ftruncateSync, openSync, readSync, writeSync } from 'node:fs';
import { promisify } from 'node:util';

/** One file, as the journal needs it. */
export interface Disk {
  /** Returns the count of bytes read. */
  read(into: Uint8Array, position: number): number;
  write(bytes: Uint8Array, position: number): void;
  truncate(size: number): void;
  sync(): Promise<void>;
  /** Calls back once the work at hand is done, so that its records share one write. */
  whenIdle(callback: () => void): void;
  close(): void;
}

const datasync = promisify(fdatasync);

export function openDisk(path: string, flags: 'r' | 'r+' | 'wx+'): Disk {
  const fd = openSync(path, flags, 0o600);
  return {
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
