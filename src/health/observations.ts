import type { Fault } from '../exchange.js';
import type { Stop } from '../journal/records.js';
import type { Account, WorkLane } from '../lanes/lanes.js';
import type { Blame } from '../retry/decide.js';
import type { AttemptKind } from '../retry/effect.js';
import type { FailedRows, Rejection } from './account-watch.js';
import type { Refusal } from './throttle-blame.js';

// What the engine tells `HostHealth`, and what it is told.

/** What `HostHealth` remembers of a row. The engine only carries it. */
export interface RowHistory {
  /** How it failed in an earlier invocation. */
  readonly earlierFault: Fault | undefined;
  /** The serial of its first request, or 0. */
  firstSerial: number;
  /** Its present request has already been counted as a sign of an outage. */
  hasFailed: boolean;
  refusal: Refusal | undefined;
}

/** Given to a request as it leaves. */
export interface HealthTicket {
  /** Numbers the run's requests, from 1. */
  readonly serial: number;
  readonly isProbe: boolean;
  readonly sendsBefore: number | undefined;
}

/** One attempt. */
export interface Observation {
  readonly lane: WorkLane;
  readonly ticket: HealthTicket;
  readonly sentMs: number;
  readonly isCreate: boolean;
  /** It is no row's own request, so its failure spends no row and says little of the host. */
  readonly isQuery: boolean;
  readonly kind: AttemptKind;
  readonly status: number | undefined;
  readonly fault: Fault | undefined;
  /** Trying again cannot help. */
  readonly permanent: boolean;
  /** The reply has a `Retry-After` or a spent counter. */
  readonly namesWait: boolean;
  /** No other row of the host can be sent now. */
  readonly lacksProbeRows: boolean;
}

/** How a task ended. */
export interface TaskEnding {
  readonly lane: WorkLane;
  readonly lastSerial: number;
  readonly sentMs: number;
  readonly endedMs: number;
  readonly isCreate: boolean;
  /** Its last request never got the server's final word. */
  readonly gaveUp: boolean;
  /** Those of its rows that failed, and that can be sent again with no harm. */
  readonly failed: readonly FailedRows[];
  /** Why its rows are `unknown`, if they are. */
  readonly doubt: Fault | undefined;
  readonly rejection: Pick<Rejection, 'reason' | 'fault' | 'canRenewToken'> | undefined;
}

/** What the engine is to do about the lane that it has told of. */
export interface HealthVerdict {
  /** Absent when it is unclear, or nothing went wrong. */
  readonly blame?: Blame | undefined;
  /** The attempt is not counted against the row, whoever is blamed. */
  readonly isPardoned?: boolean;
  /** Send an untried row next, from so far down the lane: 0 is its front, and 1 its back. */
  readonly probeDepth?: number | undefined;
  /** Send nothing more in the lanes of this account or site, or with none, in this lane. */
  readonly stop?: { readonly account?: Account; readonly why: Stop };
  /** These rows are `pending` after all. */
  readonly reset?: { readonly rows: readonly FailedRows[]; readonly fault: Fault };
  /** Repeat a read that has worked, and call `controlled`. Or get a new token, call `renewed`, and resend `reset`. */
  readonly next?: 'control' | 'renew';
}
