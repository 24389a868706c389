import type { Blame } from '../retry/decide.js';

/** Refusals that meet this many rows are the quota's doing. */
const MANY_ROWS = 5;
/** So many refusals of other rows in a row, and the lane is closed to all. One alone may be another bad row's first. */
const REFUSALS_TO_CLOSE = 2;
/** A row whose only refusal was one of this many in a row met a closed quota, so being overtaken since proves nothing. */
const REFUSALS_OF_CLOSURE = 3;
/** Luck seldom has a row refused again this often while others get through. */
const OVERTAKINGS_OF_BAD_ROW = 3;
/** Once this share of rows got through only after being overtaken, none is given up on while others are left to tell by. */
const COMMON_SHARE = 0.05;
/** When the next rows are refused too, every third probe comes from the far end of the file. */
const PROBES_PER_FAR_ONE = 3;

type Streak = { length: number };

/** What is remembered of a row's last refusal. A serial numbers the run's requests in the order that they left. */
export interface Refusal {
  /** When its first refusal came. */
  readonly sinceMs: number;
  readonly serial: number;
  /** If it was the row's first, the unbroken refusals in its lane that it was one of. They may go on after it. */
  readonly streak: Streak | undefined;
  /** How many requests had left by then. */
  readonly sends: number;
  /** How often it has been refused again after a later request got through. */
  readonly overtakings: number;
  /** It has sat out the wait that the server named, gone before any other request, and been refused all the same. */
  readonly failedAfterWait: boolean;
  readonly namedWait: boolean;
  readonly atFault: boolean;
}

export interface Refused {
  /** Compared only by identity. A success in another lane proves nothing, since that may have a limit of its own. */
  readonly lane: object;
  readonly serial: number;
  /** What `leaving` gave for it. */
  readonly sendsBefore: number | undefined;
  /** The reply has a `Retry-After` or a spent counter. */
  readonly namesWait: boolean;
  /** The quota's rows that have no outcome yet, this one included. */
  readonly rowsLeft: number;
}

export interface Finding {
  readonly blame: Blame;
  /** The row waits alone, but keeps this attempt: it is not yet far less lucky than rows that got through in the end. */
  readonly isPardoned: boolean;
  readonly refusal: Refusal;
  /** For how long nothing has got through. */
  readonly dryMs: number;
  /** Only an untried row can show whether the quota or this row is at fault. How far down the lane to take it. */
  readonly probeDepth: number | undefined;
}

interface LaneHistory {
  /** The latest request that was served. */
  servedSerial: number;
  /** Since the last success: the refusals of rows that were not at fault, and of those that were. */
  refusals: number;
  rowRefusals: number;
  streak?: Streak | undefined;
  drySinceMs: number | undefined;
}

/** For one quota that has refused a request: tells a row that it will never take from a limit that meets any row. */
export class ThrottleBlame {
  readonly #lanes = new Map<object, LaneHistory>();
  /** Requests that have left, but for those of rows at fault. */
  #sends = 0;
  /** Rows that were refused and then got through: the mark of a limit at work. */
  #recoveries = 0;
  /** The most overtakings of any of those. */
  #mostOvertakings = 0;
  /** Rows that were overtaken and then got through, and rows that were overtaken too often for that. */
  #unluckyRows = 0;
  #badRows = 0;
  #rowsAtFault = 0;
  #served = 0;
  #hasBlamedRows = false;
  #drySinceMs: number | undefined;

  /** Returns how many requests have left before it. */
  leaving(before: Refusal | undefined): number {
    return before?.atFault ? this.#sends : this.#sends++;
  }

  served(lane: object, serial: number, before: Refusal | undefined): void {
    this.#drySinceMs = undefined;
    this.#served += 1;
    if (before) this.#recoveries += 1;
    if (before?.overtakings) this.#unluckyRows += 1;
    this.#mostOvertakings = Math.max(this.#mostOvertakings, before?.overtakings ?? 0);
    const history = this.#lanes.get(lane);
    if (!history) return;
    const servedSerial = Math.max(history.servedSerial, serial);
    Object.assign(history, { servedSerial, streak: undefined, refusals: 0, rowRefusals: 0, drySinceMs: undefined });
  }

  /** The row will not be tried again. */
  forget(last: Refusal): void {
    if (last.atFault) this.#rowsAtFault -= 1;
  }

  refused(refused: Refused, before: Refusal | undefined, nowMs: number): Finding {
    const { lane, serial, sendsBefore, namesWait, rowsLeft } = refused;
    const history = this.#lanes.get(lane) ?? { servedSerial: 0, refusals: 0, rowRefusals: 0, drySinceMs: undefined };
    this.#lanes.set(lane, history);
    const hasOthers = rowsLeft - this.#rowsAtFault >= MANY_ROWS;
    const metClosure = (before?.streak?.length ?? 0) >= REFUSALS_OF_CLOSURE;
    const isOvertaken = before !== undefined && history.servedSerial > before.serial && !metClosure;
    const isSingledOut = isOvertaken && history.refusals < REFUSALS_TO_CLOSE;
    const overtakings = (before?.overtakings ?? 0) + Number(isSingledOut);
    if (isSingledOut && overtakings === OVERTAKINGS_OF_BAD_ROW) this.#badRows += 1;
    const wentFirst = before?.namedWait === true && sendsBefore === before.sends;
    const failedAfterWait = namesWait && (wentFirst || before?.failedAfterWait === true);
    // Many bad rows that retry together look like a closed quota, and its slow probes would keep the good ones waiting.
    const staysAtFault = before?.atFault === true && overtakings > 1 && this.#badRows >= MANY_ROWS;
    const atFault = namesWait
      ? failedAfterWait && this.#isWaitOwn(history, overtakings, isOvertaken)
      : staysAtFault ||
        (before !== undefined && !metClosure && this.#isAtFault(history, overtakings, isOvertaken, hasOthers));
    const isUnluckiest = this.#isUnluckiest(overtakings);
    this.#rowsAtFault += Number(atFault) - Number(before?.atFault ?? false);
    this.#hasBlamedRows ||= atFault && isOvertaken;
    if (atFault && !before?.atFault) this.#sends -= 1;
    history.streak ??= { length: 0 };
    history.streak.length += 1;
    const counts = { streak: before ? undefined : history.streak, serial, sends: this.#sends, overtakings };
    const refusal = { ...counts, sinceMs: before?.sinceMs ?? nowMs, failedAfterWait, namedWait: namesWait, atFault };
    if (atFault) {
      const isLuckCommon = this.#unluckyRows >= Math.max(MANY_ROWS, this.#served * COMMON_SHARE);
      const isPardoned =
        !namesWait && ((isLuckCommon && hasOthers) || (isOvertaken ? this.#isWithinLuck(overtakings) : hasOthers));
      // The pacer hears none of these, so after two an untried row goes, or a closed quota could go unnoticed. After
      // only one, a limit that takes every other request would let all the untried rows through, and no others.
      return { blame: 'row', isPardoned, refusal, dryMs: 0, probeDepth: ++history.rowRefusals > 1 ? 0 : undefined };
    }

    history.refusals += 1;
    history.drySinceMs ??= nowMs;
    this.#drySinceMs ??= nowMs;
    // After a named wait the row itself goes first, for then an honest limit must take it.
    const goesFirst = namesWait && !failedAfterWait;
    return {
      // With too few other rows left to tell by, the row answers for its refusals, unless a limit has shown itself.
      blame: hasOthers || (this.#recoveries >= MANY_ROWS && !isUnluckiest) ? 'host' : 'unclear',
      isPardoned: false,
      refusal,
      dryMs: nowMs - Math.min(this.#drySinceMs, history.drySinceMs),
      probeDepth: goesFirst ? undefined : Number(history.refusals % PROBES_PER_FAR_ONE === 0),
    };
  }

  #isWithinLuck(overtakings: number): boolean {
    return overtakings <= 2 * this.#mostOvertakings;
  }

  /** It has been overtaken more often than any row that got through, and bad rows would still be the minority. */
  #isUnluckiest(overtakings: number): boolean {
    const isRecord = overtakings > Math.min(this.#mostOvertakings, OVERTAKINGS_OF_BAD_ROW);
    return isRecord && this.#served > 2 * this.#rowsAtFault;
  }

  /** For a row that has been refused before, and is told no wait. */
  #isAtFault(history: LaneHistory, overtakings: number, isOvertaken: boolean, hasOthers: boolean): boolean {
    if (history.refusals >= REFUSALS_TO_CLOSE) return false;
    // Where a second refusal has mostly meant a bad row, it is enough.
    const isLikelyBad = this.#unluckyRows <= 2 * this.#badRows && history.rowRefusals <= REFUSALS_TO_CLOSE;
    if (isLikelyBad && (isOvertaken || (hasOthers && history.servedSerial > 0))) return true;
    // With no fresh proof, a limit that has shown itself may be closed again.
    const isKnownBad = overtakings >= OVERTAKINGS_OF_BAD_ROW && !this.#isWithinLuck(overtakings);
    return this.#isUnluckiest(overtakings) && (isOvertaken || this.#recoveries === 0 || isKnownBad);
  }

  /** A wait that is wrongly put down to the row is broken by all the others, so a named one takes more proof. */
  #isWaitOwn(history: LaneHistory, overtakings: number, isOvertaken: boolean): boolean {
    const areRowsBad = this.#recoveries === 0 || this.#badRows > this.#unluckyRows;
    const isSingledOut = isOvertaken || (this.#hasBlamedRows && history.refusals < REFUSALS_TO_CLOSE);
    return isSingledOut && (areRowsBad || (overtakings > 1 && this.#isUnluckiest(overtakings)));
  }
}
