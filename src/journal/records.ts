import type { Fault, Headers } from '../exchange.js';
import type { WaitSource } from '../waits.js';

/** Raise it, with a migration, when an older release could misread what is written. */
export const JOURNAL_FORMAT = 2;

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
  /** A credential was masked in it, so a `***` may stand for one. */
  readonly masked?: true;
  /** Those named by `--include-header` or by a pick. */
  readonly headers?: Headers;
  readonly location?: string;
  /** Its `Link` header names a next page. */
  readonly linksNext?: true;
  readonly finalUrl?: string;
  /** Where `--save` put the body. */
  readonly savedTo?: string;
  /** JSON by JSONPath, for a body that is not kept whole. */
  readonly picks?: Readonly<Record<string, string>>;
}

/** A job that the server has accepted, and that has not been seen to end. */
export interface OpenPoll {
  /** Where to ask, with its credentials masked. */
  readonly url: string;
}

export type Settler = 'user' | 'verify';

/**
 * Where some entries stand. An entry is the journal's number for a row, or for one step of a row. It stays the same
 * however the file is edited.
 */
export interface Answer {
  readonly entries: readonly number[];
  readonly outcome: Outcome;
  readonly error?: Fault;
  readonly reply?: StoredReply;
  /** The server took the change, so that only the user can have it sent again. */
  readonly applied?: true;
  /** `reply` is the last of this many pages. */
  readonly pages?: number;
  /** Codes for what looks wrong in an answer that stands all the same. */
  readonly warnings?: readonly string[];
  /** With `pending`: the request is done, `reply` is what it got, and polling goes on from here. */
  readonly poll?: OpenPoll;
  /** The job was seen to end, so there is nothing more to poll, whatever the outcome. */
  readonly endsPoll?: true;
  /** Ends the doubt: with `ok` the write happened, and with `pending` it did not. */
  readonly settled?: Settler;
  /** With `unknown`: why verifying did not end the doubt. */
  readonly unsettled?: string;
  /** The row's task goes on, so this is not yet its result. */
  readonly interim?: true;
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
  /** What names the next page, where that is not in its path. */
  readonly cursor?: string;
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
  /** The template of `--id`, which may stand in the job file. Empty if there is none, and absent in format 1. */
  readonly id?: string;
}

/** Fingerprints for new entries, numbered on from the last. */
export interface RowsRecord {
  readonly type: 'rows';
  /** Base64 of little-endian words. So is `idWords`, which is absent when no row has an id. */
  readonly fingerprints: string;
  readonly idWords?: string;
  /** They are for these entries instead, which are known by them from now on. */
  readonly entries?: readonly number[];
}

/** A new entry, for one step of a row. It takes the place of any earlier one of that name. */
export interface StepRecord {
  readonly type: 'step';
  /** The row's entry. */
  readonly row: number;
  readonly name: string;
  /** Absent when the step is passed over. */
  readonly digests?: StepDigests;
}

/** Whole numbers of up to 53 bits. */
export interface StepDigests {
  /** Of the request with its cells filled in and its picks left as placeholders. Edits are found by it. */
  readonly identity: number;
  /** Of the request with its picks too, and without credentials. Another one needs another key. */
  readonly filled: number;
}

/** By `--keep-ok` or a changed variable, these entries stand for requests other than the ones that they sent. */
export interface KeptRecord {
  readonly type: 'kept';
  readonly entries: readonly number[];
  /** For entries of steps: the new identity of each. */
  readonly identities?: readonly number[];
}

/** A query that verifies found a record for a row that had not been sent, so what it finds may predate the batch. */
export interface PriorRecord {
  readonly type: 'prior';
  /** A digest. */
  readonly query: string;
}

/** The job's steps from now on, in order. */
export interface StepNamesRecord {
  readonly type: 'steps';
  readonly names: readonly string[];
}

/** The values of `{{env.NAME}}` from now on, each as a short salted digest. */
export interface VariablesRecord {
  readonly type: 'variables';
  readonly digests: Readonly<Record<string, string>>;
}

/** The entry of each row of the file. */
export interface LayoutRecord {
  readonly type: 'layout';
  /** Pairs of a first entry and a count. A first of -N stands for a stretch of the last layout, from its Nth row. */
  readonly runs: readonly number[];
  /** The user has said that the rows now missing were not edited into others. */
  readonly accepted?: true;
  /** For a shard: base64 of a bit for each row, lowest first, set where the row is another shard's. */
  readonly foreign?: string;
  /** The same for each row of the file, set where `--where` leaves it out of `runs`. */
  readonly omitted?: string;
}

/** A change is about to leave. */
export interface IntentRecord {
  readonly type: 'intent';
  readonly entries: readonly number[];
  readonly atMs: number;
  readonly effect: 'set' | 'create';
  /** For a `create`, it stands for the idempotency key and its header. Otherwise 0. */
  readonly keyTag: number;
  /** The key, with any credential masked. */
  readonly key?: string;
}

/** The process that wrote the open intents is dead. */
export interface AbandonRecord {
  readonly type: 'abandon';
}

/** The server holds a refusal under the derived key of these entries, so they get another. */
export interface RenewRecord {
  readonly type: 'renew';
  readonly entries: readonly number[];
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
  /** None for a request that changes no entry's state, such as a query that verifies. */
  readonly entries: readonly number[];
  /** When it left. */
  readonly atMs: number;
  readonly durationMs: number;
  readonly host: string;
  /** Whose quota it drew on, where `--quota-key` makes that other than the host's. */
  readonly scope?: string;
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
  /** The first reply in JSON from its host. */
  readonly firstJson?: true;
  /** It never reached the server. */
  readonly unsent?: true;
  readonly throttled?: true;
  /** It may have taken effect. */
  readonly doubtful?: true;
  /** It did take effect, though the row is not done. */
  readonly applied?: true;
  /** It repeats a request of this invocation, after this wait. */
  readonly retry?: { readonly waitedMs: number; readonly source: WaitSource };
  /** It is the first try of a redirect, a page or a poll, and so not another attempt at the row. */
  readonly follows?: true;
  /** What the reply adds to each term of `--sum`, by the term's key, in decimal. */
  readonly amounts?: Readonly<Record<string, string>>;
  readonly answers?: readonly Answer[];
  readonly thrift?: Savings;
}

/** Outcomes that took no request. */
export interface AnswersRecord {
  readonly type: 'answers';
  readonly atMs: number;
  readonly answers: readonly Answer[];
  readonly thrift?: Savings;
}

/** The `--sum` options from now on. A term's key is that of its amounts, which are not yet priced. */
export interface SumsRecord {
  readonly type: 'sums';
  readonly terms: readonly { readonly name: string; readonly key: string; readonly price: string }[];
  /** What the replies so far add up to, for each key that is new. */
  readonly earlier: Readonly<Record<string, string>>;
}

/** The stored replies have been judged by these rules. */
export interface RulesRecord {
  readonly type: 'rules';
  readonly rules: string;
}

/** A wait that outlasts the invocation. */
export interface PauseRecord {
  readonly type: 'pause';
  readonly scope: string;
  /** The routes that it covers, in the pacer's own terms. Absent for the whole scope. */
  readonly routes?: readonly string[];
  readonly untilWallMs: number;
  readonly source: WaitSource;
}

/** `--retry-now`: earlier pauses no longer hold. */
export interface UnpauseRecord {
  readonly type: 'unpause';
}

/** What the run was waiting on: a wait, every slot being taken, or only the last replies. */
export type Holder = WaitSource | 'concurrency' | 'replies';

/** A limit as the pacer understood it. */
export interface StoredLimit {
  readonly host: string;
  /** The resource, policy or model, or empty. */
  readonly name: string;
  readonly unit: string;
  readonly basis: 'advertised' | 'learned' | 'stated';
  readonly limit: number | null;
  readonly windowMs: number | null;
  readonly remaining: number | null;
  readonly resetMs: number | null;
}

/** The stretch of time since the last sample, or since the start. */
export interface SampleRecord {
  readonly type: 'sample';
  /** Its end. */
  readonly atMs: number;
  /** Each instant is counted once, so these add up to its length. */
  readonly heldMs: Readonly<Partial<Record<Holder, number>>>;
  /** The mean. */
  readonly inFlight: number;
  /** The share of it for which this process's thread was at work. */
  readonly busy?: number;
  readonly limits: readonly StoredLimit[];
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
    | 'forbidden'
    | 'out-of-credit'
    | 'long-wait'
    | 'doubt'
    | 'max-failures'
    | 'max-time'
    | 'stop-at'
    | 'poll-timeout'
    | 'output'
    | 'disk'
    | 'journal'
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

export interface Warning {
  readonly code: string;
  readonly message: string;
  readonly rows: number;
  readonly exampleRows: readonly number[];
}

/** The result files now show the last layout. */
export interface ResultsRecord {
  readonly type: 'results';
  /** What only the writing of the results could see, such as a pick that is blank. */
  readonly warnings?: readonly Warning[];
}

export type JournalRecord =
  | BatchRecord
  | StartRecord
  | RowsRecord
  | StepRecord
  | KeptRecord
  | PriorRecord
  | StepNamesRecord
  | VariablesRecord
  | LayoutRecord
  | IntentRecord
  | AbandonRecord
  | RenewRecord
  | WithdrawRecord
  | AttemptRecord
  | AnswersRecord
  | PageRecord
  | SumsRecord
  | RulesRecord
  | PauseRecord
  | UnpauseRecord
  | SampleRecord
  | NoticeRecord
  | EndRecord
  | ResultsRecord;
