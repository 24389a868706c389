import { derivedKey, tagOf } from '../scripts/keys.js';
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
