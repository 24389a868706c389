import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { crc32 } from 'node:zlib';
import { messageOf } from '../errors.js';
import type { Headers } from '../exchange.js';
import { makeWritableFolder } from '../writable-folder.js';

/** Each format has a folder of its own, so that a later one can read or migrate this. */
const FORMAT_FOLDER = 'v1';
const CHECKSUM_BYTES = 4;
const MARK_ENDING = '.written';

export interface CacheEntry {
  readonly storedMs: number;
  readonly status: number;
  readonly headers: Headers;
  readonly finalUrl: string | undefined;
  readonly body: Buffer;
  /** The mark that its resource had when it was asked for. Absent if that had never been written to. */
  readonly writeMark?: string;
}

export interface CacheStore {
  get(key: string): CacheEntry | undefined;
  put(key: string, entry: CacheEntry): void;
  remove(key: string): void;
  /** Gives a resource a new mark, which makes all its entries stale, in later runs too. */
  markWritten(resource: string): void;
  writeMarkOf(resource: string): string | undefined;
}

/**
 * A file for each entry: a CRC-32 of the rest, a line of JSON, and the body. It is written whole under another name and
 * then renamed, so runs can share the folder. A write that fails costs only a later miss, and is told to `warn`.
 */
export function openCacheStore(folder: string, warn: (message: string) => void): CacheStore {
  const root = join(folder, FORMAT_FOLDER);
  makeWritableFolder('--cache', root, 0o700);
  const pathOf = (key: string): string => join(root, key.slice(0, 2), key.slice(2));
  let warned = false;
  const write = (action: () => void): void => {
    try {
      action();
    } catch (error) {
      if (!warned) warn(`The cache could not be written to: ${messageOf(error)}`);
      warned = true;
    }
  };
  const replace = (path: string, content: Buffer | string): void =>
    write(() => {
      const draft = `${path}.${randomUUID()}`;
      mkdirSync(dirname(draft), { recursive: true, mode: 0o700 });
      try {
        writeFileSync(draft, content, { mode: 0o600 });
        renameSync(draft, path);
      } catch (error) {
        rmSync(draft, { force: true });
        throw error;
      }
    });
  return {
    get(key) {
      const file = readIfAble(pathOf(key));
      if (!file || file.length <= CHECKSUM_BYTES || file.readUInt32LE(0) !== crc32(file.subarray(CHECKSUM_BYTES)))
        return undefined;
      const lineEnd = file.indexOf('\n', CHECKSUM_BYTES);
      return { ...JSON.parse(file.toString('utf8', CHECKSUM_BYTES, lineEnd)), body: file.subarray(lineEnd + 1) };
    },
    put(key, { body, ...rest }) {
      const file = Buffer.concat([Buffer.alloc(CHECKSUM_BYTES), Buffer.from(`${JSON.stringify(rest)}\n`), body]);
      file.writeUInt32LE(crc32(file.subarray(CHECKSUM_BYTES)));
      replace(pathOf(key), file);
    },
    remove: (key) => write(() => rmSync(pathOf(key), { force: true })),
    markWritten: (resource) => replace(pathOf(resource) + MARK_ENDING, randomUUID()),
    writeMarkOf: (resource) => readIfAble(pathOf(resource) + MARK_ENDING)?.toString(),
  };
}

/** A file that cannot be read is as good as absent: it costs a request. */
function readIfAble(path: string): Buffer | undefined {
  try {
    return readFileSync(path);
  } catch {
    return undefined;
  }
}
