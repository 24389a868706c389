export interface Clock {
  /** Never steps back. For waits and durations. */
  nowMs(): number;
  /** Milliseconds since the epoch. For dates, and for whatever outlives the process. */
  wallMs(): number;
  /**
   * Calls back once, perhaps a millisecond or two early or late. Returns the function that cancels it.
   * With `isExact`, the process stands still for the last of the wait, so that it ends on time.
   */
  after(delayMs: number, callback: () => void, isExact?: boolean): () => void;
}

/** A source of numbers in [0, 1). */
export type Random = () => number;

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const LONGEST_STANDSTILL_MS = 3;
const NEVER_SIGNALLED = new Int32Array(new SharedArrayBuffer(4));

export const systemClock: Clock = {
  nowMs: () => performance.now(),
  wallMs: () => Date.now(),
  after(delayMs, callback, isExact) {
    const dueMs = performance.now() + delayMs;
    const onTime = (): void => {
      Atomics.wait(NEVER_SIGNALLED, 0, 0, Math.min(dueMs - performance.now(), LONGEST_STANDSTILL_MS));
      callback();
    };
    const timerMs = isExact ? Math.max(1, Math.floor(delayMs) - 1) : Math.ceil(delayMs);
    const timer = setTimeout(isExact ? onTime : callback, Math.min(timerMs, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};
