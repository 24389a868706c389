export interface Clock {
  /** Never steps back. For waits and durations. */
  nowMs(): number;
  /** Milliseconds since the epoch. For dates, and for whatever outlives the process. */
  wallMs(): number;
  /** Calls back once, perhaps a little early or late. Returns the function that cancels it. */
  after(delayMs: number, callback: () => void): () => void;
}

/** A source of numbers in [0, 1). */
export type Random = () => number;

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  nowMs: () => performance.now(),
  wallMs: () => Date.now(),
  after(delayMs, callback) {
    const timer = setTimeout(callback, Math.min(Math.ceil(delayMs), LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};
