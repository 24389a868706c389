import { randomUUID } from 'node:crypto';
import { RatebatchError } from '../errors.js';
import { WORDS } from '../journal/fingerprints.js';
import type { Journal } from '../journal/journal.js';
import { JOURNAL_FORMAT, type JournalRecord, type StartRecord } from '../journal/records.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { counted } from '../text/units.js';
import { describeEdit, describeRow, WAY_PAST_EDIT } from './describe-edit.js';
import { type ChangedStep, type Edit, findChangedSteps, findEdit, refuseLostSteps } from './edits.js';
import { layoutRecords } from './layout.js';
import { isDone, Match } from './match.js';
import type { RowIndex, RowIndexOptions } from './row-index.js';
import { checkSyncable, describeSync } from './sync.js';
import { checkVariables } from './variables.js';
import { NONE } from './word-index.js';

export interface ReconcileOptions extends Pick<RowIndexOptions, 'shard' | 'sync'> {
  readonly acceptChanges: boolean;
  readonly keepOk: boolean;
  readonly retryNow: boolean;
}

/** A checked file, and its journal. */
export interface OpenBatch {
  readonly prepared: PreparedRows;
  readonly rowIndex: RowIndex;
  readonly journal: Journal;
  /** Where the results of earlier invocations are. */
  readonly folder?: string | undefined;
}

export interface Reconciliation {
  /** Whether a row may have been sent, so that its outcome stands whatever its cells look like now. */
  isBegun(row: number): boolean;
  /** What begins the invocation. Each must be appended before the next is asked for. */
  readonly records: Iterable<JournalRecord>;
  /** What was assumed about rows that are not sent, for the summary. */
  readonly notes: readonly string[];
}

/** Matches the file and the job to the journal, and refuses what could do a row twice. It writes nothing. */
export function reconcile(batch: OpenBatch, start: StartRecord, options: ReconcileOptions): Reconciliation {
  const { prepared, rowIndex, journal } = batch;
  const { ledger } = journal;
  const shard = options.shard && `${options.shard.index}/${options.shard.count}`;
  if (ledger.batch && ledger.batch.shard !== shard) throw shardRefusal(ledger.batch.shard);
  const salt = ledger.batch?.salt ?? randomUUID();
  const stepNames = prepared.steps.map(({ name }) => name).filter(Boolean);
  refuseLostSteps(ledger, stepNames);
  const rowsById = options.sync ? checkSyncable(rowIndex, prepared) : undefined;
  const variables = checkVariables(ledger, salt, prepared.variables, options.acceptChanges || options.keepOk);

  const last = ledger.lastStart;
  const idsCompare = last?.id === undefined ? start.options.id === last?.options.id : start.id === last.id;
  const match = new Match(ledger, ledger.takeFingerprints(), rowIndex.fingerprints, rowIndex.rowCount);
  if (rowIndex.formerFingerprints) match.matchFormer(rowIndex.formerFingerprints);
  // Under --sync, other cells under the same id are exactly what must be sent.
  if (options.keepOk) match.keepDone({ byId: idsCompare && !options.sync });
  const changedSteps = findChangedSteps(match, prepared, rowIndex);
  const isKept = ({ row }: ChangedStep): boolean => options.keepOk && match.hasIdOrSameCells(row);
  const [keptSteps, editedSteps] = [changedSteps.filter(isKept), changedSteps.filter((step) => !isKept(step))];
  const edit =
    partChangedRows(match, editedSteps) ?? findEdit(match, { idsCompare, isLeftOut: leftOutTest(batch, start) });
  if (!options.acceptChanges) {
    const step = editedSteps[0] && ledger.steps.nameOf(editedSteps[0].entry);
    if (edit && !options.sync) throw new RatebatchError(describeEdit(batch, edit, start, step), { code: 'edited' });
    if (shard) refuseMovedRows(batch, match);
  }

  function* records(): Iterable<JournalRecord> {
    if (!ledger.batch) yield { type: 'batch', format: JOURNAL_FORMAT, salt, shard };
    yield start;
    if (options.retryNow) yield { type: 'unpause' };
    if (stepNames.join('\n') !== ledger.stepNames.join('\n')) yield { type: 'steps', names: stepNames };
    yield* variables.records;
    yield* layoutRecords({ match, keptSteps, accepted: edit !== undefined }, rowIndex, prepared);
  }
  return {
    isBegun: (row) =>
      !match.isNew(row) && (isDone(ledger, match.entryOf(row)) || ledger.mayHaveActed(match.entryOf(row))),
    records: records(),
    notes: [
      ...variables.notes,
      ...describeKept(new Set([...match.keptRows, ...keptSteps.map(({ row }) => row)]).size),
      ...(rowsById ? describeSync(match, rowsById, rowIndex) : describeLookalikes(match)),
    ],
  };
}

export function shardRefusal(begunAs: string | undefined): RatebatchError {
  const how = begunAs ? `as --shard ${begunAs}` : 'whole, without --shard';
  return new RatebatchError(
    `This batch was begun ${how}, and divided another way its rows could be sent twice. Go on as it was begun, or start over with --fresh.`,
    { code: 'other-shards', option: 'shard' },
  );
}

/** A row whose finished step has changed is an edited row. Returns the first such edit. */
function partChangedRows(match: Match, changedSteps: readonly ChangedStep[]): Edit | undefined {
  const rows = new Set(changedSteps.map(({ row }) => row));
  const [newRow] = rows;
  if (newRow === undefined) return undefined;
  const edit = { goneEntry: match.entryOf(newRow), newRow, goneCount: rows.size };
  for (const row of rows) match.part(row);
  return edit;
}

/** Only in a file that has not changed can a row that `--where` leaves out be told from one that was edited. */
function leftOutTest(
  { prepared, rowIndex, journal: { ledger } }: OpenBatch,
  start: StartRecord,
): (entry: number) => boolean {
  if (prepared.leftOutCount() === 0 || start.input.stamp !== ledger.lastStart?.input.stamp) return () => false;
  const isKept = new Uint8Array(rowIndex.rowCount + prepared.leftOutCount() + 1);
  for (let row = 0; row < rowIndex.rowCount; row++) isKept[prepared.rowNumberAt(row)] = 1;
  return (entry) => ledger.isInLastInput(entry) && isKept[ledger.rowNumberOf(entry)] === 0;
}

function refuseMovedRows({ prepared, rowIndex }: OpenBatch, { ledger, entries }: Match): void {
  const moved = entries.findIndex(
    (entry, row) =>
      entry !== NONE && ledger.rowIndexOf(entry) >= 0 && ledger.isForeign(entry) !== rowIndex.isForeign(row),
  );
  if (moved < 0) return;
  throw new RatebatchError(
    `The group of ${describeRow(prepared, moved)} has changed, or --sync has, which moves it to another shard. ${WAY_PAST_EDIT}`,
    { code: 'edited' },
  );
}

function describeKept(count: number): string[] {
  return count === 0 ? [] : [`--keep-ok kept ${counted(count, 'row')} that went with an earlier request.`];
}

function describeLookalikes({ ledger, known, rows, entries, keptRows, formerRows }: Match): string[] {
  const isLookalike = (entry: number, row: number): boolean =>
    entry !== NONE &&
    ledger.firstSentMsOf(entry) > 0 &&
    (isDone(ledger, entry) || ledger.mayHaveActed(entry)) &&
    !rows.agree(row, known, entry, WORDS.cells) &&
    !keptRows.has(row) &&
    !formerRows.has(row);
  const count = ledger.hasWrites ? entries.filter(isLookalike).length : 0;
  if (count === 0) return [];
  return [
    `${counted(count, 'row has', 'rows have')} other cells than before, but the same request as a change already made, ` +
      'which is not made again. If this is a new batch, give it another --out, or --fresh.',
  ];
}
