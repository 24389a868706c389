import { slidingWindow } from '../../limits/sliding-window.js';
import type { Rate } from '../../text/units.js';
import { NEVER, waitUntil } from '../step.js';
import { aloneAtMs, inFlight, leadMs, type Traffic } from '../traffic.js';
import { EDGE_TOLERANCE_MS } from './edge.js';
import { type Meter, nextLookMs } from './meter.js';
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
  const sliceMs = logSliceMs(meter);
  const atMs = meter.log.endsMs.length < SLICES / 4 ? nowMs : Math.ceil(nowMs / sliceMs) * sliceMs;
  slidingWindow.spend(rate, meter.log, amount, atMs);
}

/** What the server would have left, were it a sliding window that only we use. */
export function leftByLog(meter: Meter, nowMs: number): number {
  return slidingWindow.remaining(rateOf(meter), meter.log, nowMs);
}

/** How late the log may be. */
export function logSliceMs(meter: Meter): number {
  return logWindowMs(meter) / SLICES;
}

function unlogged(meter: Meter, traffic: Traffic): number {
  return meter.foreign + inFlight(traffic, meter.measure) * meter.scale;
}

function aheadMs(traffic: Traffic): number {
  return leadMs(traffic) - EDGE_TOLERANCE_MS;
}

/** Each unit returns one window after it was spent. So each window repeats the spacing of the one before. */
export const slidingModel: Model = {
  available(meter, traffic, nowMs) {
    return Math.max(meter.balance, leftByLog(meter, nowMs + aheadMs(traffic)) - unlogged(meter, traffic));
  },
  hold(meter, { ask, amount, keep, traffic }) {
    if (amount + keep <= meter.balance) return undefined;
    const needed = amount + keep + unlogged(meter, traffic);
    const waitMs = slidingWindow.waitMs(rateOf(meter), meter.log, needed, ask.nowMs + aheadMs(traffic));
    // What others spent comes back too, and only the reset says when.
    const { latestMs } = meter.edge;
    const lookMs = Math.max(
      aloneAtMs(traffic),
      latestMs < NEVER / 2 ? latestMs : nextLookMs(meter, traffic.lastSentMs),
    );
    const mayLook = !Number.isFinite(waitMs) || (meter.foreign > 0 && keep === 0 && latestMs < NEVER / 2);
    const untilMs = Math.min(ask.nowMs + waitMs, mayLook ? lookMs : NEVER);
    return waitUntil(untilMs, keep > 0 ? 'quota' : 'reset', ask.nowMs);
  },
  gapMs: () => 0,
  timeForMs: (meter, shortfall) => (shortfall / meter.limit) * logWindowMs(meter),
};
