import { CLOCK_GRAIN_MS, NEVER } from '../ask.js';
import { type NodesLimit, windowOver } from '../enforce/window.js';
import { totalAt } from '../history.js';
import { jitterMs } from '../traffic.js';
import { type Counter, counterId } from './counter.js';
import { type Arrival, type Reading, resetInterval } from './reading.js';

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

/** The count falls by less than we spend. In its first window that shows at once, even if it may be a bucket's. */
function fallsShort({ trust, limit, last, windowMs, models, price, best }: Counter, reading: Reading): boolean {
  const { quota, remaining, overlap, arrival } = reading;
  if (best === 'fixed' && price.each < MOST_SHARED_PRICE) return true;
  const tookMs = arrival.nowMs - (arrival.history.atMs[0] ?? 0);
  const isFirstWindow = !trust.hasRisen && models.fixed.edge.ended === 0 && tookMs <= windowMs;
  // A stale count has caught up only at the moment that it falls.
  if (!isFirstWindow || quota.limit === null || remaining >= last.remaining) return false;
  const fullInMs = (quota.resetMs ?? 0) - quota.resetStepMs * (quota.resetAtMs === null ? 1 : 2);
  const refilled = tookMs * (fullInMs > 0 ? (limit - remaining) / fullInMs : limit / windowMs);
  const spent = totalAt(arrival.history, arrival.request.sentMs) * arrival.request.cost;
  return spent - (limit - remaining) / MOST_SHARED_PRICE > refilled + overlap / 2;
}

/** Counts jumps that go up and down by turns, which no single counter keeps making. */
function keepsJumping({ turns, price, limit, windowMs }: Counter, reading: Reading): boolean {
  const { remaining, earliestMs, latestMs, overlap, arrival } = reading;
  const { request, traffic, nowMs } = arrival;
  const overtaken = (overlap * jitterMs(traffic)) / (traffic.typicalMs + CLOCK_GRAIN_MS);
  const slack = JUMP_SHARE + (overtaken + Math.abs(request.number - turns.number) * price.each) / limit;
  const rise = (remaining - turns.remaining) / limit;
  const shift = (Math.max(0, earliestMs - turns.latestMs) - Math.max(0, turns.earliestMs - latestMs)) / windowMs;
  const jump = Math.sign(Math.abs(rise) > slack ? rise : Math.abs(shift) > JUMP_SHARE + Math.abs(rise) ? shift : 0);
  Object.assign(turns, { remaining, earliestMs, latestMs, number: request.number });
  if (++turns.replies > MOST_NODES) turns.jumps = 0;
  if (jump === 0 || jump * turns.jumps > 0) return false;
  Object.assign(turns, { sinceMs: turns.jumps ? turns.sinceMs : nowMs, jumps: jump - turns.jumps, replies: 0 });
  return Math.abs(turns.jumps) >= TELLING_JUMPS && nowMs > turns.sinceMs + 2 * traffic.typicalMs;
}

export function isSeveral(counter: Counter, reading: Reading): boolean {
  const { measure, windowMs, reset, price, trust } = counter;
  // A refusal's count is fresh where the others may be stale, and would look like a jump.
  if (measure !== 'cost' || windowMs === 0 || reset.scale !== 1 || reading.arrival.refused) return false;
  // The reset must have kept time, since nothing would test a window that is 1,000 times too long.
  return (keepsJumping(counter, reading) || (price.first === 1 && fallsShort(counter, reading))) && trust.keepsTime;
}

/**
 * Behind a balancer no reply says whose counter it shows, so none is modelled. The last few replies show the node with
 * least room. And what we sent in the last window, over the share that it took from one node, is the room of them all.
 */
export function followNodes(
  quota: Reading['quota'],
  arrival: Arrival,
  shownMs: number,
  known?: NodesLimit,
): NodesLimit {
  const { history, traffic, request } = arrival;
  const remaining = quota.remaining ?? 0;
  const windowMs = Math.max(shownMs, known?.windowMs ?? 0);
  const sent = totalAt(history, request.sentMs + jitterMs(traffic)) - totalAt(history, request.sentMs - windowMs);
  const share = quota.limit ? 1 - remaining / quota.limit : Number(remaining === 0);
  const measured = share >= TELLING_SHARE ? sent / share : NEVER;
  const count = Math.min(measured, known?.isMeasured ? known.count + GROWTH_SHARE : NEVER);
  const traits = { id: counterId(quota), basis: 'advertised', guard: null, count: 1, windowMs } as const;
  return {
    ...(known?.windowMs === windowMs ? known : windowOver(traits, history, -NEVER, traffic)),
    kind: 'nodes',
    count: Math.max(1, count < NEVER ? count : sent),
    size: quota.limit ?? Math.max(1, remaining, known?.size ?? 0),
    isMeasured: count < NEVER,
    recent: [...(known?.recent ?? []), remaining].slice(-MOST_NODES),
    spentUntilMs: Math.max(known?.spentUntilMs ?? 0, remaining ? 0 : resetInterval(quota, arrival).earliestMs),
  };
}
