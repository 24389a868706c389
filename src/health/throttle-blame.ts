import type { Blame } from '../retry/decide.js';

/** Refusals that meet this many rows are the quota's doing. */
const MANY_ROWS = 5;
/** At a real limit a row may be unlucky twice. One that others have overtaken this often is not just unlucky. */
const OVERTAKINGS_TO_BLAME = 3;
/** When the next rows are refused too, every third probe comes from the far end of the file. */
const PROBES_PER_FAR_ONE = 3;

/** What is remembered of a row's last refusal. A serial numbers the run's requests in the order that they left. */
export interface Refusal {
  /** When its first refusal came. */
  readonly sinceMs: number;
  readonly serial: number;
  /** The quota's counts at that time. */
  readonly sends: number;
  readonly recoveries: number;
  /** How many of its refusals were followed by a later request getting through. */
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
  readonly refusal: Refusal;
  /** For how long nothing has got through. */
  readonly dryMs: number;
  /** Only an untried row can show whether the quota or this row is at fault. How far down the lane to take it. */
  readonly probeDepth: number | undefined;
}

interface LaneHistory {
  /** The latest request that was served. */
  servedSerial: number;
  /** Since the last success, and not counting rows at fault. */
  refusals: number;
  drySinceMs: number | undefined;
}

/** For one quota that has refused a request: tells a row that it will never take from a limit that meets any row. */
export class ThrottleBlame {
  readonly #lanes = new Map<object, LaneHistory>();
  /** Requests that have left, but for those of rows at fault. */
  #sends = 0;
  /** Rows that were refused and then got through: the mark of a limit at work. */
  #recoveries = 0;
  #rowsAtFault = 0;
  #hasBlamedRows = false;
  #drySinceMs: number | undefined;

  /** Returns how many requests have left before it. */
  leaving(before: Refusal | undefined): number {
    return before?.atFault ? this.#sends : this.#sends++;
  }

  served(lane: object, serial: number, before: Refusal | undefined): void {
    this.#drySinceMs = undefined;
    if (before) this.#recoveries += 1;
    const history = this.#lanes.get(lane);
    if (!history) return;
    history.servedSerial = Math.max(history.servedSerial, serial);
    history.refusals = 0;
    history.drySinceMs = undefined;
  }

  /** The row will not be tried again. */
  forget(last: Refusal): void {
    if (last.atFault) this.#rowsAtFault -= 1;
  }

  refused(refused: Refused, before: Refusal | undefined, nowMs: number): Finding {
    const { lane, serial, namesWait, rowsLeft } = refused;
    const history = this.#lanes.get(lane) ?? { servedSerial: 0, refusals: 0, drySinceMs: undefined };
    this.#lanes.set(lane, history);
    const { overtakings, failedAfterWait, atFault } = this.#judge(refused, before, history);
    this.#rowsAtFault += Number(atFault) - Number(before?.atFault ?? false);
    this.#hasBlamedRows ||= atFault;
    if (atFault && !before?.atFault) this.#sends -= 1;
    const refusal: Refusal = {
      sinceMs: before?.sinceMs ?? nowMs,
      serial,
      sends: this.#sends,
      recoveries: this.#recoveries,
      overtakings,
      failedAfterWait,
      namedWait: namesWait,
      atFault,
    };
    if (atFault) return { blame: 'row', refusal, dryMs: 0, probeDepth: undefined };

    history.refusals += 1;
    history.drySinceMs ??= nowMs;
    this.#drySinceMs ??= nowMs;
    // With too few other rows left to tell by, the row answers for its refusals, unless a limit has shown itself.
    const isQuota = rowsLeft - this.#rowsAtFault >= MANY_ROWS || this.#recoveries >= MANY_ROWS;
    // After a named wait the row itself goes first, for then an honest limit must take it.
    const goesFirst = namesWait && !failedAfterWait;
    return {
      blame: isQuota ? 'host' : 'unclear',
      refusal,
      dryMs: nowMs - Math.min(this.#drySinceMs, history.drySinceMs),
      probeDepth: goesFirst ? undefined : Number(history.refusals % PROBES_PER_FAR_ONE === 0),
    };
  }

  #judge(
    { sendsBefore, namesWait }: Refused,
    before: Refusal | undefined,
    history: LaneHistory,
  ): Pick<Refusal, 'overtakings' | 'failedAfterWait' | 'atFault'> {
    if (!before) return { overtakings: 0, failedAfterWait: false, atFault: false };
    const isOvertaken = history.servedSerial > before.serial;
    const overtakings = before.overtakings + Number(isOvertaken);
    const failedAfterWait = before.failedAfterWait || (before.namedWait && sendsBefore === before.sends);
    // A wait that is wrongly put down to the row is broken by all the others, so a named one takes more proof.
    const isSingledOut = namesWait
      ? failedAfterWait && (isOvertaken || (this.#hasBlamedRows && history.refusals <= 1))
      : isOvertaken && this.#recoveries === before.recoveries;
    const staysAtFault = before.atFault && history.refusals < MANY_ROWS;
    const atFault = isSingledOut || staysAtFault || (isOvertaken && overtakings >= OVERTAKINGS_TO_BLAME);
    return { overtakings, failedAfterWait, atFault };
  }
}
