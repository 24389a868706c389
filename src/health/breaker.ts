import type { Random } from '../clock.js';
import type { Fault } from '../exchange.js';
import { type Backoff, backoffMs } from '../retry/backoff.js';

/** So many different rows failing, with no success between, look like the host's fault and not theirs. */
const ROWS_TO_OPEN = 8;
/** A last few rows that fail, after more than that have succeeded, are left to use up their own attempts. */
const FEW_ROWS = 25;
/** With the last try's connect timeout on top, a host that never answers is given up within 30 s. */
const NEVER_CONNECTED_MS = 15_000;
/** Faults that every request to the host will meet, however long we wait. */
const HOPELESS_FOR_HOST = new Set(['certificate', 'proxy-login', 'origin-not-allowed']);

export interface BreakerOptions {
  readonly backoff: Backoff;
  readonly maxOutageMs: number;
}

export interface Failure {
  readonly fault: Fault;
  /** No connection could be made, for a reason that may pass. */
  readonly isUnreachable: boolean;
  readonly sentMs: number;
  /** The row has failed before, and so says nothing new about the host. */
  readonly isRepeat: boolean;
  readonly isProbe: boolean;
  /** The host's rows that have no outcome yet, this one aside. */
  readonly rowsLeft: number;
  /** None of those rows can be sent now, as when all wait their turn in groups. */
  readonly lacksProbeRows: boolean;
}

/** Watches one host for an outage. While it is open, requests go singly, as probes. */
export class Breaker {
  /** Some request has reached the host, in this invocation or before. */
  connected: boolean;
  probing = false;
  /** The probes that have failed since it opened. */
  failedProbes = 0;
  lastFault: Fault | undefined;
  readonly #options: BreakerOptions;
  #failedRows = 0;
  #servedCount = 0;
  #openedMs: number | undefined;
  #probeMs = 0;
  #probeWaitMs = 0;
  #giveUpMs = Number.POSITIVE_INFINITY;

  constructor(options: BreakerOptions, connected: boolean) {
    this.#options = options;
    this.connected = connected;
  }

  get isOpen(): boolean {
    return this.#openedMs !== undefined;
  }

  /** When a host that has never been connected to is given up. */
  get giveUpMs(): number {
    return this.connected ? Number.POSITIVE_INFINITY : this.#giveUpMs;
  }

  /** When the next request may go. */
  get nextMs(): number {
    return !this.isOpen ? 0 : this.probing ? Number.POSITIVE_INFINITY : Math.min(this.#probeMs, this.giveUpMs);
  }

  /** The host is alive. */
  served(): void {
    this.#servedCount += 1;
    this.#close();
  }

  /** Returns whether the outage has now lasted too long. */
  failed(failure: Failure, nowMs: number, random: Random): boolean {
    const { backoff, maxOutageMs } = this.#options;
    const { fault, rowsLeft, isRepeat } = failure;
    this.lastFault = fault;
    const patienceMs = HOPELESS_FOR_HOST.has(fault.code) ? 0 : Math.min(NEVER_CONNECTED_MS, maxOutageMs);
    this.#giveUpMs = Math.min(this.#giveUpMs, failure.sentMs + patienceMs);
    // No row can be the reason why a host that has been reached can no longer be.
    const isCutOff = failure.isUnreachable && this.connected;
    if (!isCutOff && rowsLeft < Math.min(FEW_ROWS, this.#servedCount)) {
      this.#close();
      return false;
    }
    if (!isRepeat) this.#failedRows += 1;
    if (this.#openedMs === undefined) {
      const holdsManyRows = failure.lacksProbeRows && isRepeat && rowsLeft >= FEW_ROWS;
      if (this.#failedRows < (!holdsManyRows ? ROWS_TO_OPEN : isCutOff ? 1 : 2)) return false;
      // The first probe goes at once, so that a run of bad rows costs a healthy host no wait.
      this.#openedMs = nowMs;
      this.#probeMs = nowMs;
    }
    if (!failure.isProbe) return false;
    this.failedProbes += 1;
    const deadlineMs = this.#openedMs + maxOutageMs;
    this.#probeWaitMs = backoffMs(backoff, this.failedProbes, this.#probeWaitMs, random);
    this.#probeMs = Math.min(nowMs + this.#probeWaitMs, deadlineMs);
    return nowMs >= deadlineMs && this.connected;
  }

  #close(): void {
    this.#failedRows = 0;
    this.#openedMs = undefined;
    this.failedProbes = 0;
    this.#probeWaitMs = 0;
  }
}
