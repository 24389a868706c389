import { Heap } from '../../src/collections/heap.js';

/** A clock that jumps to its next timer whenever nothing else is left to do. */
export class VirtualClock {
  #nowMs = 0;
  #timers = new Heap<{ callback?: () => void }>();

  constructor(public epochMs = Date.UTC(2026, 2, 4, 10, 20, 30)) {}

  nowMs = () => this.#nowMs;
  wallMs = () => Math.floor(this.epochMs + this.#nowMs);

  after = (delayMs: number, callback: () => void) => {
    const timer: { callback?: () => void } = { callback };
    this.#timers.push(timer, this.#nowMs + Math.max(0, delayMs));
    return () => {
      timer.callback = undefined;
    };
  };

  sleep = (delayMs: number) => new Promise<void>((resolve) => this.after(delayMs, resolve));

  /** Runs timers until `work` settles. Fails if it never can. */
  async run<T>(work: Promise<T>): Promise<T> {
    let settled = false;
    const done = () => {
      settled = true;
    };
    work.then(done, done);
    for (;;) {
      // A tick queued from a promise runs only once every other promise has.
      await Promise.resolve();
      await new Promise((resolve) => process.nextTick(resolve));
      if (settled) return work;
      if (!this.#fireNext()) throw new Error(`stuck at ${this.#nowMs} ms with no timer left`);
    }
  }

  #fireNext() {
    while (this.#timers.size) {
      const atMs = this.#timers.firstRank;
      const { callback } = this.#timers.pop() ?? {};
      if (!callback) continue;
      this.#nowMs = atMs;
      callback();
      return true;
    }
    return false;
  }
}
