import type { Quota } from '../../signals/signals.js';
import { type Counter, charge, counterId, newCounter, observe, readingOf } from './counter.js';
import { correctAll, hasSameReset, leastMisfit, misfit } from './models.js';
import { setPrice } from './price.js';
import type { Arrival } from './reading.js';

/**
 * A count that jumps may be another program's doing, or another node's counter. While that is open, the counter goes on
 * as one, and a fork follows the same replies as if they came from several. If one of those turns up again, it was right.
 */
export interface Fork {
  /** The one that was seen last comes first. */
  readonly counters: Counter[];
  /** Only a request that left after the jump can show that the count has jumped back. */
  readonly sinceMs: number;
  replies: number;
}

/** A count that is off by this share of the limit, beside two requests, is a jump. */
const JUMP_SHARE = 0.1;
/** More nodes than this are not told apart, and a fork that has not seen one twice in as many replies is dropped. */
export const MOST_NODES = 8;

/** How far a reply is from a counter. Over 1 is a jump. */
function distance(counter: Counter, quota: Quota, arrival: Arrival, isStrict: boolean): number {
  const reading = readingOf(counter, quota, arrival);
  const off = (isStrict ? misfit : leastMisfit)(counter, reading);
  const isOtherWindow = counter.best === 'fixed' && hasSameReset(counter, reading) === false;
  return Math.abs(off) / (counter.limit * JUMP_SHARE + 2 * reading.amount) + (isOtherWindow ? 2 : 0);
}

/** The counter that a reply most likely shows. Of those that fit, the one whose turn it is. */
export function nearest(counters: readonly Counter[], quota: Quota, arrival: Arrival): Counter | undefined {
  const id = counterId(quota);
  const alike = counters.filter((counter) => counter.id === id);
  if (alike.length <= 1) return alike[0];
  const apart = alike.map(
    (counter) => distance(counter, quota, arrival, true) - counter.missed / (MOST_NODES * counter.limit),
  );
  return alike[apart.indexOf(Math.min(...apart))];
}

/** A node like this one. Windows have an edge of their own, and the other kinds only a count. */
function another(counter: Counter, quota: Quota, arrival: Arrival): Counter {
  const fresh = newCounter(quota, arrival, counter.reset.scale);
  if (counter.best === 'fixed') return fresh;
  const twin = { ...structuredClone(counter), trust: fresh.trust, last: fresh.last };
  correctAll(twin, { ...readingOf(twin, quota, arrival), overlap: 0 });
  return twin;
}

/** Begins a fork if the reply is a jump for this counter. Before the counter observes it. */
export function forkAt(counter: Counter, quota: Quota, arrival: Arrival): Fork | undefined {
  if (distance(counter, quota, arrival, false) <= 1) return undefined;
  const counters = [another(counter, quota, arrival), structuredClone(counter)];
  return { counters, sinceMs: arrival.nowMs, replies: 0 };
}

/** Follows a reply in the fork. Returns true if that has proved its counters to be real. */
export function followFork(fork: Fork, quota: Quota, arrival: Arrival): boolean {
  const { counters, sinceMs } = fork;
  const fitting = counters.find((counter) => distance(counter, quota, arrival, true) <= 1);
  // A bucket's reset only moves on, and replies overtake each other. So it takes a later request to show a step back.
  const isLeftBehind = (other: Counter): boolean => {
    const reading = readingOf(other, quota, arrival);
    const isJump =
      Math.abs(reading.remaining - other.last.remaining) >
      reading.overlap + other.limit * JUMP_SHARE + 2 * reading.amount;
    const isEarlier = other.best === 'fixed' && reading.latestMs < other.models.fixed.edge.earliestMs;
    return (
      other !== fitting &&
      arrival.request.sentMs >= other.trust.first.nowMs &&
      (isEarlier || (isJump && other === counters[0]))
    );
  };
  if (fitting && arrival.request.sentMs >= sinceMs && counters.some(isLeftBehind)) return true;
  fork.replies += 1;
  for (const counter of counters) if (counter !== fitting && !arrival.refused) charge(counter, arrival);
  if (fitting) observe(fitting, readingOf(fitting, quota, arrival));
  else counters.unshift(another(counters.at(-1) as Counter, quota, arrival));
  return false;
}

/** Each of several nodes is charged for its share of our requests. */
export function shareOut(nodes: readonly Counter[]): void {
  for (const { price } of nodes) setPrice(price, 1 / nodes.length);
}
