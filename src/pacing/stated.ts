import { type SlidingState, slidingWindow } from '../limits/sliding-window.js';
import { type BucketState, tokenBucket } from '../limits/token-bucket.js';
import type { Rate } from '../text/units.js';
import type { Backlog, Lane, StatedLimits } from './pacer.js';
import type { ScopeWait } from './scope.js';
import { later, NEVER, TIMER_SLACK_MS, type Weight } from './step.js';
import { depart, type Flight, inFlight, land, leadMs, newTraffic, type Traffic, timeReply } from './traffic.js';

/** The ceilings that the user has stated for one host, or for one `--quota-key`. */
export interface StatedState {
  qps: BucketState;
  /** By measure and rate. */
  logs: Record<string, SlidingState>;
  /** Sent, and perhaps not yet counted by the server. They are logged when the reply comes, or at `byMs`. */
  travelling: (Weight & { readonly number: number; readonly byMs: number })[];
  traffic: Traffic;
  slowestMs: number;
  /** The traffic of each route that has a concurrency of its own. */
  caps: Record<string, Traffic>;
}

export interface StatedAsk extends Weight {
  readonly stated: StatedLimits;
  readonly cap: Lane['cap'];
  readonly nowMs: number;
}

export interface StatedTicket {
  readonly flight: Flight;
  readonly cap: { readonly name: string; readonly flight: Flight } | null;
}

/** A request is taken to reach the server within the spread of latencies so far, and within these bounds. */
const LEAST_TRAVEL_MS = 30;
const MOST_TRAVEL_MS = 250;
/** Until this many replies have come, it may have to open a connection first. */
const REPLIES_TO_WARM_UP = 8;
const COLD_TRAVEL_MS = 500;
/** Servers keep time in whole milliseconds. */
const ROUNDING_MS = 2;

export function statesAnything(stated: StatedLimits, cap: Lane['cap']): boolean {
  const { qps, concurrency, limits, tokenLimits } = stated;
  return qps !== undefined || concurrency !== undefined || cap !== undefined || limits.length + tokenLimits.length > 0;
}

export function newStated(): StatedState {
  return { qps: tokenBucket.start(), logs: {}, travelling: [], traffic: newTraffic(), slowestMs: 0, caps: {} };
}

/** The burst has room for a timer that fires late, or the rate would fall short. */
function bucketOf(qps: number, burst: number): Rate & { burst: number } {
  const slackMs = qps > 500 ? TIMER_SLACK_MS : TIMER_SLACK_MS / 2;
  return { count: qps, windowMs: 1000, burst: burst + (qps * slackMs) / 1000 };
}

export function windowsOf(stated: StatedLimits): { measure: keyof Weight; rate: Rate }[] {
  return [
    ...stated.limits.map((rate) => ({ measure: 'cost' as const, rate })),
    ...stated.tokenLimits.map((rate) => ({ measure: 'tokens' as const, rate })),
  ];
}

function logOf(state: StatedState, measure: keyof Weight, { count, windowMs }: Rate): SlidingState {
  const key = `${measure} ${count}/${windowMs}`;
  state.logs[key] ??= slidingWindow.start();
  return state.logs[key];
}

function log(state: StatedState, stated: StatedLimits, weight: Weight, atMs: number): void {
  const spent = new Set<SlidingState>();
  for (const { measure, rate } of windowsOf(stated)) {
    const entries = logOf(state, measure, rate);
    // The same limit may be stated twice.
    if (!spent.has(entries)) slidingWindow.spend(rate, entries, weight[measure], atMs + ROUNDING_MS);
    spent.add(entries);
  }
}

/** Logs what must have arrived by now. Doing it twice, or not saving it, does no harm. */
function logArrived(state: StatedState, stated: StatedLimits, nowMs: number): void {
  for (let first = state.travelling[0]; first && first.byMs <= nowMs; first = state.travelling[0]) {
    log(state, stated, first, first.byMs);
    state.travelling.shift();
  }
}

function travellingOf(state: StatedState, measure: keyof Weight): number {
  return state.travelling.reduce((sum, weight) => sum + weight[measure], 0);
}

function holdCap(traffic: Traffic | undefined, cap: number | undefined, gate: string): ScopeWait | undefined {
  if (traffic === undefined || cap === undefined) return undefined;
  return inFlight(traffic) < cap ? undefined : { gate, untilMs: NEVER, source: 'stated-limit' };
}

export function holdStated(state: StatedState, ask: StatedAsk): ScopeWait | undefined {
  const { stated, cap, nowMs } = ask;
  logArrived(state, stated, nowMs);
  let wait: ScopeWait | undefined;
  for (const { measure, rate } of windowsOf(stated)) {
    // A request that outweighs the limit goes when the window is empty.
    const needed = Math.min(rate.count, ask[measure]) + travellingOf(state, measure);
    const waitMs = slidingWindow.waitMs(rate, logOf(state, measure, rate), needed, nowMs);
    const untilMs = Number.isFinite(waitMs) ? nowMs + waitMs : (state.travelling[0]?.byMs ?? NEVER) + rate.windowMs;
    if (waitMs > 0) wait = later(wait, { gate: 'stated', untilMs, source: 'stated-limit' });
  }
  const qpsWaitMs = stated.qps ? tokenBucket.waitMs(bucketOf(stated.qps, stated.burst), state.qps, 1, nowMs) : 0;
  if (qpsWaitMs > 0) wait = later(wait, { gate: 'stated', untilMs: nowMs + qpsWaitMs, source: 'qps' });
  return (
    (cap && holdCap(state.caps[`route ${cap.name}`], cap.concurrency, `cap ${cap.name}`)) ??
    wait ??
    holdCap(state.traffic, stated.concurrency, 'stated')
  );
}

function travelMs({ traffic, slowestMs }: StatedState): number {
  if (traffic.replies < REPLIES_TO_WARM_UP) return COLD_TRAVEL_MS;
  return Math.min(MOST_TRAVEL_MS, LEAST_TRAVEL_MS + slowestMs - traffic.fastestMs);
}

export function takeStated(state: StatedState, ask: StatedAsk): StatedTicket {
  const { stated, cap, cost, tokens, nowMs } = ask;
  const flight = depart(state.traffic, ask, nowMs);
  if (stated.qps) tokenBucket.spend(bucketOf(stated.qps, stated.burst), state.qps, 1, nowMs);
  if (stated.limits.length + stated.tokenLimits.length > 0) {
    logArrived(state, stated, nowMs);
    state.travelling.push({ cost, tokens, number: flight.number, byMs: nowMs + travelMs(state) });
  }
  if (cap === undefined) return { flight, cap: null };
  const name = `route ${cap.name}`;
  state.caps[name] ??= newTraffic();
  return { flight, cap: { name, flight: depart(state.caps[name], ask, nowMs) } };
}

export function settleStated(
  state: StatedState,
  { flight, cap }: StatedTicket,
  ending: 'replied' | 'unsent' | 'lost',
  { stated, nowMs }: { readonly stated: StatedLimits; readonly nowMs: number },
): void {
  land(state.traffic, flight);
  const capped = cap && state.caps[cap.name];
  if (cap && capped) land(capped, cap.flight);
  if (ending === 'replied') {
    timeReply(state.traffic, flight, nowMs);
    state.slowestMs = Math.max(state.slowestMs, nowMs - flight.sentMs);
  }
  logArrived(state, stated, nowMs);
  const index = state.travelling.findIndex(({ number }) => number === flight.number);
  if (index < 0) return;
  state.travelling.splice(index, 1);
  if (ending !== 'unsent') log(state, stated, flight, Math.max(flight.sentMs, nowMs - leadMs(state.traffic)));
}

export function statedRemaining(state: StatedState, measure: keyof Weight, rate: Rate, nowMs: number): number {
  return Math.max(0, slidingWindow.remaining(rate, logOf(state, measure, rate), nowMs) - travellingOf(state, measure));
}

export function statedTimeMs(state: StatedState, stated: StatedLimits, backlog: Backlog, nowMs: number): number {
  let timeMs = 0;
  if (stated.qps) {
    const free = Math.min(stated.burst, tokenBucket.remaining(bucketOf(stated.qps, stated.burst), state.qps, nowMs));
    timeMs = (Math.max(0, backlog.requests - free) / stated.qps) * 1000;
  }
  for (const { measure, rate } of windowsOf(stated)) {
    if (backlog[measure] <= 0) continue;
    // The last request goes a whole number of windows after the first moment at which the odd part fits.
    const each = Math.min(rate.count, backlog[measure] / backlog.requests);
    const perWindow = measure === 'cost' ? Math.floor(rate.count / each + 1e-9) * each : rate.count;
    const windows = Math.ceil(backlog[measure] / perWindow - 1e-9) - 1;
    const odd = Math.min(rate.count, backlog[measure] - windows * perWindow + travellingOf(state, measure));
    timeMs = Math.max(
      timeMs,
      windows * rate.windowMs + slidingWindow.waitMs(rate, logOf(state, measure, rate), odd, nowMs),
    );
  }
  return timeMs;
}
