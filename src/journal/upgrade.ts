import { existsSync, renameSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { RatebatchError } from '../errors.js';
import { openDisk, syncFolder } from './disk.js';
import { decodeRecord, encodeRecord } from './encoding.js';
import { derivedKey, tagOf } from './keys.js';
import { JournalDamaged, Log } from './log.js';
import { type IntentRecord, JOURNAL_FORMAT, type JournalRecord } from './records.js';

/** Returns a function that takes the records of a format 1 journal in order, and gives those that say the same now. */
export function fromFormat1(): (record: JournalRecord) => JournalRecord[] {
  let salt = '';
  let keyHeader = '';
  const intentOf = (intent: IntentRecord): IntentRecord => {
    // A tag of 0 stood for a PUT, which had no key. Other keys were not stored, but the tag tells a derived one.
    if (intent.keyTag === 0) return { ...intent, effect: 'set' };
    const key = derivedKey(salt, `${intent.entries[0]}`, 0);
    return { ...intent, effect: 'create', key: tagOf(keyHeader, key) === intent.keyTag ? key : undefined };
  };
  return (record) => {
    if (record.type === 'batch') salt = record.salt;
    if (record.type === 'start')
      keyHeader = String(record.options.idempotencyHeader ?? 'idempotency-key').toLowerCase();

    if (record.type === 'batch') return [{ ...record, format: JOURNAL_FORMAT }];
    if (record.type === 'intent') return [intentOf(record)];
    if (record.type !== 'answers' || !('settled' in record)) return [record];
    const answers = record.answers.map((answer) => ({ ...answer, settled: 'user' as const }));
    return [{ type: 'abandon' }, { type: 'answers', atMs: record.atMs, answers }];
  };
}

/** Takes a journal's first record. */
export function formatOf(record: JournalRecord): number {
  if (record.type !== 'batch') throw new JournalDamaged('its first line is missing');
  if (record.format <= JOURNAL_FORMAT) return record.format;
  throw new RatebatchError(`This run folder has format ${record.format}, from a later ratebatch. Upgrade to open it.`);
}

export function needsUpgrade(path: string): boolean {
  if (!existsSync(path)) return false;
  const log = new Log(openDisk(path, 'r'));
  try {
    const firstLine = log.firstLine();
    return firstLine !== undefined && formatOf(decodeRecord(firstLine)) < JOURNAL_FORMAT;
  } finally {
    log.close();
  }
}

/**
 * Rewrites a format 1 journal as the present format. Call it under the folder's lock. The old file is untouched until
 * the new one is whole and synced, so a kill at any point leaves one or the other.
 */
export async function upgradeJournal(path: string): Promise<void> {
  const draftPath = `${path}.upgrade`;
  const draft = new Log(openDisk(draftPath, 'w+'));
  const old = new Log(openDisk(path, 'r'));
  try {
    const upgraded = fromFormat1();
    old.replay((json) => {
      for (const record of upgraded(decodeRecord(json))) draft.append(encodeRecord(record));
    });
    await draft.sync();
    if (draft.failure) throw draft.failure;
    // Windows replaces no file that is open.
    for (const log of [old, draft]) log.close();
    renameSync(draftPath, path);
    syncFolder(dirname(path));
  } finally {
    for (const log of [old, draft]) log.close();
    rmSync(draftPath, { force: true });
  }
}
