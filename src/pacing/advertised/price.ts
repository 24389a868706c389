import type { Quota } from '../../signals/signals.js';
import type { Reading } from './reading.js';

/** What the counter loses for each unit that we send: the real cost, plus what other programs spend meanwhile. */
export interface Price {
  each: number;
  readonly first: number;
  /** The last three measurements. Their median is taken, so that one burst by another program is no price. */
  samples: number[];
  /** The measurement under way: the count at its start, and the weight accepted since. Null before the first. */
  from: { readonly remaining: number; readonly atMs: number };
  weight: number;
}

/** A first reply that shows more than this many times our estimate has been spent by someone else. */
const MOST_FIRST_PRICE = 20;
/** Keeps requests in flight from counting for nothing. */
const LEAST_PRICE = 0.01;
/** A measurement spans this many times what overtaking can add to it, which bounds its error. */
const WEIGHT_PER_OVERLAP = 2;

export function newPrice({ unit, remaining }: Quota, used: number, weight: number, refused: boolean): Price {
  const first = used / (weight || 1);
  const isShown = (unit !== 'requests' || first < 1) && first > 0 && first <= MOST_FIRST_PRICE && !refused;
  const each = isShown ? first : 1;
  return { each, first: each, samples: [each, each], from: { remaining: remaining ?? 0, atMs: -1 }, weight: 0 };
}

export function resetPrice(price: Price): void {
  if (price.each < price.first) Object.assign(price, { each: price.first, samples: [price.first, price.first] });
}

/** `refillPerMs` is null if what comes back cannot be told from what is spent. */
export function samplePrice(
  counter: { price: Price; limit: number },
  reading: Reading,
  refillPerMs: number | null,
): void {
  const { price, limit } = counter;
  const { remaining, overlap, arrival } = reading;
  const refilled = (refillPerMs ?? 0) * (price.from.atMs < 0 ? 0 : arrival.nowMs - price.from.atMs);
  const fall = price.from.remaining + refilled - remaining;
  // A new window hides the fall, and so does a bucket that overflows.
  const isVoid = refillPerMs === null || arrival.refused || fall < -overlap || remaining + overlap + 1 >= limit;
  if (!isVoid) {
    if (fall < (refilled > 0 ? 8 : 1) || price.weight * price.each < WEIGHT_PER_OVERLAP * overlap) return;
    // A fall that rounding and overtaking can explain leaves the estimate that we began with.
    const isExact = Math.abs(fall - price.weight) <= overlap / 2 + (refilled > 0 ? 1 : 0);
    price.samples = [...price.samples.slice(-2), isExact || price.weight === 0 ? 1 : fall / price.weight];
    price.each = Math.max(LEAST_PRICE, price.samples.toSorted((one, other) => one - other)[1] ?? 1);
  }
  price.from = { remaining, atMs: arrival.nowMs };
  price.weight = 0;
}
