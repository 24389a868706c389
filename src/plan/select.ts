import type { Fault } from '../exchange.js';
import type { Journal } from '../journal/journal.js';
import type { Ledger } from '../journal/ledger.js';
import type { Answer } from '../journal/records.js';
import type { Hop } from '../scripts/task.js';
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

const KEY_CHANGED: Fault = {
  code: 'key-changed',
  message:
    'it may have gone through, and its idempotency key, key header or pack is no longer what it was, so a repeat ' +
    'would not be recognised. Put that back as it was, or use settle',
};

export function skipped(entries: readonly number[], culpritRow: number): Answer {
  const message = `row ${culpritRow + 1}, earlier in its group, is not ok`;
  return { entries, outcome: 'skipped', error: { code: 'skipped', message } };
}

/** Decides, by the table of outcomes, what continuing a batch sends. `firstHop` is what some rows would send. */
export function select(
  rowIndex: RowIndex,
  journal: Journal,
  firstHop: (rows: readonly number[]) => Hop,
  options: SelectOptions,
): Selection {
  const { ledger } = journal;
  const states = new Uint8Array(rowIndex.rowCount);
  const bundles = new Map<number, number[]>();
  const answers: Answer[] = [];
  /** What earlier rows mean for the next of their group: the row that blocks it, or that it must wait. */
  const inherited = new Map<number, number | 'wait'>();
  const repeats = new Map<readonly number[], number[] | undefined>();
  let count = 0;
  let askedRows = rowIndex.rowCount;

  /** The rows to repeat together with a doubtful one, if it may be repeated. */
  const repeatOf = (row: number, entry: number): number[] | undefined => {
    const intent = ledger.doubtOf(entry)?.intent;
    if (!intent) return options.resendUnknown ? [row] : undefined;
    if (repeats.has(intent.entries)) return repeats.get(intent.entries);
    const rows = intactRows(intent.entries, ledger, rowIndex);
    const hop = rows && firstHop(rows);
    const wanted = options.resendUnknown || (rowIndex.laneOf(row).safe && !ledger.isApplied(entry));
    const unchanged = hop?.keyTag === intent.keyTag;
    if (wanted && !unchanged) {
      for (const member of intent.entries.filter((one) => ledger.isDoubtful(one))) {
        answers.push({
          entries: [member],
          outcome: 'unknown',
          error: KEY_CHANGED,
          reply: journal.stateOf(member).reply,
        });
      }
    }
    repeats.set(intent.entries, wanted && unchanged ? rows : undefined);
    return repeats.get(intent.entries);
  };

  const rowsToSend = (row: number, entry: number): number[] | undefined => {
    const fault = rowIndex.faults.get(row);
    const sent = ledger.mayHaveActed(entry);
    if (fault && !sent) answers.push({ entries: [entry], outcome: 'invalid', error: fault });
    if (fault || options.spared.has(entry)) return undefined;
    return sent ? repeatOf(row, entry) : [row];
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
        if (!ledger.mayHaveActed(entry)) answers.push(skipped([entry], turn));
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
  return { states, bundles, count, askedRows, answers };
}

/** The rows of these entries, if every one is still in the file, valid and in doubt. */
function intactRows(entries: readonly number[], ledger: Ledger, rowIndex: RowIndex): number[] | undefined {
  const rows = entries.map((entry) => ledger.rowIndexOf(entry));
  const intact = (row: number, at: number): boolean =>
    ledger.layout[row] === entries[at] && !rowIndex.faults.has(row) && ledger.isDoubtful(entries[at] ?? 0);
  return rows.every(intact) ? rows : undefined;
}
