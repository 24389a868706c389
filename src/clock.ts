import { performance } from 'node:perf_hooks';

export interface Clock {
  /** Never steps back. For waits and durations. */
  nowMs(): number;
  /** Milliseconds since the epoch. For dates, and for whatever outlives the process. */
  wallMs(): number;
  /** For how long the thread has been at work so far. */
  busyMs?(): number;
  /**
   * Calls back once, perhaps a millisecond or two early or late. Returns the function that cancels it.
   * With `isExact` it is on time, at the price of keeping the event loop turning for the last of the wait.
   */
  after(delayMs: number, callback: () => void, isExact?: boolean): () => void;
}

/** A source of numbers in [0, 1). */
export type Random = () => number;

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** Node's timers count whole milliseconds, and fire up to one late. */
const TIMER_STEP_MS = 1;

export const systemClock: Clock = {
  nowMs: () => performance.now(),
  wallMs: () => Date.now(),
  busyMs: () => performance.eventLoopUtilization().active,
  after(delayMs, callback, isExact) {
    if (isExact || delayMs <= 0) return exactlyAt(performance.now() + delayMs, callback);
    const timer = setTimeout(callback, Math.min(Math.ceil(delayMs), LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

function exactlyAt(dueMs: number, callback: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  let turn: NodeJS.Immediate | undefined;
  const check = (): void => (performance.now() >= dueMs ? callback() : wait());
  const wait = (): void => {
    const sleepMs = Math.floor(dueMs - performance.now()) - TIMER_STEP_MS;
    if (sleepMs > 0) timer = setTimeout(check, Math.min(sleepMs, LONGEST_TIMER_MS));
    else turn = setImmediate(check);
  };
  wait();
  return () => {
    clearTimeout(timer);
    clearImmediate(turn);
  };
}
