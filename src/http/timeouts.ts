const TICK_MS = 20;
/** When a tick comes later than this, the process was suspended, and could read no reply. */
const LONGEST_TICK_MS = 250;

export interface Timed {
  /** By `Timeouts.deadlineIn`. It may be moved at any time. */
  readonly deadlineMs: number;
  timeOut(): void;
}

/** Times requests by a clock that stands still while the process is suspended. One timer serves them all. */
export class Timeouts {
  readonly #running = new Set<Timed>();
  #awakeMs = 0;
  #lastTickMs = 0;
  #ticker: NodeJS.Timeout | undefined;

  /** Never early, and at most two ticks late. */
  deadlineIn(delayMs: number): number {
    return this.#awakeMs + TICK_MS + delayMs;
  }

  add(timed: Timed): void {
    this.#running.add(timed);
    if (this.#ticker) return;
    this.#lastTickMs = performance.now();
    this.#ticker = setInterval(() => this.#tick(), TICK_MS);
  }

  delete(timed: Timed): void {
    this.#running.delete(timed);
  }

  close(): void {
    clearInterval(this.#ticker);
    this.#ticker = undefined;
  }

  #tick(): void {
    const nowMs = performance.now();
    const elapsedMs = nowMs - this.#lastTickMs;
    this.#awakeMs += elapsedMs > LONGEST_TICK_MS ? TICK_MS : elapsedMs;
    this.#lastTickMs = nowMs;
    for (const timed of this.#running) if (timed.deadlineMs <= this.#awakeMs) timed.timeOut();
    if (this.#running.size === 0) this.close();
  }
}
