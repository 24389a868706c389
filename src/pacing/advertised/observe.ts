import { slidingWindow } from '../../limits/sliding-window.js';
import type { Quota } from '../../signals/signals.js';
import { clamp, NEVER } from '../step.js';
import { inFlight } from '../traffic.js';
import { classify, classifyFirst } from './classify.js';
import { EDGE_TOLERANCE_MS, newEdge } from './edge.js';
import { amountOf, type Meter } from './meter.js';
import type { Reading } from './reading.js';
import { logSpend } from './sliding.js';
import { availableIn } from './spend.js';

/** The fading sums remember about this many requests, or several rounds of those in flight. */
const REMEMBERED_REQUESTS = 32;
const REMEMBERED_ROUNDS = 6;
/** A measured scale this near 1 is noise. */
const EXACT_WITHIN = 0.02;
/** A first reply that shows more than this many times our estimate has been spent by someone else. */
const MOST_FIRST_SCALE = 20;
const LEAST_SCALE = 0.01;

/** A server that shows whichever quota is tightest changes the limit as it does, so the limit is part of the id. */
export function meterId({ unit, name, limit }: Quota): string {
  return `${unit} ${name} ${limit ?? ''}`;
}

/** Requests sent after the reading's own, and those beside it, which the server may not have counted yet. */
function unseen(meter: Meter, { flight, traffic }: Reading): { after: number; beside: number } {
  const { measure, scale } = meter;
  return { after: (traffic.sent[measure] - flight.through[measure]) * scale, beside: flight.beside[measure] * scale };
}

function remember(meter: Meter, reading: Reading): void {
  const { flight, remaining, quota, nowMs } = reading;
  const { resetMs } = quota;
  meter.last = {
    number: flight.number,
    sentMs: flight.sentMs,
    remaining,
    through: flight.through[meter.measure],
    beside: flight.beside[meter.measure] * meter.scale,
    resetMs,
  };
  meter.balanceAtMs = nowMs;
  if (resetMs === null || reading.refused) return;
  // Measured from a `Date` header, a whole window looks up to a second longer.
  const wholeMs = Math.floor((resetMs - (quota.resetStepMs === 1000 ? 1 : 0)) / 1000) * 1000;
  meter.longestResetMs = Math.max(meter.longestResetMs, quota.resetAtMs === null ? resetMs : Math.max(1000, wholeMs));
}

export function newMeter(reading: Reading): Meter {
  const { quota, remaining, flight, nowMs } = reading;
  const measure = quota.unit.includes('token') ? 'tokens' : 'cost';
  const limit = Math.max(quota.limit ?? remaining + flight[measure], remaining, 1);
  const firstScale = (limit - remaining) / (flight[measure] || 1);
  const isPriced = quota.unit !== 'requests' || firstScale < 1;
  const scale = isPriced && firstScale > 0 && firstScale <= MOST_FIRST_SCALE && !reading.refused ? firstScale : 1;
  const meter: Meter = {
    id: meterId(quota),
    name: quota.name,
    unit: quota.unit,
    measure,
    limit,
    kind: 'window',
    balance: 0,
    balanceAtMs: nowMs,
    last: { number: 0, sentMs: 0, remaining, through: 0, beside: 0, resetMs: null },
    missed: 0,
    isExact: scale === 1,
    scale,
    recent: { weight: 0, fall: 0, ms: 0 },
    dueMs: -NEVER,
    roseMs: nowMs,
    edge: newEdge({ earliestMs: reading.earliestMs, latestMs: reading.latestMs }, quota.windowMs, nowMs),
    edgesSeen: 0,
    pastEdge: 0,
    lateMs: 0,
    wasUntouched: firstScale <= scale,
    log: slidingWindow.start(),
    longestResetMs: 0,
    foreign: 0,
    logDoubtedUntilMs: -NEVER,
    logFailures: 0,
    fades: false,
    fillsByReset: false,
    refillPerMs: 0,
    isRefillSure: false,
  };
  const { after, beside } = unseen(meter, reading);
  meter.balance = remaining - after - beside;
  classifyFirst(meter, reading);
  remember(meter, reading);
  if (!reading.refused && !meter.fillsByReset) logSpend(meter, amountOf(meter, flight), nowMs);
  return meter;
}

/** Adds the step from the last reading to the fading sums. */
function sample(meter: Meter, { flight, traffic, remaining }: Reading): void {
  const { last, recent } = meter;
  const ms = flight.sentMs - last.sentMs;
  // What overflowed from a full bucket would look like a cost.
  if (meter.refillPerMs > 0 && last.remaining + 1 + ms * meter.refillPerMs > meter.limit + 1e-6) return;
  const horizon = Math.max(REMEMBERED_REQUESTS, REMEMBERED_ROUNDS * inFlight(traffic));
  const kept = (1 - 1 / horizon) ** (flight.number - last.number);
  recent.weight = recent.weight * kept + flight.through[meter.measure] - last.through;
  recent.fall = recent.fall * kept + last.remaining - remaining;
  recent.ms = recent.ms * kept + ms;
}

/** Where the refill is known, what is missing from the counter is the real cost. Elsewhere the fall is its floor. */
function rescale(meter: Meter, { flight }: Reading): void {
  const { weight, fall, ms } = meter.recent;
  if (weight <= 0 || meter.kind === 'sliding' || (meter.refillPerMs > 0 && !meter.isRefillSure)) return;
  const measured = (fall + meter.refillPerMs * ms) / weight;
  const isFloor = meter.kind === 'bucket' && meter.refillPerMs === 0;
  const least = meter.unit === 'requests' ? 1 / Math.max(1, flight.cost) : LEAST_SCALE;
  meter.scale = Math.max(least, measured, isFloor ? Math.min(1, meter.scale) : 0);
  const isSettled = weight > (REMEMBERED_REQUESTS / 2) * flight[meter.measure];
  if (isSettled && Math.abs(measured - 1) < EXACT_WITHIN) Object.assign(meter, { scale: 1, isExact: true });
}

/**
 * Corrects the meter by a reply. The balance can be no more than the counter, and no less than the counter minus all
 * that it may not include. Within those bounds our own reckoning stands.
 */
export function observe(meter: Meter, reading: Reading): void {
  const { flight, traffic, remaining, refused, nowMs } = reading;
  const { last, measure } = meter;
  meter.missed = 0;
  if (!refused && !meter.fillsByReset) logSpend(meter, amountOf(meter, flight), nowMs);
  // Replies overtake each other. The one to the latest-sent request knows the most.
  if (flight.number < last.number) return;

  const sent = (flight.through[measure] - last.through) * meter.scale;
  const { after, beside } = unseen(meter, reading);
  const half = amountOf(meter, flight) / 2;
  const isCounted = meter.isExact && meter.unit === 'requests' && flight.cost === 1 && meter.kind === 'window';
  // What the counter would show had nothing come back. An exact count knows better than the last reply.
  const before = isCounted ? meter.balance + after : last.remaining - sent;
  const returned = remaining - before;
  // A new window starts the count from a floor, short by whatever was in flight then.
  const noise = isCounted
    ? half + (meter.edgesSeen > 0 ? last.beside + beside : 0)
    : Math.min(sent, Math.max(sent / 2, (meter.limit - before) / 4)) + half;
  const rose = !refused && returned > beside + noise;
  if (reading.quota.limit === null) meter.limit = Math.max(meter.limit, remaining + 2 * half);
  if (rose) meter.roseMs = nowMs;

  const expected = meter.kind === 'bucket' ? availableIn(meter, traffic, nowMs) : meter.balance;
  const wasKind = meter.kind;
  const isNewWindow = classify(meter, reading, { rose, returned, wasUsed: meter.limit - before });
  // A bucket has gone on filling since it was read, by a time that only the send or the reply can bound.
  const refilled = meter.refillPerMs * (nowMs - flight.sentMs + EDGE_TOLERANCE_MS);
  const most = remaining + (meter.kind === 'bucket' ? 1 + refilled : 0);
  const least = remaining - after - beside;
  if (!isNewWindow && !refused) {
    sample(meter, reading);
    const isLower = expected > most + half;
    const isHigher = expected < least - half && (measure === 'tokens' || flight.cost !== 1);
    const isForeseen = wasKind === meter.kind && (meter.kind === 'window' || meter.isRefillSure);
    if (isForeseen && (isLower || isHigher)) meter.isExact = false;
    if (!meter.isExact) rescale(meter, reading);
  }
  if (isNewWindow) meter.balance = least;
  else if (meter.isExact && !refused && (meter.kind === 'window' || meter.refillPerMs > 0)) {
    meter.balance = clamp(expected, least, most);
  } else
    meter.balance =
      meter.kind === 'sliding' ? least : remaining - unseen(meter, reading).after - (meter.isExact ? beside / 2 : 0);
  if (isNewWindow || refused || meter.kind !== 'window' || flight.sentMs >= traffic.lastSentMs) meter.pastEdge = 0;
  if (isNewWindow) meter.dueMs = Math.min(meter.dueMs, nowMs);
  remember(meter, reading);
}
