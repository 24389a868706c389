import { randomUUID } from 'node:crypto';
import { RatebatchError } from '../errors.js';
import type { Journal } from '../journal/journal.js';
import { JOURNAL_FORMAT, type StartRecord } from '../journal/records.js';
import type { PreparedRows } from '../request/prepared-row.js';
import type { TaskSource } from '../scripts/task.js';
import { TaskMaker, type TaskOptions, type Wrappers } from '../scripts/task-maker.js';
import { plainText } from '../text/plain-text.js';
import { counted } from '../text/units.js';
import { bundleEqualReads, bundlePacks } from './bundles.js';
import { type Match, reconcile, recordsFor } from './reconcile.js';
import { rejudge } from './rejudge.js';
import type { RowIndex, RowIndexOptions } from './row-index.js';
import { RowSource } from './row-source.js';
import { type Selection, select } from './select.js';

const ANSWERS_PER_RECORD = 200;

export interface PlanOptions extends TaskOptions, RowIndexOptions {
  readonly acceptChanges: boolean;
  readonly resendUnknown: boolean;
  readonly retryNow: boolean;
  readonly dedupe: boolean;
  readonly maxRows: number;
}

/** A checked file, and its journal. */
export interface Batch {
  readonly prepared: PreparedRows;
  readonly rowIndex: RowIndex;
  readonly journal: Journal;
}

export interface Plan {
  readonly source: TaskSource;
  readonly selection: Selection;
  readonly maker: TaskMaker;
  /** What was assumed about rows that are not sent, for the summary. */
  readonly notes: readonly string[];
}

/** Begins an invocation: matches the file to the journal, and works out what there is to send. */
export function planBatch(batch: Batch, start: StartRecord, options: PlanOptions, wrappers: Wrappers = {}): Plan {
  const { prepared, rowIndex, journal } = batch;
  const { ledger } = journal;
  const { atMs } = start;
  const shard = options.shard && `${options.shard.index}/${options.shard.count}`;
  if (ledger.batch && ledger.batch.shard !== shard) throw shardRefusal(ledger.batch.shard);
  const match = reconcile(ledger, ledger.takeFingerprints(), rowIndex.fingerprints, rowIndex.rowCount, {
    idsCompare: start.options.id === ledger.lastStart?.options.id,
  });
  if (!options.acceptChanges) refuseEdits(batch, match);

  if (!ledger.batch) journal.append({ type: 'batch', format: JOURNAL_FORMAT, salt: randomUUID(), shard });
  journal.append(start);
  if (options.retryNow) journal.append({ type: 'unpause' });
  for (const record of recordsFor(ledger, rowIndex.fingerprints, match, (row) => rowIndex.isForeign(row)))
    journal.append(record);
  // The rows are matched, and these are the bulk of what a row costs in memory.
  rowIndex.fingerprints.clear();

  const { spared, notes } = rejudge(journal, (row) => prepared.shownAt(row).method ?? 'GET', options, atMs);
  const maker = new TaskMaker(prepared, rowIndex, journal, options, wrappers);
  const selection = select(rowIndex, journal, (rows) => maker.firstHop(rows), { ...options, spared });
  for (let at = 0; at < selection.answers.length; at += ANSWERS_PER_RECORD) {
    journal.append({ type: 'answers', atMs, answers: selection.answers.slice(at, at + ANSWERS_PER_RECORD) });
  }
  if (options.pack)
    bundlePacks(selection, rowIndex, prepared, ledger, { ...options.pack, statedFor: options.statedFor });
  if (options.dedupe) {
    for (const [row, twin] of bundleEqualReads(selection, rowIndex, prepared, ledger))
      copyAnswer(journal, twin, row, atMs);
  }
  return {
    source: new RowSource(rowIndex, ledger, selection, (rows) => maker.taskOf(rows)),
    selection,
    maker,
    notes: match.lookalikes > 0 ? [describeLookalikes(match.lookalikes), ...notes] : notes,
  };
}

export function shardRefusal(begunAs: string | undefined): RatebatchError {
  const how = begunAs ? `as --shard ${begunAs}` : 'whole, without --shard';
  return new RatebatchError(
    `This batch was begun ${how}, and divided another way its rows could be sent twice. Go on as it was begun, or start over with --fresh.`,
  );
}

function describeLookalikes(count: number): string {
  return (
    `${counted(count, 'row has', 'rows have')} other cells than before, but the same request as a change already made, ` +
    'which is not made again. If this is a new batch, give it another --out, or --fresh.'
  );
}

function copyAnswer(journal: Journal, fromEntry: number, row: number, atMs: number): void {
  const entries = [journal.ledger.layout[row] ?? 0];
  const { reply, pages } = journal.stateOf(fromEntry);
  for (const page of pages ? journal.pagesOf(fromEntry) : []) journal.append({ ...page, entries });
  journal.append({ type: 'answers', atMs, answers: [{ entries, outcome: 'ok', reply, pages }], thrift: { dedupe: 1 } });
}

function refuseEdits({ prepared, rowIndex, journal }: Batch, { layout, suspect }: Match): void {
  const { ledger } = journal;
  const way = 'Nothing was sent. Undo the edit, or pass --accept-changes if the new rows are meant to be sent as well.';
  const describe = (row: number): string => {
    const { id, method, url } = prepared.shownAt(row);
    return `row ${row + 1} (${plainText([id && `id ${id},`, method, url].filter(Boolean).join(' '))})`;
  };
  if (suspect) {
    const { goneEntry, newRow, goneCount } = suspect;
    const { outcome, url } = journal.stateOf(goneEntry);
    const state = ledger.isForeign(goneEntry) ? "is another shard's" : `is ${outcome}`;
    const gone = `Row ${ledger.rowNumberOf(goneEntry)} of the earlier file${url ? ` (${plainText(url)})` : ''}`;
    const others = goneCount > 1 ? `, as ${goneCount > 2 ? 'have' : 'has'} ${counted(goneCount - 1, 'other')}` : '';
    throw new RatebatchError(
      `${gone} ${state} and has gone${others}, while ${describe(newRow)} is new. ` +
        `If the one was edited into the other, or a flag that shapes requests has changed, it would be done twice. ${way}`,
    );
  }
  const moved = layout.findIndex(
    (entry, row) => ledger.rowNumberOf(entry) > 0 && ledger.isForeign(entry) !== rowIndex.isForeign(row),
  );
  if (moved >= 0)
    throw new RatebatchError(`The group of ${describe(moved)} has changed, which moves it to another shard. ${way}`);
}
