import type { Ledger } from './ledger.js';
import type { Answer, JournalRecord } from './records.js';

/** The user's word on rows that are `unknown`, given by their entries. For a row with steps it is on the step in doubt. */
export function settlementRecords(
  ledger: Ledger,
  done: readonly number[],
  notDone: readonly number[],
  atMs: number,
): JournalRecord[] {
  const inDoubt = (rows: readonly number[]): number[] => rows.map((row) => ledger.activeEntryOf(row));
  const isAtLastStep = (row: number): boolean =>
    ledger.steps.hasAny(row) && ledger.steps.nameOf(ledger.activeEntryOf(row)) === ledger.stepNames.at(-1);
  const all: Answer[] = [
    { entries: inDoubt(done), outcome: 'ok', settled: 'user' },
    { entries: inDoubt(notDone), outcome: 'pending', settled: 'user' },
    { entries: done.filter(isAtLastStep), outcome: 'ok' },
  ];
  const answers = all.filter(({ entries }) => entries.length > 0);
  // The first repeat keeps its key, in case the user is mistaken. If that too did nothing, the server may be replaying
  // an error that it stored under the key.
  const renewed = inDoubt(notDone).filter((entry) => ledger.settlementOf(entry) !== undefined);
  const records: JournalRecord[] = answers.length > 0 ? [{ type: 'answers', atMs, answers }] : [];
  return renewed.length > 0 ? [...records, { type: 'renew', entries: renewed }] : records;
}
