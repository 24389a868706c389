import type { Holder, Outcome, Saving, Settler, Stop, StoredLimit, Warning } from '../journal/records.js';
import type { WaitSource } from '../waits.js';

/** What report.json holds. Its fields are public: add to them, and never rename one. */
export interface Report {
  readonly format: 1;
  /** The name of the input file. */
  readonly input: string;
  /** Of the last invocation. Everything else covers them all. */
  readonly state: 'finished' | 'stopped' | 'killed' | 'live';
  readonly stops: readonly Stop[];
  readonly rows: Readonly<Record<'total' | Outcome, number>>;
  readonly requests: Requests;
  readonly time: Time;
  readonly heldBack: HeldBack;
  readonly waits: Waits;
  /** Null until a reply has come. */
  readonly latencyMs: Latency | null;
  readonly causes: readonly Cause[];
  readonly errorBodies: readonly ErrorBodies[];
  /** The `--fail-if` rules that the rows were judged by. Those of steps are not among them. */
  readonly failIf: readonly string[];
  readonly warnings: readonly Warning[];
  /** The `ok` rows that ended on a 202. */
  readonly acceptedRows: number;
  /** The rows in whose replies a credential was masked. */
  readonly maskedRows: number;
  /** The rows of the file that `--where` left out. They are not among `rows`. */
  readonly leftOutRows: number;
  readonly steps: readonly StepCounts[];
  readonly settled: RowList<SettledRow> & { readonly byUser: number; readonly byVerify: number };
  /** Why verifying left rows `unknown`. */
  readonly unsettled: readonly Omit<Warning, 'code'>[];
  /** Each `--sum`, by its name. */
  readonly sums: Readonly<Record<string, number>>;
  readonly notices: readonly Notice[];
  readonly savings: SavingsReport;
  readonly limits: readonly Limit[];
  readonly hosts: readonly HostTraffic[];
  readonly routes: readonly RouteTraffic[];
  readonly problemRows: RowList<ProblemRow>;
  readonly retriedRows: RowList<RetriedRow>;
  readonly timeline: Timeline;
}

export interface Counts {
  /** Requests that reached a server. */
  sent: number;
  throttled: number;
  /** Not throttled, but answered with 400 or more, or not at all. */
  errors: number;
  cost: number;
  tokens: number;
}

export interface Requests extends Readonly<Counts> {
  /** Those sent that repeated an earlier attempt. */
  readonly retried: number;
  /** Attempts that never reached a server. */
  readonly unsent: number;
  readonly throttledShare: number;
  /** The share is above 1%. */
  readonly throttledTooOften: boolean;
  /** `none` counts those that got no reply. */
  readonly byStatus: Readonly<Record<string, number>>;
}

export interface HostTraffic extends Readonly<Counts> {
  readonly host: string;
}

export interface RouteTraffic extends HostTraffic {
  readonly route: string;
}

export interface Time {
  readonly startedAt: string | null;
  readonly lastActiveAt: string | null;
  /** The end of a server's wait that still held at `lastActiveAt`. */
  readonly pausedUntil: string | null;
  readonly invocations: number;
  /** Without the gaps between invocations. */
  readonly runningMs: number;
  /** Every slot of `--concurrency` was taken. */
  readonly slotsFullMs: number;
  /** Nothing was held, and replies were still to come. */
  readonly awaitingRepliesMs: number;
}

export interface HeldBack {
  readonly by:
    | 'quota'
    | 'outage'
    | 'retries'
    | 'qps'
    | 'stated-limit'
    | 'schedule'
    | 'concurrency'
    | 'redis'
    | 'workers'
    | 'polls'
    | 'nothing';
  /** Of the running time. */
  readonly share: number;
  /** The flag to change, if one would help. */
  readonly flag: string | null;
  /** One sentence. */
  readonly explanation: string;
}

export type HeldMs = Readonly<Partial<Record<Holder, number>>>;

/** Time on the clock. Each instant counts once, however many rows were waiting. */
export interface Waits {
  readonly totalMs: number;
  /** The server said how long. */
  readonly guidedMs: number;
  readonly guessedMs: number;
  /** The user's own flags caused them. */
  readonly statedMs: number;
  readonly bySourceMs: Readonly<Partial<Record<WaitSource, number>>>;
}

export type Latency = Readonly<Record<'min' | 'mean' | 'p50' | 'p90' | 'p95' | 'p99' | 'max', number>>;

export interface RowProblem {
  readonly outcome: Outcome;
  readonly status: number | null;
  readonly code: string;
  readonly message: string;
}

/** Rows that ended alike. The message is that of the first. */
export interface Cause extends RowProblem {
  readonly rows: number;
  readonly exampleRows: readonly number[];
  /** The server took these changes, so `resume` does not send them again as they are. */
  readonly applied: boolean;
  /** It gathers the messages for which there was no room. */
  readonly mixed: boolean;
}

export interface ProblemRow extends RowProblem {
  readonly row: number;
  readonly attempts: number;
  readonly url: string | null;
}

/** `ok` rows whose replies look like errors. */
export interface ErrorBodies {
  /** The `--fail-if` rule that would catch them. */
  readonly rule: string;
  readonly rows: number;
  readonly exampleRow: number;
  readonly exampleBody: string;
}

export interface StepCounts extends Readonly<Record<'ok' | 'passedOver' | 'pending' | 'failed' | 'unknown', number>> {
  readonly name: string;
}

export interface SettledRow {
  readonly row: number;
  readonly outcome: Outcome;
  readonly by: Settler;
  readonly at: string;
}

export interface Notice {
  readonly code: string;
  readonly count: number;
  /** The last one. */
  readonly message: string;
}

export interface SavingsReport extends Readonly<Record<Saving, number>> {
  /** Without `revalidated`, which saves a body and not a request. */
  readonly total: number;
  readonly cacheLookups: number;
  /** Fresh and revalidated entries, as a share of the lookups. Null without any. */
  readonly cacheHitRate: number | null;
}

/** A limit as it was last understood. */
export interface Limit extends Omit<StoredLimit, 'remaining' | 'resetMs'> {
  readonly lowestRemaining: number | null;
}

export interface RowList<Row> {
  readonly total: number;
  /** How many of the total are not listed. */
  readonly omitted: number;
  readonly listed: readonly Row[];
}

export interface RetriedRow {
  readonly row: number;
  readonly outcome: Outcome;
  readonly attempts: number;
  /** It lacks an attempt that a kill cut short, and the middle of a very long series. */
  readonly history: readonly ShownAttempt[];
}

export interface ShownAttempt {
  readonly at: string;
  readonly durationMs: number;
  readonly status: number | null;
  readonly throttled: boolean;
  /** The code of what went wrong. */
  readonly error: string | null;
  /** The wait before it. */
  readonly waitedMs: number | null;
  readonly waitSource: WaitSource | null;
}

/** The running time, cut into equal steps. */
export interface Timeline {
  readonly stepMs: number;
  /** Where each invocation after the first begins. */
  readonly resumedAtMs: readonly number[];
  readonly steps: readonly Interval[];
}

export interface Interval {
  /** Requests that left in this step, by what came of them. */
  readonly ok: number;
  readonly throttled: number;
  readonly errors: number;
  /** The mean. */
  readonly inFlight: number;
  readonly pausedMs: number;
  /** The least share left of any quota. Null if none was seen in this step. */
  readonly quotaLeftShare: number | null;
}
