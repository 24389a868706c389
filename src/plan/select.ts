import type { Journal } from '../journal/journal.js';
import type { Answer } from '../journal/records.js';
import type { Hop } from '../scripts/task.js';
import { Repeats } from './repeats.js';
import type { RowIndex } from './row-index.js';

export interface SelectOptions {
  readonly maxRows: number;
  readonly resendUnknown: boolean;
  /** Entries that are not to be sent by this invocation. */
  readonly spared: ReadonlySet<number>;
}

/** The rows that an invocation will send. */
export interface Selection {
  /** For each row: 0 if it stays, READY, or BEHIND an earlier row of its group. */
  readonly states: Uint8Array;
  /** The rows that go as one task, by the first of them. The others are not READY on their own account. */
  readonly bundles: Map<number, number[]>;
  readonly count: number;
  /** The rows from the top that this invocation answers for: all of them, but for `--max-rows`. */
  readonly askedRows: number;
  /** Outcomes that are known without sending. */
  readonly answers: readonly Answer[];
}

export const READY = 1;
export const BEHIND = 2;
export const BUNDLED = 3;

/** What selecting asks of the maker of tasks. */
export interface Sends {
  /** What some rows would send first. */
  firstHop(rows: readonly number[]): Hop;
  /** For a row that may have written: the rows that go on with it by polling, by verifying, or from their step. */
  resumable?(row: number): number[] | undefined;
}

export function skipped(entries: readonly number[], culpritNumber: number): Answer {
  const message = `row ${culpritNumber}, earlier in its group, is not ok`;
  return { entries, outcome: 'skipped', error: { code: 'skipped', message } };
}

/** Decides, by the table of outcomes, what continuing a batch sends. */
export function select(rowIndex: RowIndex, journal: Journal, sends: Sends, options: SelectOptions): Selection {
  const { ledger } = journal;
  const states = new Uint8Array(rowIndex.rowCount);
  const bundles = new Map<number, number[]>();
  const answers: Answer[] = [];
  /** What earlier rows mean for the next of their group: the row that blocks it, or that it must wait. */
  const inherited = new Map<number, number | 'wait'>();
  const repeats = new Repeats(rowIndex, journal, (rows) => sends.firstHop(rows), options.resendUnknown);
  let count = 0;
  let askedRows = rowIndex.rowCount;

  const rowsToSend = (row: number, entry: number): number[] | undefined => {
    const fault = rowIndex.faults.get(row);
    const isBegun = ledger.mayHaveActed(entry) || ledger.hasOpenPoll(entry);
    if (fault && !isBegun) answers.push({ entries: [entry], outcome: 'invalid', error: fault });
    if (fault || options.spared.has(entry)) return undefined;
    if (!isBegun) return [row];
    const onward = sends.resumable?.(row);
    return onward || ledger.steps.hasAny(entry) || ledger.hasOpenPoll(entry) ? onward : repeats.of(row, entry);
  };

  ledger.layout.forEach((entry, row) => {
    let turn = inherited.get(row);
    inherited.delete(row);
    if (ledger.isForeign(entry)) return;
    if (ledger.outcomeOf(entry) === 'ok') {
      if (!rowIndex.faults.has(row)) rowIndex.laneOf(row).site.okRows += 1;
    } else if (states[row] === 0) {
      const rows = rowsToSend(row, entry);
      if (!rows) turn = typeof turn === 'number' ? turn : row;
      else if (typeof turn === 'number') {
        if (!ledger.mayHaveActed(entry) && !ledger.hasOpenPoll(entry))
          answers.push(skipped([entry], ledger.rowNumberAt(turn)));
      } else if (count >= options.maxRows) askedRows = Math.min(askedRows, row);
      else {
        const [lead = row] = rows;
        for (const member of rows) states[member] = BUNDLED;
        states[lead] = turn === 'wait' ? BEHIND : READY;
        if (rows.length > 1) bundles.set(lead, rows);
        count += rows.length;
        turn = 'wait';
      }
    }
    const next = rowIndex.nextInGroup(row);
    if (next !== undefined && turn !== undefined) inherited.set(next, turn);
  });
  return { states, bundles, count, askedRows, answers: [...answers, ...repeats.answers] };
}
