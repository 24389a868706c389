import { type SlidingState, slidingWindow } from '../../limits/sliding-window.js';
import { CLOCK_GRAIN_MS, NEVER } from '../ask.js';
import { leadMs } from '../traffic.js';
import { type Model, outside, type Scale } from './model.js';
import type { Reading } from './reading.js';

export interface SlidingModelState {
  /** What we have spent, logged when the reply came: the server cannot have counted it any later. */
  log: SlidingState;
  /** What the counter lacks beyond that: other programs' spending, or an earlier run's. */
  foreign: number;
}

/** Past a few entries, spends are logged at the end of their slice of the window: a small state for 0.2% of the time. */
const SLICES = 250;

export function newSliding(): SlidingModelState {
  return { log: slidingWindow.start(), foreign: 0 };
}

function leftByLog({ log }: SlidingModelState, { limit, windowMs }: Scale, atMs: number): number {
  return slidingWindow.remaining({ count: 2 * limit, windowMs }, log, atMs) - limit;
}

/** Each unit returns one window after it was spent. So each window repeats the spacing of the one before. */
export const slidingModel: Model<SlidingModelState> = {
  left: (state, scale, atMs) => Math.max(0, leftByLog(state, scale, atMs) - state.foreign),
  misfit(state, scale, reading, amount) {
    const { request, traffic, nowMs } = reading.arrival;
    const leftAt = (atMs: number): number => leftByLog(state, scale, atMs) - state.foreign - amount;
    return outside(reading, leftAt(request.sentMs), leftAt(nowMs + traffic.typicalMs + scale.windowMs / SLICES));
  },
  readyMs({ log, foreign }, { limit, windowMs }, needed, traffic) {
    const sinceMs = traffic.lastSentMs - windowMs;
    const byLogMs = sinceMs + slidingWindow.waitMs({ count: limit, windowMs }, log, needed + foreign, sinceMs);
    return Math.min(NEVER, byLogMs - leadMs(traffic) + CLOCK_GRAIN_MS);
  },
  charge({ log }, { limit, windowMs }, amount, { request, traffic, nowMs }) {
    const sliceMs = windowMs / SLICES;
    const atMs = log.endsMs.length < SLICES / 2 || sliceMs === 0 ? nowMs : Math.ceil(nowMs / sliceMs) * sliceMs;
    // Entries are kept past their end, since replies that are still to come may have met them.
    const keptMs = atMs - request.sentMs + traffic.typicalMs;
    slidingWindow.spend({ count: limit, windowMs: windowMs + keptMs }, log, amount, atMs - keptMs);
  },
  correct(state, scale, { arrival, remaining, overlap }: Reading) {
    const { request, traffic, nowMs } = arrival;
    const least = leftByLog(state, scale, request.sentMs) - remaining - overlap;
    const most = leftByLog(state, scale, nowMs + traffic.typicalMs + scale.windowMs / SLICES) - remaining;
    state.foreign = Math.max(0, least > state.foreign ? most : Math.min(state.foreign, most + overlap));
  },
};
