import { chmodSync, closeSync, existsSync, fsyncSync, mkdirSync, openSync, readdirSync, statSync } from 'node:fs';
import { dirname, format, join, parse } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { RatebatchError } from '../errors.js';
import { type Disk, memoryDisk, openDisk } from './disk.js';
import { Journal, type Listener } from './journal.js';
import { tryLock } from './lock.js';
import { JournalDamaged } from './log.js';

const JOURNAL = 'journal';
const LOCK = 'lock';
/** A report holds the lock for an instant, to see whether a run does. */
const LOCK_PATIENCE_MS = 100;

export interface RunFolder {
  readonly path: string;
  readonly journal: Journal;
  /** Another process is running the batch. */
  readonly live: boolean;
  /** May be called again. */
  close(): void;
}

/** `jobs.ratebatch` for `jobs.csv`. */
export function folderBeside(inputPath: string): string {
  const { dir, name } = parse(inputPath);
  return format({ dir, name, ext: '.ratebatch' });
}

export function isRunFolder(path: string): boolean {
  return existsSync(join(path, JOURNAL));
}

/** The run folder that a user means by a folder, or by the file beside it. */
export function findRunFolder(target: string): string {
  const isFolder = statSync(target, { throwIfNoEntry: false })?.isDirectory();
  const path = isFolder ? target : folderBeside(target);
  if (isRunFolder(path)) return path;
  throw new RatebatchError(
    `There is no batch in ${path}. Start one with "ratebatch run FILE", or name the folder that --out was given.`,
  );
}

/** Opens a folder as its only writer, making it if need be. */
export async function openRunFolder(path: string, listeners: readonly Listener[] = []): Promise<RunFolder> {
  if (!isRunFolder(path)) makeFolder(path);
  const release = await lockRunFolder(path);
  try {
    const isNew = !isRunFolder(path);
    const disk = openDisk(join(path, JOURNAL), isNew ? 'wx+' : 'r+');
    if (isNew) for (const folder of [path, dirname(path)]) syncFolder(folder);
    const journal = replay(path, disk, listeners, false);
    const close = (): void => {
      if (journal.log.close()) release();
    };
    return { path, journal, live: false, close };
  } catch (error) {
    release();
    throw error;
  }
}

/**
 * Opens a folder to look at it, whether or not a run is writing to it. What is appended stays in memory.
 * With no folder there, or none named, the journal is empty.
 */
export async function viewRunFolder(path: string | undefined, listeners: readonly Listener[] = []): Promise<RunFolder> {
  if (path === undefined || !isRunFolder(path)) {
    return { path: path ?? '', journal: new Journal(memoryDisk(), { listeners }), live: false, close: () => {} };
  }
  const live = await isLocked(path);
  const journal = replay(path, memoryDisk(openDisk(join(path, JOURNAL), 'r')), listeners, live);
  return { path, journal, live, close: () => void journal.log.close() };
}

export async function lockRunFolder(path: string): Promise<() => void> {
  const lockPath = join(path, LOCK);
  const release = (await tryLock(lockPath)) ?? (await sleep(LOCK_PATIENCE_MS).then(() => tryLock(lockPath)));
  if (release) return release;
  throw new RatebatchError(`${path} is in use by another ratebatch. Wait for it, or watch it with "ratebatch report".`);
}

async function isLocked(path: string): Promise<boolean> {
  if (!existsSync(join(path, LOCK))) return false;
  const release = await tryLock(join(path, LOCK));
  release?.();
  return !release;
}

function makeFolder(path: string): void {
  mkdirSync(path, { recursive: true });
  const stranger = readdirSync(path).find((name) => name !== LOCK && name !== JOURNAL && !name.startsWith('.'));
  if (stranger !== undefined && !isRunFolder(path)) {
    throw new RatebatchError(
      `${path} holds ${stranger} but no journal, so there is no telling what was sent from it. ` +
        'Put the journal back, or give --out a new or empty folder.',
    );
  }
  chmodSync(path, 0o700);
}

/** A new file's name must survive a power cut, as its content does. Windows has no such call, and needs none. */
function syncFolder(path: string): void {
  if (process.platform === 'win32') return;
  const fd = openSync(path, 'r');
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

function replay(path: string, disk: Disk, listeners: readonly Listener[], live: boolean): Journal {
  try {
    const journal = new Journal(disk, { listeners, live });
    if (!journal.ledger.lastStart && existsSync(join(path, 'results.ndjson'))) throw new JournalDamaged('it is empty');
    return journal;
  } catch (error) {
    disk.close();
    if (!(error instanceof JournalDamaged)) throw error;
    throw new JournalDamaged(
      `The journal in ${path} is damaged: ${error.message}. Nothing was sent, because there is no telling what ` +
        'went before. Restore it from a backup; or check with the API what was done, take those rows out of the ' +
        'file, and start over with --fresh.',
    );
  }
}
