import type { Fault, Headers } from '../exchange.js';
import type { LimitView, Pause } from '../pacing/pacer.js';
import type { WaitSource } from '../waits.js';

/** Raise it, with a migration, when an older release could misread what is written. */
export const JOURNAL_FORMAT = 1;

export const OUTCOMES = ['pending', 'ok', 'failed', 'unknown', 'skipped', 'invalid'] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** A reply as it is kept: credentials scrubbed, and at most one of `json`, `text` and `base64`. */
export interface StoredReply {
  readonly status: number;
  /** Valid JSON on one line, digit for digit. */
  readonly json?: string;
  readonly text?: string;
  readonly base64?: string;
  readonly truncated?: true;
  /** Those named by `--include-header`. */
  readonly headers?: Headers;
  readonly finalUrl?: string;
  /** Where `--save` put the body. */
  readonly savedTo?: string;
  /** JSON by JSONPath, for a body that is not kept whole. */
  readonly picks?: Readonly<Record<string, string>>;
}

/** How some rows ended. An entry is a row's number in the journal, which it keeps however the file is edited. */
export interface Answer {
  readonly entries: readonly number[];
  readonly outcome: Outcome;
  readonly error?: Fault;
  readonly reply?: StoredReply;
  /** The server took the change, so that only the user can have it sent again. */
  readonly applied?: true;
  /** `reply` is the last of this many pages. */
  readonly pages?: number;
}

/** A page that has another after it. */
export interface PageRecord {
  readonly type: 'page';
  readonly entries: readonly number[];
  /** From 1. */
  readonly number: number;
  readonly reply: StoredReply;
  /** The path of the next page, with its credentials cut out. */
  readonly next: string;
}

export interface BatchRecord {
  readonly type: 'batch';
  readonly format: number;
  /** Makes this batch's idempotency keys its own. */
  readonly salt: string;
  /** `I/N`, if the folder is a shard's. */
  readonly shard?: string;
}

/** An invocation begins. */
export interface StartRecord {
  readonly type: 'start';
  readonly atMs: number;
  readonly input: {
    /** Relative to the run folder, so that the two can move together. */
    readonly path: string;
    readonly absolutePath: string;
    /** Size and time of last change. */
    readonly stamp: string;
  };
  /** By the flag's name in camel case, as typed, without credentials. */
  readonly options: Readonly<Record<string, unknown>>;
  /** The flags that were left out because they held credentials. */
  readonly withheld: readonly unknown[];
  readonly concurrency: number;
}

/** New entries, numbered on from the last. */
export interface RowsRecord {
  readonly type: 'rows';
  /** Base64 of little-endian words. */
  readonly fingerprints: string;
}

/** The entry of each row of the file. */
export interface LayoutRecord {
  readonly type: 'layout';
  /** Pairs of a first entry and a count. */
  readonly runs: readonly number[];
  /** The user has said that the rows now missing were not edited into others. */
  readonly accepted?: true;
  /** For a shard: base64 of a bit for each row, lowest first, set where the row is another shard's. */
  readonly foreign?: string;
}

/** A change is about to leave. */
export interface IntentRecord {
  readonly type: 'intent';
  readonly entries: readonly number[];
  readonly atMs: number;
  /** Stands for the idempotency key and its header. 0 for a method that is safe to repeat. */
  readonly keyTag: number;
}

/** It did not leave after all. */
export interface WithdrawRecord {
  readonly type: 'withdraw';
  readonly entries: readonly number[];
}

/** A request that was saved: by a fresh or a revalidated cache entry, by an equal row, or by sharing a pack. */
export type Saving = 'cache' | 'revalidated' | 'dedupe' | 'batch';

/** What a record adds to the count of cache lookups and saved requests. */
export type Savings = Readonly<Partial<Record<Saving | 'cacheMiss', number>>>;

/** One request and what came of it. */
export interface AttemptRecord {
  readonly type: 'attempt';
  readonly entries: readonly number[];
  /** When it left. */
  readonly atMs: number;
  readonly durationMs: number;
  readonly host: string;
  readonly route: string;
  readonly url: string;
  /** Absent when 1. */
  readonly cost?: number;
  /** Absent when 0. */
  readonly tokens?: number;
  /** Absent when no reply came. */
  readonly status?: number;
  /** What went wrong, when it was not the server's final word. Otherwise see `answers`. */
  readonly error?: Fault;
  /** It never reached the server. */
  readonly unsent?: true;
  readonly throttled?: true;
  /** It may have taken effect. */
  readonly doubtful?: true;
  /** It did take effect, though the row is not done. */
  readonly applied?: true;
  /** It repeats a request of this invocation, after this wait. */
  readonly retry?: { readonly waitedMs: number; readonly source: WaitSource };
  /** It is the first try of a redirect or a page, and so not another attempt at the row. */
  readonly follows?: true;
  readonly answers?: readonly Answer[];
  readonly thrift?: Savings;
}

/** Outcomes that took no request. */
export interface AnswersRecord {
  readonly type: 'answers';
  readonly atMs: number;
  readonly answers: readonly Answer[];
  readonly thrift?: Savings;
  /** They are the user's word on `unknown` rows, which ends the doubt. */
  readonly settled?: true;
}

/** The stored replies have been judged by these rules. */
export interface RulesRecord {
  readonly type: 'rules';
  readonly rules: string;
}

export interface PauseRecord extends Pause {
  readonly type: 'pause';
}

/** `--retry-now`: earlier pauses no longer hold. */
export interface UnpauseRecord {
  readonly type: 'unpause';
}

/** What the run was waiting on: a wait, every slot being taken, or only the last replies. */
export type Holder = WaitSource | 'concurrency' | 'replies';

/** The stretch of time since the last sample, or since the start. */
export interface SampleRecord {
  readonly type: 'sample';
  /** Its end. */
  readonly atMs: number;
  /** Each instant is counted once, so these add up to its length. */
  readonly heldMs: Readonly<Partial<Record<Holder, number>>>;
  /** The mean. */
  readonly inFlight: number;
  readonly limits: readonly LimitView[];
}

/** Something that the user should know of, such as the shared budget being out of reach. */
export interface NoticeRecord {
  readonly type: 'notice';
  readonly atMs: number;
  readonly code: string;
  readonly message: string;
}

/** Why rows were left unsent. */
export interface Stop {
  readonly reason:
    | 'signal'
    | 'outage'
    | 'unauthorized'
    | 'out-of-credit'
    | 'long-wait'
    | 'doubt'
    | 'max-failures'
    | 'disk'
    | 'input-changed'
    | 'redis'
    | 'workers';
  /** Absent when it stopped every host. */
  readonly host?: string;
  /** The cause and the way on, in whole sentences. */
  readonly message: string;
}

/** An invocation ends, and is not killed. */
export interface EndRecord {
  readonly type: 'end';
  readonly atMs: number;
  readonly stops: readonly Stop[];
}

/** The result files now show the last layout. */
export interface ResultsRecord {
  readonly type: 'results';
}

export type JournalRecord =
  | BatchRecord
  | StartRecord
  | RowsRecord
  | LayoutRecord
  | IntentRecord
  | WithdrawRecord
  | AttemptRecord
  | AnswersRecord
  | PageRecord
  | RulesRecord
  | PauseRecord
  | UnpauseRecord
  | SampleRecord
  | NoticeRecord
  | EndRecord
  | ResultsRecord;
