import type { Random } from '../clock.js';
import type { Fault } from '../exchange.js';
import { type Backoff, backoffMs } from '../retry/backoff.js';

/** So many different rows failing, with no success between, look like the host's fault and not theirs. */
const ROWS_TO_OPEN = 8;
/** A token is dead, or a balance empty, once rows from all over the file have been turned away too. */
const PROBES_OF_AN_ACCOUNT = 4;
/** A last few rows that fail, after more than that have succeeded, are left to use up their own attempts. */
const FEW_ROWS = 25;
/** With the last try's connect timeout on top, a host that never answers is given up within 30 s. */
const NEVER_CONNECTED_MS = 15_000;

export interface BreakerOptions {
  readonly backoff: Backoff;
  readonly maxOutageMs: number;
}

export type Trouble = 'outage' | 'unauthorized' | 'out-of-credit';

export interface Failure {
  readonly fault: Fault;
  /** What it would mean if every row met it. */
  readonly kind: Trouble;
  /** The host has been reached before, and now cannot be: no row can be the cause of that. */
  readonly isCutOff: boolean;
  readonly sentMs: number;
  /** It was never sent, and never will be. */
  readonly permanent: boolean;
  /** The row has not failed before. One that keeps failing says nothing new about the host. */
  readonly isNews: boolean;
  readonly isProbe: boolean;
  /** The host's rows that have no outcome yet, this one aside. */
  readonly rowsLeft: number;
  /** Those rows all wait their turn in groups, so none can show whose fault this is. */
  readonly lacksProbeRows: boolean;
}

/** Watches one host for trouble that hits every row. While it is open, requests go singly, as probes. */
export class Breaker {
  /** Some request has reached the host, in this invocation or before. */
  connected: boolean;
  probing = false;
  /** The probes that have failed since it opened. */
  failedProbes = 0;
  lastFault: Fault | undefined;
  readonly #options: BreakerOptions;
  #streak = 0;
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

  /** The host is alive, and knows us. */
  served(): void {
    this.#servedCount += 1;
    this.close();
  }

  close(): void {
    this.#streak = 0;
    this.#openedMs = undefined;
    this.failedProbes = 0;
    this.#probeWaitMs = 0;
  }

  /** Returns the reason to stop the host, if this failure gives one. */
  fail(failure: Failure, nowMs: number, random: Random): Trouble | undefined {
    const { backoff, maxOutageMs } = this.#options;
    const { kind, rowsLeft } = failure;
    this.lastFault = failure.fault;
    const patienceMs = failure.permanent ? 0 : Math.min(NEVER_CONNECTED_MS, maxOutageMs);
    this.#giveUpMs = Math.min(this.#giveUpMs, failure.sentMs + patienceMs);
    if (kind === 'outage' && !failure.isCutOff && rowsLeft < Math.min(FEW_ROWS, this.#servedCount)) {
      this.close();
      return undefined;
    }
    if (failure.isNews || kind === 'unauthorized') this.#streak += 1;
    if (this.#openedMs === undefined) {
      const holdsManyRows = failure.lacksProbeRows && !failure.isNews && rowsLeft >= FEW_ROWS;
      const rowsToOpen = kind === 'out-of-credit' ? 0 : !holdsManyRows ? ROWS_TO_OPEN : failure.isCutOff ? 1 : 2;
      if (this.#streak < rowsToOpen) return undefined;
      // The first probe goes at once, so that a run of bad rows costs a healthy host no wait.
      this.#openedMs = nowMs;
      this.#probeMs = nowMs;
    }
    if (failure.isProbe) this.failedProbes += 1;
    if (kind !== 'outage') return this.failedProbes >= PROBES_OF_AN_ACCOUNT || rowsLeft === 0 ? kind : undefined;
    if (!failure.isProbe) return undefined;
    const deadlineMs = this.#openedMs + maxOutageMs;
    if (nowMs >= deadlineMs && this.connected) return 'outage';
    this.#probeWaitMs = backoffMs(backoff, this.failedProbes, this.#probeWaitMs, random);
    this.#probeMs = Math.min(nowMs + this.#probeWaitMs, deadlineMs);
    return undefined;
  }
}
