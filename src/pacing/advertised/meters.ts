import type { Quota, Signals } from '../../signals/signals.js';
import { NEVER, type Weight } from '../step.js';
import { latestEndMs } from './edge.js';
import { amountOf, type Meter } from './meter.js';
import { meterId, newMeter, observe } from './observe.js';
import { type Arrival, readingOf } from './reading.js';
import { availableIn } from './spend.js';

/** A reply may leave the headers out. A quota is forgotten once this many have in a row, and its reset has passed. */
const MISSES_TO_FORGET = 3;
const MOST_METERS = 12;
/** A refusal is no surprise if we thought that less than this share of the quota was left. */
const NEARLY_SPENT_SHARE = 0.25;
const ROUNDING_MS = 1000;

export const CONCURRENCY_UNIT = 'concurrent-requests';

/** The refusal lasts just as long as the window, so another program has spent the rest of it. */
function waitsForEdge({ kind, edge }: Meter, { resetMs }: Quota, { retryAfterMs, nowMs }: Arrival): boolean {
  const endMs = nowMs + (retryAfterMs ?? resetMs ?? NEVER);
  return kind === 'window' && endMs > edge.earliestMs - ROUNDING_MS && endMs < latestEndMs(edge) + 2 * ROUNDING_MS;
}

/** Whether a counter in this refusal is spent, as we might have foreseen. If not, some other limit is at work. */
export function explainsRefusal(meters: readonly Meter[], signals: Signals, arrival: Arrival): boolean {
  const { flight, traffic, nowMs } = arrival;
  return signals.quotas.some((quota) => {
    const { remaining, limit, unit } = quota;
    if (remaining === null || unit === CONCURRENCY_UNIT) return false;
    const meter = meters.find(({ id }) => id === meterId(quota));
    // Okta refuses for concurrency with a limit of 0.
    if (meter === undefined) return remaining < 1 && (limit !== null || meters.length === 0);
    const amount = amountOf(meter, flight);
    const expected = meter.kind === 'window' ? meter.balance : availableIn(meter, traffic, nowMs);
    const isSpent = remaining < Math.max(1, amount * (meter.isExact ? 1 : 2));
    const isForeseen = remaining > 0 || expected < Math.max(2 * amount, meter.limit * NEARLY_SPENT_SHARE);
    return isSpent && (isForeseen || waitsForEdge(meter, quota, arrival));
  });
}

function isForgotten(meter: Meter, shown: readonly Meter[], nowMs: number): boolean {
  const endMs = latestEndMs(meter.edge);
  const hasEnded = meter.kind !== 'window' || endMs < nowMs || endMs > NEVER / 2;
  // The same window under another limit: the limit has changed.
  const isReplaced = shown.some(
    (other) =>
      other.unit === meter.unit &&
      other.name === meter.name &&
      (hasEnded || (other.edge.earliestMs <= endMs && other.edge.latestMs >= meter.edge.earliestMs)),
  );
  return isReplaced || (hasEnded && meter.missed >= MISSES_TO_FORGET);
}

/** Returns the meters as they are after this reply. */
export function observeAll(meters: Meter[], signals: Signals, arrival: Arrival): Meter[] {
  const shown: Meter[] = [];
  for (const quota of signals.quotas) {
    if (quota.remaining === null || quota.unit === CONCURRENCY_UNIT) continue;
    const reading = readingOf(quota, quota.remaining, arrival, signals.dateMs !== undefined);
    const id = meterId(quota);
    const meter = meters.find((known) => known.id === id && !shown.includes(known));
    if (meter) observe(meter, reading);
    shown.push(meter ?? newMeter(reading));
  }
  if (arrival.refused && shown.length === 0) return meters;
  const others = meters.filter((meter) => !shown.includes(meter));
  for (const meter of others) Object.assign(meter, { missed: meter.missed + 1, pastEdge: 0 });
  const isStale = (meter: Meter): boolean => arrival.flight.number < meter.last.number;
  const kept = others.filter((meter) => isStale(meter) || !isForgotten(meter, shown, arrival.nowMs));
  return [...shown, ...kept].slice(0, MOST_METERS);
}

/** For a request that turned out not to draw on these quotas. */
export function refund(meters: readonly Meter[], weight: Weight): void {
  for (const meter of meters) {
    meter.balance += amountOf(meter, weight);
    meter.last.through += weight[meter.measure];
  }
}
