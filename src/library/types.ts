import type { NaturalOptions, Options } from '../options/natural.js';
import type { SETTLE_OPTIONS } from '../options/table.js';
import type { RowResult } from '../output/row-result.js';
import type { Report } from '../report/report.js';

/** What names a batch that has begun. */
export interface BatchOptions {
  /** Its input file, its job file or its run folder. */
  readonly input?: string | undefined;
  readonly out?: string | undefined;
  readonly config?: string | undefined;
  readonly shard?: string | undefined;
}

export interface SettleOptions extends BatchOptions, NaturalOptions<typeof SETTLE_OPTIONS> {}

/** Every flag of `ratebatch run`, in camel case. A duration's number is milliseconds, and a size's is bytes. */
export interface RunOptions extends Omit<Options, 'input'> {
  /** A file, a job file or one URL; or the rows themselves, which need `out`. */
  readonly input?: string | URL | Iterable<object> | AsyncIterable<object> | undefined;
  /** What `{{env.NAME}}` reads, in place of the process's environment. */
  readonly env?: Readonly<Record<string, string | undefined>> | undefined;
  /** Stops the run as a first Ctrl-C does: the requests in flight finish, and the rest stay `pending`. */
  readonly signal?: AbortSignal | undefined;
  /** Called as each row gets its outcome. If it throws, the run stops, and then rejects with that error. */
  onResult?(result: RowResult): unknown;
  /** Called four times a second while rows are sent, and once at the end. */
  onProgress?(status: Progress): unknown;
  /** Hears the lines that the command would print before its summary, such as warnings about the input. */
  onNotice?(line: string): unknown;
}

export type Counts = Readonly<Record<'total' | RowResult['outcome'], number>>;

export interface Progress {
  readonly counts: Counts;
  readonly inFlight: number;
  /** The least time that the known limits allow for what is left. */
  readonly timeNeededMs: number;
  /** Why rows are held back, if they are. */
  readonly waiting: { readonly source: string; readonly host: string; readonly untilWallMs?: number } | undefined;
}

export interface Batch {
  /** Of the whole batch, earlier invocations included. */
  readonly counts: Counts;
  /** Whether it ended early, leaving rows for `resume`. */
  readonly stopped: boolean;
  /** Why it did. */
  readonly stops: readonly { readonly reason: string; readonly message: string }[];
  /** The run folder, as an absolute path. */
  readonly folder: string;
  /** As `report.json`. */
  readonly report: Report;
  /** What the command would print at the end, or for a dry run. */
  readonly summary: string;
  /** The lines of `results.ndjson`, read one at a time. */
  results(): AsyncIterable<RowResult>;
}

export interface SettledRow {
  /** Its number in the file, from 1. */
  readonly row: number;
  readonly outcome: 'ok' | 'pending';
}
