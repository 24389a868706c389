import type { Journal } from '../journal/journal.js';
import type { StartRecord } from '../journal/records.js';
import type { TaskSource } from '../scripts/task.js';
import { bundleEqualReads, bundlePacks } from './bundles.js';
import { invalidRows } from './problems.js';
import { type OpenBatch, type ReconcileOptions, reconcile } from './reconcile.js';
import { type RejudgeOptions, rejudge } from './rejudge.js';
import type { RowIndexOptions } from './row-index.js';
import { RowSource } from './row-source.js';
import { type Selection, select } from './select.js';
import { type ScriptPorts, TaskMaker, type TaskOptions } from './task-maker.js';

export { type OpenBatch, shardRefusal } from './reconcile.js';

const ANSWERS_PER_RECORD = 200;

export type PlanOptions = TaskOptions &
  RowIndexOptions &
  ReconcileOptions &
  RejudgeOptions & {
    readonly pack: { readonly size: number } | undefined;
    readonly skipInvalid: boolean;
    readonly dryRun: boolean;
    readonly resendUnknown: boolean;
    readonly dedupe: boolean;
    readonly maxRows: number;
  };

export interface Plan {
  readonly source: TaskSource;
  readonly selection: Selection;
  readonly maker: TaskMaker;
  /** What was assumed about rows that are not sent, for the summary. */
  readonly notes: readonly string[];
}

/**
 * Begins an invocation: matches the file to the journal, and works out what there is to send. The parts that it calls
 * decide, and it alone writes. Whatever refuses the run does so before the first record.
 */
export function planBatch(batch: OpenBatch, start: StartRecord, options: PlanOptions, ports: ScriptPorts): Plan {
  const { prepared, rowIndex, journal } = batch;
  const { ledger } = journal;
  const { atMs } = start;
  const reconciliation = reconcile(batch, start, options);
  for (const [row, fault] of prepared.suspects()) if (!reconciliation.isBegun(row)) rowIndex.faults.set(row, fault);
  if (rowIndex.faults.size > 0 && !options.skipInvalid) throw invalidRows(rowIndex.faults, prepared, options.dryRun);

  for (const record of reconciliation.records) journal.append(record);
  // The rows are matched, and these are the bulk of what a row costs in memory.
  rowIndex.fingerprints.clear();

  const rejudging = rejudge(journal, options, atMs);
  for (const record of rejudging.records) journal.append(record);
  releaseFailed(journal, (entry) => ledger.isKept(entry) || (options.sync && !rejudging.spared.has(entry)), atMs);

  const maker = new TaskMaker(prepared, rowIndex, journal, options, ports);
  const selection = select(rowIndex, journal, maker, { ...options, spared: rejudging.spared });
  for (let at = 0; at < selection.answers.length; at += ANSWERS_PER_RECORD) {
    journal.append({ type: 'answers', atMs, answers: selection.answers.slice(at, at + ANSWERS_PER_RECORD) });
  }
  if (options.pack)
    bundlePacks(selection, rowIndex, prepared, ledger, { ...options.pack, statedFor: options.statedFor });
  if (options.dedupe) {
    for (const [twin, entries] of bundleEqualReads(selection, rowIndex, prepared, ledger))
      copyAnswer(journal, twin, entries, atMs);
  }
  const source = maker.source(new RowSource(rowIndex, ledger, selection, maker));
  return { source, selection, maker, notes: [...reconciliation.notes, ...rejudging.notes()] };
}

/**
 * A write that failed in a 2xx goes again only once corrected. One that `--keep-ok` has given a new request is, and
 * `--sync` passes over no row that is not `ok`. Either needs a new key, or the server would replay its answer.
 */
function releaseFailed(journal: Journal, isDue: (entry: number) => boolean, atMs: number): void {
  const { ledger } = journal;
  const entries: number[] = [];
  for (const row of ledger.layout) {
    const entry = ledger.activeEntryOf(row);
    if (ledger.outcomeOf(entry) === 'failed' && ledger.isApplied(entry) && isDue(entry)) entries.push(entry);
  }
  if (entries.length === 0) return;
  journal.append({ type: 'renew', entries });
  journal.append({ type: 'answers', atMs, answers: [{ entries, outcome: 'pending' }] });
}

function copyAnswer(journal: Journal, twin: number, entries: readonly number[], atMs: number): void {
  const { reply, pages, warnings } = journal.stateOf(twin);
  for (const page of pages ? journal.pagesOf(twin) : []) journal.append({ ...page, entries });
  const answers = [{ entries, outcome: 'ok' as const, reply, pages, warnings }];
  journal.append({ type: 'answers', atMs, answers, thrift: { dedupe: entries.length } });
}
