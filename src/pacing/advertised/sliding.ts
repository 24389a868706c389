import { slidingWindow } from '../../limits/sliding-window.js';
import type { Rate } from '../../units.js';
import { waitUntil } from '../step.js';
import { aloneAtMs, inFlight, leadMs, type Traffic } from '../traffic.js';
import { EDGE_TOLERANCE_MS } from './edge.js';
import type { Meter } from './meter.js';
import type { Model } from './model.js';

/** Spends are logged at the end of their slice of the window, which keeps the state small. */
const SLICES = 250;

/** The first reset of an untouched sliding window is its whole length. */
function rateOf(meter: Meter): Rate {
  return { count: meter.limit, windowMs: meter.edge.statedPeriodMs ?? meter.longestResetMs };
}

export function logWindowMs(meter: Meter): number {
  return rateOf(meter).windowMs;
}

/** A spend is logged when its reply comes: the server cannot have counted it any later. */
export function logSpend(meter: Meter, amount: number, nowMs: number): void {
  const rate = rateOf(meter);
  if (rate.windowMs === 0) return;
  const sliceMs = rate.windowMs / SLICES;
  const atMs = meter.log.endsMs.length < SLICES / 4 ? nowMs : Math.ceil(nowMs / sliceMs) * sliceMs;
  slidingWindow.spend(rate, meter.log, amount, atMs);
}

/** What the server would have left, were it a sliding window that only we use. */
export function leftByLog(meter: Meter, nowMs: number): number {
  return slidingWindow.remaining(rateOf(meter), meter.log, nowMs);
}

function aheadMs(traffic: Traffic): number {
  return leadMs(traffic) - EDGE_TOLERANCE_MS;
}

/** Each unit returns one window after it was spent. So each window repeats the spacing of the one before. */
export const slidingModel: Model = {
  available(meter, traffic, nowMs) {
    const unlogged = inFlight(traffic, meter.measure) * meter.scale;
    return Math.max(meter.balance, leftByLog(meter, nowMs + aheadMs(traffic)) - unlogged);
  },
  hold(meter, { ask, amount, keep, traffic }) {
    if (amount + keep <= meter.balance) return undefined;
    const needed = amount + keep + inFlight(traffic, meter.measure) * meter.scale;
    const waitMs = slidingWindow.waitMs(rateOf(meter), meter.log, needed, ask.nowMs + aheadMs(traffic));
    const untilMs = Number.isFinite(waitMs) ? ask.nowMs + waitMs : aloneAtMs(traffic);
    return waitUntil(untilMs, keep > 0 ? 'quota' : 'reset', ask.nowMs);
  },
  gapMs: () => 0,
  timeForMs: (meter, shortfall) => (shortfall / meter.limit) * logWindowMs(meter),
};
