import type { Fault } from '../exchange.js';

/** So many rows turned away alike, with no success between, may be the account's fault and not theirs. */
const ROWS_TO_SUSPECT = 8;
/** It is the account's once so many rows from all over the file have been turned away too. */
const PROBES = 4;
/** Each time that the account proves sound, it takes this many times as many rows to suspect it again. */
const TRUST_FACTOR = 4;
/** A request id, a time or the like, which differs between two messages that say the same. */
const SERIAL_WORD = /(?=[\w:.-]*\d)[\w:.-]{8,}/g;

/** Rows that have ended `failed`, and the step at which they did. */
export interface FailedRows {
  readonly entries: readonly number[];
  readonly stepEntries: readonly number[];
}

/** An ending that would be the account's fault if every row met it. */
export interface Rejection {
  /** A 401; a 402; or a 403, a bare error or a login page. */
  readonly reason: 'unauthorized' | 'out-of-credit' | 'forbidden';
  readonly fault: Fault;
  /** Empty for a write in doubt, which stays so whoever is at fault. */
  readonly rows: readonly FailedRows[];
  /** The row failed this way in an earlier invocation too. */
  readonly isRepeat: boolean;
  readonly canRenewToken: boolean;
  /** A serial numbers the run's requests in the order that they left. These are the row's first, and the latest now. */
  readonly firstSerial: number;
  readonly endedSerial: number;
}

/** Send rows singly from all over the file; repeat a read that has worked; get a new token; or give up. */
export type AccountAction = 'probe' | 'control' | 'renew' | 'stop';

/** Watches one credential, from its first rejection on, for a run of them. */
export class AccountWatch {
  /** What is under way. Nothing, while the run is short. */
  action: AccountAction | undefined;
  failedProbes = 0;
  last: Rejection | undefined;
  #suspects: Pick<Rejection, 'rows' | 'endedSerial'>[] = [];
  #signature = '';
  #runLength = 0;
  #rowsToSuspect = ROWS_TO_SUSPECT;
  #probesFromSerial = 0;
  #hasRenewed = false;

  /** The rejections have formed a run, and nothing has cleared the account. */
  get isSuspect(): boolean {
    return this.#runLength > 1 && this.#rowsToSuspect === ROWS_TO_SUSPECT;
  }

  /** It remembers nothing. */
  get isClear(): boolean {
    return this.#suspects.length === 0 && this.action === undefined;
  }

  /** The account has got some other answer, to the request with this serial. */
  served(serial: number): void {
    // A reply to a request that left before the trouble began clears no row that was rejected meanwhile.
    this.#suspects = this.#suspects.filter(({ endedSerial }) => endedSerial >= serial);
    this.#endRun(ROWS_TO_SUSPECT);
  }

  /** `rowsLeft` are the account's. Returns what to do, unless that is to go on as before. */
  rejected(rejection: Rejection, rowsLeft: number): AccountAction | undefined {
    const { reason, fault, rows, endedSerial } = rejection;
    const signature = reason === 'forbidden' ? signatureOf(fault) : reason;
    if (signature !== this.#signature) {
      this.#signature = signature;
      this.#suspects = [];
      this.#endRun(ROWS_TO_SUSPECT);
    }
    this.last = rejection;
    this.#suspects.push({ rows, endedSerial });
    const counts = !(rejection.isRepeat && reason === 'forbidden');
    if (counts) this.#runLength += 1;
    if (this.action === undefined) {
      // A 402 is seldom about the row, and each more may cost money.
      if (this.#runLength < (reason === 'out-of-credit' ? 1 : this.#rowsToSuspect)) return undefined;
      this.#beginProbes(endedSerial);
    }
    if (this.action !== 'probe') return undefined;
    if (counts && rejection.firstSerial > this.#probesFromSerial) this.failedProbes += 1;
    if (this.failedProbes < PROBES && rowsLeft > 0) return 'probe';
    this.action = reason === 'forbidden' && !this.#hasRenewed ? 'control' : 'stop';
    return this.action;
  }

  /** The control has ended, or there is no read to repeat. */
  controlled(isOk: boolean): AccountAction | undefined {
    if (this.action !== 'control') return undefined;
    if (isOk) {
      this.#suspects = [];
      this.#endRun(this.#rowsToSuspect * TRUST_FACTOR);
      return undefined;
    }
    this.action = this.last?.canRenewToken ? 'renew' : 'stop';
    return this.action;
  }

  /** A new token has come, and the rows that go from now on are its probes. */
  renewed(serial: number): void {
    this.#hasRenewed = true;
    this.#beginProbes(serial);
  }

  /** Hands over the rows that failed through no fault of their own. */
  takeRows(): FailedRows[] {
    return this.#suspects.splice(0).flatMap(({ rows }) => rows);
  }

  #beginProbes(serial: number): void {
    this.action = 'probe';
    this.failedProbes = 0;
    this.#probesFromSerial = serial;
  }

  #endRun(rowsToSuspect: number): void {
    if (this.action === 'stop') return;
    this.action = undefined;
    this.#runLength = 0;
    this.#hasRenewed = false;
    this.#rowsToSuspect = rowsToSuspect;
  }
}

/** Equal for faults that say the same. A login page's message names an address, which may differ by row. */
function signatureOf({ code, message }: Fault): string {
  return code === 'login-page' ? code : `${code} ${message.replace(SERIAL_WORD, '')}`;
}
