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
  /** Not a `Set`, whose outgrown tables keep what they held alive until a full collection. */
  readonly #running: (Timed | undefined)[] = [];
  readonly #freeSlots: number[] = [];
  #awakeMs = 0;
  #lastTickMs = 0;
  #ticker: NodeJS.Timeout | undefined;

  /** Never early, and at most two ticks late. */
  deadlineIn(delayMs: number): number {
    return this.#awakeMs + TICK_MS + delayMs;
  }

  /** Returns the slot to delete it from. */
  add(timed: Timed): number {
    const slot = this.#freeSlots.pop() ?? this.#running.length;
    this.#running[slot] = timed;
    if (!this.#ticker) {
      this.#lastTickMs = performance.now();
      this.#ticker = setInterval(() => this.#tick(), TICK_MS);
    }
    return slot;
  }

  /** May be called again. */
  delete(timed: Timed, slot: number): void {
    if (this.#running[slot] !== timed) return;
    this.#running[slot] = undefined;
    this.#freeSlots.push(slot);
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
    for (const timed of this.#running) if (timed && timed.deadlineMs <= this.#awakeMs) timed.timeOut();
    if (this.#freeSlots.length === this.#running.length) this.close();
  }
}
