import { CLOCK_GRAIN_MS, NEVER } from '../ask.js';
import { type NodesLimit, windowOver } from '../enforce/window.js';
import { totalAt } from '../history.js';
import { jitterMs } from '../traffic.js';
import type { Counter } from './counter.js';
import type { Reading } from './reading.js';

/** Watches one counter for jumps back and forth, which no single counter keeps making. */
export interface Turns {
  last: Pick<Reading, 'remaining' | 'earliestMs' | 'latestMs'> & { readonly number: number };
  /** How many jumps in a row have gone by turns up and down. Its sign is that of the last. */
  jumps: number;
  /** When the first of them came, and the replies since the last. */
  sinceMs: number;
  replies: number;
}

/** So many replies in a row are taken to come from all the nodes. */
const MOST_NODES = 6;
/** A count or reset that moves by this share of its range, beside what our own requests explain, has jumped. */
const JUMP_SHARE = 0.1;
/** Replies that overtake each other at a window's edge make a few jumps, within a round trip or two. */
const TELLING_JUMPS = 4;
/** Two nodes make a counter fall by 0.5 for each request. */
const MOST_SHARED_PRICE = 0.7;
/** The room of all the nodes is measured when one has spent this share, and is tried this much higher each window. */
const TELLING_SHARE = 0.75;
const GROWTH_SHARE = 0.05;

export function newTurns({ remaining, earliestMs, latestMs, arrival }: Reading): Turns {
  return {
    last: { remaining, earliestMs, latestMs, number: arrival.request.number },
    jumps: 0,
    sinceMs: 0,
    replies: 0,
  };
}

/** In its first window, the count has just fallen, and yet lacks less than we have spent, even if it is a bucket's. */
function hasFallenShort(
  { trust, limit, last, windowMs, models }: Counter,
  { quota, remaining, overlap, arrival }: Reading,
): boolean {
  const { history, request, nowMs } = arrival;
  const tookMs = nowMs - (history.atMs[0] ?? nowMs);
  if (trust.hasRisen || models.fixed.edge.ended > 0 || remaining >= last.remaining || tookMs > windowMs) return false;
  const fullInMs = (quota.resetMs ?? 0) - quota.resetStepMs * (quota.resetAtMs === null ? 1 : 2);
  const refilled = tookMs * (fullInMs > 0 ? (limit - remaining) / fullInMs : limit / windowMs);
  return (
    totalAt(history, request.sentMs) * request.cost - (limit - remaining) / MOST_SHARED_PRICE > refilled + overlap / 2
  );
}

/** Whether the counter has proved to be several: it falls too slowly, or it keeps jumping. */
export function isSeveral(counter: Counter, reading: Reading): boolean {
  const { turns, price, limit, best, measure, windowMs } = counter;
  const { last } = turns;
  const { request, traffic, nowMs } = reading.arrival;
  if (measure !== 'cost' || windowMs === 0) return false;
  // Nothing would test a window that is 1,000 times too long.
  const isClear = counter.trust.keepsTime;
  if (best === 'fixed' && price.first === 1 && price.each < MOST_SHARED_PRICE && isClear) return true;
  if (price.first === 1 && reading.quota.limit !== null && hasFallenShort(counter, reading) && isClear) return true;
  const overtaken = (reading.overlap * jitterMs(traffic)) / (traffic.typicalMs + CLOCK_GRAIN_MS);
  const rise = (reading.remaining - last.remaining) / limit;
  const slack = JUMP_SHARE + (overtaken + Math.abs(request.number - last.number) * price.each) / limit;
  const shift =
    (Math.max(0, reading.earliestMs - last.latestMs) - Math.max(0, last.earliestMs - reading.latestMs)) / windowMs;
  const jump =
    Math.abs(rise) > slack ? Math.sign(rise) : Math.abs(shift) > JUMP_SHARE + Math.abs(rise) ? Math.sign(shift) : 0;
  turns.last = newTurns(reading).last;
  turns.replies += 1;
  if (turns.replies > MOST_NODES) turns.jumps = 0;
  if (jump === 0 || jump * turns.jumps > 0) return false;
  if (turns.jumps === 0) turns.sinceMs = nowMs;
  Object.assign(turns, { jumps: jump - turns.jumps, replies: 0 });
  return isClear && Math.abs(turns.jumps) >= TELLING_JUMPS && nowMs > turns.sinceMs + 2 * traffic.typicalMs;
}

/**
 * Behind a balancer no reply says whose counter it shows, so none is modelled. The last few replies show the node with
 * least room. And what we sent in the last window, over the share that it took from one node, is the room of them all.
 */
export function followNodes(
  known: NodesLimit | undefined,
  id: string,
  shownMs: number,
  reading: Pick<Reading, 'quota' | 'arrival' | 'earliestMs'>,
): NodesLimit {
  const { quota, arrival, earliestMs } = reading;
  const { history, traffic, request } = arrival;
  const remaining = quota.remaining ?? 0;
  const windowMs = Math.max(shownMs, known?.windowMs ?? 0);
  const sent = totalAt(history, request.sentMs + jitterMs(traffic)) - totalAt(history, request.sentMs - windowMs);
  const share = quota.limit ? 1 - remaining / quota.limit : Number(remaining === 0);
  const measured = share >= TELLING_SHARE ? Math.max(1, sent / share) : NEVER;
  const count = Math.min(measured, known?.isMeasured ? known.count + GROWTH_SHARE : NEVER);
  const traits = { id, basis: 'advertised', guard: null, count: 1, windowMs } as const;
  const window = known?.windowMs === windowMs ? known : windowOver(traits, history, -NEVER, traffic);
  return {
    ...window,
    kind: 'nodes',
    count: count < NEVER ? count : Math.max(1, sent),
    size: quota.limit ?? Math.max(1, remaining, known?.size ?? 0),
    isMeasured: count < NEVER,
    recent: [...(known?.recent ?? []), remaining].slice(-MOST_NODES),
    spentUntilMs: Math.max(known?.spentUntilMs ?? 0, remaining === 0 ? earliestMs : 0),
  };
}
