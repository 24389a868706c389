import { chmodSync, existsSync, mkdirSync, readdirSync } from 'node:fs';
import { format, join, parse } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { RatebatchError } from '../errors.js';
import { type Disk, memoryDisk, openDisk } from './disk.js';
import { Journal, type Listener } from './journal.js';
import { JOURNAL_FILE, JournalFile, savedCopyPaths } from './journal-file.js';
import { FolderLock, isLocked, LOCK_FILE } from './lock.js';
import { JournalDamaged } from './log.js';
import type { Stop } from './records.js';
import { needsUpgrade, upgradeJournal } from './upgrade.js';

/** A report holds the lock for an instant, to see whether a run does. */
const LOCK_PATIENCE_MS = 100;

export interface RunFolder {
  readonly path: string;
  readonly journal: Journal;
  /** Another process is running the batch. */
  readonly live: boolean;
  /** Why sending must stop, if the journal has been removed or replaced. Asking puts the true one back. */
  check(): Stop | undefined;
  /** Tells the same as soon as a sync finds it, which is before the write that waits on that sync leaves. */
  onTrouble?(listener: (stop: Stop) => void): void;
  /** May be called again. */
  close(): void;
}

/** `jobs.ratebatch` for `jobs.csv`. */
export function folderBeside(inputPath: string): string {
  const { dir, name } = parse(inputPath);
  return format({ dir, name, ext: '.ratebatch' });
}

export function isRunFolder(path: string): boolean {
  return existsSync(join(path, JOURNAL_FILE));
}

export function requireRunFolder(path: string): void {
  refuseSavedCopy(path);
  if (isRunFolder(path)) return;
  throw new RatebatchError(
    `There is no batch in ${path}. Start one with "ratebatch run FILE", or name the folder that --out was given.`,
    { code: 'no-batch' },
  );
}

/** Opens a folder as its only writer. It is made if need be, and brought up to the present format. */
export async function openRunFolder(path: string, listeners: readonly Listener[] = []): Promise<RunFolder> {
  refuseSavedCopy(path);
  if (!isRunFolder(path)) makeFolder(path);
  const journalPath = join(path, JOURNAL_FILE);
  let lock: FolderLock | undefined;
  try {
    // A journal that is about to be replaced is locked afterwards. Its release knew only the file `lock`.
    const wasOld = needsUpgrade(journalPath);
    lock = await takeLock(path, wasOld ? [] : [JOURNAL_FILE]);
    const claim = (file: string): void => void lock?.claimFile(file);
    if (wasOld && needsUpgrade(journalPath)) await upgradeJournal(journalPath);
    if (wasOld) claim(journalPath);
    const file = new JournalFile(path, claim);
    const journal = replay(path, file, listeners, false);
    let isOpen = true;
    const close = (): void => {
      isOpen = false;
      journal.log.close();
      lock?.release();
    };
    const onTrouble = (listener: (stop: Stop) => void): void => {
      file.onTrouble = listener;
    };
    return { path, journal, live: false, check: () => (isOpen ? file.check() : undefined), onTrouble, close };
  } catch (error) {
    lock?.release();
    throw explained(error, path);
  }
}

/**
 * Opens a folder to look at it, whether or not a run is writing to it. Nothing in it changes: what is appended stays in
 * memory. With no folder there, or none named, the journal is empty.
 */
export async function viewRunFolder(path: string | undefined, listeners: readonly Listener[] = []): Promise<RunFolder> {
  const viewOf = (journal: Journal, live: boolean): RunFolder => ({
    path: path ?? '',
    journal,
    live,
    check: () => undefined,
    close: () => journal.log.close(),
  });
  if (path !== undefined) refuseSavedCopy(path);
  if (path === undefined || !isRunFolder(path)) return viewOf(new Journal(memoryDisk(), { listeners }), false);
  const live = await isLocked(path, [JOURNAL_FILE]);
  try {
    return viewOf(replay(path, memoryDisk(openDisk(join(path, JOURNAL_FILE), 'r')), listeners, live), live);
  } catch (error) {
    throw explained(error, path);
  }
}

/** Returns the lock's release. */
export async function lockRunFolder(path: string): Promise<() => void> {
  const lock = await takeLock(path, [JOURNAL_FILE]);
  return () => lock.release();
}

async function takeLock(path: string, files: readonly string[]): Promise<FolderLock> {
  const take = (): Promise<FolderLock | undefined> => FolderLock.take(path, files);
  const lock = (await take()) ?? (await sleep(LOCK_PATIENCE_MS).then(take));
  if (lock) return lock;
  throw new RatebatchError(
    `${path} is in use by another ratebatch. Wait for it, or watch it with "ratebatch report".`,
    { code: 'locked' },
  );
}

function refuseSavedCopy(path: string): void {
  const copy = savedCopyPaths(path).find((one) => existsSync(one));
  if (copy === undefined) return;
  throw new RatebatchError(
    `The journal in ${path} was removed or replaced under an earlier run, which saved the true one as ${copy}. ` +
      `Nothing was sent. Move that to ${join(path, JOURNAL_FILE)}, then try again.`,
    { code: 'journal-replaced' },
  );
}

function makeFolder(path: string): void {
  mkdirSync(path, { recursive: true });
  const stranger = readdirSync(path).find((name) => ![LOCK_FILE, JOURNAL_FILE].includes(name) && !name.startsWith('.'));
  if (stranger !== undefined && !isRunFolder(path)) {
    throw new RatebatchError(
      `${path} holds ${stranger} but no journal, so there is no telling what was sent from it. ` +
        'Put the journal back, or give --out a new or empty folder.',
      { code: 'no-journal' },
    );
  }
  chmodSync(path, 0o700);
}

function replay(path: string, disk: Disk, listeners: readonly Listener[], live: boolean): Journal {
  try {
    const journal = new Journal(disk, { listeners, live });
    if (!journal.ledger.lastStart && existsSync(join(path, 'results.ndjson'))) throw new JournalDamaged('it is empty');
    return journal;
  } catch (error) {
    disk.close();
    throw error;
  }
}

function explained(error: unknown, path: string): unknown {
  if (!(error instanceof JournalDamaged)) return error;
  return new JournalDamaged(
    `The journal in ${path} is damaged: ${error.message}. Nothing was sent, because there is no telling what ` +
      'went before. Restore it from a backup; or check with the API what was done, take those rows out of the ' +
      'file, and start over with --fresh.',
    { code: 'journal-damaged' },
  );
}
