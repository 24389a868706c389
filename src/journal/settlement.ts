import type { Ledger } from './ledger.js';
import type { Answer } from './records.js';

/** The user's word on rows that are `unknown`, given by their entries. For a row with steps it is on the step in doubt. */
export function settlementAnswers(ledger: Ledger, done: readonly number[], notDone: readonly number[]): Answer[] {
  const inDoubt = (rows: readonly number[]): number[] => rows.map((row) => ledger.activeEntryOf(row));
  const isAtLastStep = (row: number): boolean =>
    ledger.steps.hasAny(row) && ledger.steps.nameOf(ledger.activeEntryOf(row)) === ledger.stepNames.at(-1);
  const answers: Answer[] = [
    { entries: inDoubt(done), outcome: 'ok', settled: 'user' },
    { entries: inDoubt(notDone), outcome: 'pending', settled: 'user' },
    { entries: done.filter(isAtLastStep), outcome: 'ok' },
  ];
  return answers.filter(({ entries }) => entries.length > 0);
}
