import { clamp, NEVER, type Wait, waitUntil } from '../step.js';
import { aloneAtMs, leadMs, type Traffic } from '../traffic.js';
import { EDGE_TOLERANCE_MS, earliestEndMs, latestEndMs, periodMs } from './edge.js';
import { keptForLooks, type Meter, nextLookMs } from './meter.js';
import type { Claim, Model } from './model.js';
import { nextRoundMs } from './round-periods.js';

/** Spreading ends this share of a window early, so that a late timer or a slow reply wastes nothing. */
const SPARE_SHARE_OF_WINDOW = 0.08;
/** How much of a new window may be spent before a reply confirms it. The limit may have changed. */
const UNCONFIRMED_SHARE = 0.3;
const MOST_SCOUTS = 8;
const DOUBT_WORTH_A_SCOUT = 0.12;
const SHARE_OF_DOUBT_SPREAD = 0.6;
/** A batch shorter than this many windows is mostly its odd part, and hurrying that would spread nothing. */
const WINDOWS_WORTH_A_HEAD_START = 4;
const HEAD_START_SPEED = 2;

export function windowLengthMs(meter: Meter): number {
  return periodMs(meter.edge) ?? Math.max(meter.edge.shortestMs, meter.longestResetMs);
}

/** From then on, a request is sure to meet the next window. */
export function reopensMs(meter: Meter, traffic: Traffic): number {
  return latestEndMs(meter.edge, leadMs(traffic)) + EDGE_TOLERANCE_MS;
}

/**
 * While the edge is uncertain, the last few requests are spaced across the doubt. They fit in either window, and their
 * replies show the edge. Half of them go unspent, and the doubt shrinks by their number: the square root balances that.
 */
function scoutsFor(meter: Meter, { ask, amount, traffic }: Claim): number {
  if (ask.rules.pace === 'burst' || !meter.isExact) return 0;
  const doubtMs = latestEndMs(meter.edge) - earliestEndMs(meter.edge) - traffic.typicalMs;
  const share = Math.max(0, doubtMs) / Math.max(1, doubtMs, windowLengthMs(meter));
  const least = meter.limit >= 3 * amount && share > DOUBT_WORTH_A_SCOUT ? 1 : 0;
  return clamp(Math.floor(Math.sqrt((meter.limit / amount) * share)) - 1, least, MOST_SCOUTS);
}

/** With no reset to go by, windows are tried at round lengths. A bucket would show itself before the first of them. */
function likelyEndMs(meter: Meter, { lastSentMs }: Traffic): number {
  const { openedMs, shortestMs } = meter.edge;
  const roundMs = openedMs + nextRoundMs(Math.max(shortestMs, lastSentMs - openedMs));
  return meter.edgesSeen === 0 && shortestMs < 500 ? Math.min(roundMs, nextLookMs(meter, lastSentMs)) : roundMs;
}

/** A request goes alone past the first edge, since only its reply can tell a fixed window from a sliding one. */
function holdPastEdge(meter: Meter, { ask, amount, keep, traffic }: Claim): Wait | undefined {
  const trusted = meter.edgesSeen > 0 ? (meter.limit - keep) * UNCONFIRMED_SHARE : 0;
  if (meter.pastEdge === 0 || meter.pastEdge + amount <= trusted) return undefined;
  return waitUntil(aloneAtMs(traffic), 'quota', ask.nowMs);
}

function hold(meter: Meter, claim: Claim): Wait | undefined {
  const { ask, amount, keep, backlog, traffic } = claim;
  const { nowMs } = ask;
  const spare = meter.balance - keep;
  if (backlog <= spare) return undefined;
  const opensMs = reopensMs(meter, traffic);
  if (opensMs > NEVER / 2) {
    if (amount + (meter.edgesSeen > 0 ? 0 : keptForLooks(meter, amount)) <= spare) return undefined;
    return waitUntil(Math.max(likelyEndMs(meter, traffic), aloneAtMs(traffic)), 'quota', nowMs);
  }
  if (amount > spare) {
    if (nowMs >= opensMs) return holdPastEdge(meter, claim);
    return { untilMs: opensMs, source: amount > meter.balance ? 'reset' : 'quota' };
  }
  const left = Math.floor(spare / amount);
  if (opensMs - nowMs > ask.rules.maxWaitMs || left > scoutsFor(meter, claim)) return undefined;
  const fromMs = Math.max(earliestEndMs(meter.edge), traffic.lastSentMs);
  return waitUntil(fromMs + (opensMs - fromMs) / (left + 1), 'quota', nowMs);
}

/**
 * If the window turns out to slide, each will repeat the timing of the first, and the batch will end where its odd
 * part (what is over a whole number of windows) ended in the first. So that part goes faster.
 */
function isHeadStart(meter: Meter, { backlog, keep }: Claim): boolean {
  const perWindow = meter.limit - keep;
  if (meter.edgesSeen > 0 || !meter.wasUntouched || backlog < WINDOWS_WORTH_A_HEAD_START * perWindow) return false;
  return (backlog % perWindow || perWindow) <= meter.balance - keep;
}

function gapMs(meter: Meter, claim: Claim): number {
  const { ask, amount, keep, traffic } = claim;
  const lengthMs = windowLengthMs(meter);
  const marginMs = lengthMs * SPARE_SHARE_OF_WINDOW + traffic.typicalMs;
  if (ask.nowMs >= reopensMs(meter, traffic)) return (Math.max(0, lengthMs - marginMs) * amount) / meter.limit;
  // Other programs would take what was kept for scouts, so there the spread itself runs into the doubt.
  const doubtMs = meter.isExact ? 0 : Math.min(1000, latestEndMs(meter.edge) - earliestEndMs(meter.edge));
  const intoDoubtMs = doubtMs > lengthMs * DOUBT_WORTH_A_SCOUT ? marginMs + doubtMs * SHARE_OF_DOUBT_SPREAD : 0;
  const leftMs = earliestEndMs(meter.edge) + intoDoubtMs - marginMs - ask.nowMs;
  if (leftMs <= 0 || leftMs > ask.rules.maxWaitMs) return 0;
  const toSpread = Math.max(amount, meter.balance - keep - scoutsFor(meter, claim) * amount);
  return (leftMs * amount) / toSpread / (isHeadStart(meter, claim) ? HEAD_START_SPEED : 1);
}

/** All of the quota returns at once. Every quota is taken for this until its replies show otherwise. */
export const windowModel: Model = {
  available: (meter) => meter.balance,
  hold,
  gapMs,
  timeForMs(meter, shortfall, nowMs) {
    const endMs = latestEndMs(meter.edge);
    if (endMs > NEVER / 2) return 0;
    return Math.max(0, endMs - nowMs) + (Math.ceil(shortfall / meter.limit) - 1) * windowLengthMs(meter);
  },
};
