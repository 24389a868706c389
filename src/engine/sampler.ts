import type { Clock } from '../clock.js';
import type { Holder, SampleRecord } from '../journal/records.js';

const BUSY_INTERVAL_MS = 1000;
const IDLE_INTERVAL_MS = 15_000;

/** Shares out the run's time among the things that held it. */
export class Sampler {
  readonly #clock: Clock;
  #heldMs: Partial<Record<Holder, number>> = {};
  #holder: Holder = 'replies';
  #inFlight = 0;
  #requestMs = 0;
  #startMs: number;
  #changedMs: number;
  #busyBeforeMs: number;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#startMs = clock.nowMs();
    this.#changedMs = this.#startMs;
    this.#busyBeforeMs = clock.busyMs?.() ?? 0;
  }

  get dueMs(): number {
    return this.#startMs + (this.#requestMs > 0 || this.#inFlight > 0 ? BUSY_INTERVAL_MS : IDLE_INTERVAL_MS);
  }

  /** How things stand from now on. */
  note(holder: Holder, inFlight: number, nowMs: number): void {
    const elapsedMs = nowMs - this.#changedMs;
    this.#heldMs[this.#holder] = (this.#heldMs[this.#holder] ?? 0) + elapsedMs;
    this.#requestMs += this.#inFlight * elapsedMs;
    this.#holder = holder;
    this.#inFlight = inFlight;
    this.#changedMs = nowMs;
  }

  /** Ends the stretch at the last note. */
  take(): Pick<SampleRecord, 'heldMs' | 'inFlight' | 'busy'> {
    const rounded = Object.entries(this.#heldMs).map(([holder, ms]) => [holder, Math.round(ms)] as const);
    const meanOf = (totalMs: number): number =>
      Number((totalMs / Math.max(1, this.#changedMs - this.#startMs)).toFixed(2));
    const inFlight = meanOf(this.#requestMs);
    const busyMs = this.#clock.busyMs?.();
    const busy = busyMs === undefined ? undefined : Math.min(1, meanOf(busyMs - this.#busyBeforeMs));
    this.#busyBeforeMs = busyMs ?? 0;
    this.#heldMs = {};
    this.#requestMs = 0;
    this.#startMs = this.#changedMs;
    return { heldMs: Object.fromEntries(rounded.filter(([, ms]) => ms > 0)), inFlight, busy };
  }
}
