import { clamp } from '../ask.js';
import type { Reading } from './reading.js';

/** What the counter loses for each unit that we send: the real cost, plus what other programs spend meanwhile. */
export interface Price {
  each: number;
  /** What it was taken to be before any measurement. */
  first: number;
  /** The last three measurements. The price moves only as far as all agree, so one burst by another program is none. */
  samples: number[];
  /** The measurement under way: the count at its start, and the weight accepted since. */
  from: { readonly remaining: number; readonly atMs: number };
  weight: number;
}

/** A first reply that shows more than this many times our estimate has been spent by someone else. */
const MOST_FIRST_PRICE = 20;
/** Keeps requests in flight from counting for nothing. */
const LEAST_PRICE = 0.01;
/** Counts are rounded, so a measurement spans at least this much. */
const LEAST_FALL = 4;

/** `shown` is what the first reply would make the price, had nobody else spent anything. */
export function newPrice(unit: string, shown: number, remaining: number, atMs: number): Price {
  const each = (unit !== 'requests' || shown < 1) && shown > 0 && shown <= MOST_FIRST_PRICE ? shown : 1;
  return { each, first: each, samples: [each, each, each], from: { remaining, atMs }, weight: 0 };
}

/** `refillPerMs` is null if what comes back cannot be told from what is spent. */
export function samplePrice(price: Price, limit: number, reading: Reading, refillPerMs: number | null): void {
  const { remaining, overlap, arrival } = reading;
  const refilled = (refillPerMs ?? 0) * (arrival.nowMs - price.from.atMs);
  const fall = price.from.remaining + refilled - remaining;
  // A new window hides the fall, and so does a bucket that overflows.
  const isVoid =
    refillPerMs === null || arrival.refused || fall < -overlap || (refilled > 0 && remaining + overlap + 1 >= limit);
  if (!isVoid) {
    if (fall < LEAST_FALL || price.weight * price.each < 2 * overlap) return;
    price.samples = [...price.samples.slice(-2), price.weight === 0 ? price.first : fall / price.weight];
    price.each = Math.max(LEAST_PRICE, clamp(price.first, Math.min(...price.samples), Math.max(...price.samples)));
  }
  price.from = { remaining, atMs: arrival.nowMs };
  price.weight = 0;
}
