import { COST_SLACK } from '../../limits/algorithm.js';
import { refund, type SlidingState, slidingWindow } from '../../limits/sliding-window.js';
import { CLOCK_GRAIN_MS, NEVER, reserveOf, type Weight, waitUntil } from '../ask.js';
import { type History, totalBefore } from '../history.js';
import { inFlight, isLatencyKnown, jitterMs, leadMs, MOST_JITTER_MS, type Traffic } from '../traffic.js';
import { SOURCE_OF_BASIS } from './cap.js';
import type { Enforcer, LimitBase } from './enforcer.js';

/** At most `count` in any stretch of `windowMs`, as the server sees it. That keeps to a fixed window too. */
export interface WindowLimit<Kind = 'window'> extends LimitBase {
  readonly kind: Kind;
  readonly measure: keyof Weight;
  readonly count: number;
  readonly windowMs: number;
  log: SlidingState;
  /** Sent, and perhaps not yet counted by the server. Each is logged when its reply comes, or at `byMs`. */
  travelling: { readonly number: number; readonly amount: number; readonly byMs: number }[];
  /** When the next request is due, if they are evenly spaced. */
  spacedMs: number | null;
}

/** Several counters that take turns. Its window is the room of them all, and is not needed while each shows room. */
export interface NodesLimit extends WindowLimit<'nodes'> {
  readonly isMeasured: boolean;
  /** One node's limit. */
  readonly size: number;
  readonly resetScale: number;
  /** What the last few replies had left. */
  readonly recent: readonly number[];
}

type AnyWindow = WindowLimit | NodesLimit;

/** A request is taken to reach the server within this, beside the jitter. A first one has a connection to open. */
const TRAVEL_MS = 30;
const FIRST_TRAVEL_MS = 500;
/** Even gaps are this much longer than the exact share, or jitter would put three of "two a second" into one. */
const SPACING_MARGIN = 1.02;

type Traits = Omit<WindowLimit, 'kind' | 'measure' | 'log' | 'travelling' | 'spacedMs'>;

export function newWindow(traits: Traits, measure: keyof Weight = 'cost'): WindowLimit {
  return { ...traits, measure, kind: 'window', log: slidingWindow.start(), travelling: [], spacedMs: null };
}

export function logSpend(limit: AnyWindow, amount: number, atMs: number): void {
  slidingWindow.spend(limit, limit.log, amount, atMs + CLOCK_GRAIN_MS);
}

/** A window that holds what has been accepted since `sinceMs`, and what is in flight. */
export function windowOver(traits: Traits, history: History, sinceMs: number, traffic: Traffic): WindowLimit {
  const limit = newWindow(traits);
  let logged = totalBefore(history, sinceMs);
  for (const [index, total] of history.totals.entries()) {
    if (total > logged) logSpend(limit, total - logged, (history.atMs[index] as number) + jitterMs(traffic));
    logged = Math.max(logged, total);
  }
  logSpend(limit, inFlight(traffic), traffic.lastSentMs + jitterMs(traffic));
  return limit;
}

/** Logs what must have arrived by now, and returns the rest. Doing it twice, or not saving it, does no harm. */
function stillTravelling(limit: AnyWindow, nowMs: number): number {
  const { travelling } = limit;
  for (let first = travelling[0]; first && first.byMs <= nowMs; first = travelling[0]) {
    logSpend(limit, first.amount, first.byMs);
    travelling.shift();
  }
  return travelling.reduce((sum, { amount }) => sum + amount, 0);
}

function travelMs(traffic: Traffic): number {
  return isLatencyKnown(traffic) ? Math.min(MOST_JITTER_MS, TRAVEL_MS + 2 * jitterMs(traffic)) : FIRST_TRAVEL_MS;
}

export const windowEnforcer: Enforcer<AnyWindow> = {
  wait(limit, _traffic, ask) {
    const { nowMs } = ask;
    // A request that outweighs the limit goes when the window is empty.
    const needed = Math.min(limit.count, ask[limit.measure]) + stillTravelling(limit, nowMs);
    const waitMs = slidingWindow.waitMs(limit, limit.log, needed, nowMs);
    const untilMs = Number.isFinite(waitMs) ? nowMs + waitMs : (limit.travelling[0]?.byMs ?? NEVER) + limit.windowMs;
    return waitUntil(Math.max(untilMs, limit.spacedMs ?? nowMs), SOURCE_OF_BASIS[limit.basis], nowMs);
  },
  spend(limit, traffic, ask) {
    const { nowMs } = ask;
    const amount = ask[limit.measure];
    stillTravelling(limit, nowMs);
    limit.travelling.push({ number: traffic.sent.requests + 1, amount, byMs: nowMs + travelMs(traffic) });
    if (limit.spacedMs === null) return;
    const gapMs = (SPACING_MARGIN * limit.windowMs * Math.min(amount, limit.count)) / limit.count;
    limit.spacedMs = Math.max(limit.spacedMs, nowMs - CLOCK_GRAIN_MS) + gapMs;
  },
  settle(limit, traffic, { number, sentMs, cost }, isCounted, nowMs) {
    stillTravelling(limit, nowMs);
    const index = limit.travelling.findIndex((request) => request.number === number);
    const [request] = index < 0 ? [] : limit.travelling.splice(index, 1);
    if (request && isCounted) logSpend(limit, request.amount, Math.max(sentMs, nowMs - leadMs(traffic)));
    if (!request && !isCounted && limit.basis !== 'stated') refund(limit.log, cost, sentMs + limit.windowMs);
  },
  figures(limit, _traffic, nowMs) {
    const travelling = stillTravelling(limit, nowMs);
    return {
      unit: limit.measure === 'cost' ? 'requests' : 'tokens',
      limit: limit.kind === 'nodes' ? Math.round(limit.count) : limit.count,
      windowMs: limit.windowMs,
      remaining: Math.floor(Math.max(0, slidingWindow.remaining(limit, limit.log, nowMs) - travelling)),
    };
  },
  timeNeededMs(limit, _traffic, { backlog, nowMs }) {
    const { count, windowMs, measure } = limit;
    const total = backlog[measure];
    if (total <= 0 || limit.spacedMs !== null) return (total / count) * windowMs;
    // The last request goes a whole number of windows after the first moment at which the odd part fits.
    const each = Math.min(count, total / backlog.requests);
    const perWindow = measure === 'cost' ? Math.floor(count / each + COST_SLACK) * each : count;
    const windows = Math.ceil(total / perWindow - COST_SLACK) - 1;
    const odd = Math.min(count, total - windows * perWindow + stillTravelling(limit, nowMs));
    return windows * windowMs + slidingWindow.waitMs(limit, limit.log, odd, nowMs);
  },
};

export const nodesEnforcer: Enforcer<NodesLimit> = {
  ...windowEnforcer,
  wait(limit, traffic, ask) {
    const hasRoom = inFlight(traffic, 'cost') + ask.cost <= Math.min(...limit.recent) - reserveOf(limit.size, ask);
    const count = Math.max(1, limit.count * (1 - reserveOf(limit.size, ask) / limit.size));
    return hasRoom ? undefined : windowEnforcer.wait({ ...limit, count }, traffic, ask);
  },
};
