import { once } from 'node:events';
import { closeSync, fstatSync, openSync } from 'node:fs';
import { createRequire } from 'node:module';
import { createServer } from 'node:net';
import { codeOf } from '../errors.js';

interface KernelLocks {
  tryLock(fd: number): boolean;
}

/** Takes a lock that the system frees when this process dies. Returns its release, or nothing if another holds it. */
export async function tryLock(path: string): Promise<(() => void) | undefined> {
  const fd = openSync(path, 'a+', 0o600);
  const locks = loadKernelLocks();
  const release = locks ? (locks.tryLock(fd) ? () => {} : undefined) : await tryAbstractSocket(fd);
  if (!release) {
    closeSync(fd);
    return undefined;
  }
  return () => {
    release();
    closeSync(fd);
  };
}

function loadKernelLocks(): KernelLocks | undefined {
  try {
    return createRequire(import.meta.url)('fs-native-extensions');
  } catch (error) {
    // The addon has no build for musl, where Linux offers another way.
    if (process.platform === 'linux') return undefined;
    throw error;
  }
}

/** Only one process can listen on a name, and an abstract one leaves nothing behind. */
async function tryAbstractSocket(fd: number): Promise<(() => void) | undefined> {
  const { dev, ino } = fstatSync(fd, { bigint: true });
  const server = createServer((socket) => socket.destroy()).unref();
  try {
    await once(server.listen(`\0ratebatch-${dev}-${ino}`), 'listening');
    return () => server.close();
  } catch (error) {
    if (codeOf(error) === 'EADDRINUSE') return undefined;
    throw error;
  }
}
