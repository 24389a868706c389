import type { Quota } from '../../signals/signals.js';
import { NEVER, SECOND_MS } from '../ask.js';
import { type NodesLimit, windowOver } from '../enforce/window.js';
import { confirm, newGuard, ROUNDING_LOSS_MS } from '../guard.js';
import { totalAt } from '../history.js';
import { inFlight, jitterMs } from '../traffic.js';
import { type Counter, counterId } from './counter.js';
import { type Arrival, type Reading, windowShownBy } from './reading.js';

/** So many replies in a row are taken to come from all the nodes. */
const MOST_NODES = 6;
/** Two nodes make a counter fall by 0.5 for each request. */
const MOST_SHARED_PRICE = 0.7;
/** Nodes do not fill quite evenly, so each refusal takes this much off their room. */
const UNEVEN_SHARE = 0.02;

/** In its first window the count falls by less than we spend, and no refill that its reset allows makes up for that. */
function fallsShort({ trust, limit, last, windowMs, models, price }: Counter, reading: Reading): boolean {
  const { quota, remaining, overlap, arrival } = reading;
  const tookMs = arrival.nowMs - (arrival.history.atMs[0] ?? 0);
  const isFirstWindow = !trust.hasRisen && models.fixed.edge.ended === 0 && tookMs <= windowMs;
  // A stale count has caught up only at the moment that it falls.
  if (!isFirstWindow || quota.limit === null || price.first !== 1 || remaining >= last.remaining) return false;
  const perMsBy = (used: number, resetMs: number | null): number => {
    // An instant is judged by `Date`, which is rounded down.
    const fullInMs = (resetMs ?? 0) - quota.resetStepMs - (quota.resetAtMs === null ? 0 : SECOND_MS);
    return fullInMs > 0 ? used / fullInMs : limit / windowMs;
  };
  const firstPerMs =
    quota.resetStepMs < SECOND_MS ? perMsBy(limit - trust.first.remaining + 1, trust.first.resetMs) : NEVER;
  const refilled = tookMs * Math.min(perMsBy(limit - remaining, quota.resetMs), firstPerMs);
  const spent = totalAt(arrival.history, arrival.request.sentMs) * arrival.request.cost;
  return spent - (limit - remaining) / MOST_SHARED_PRICE > refilled + (overlap + 1) / 2;
}

/** No single counter falls short, or shows an earlier reset than it did before the request left. */
export function isSeveral(counter: Counter, reading: Reading): boolean {
  const { measure, windowMs, trust, last } = counter;
  const { quota, latestMs, arrival } = reading;
  // A reset in milliseconds runs backwards too, and a refusal's count is fresh where the others may be stale.
  const isInSeconds = trust.keepsTime || quota.resetStepMs < SECOND_MS;
  if (measure !== 'cost' || windowMs === 0 || !isInSeconds || arrival.refused) return false;
  const isEarlier = latestMs + quota.resetStepMs + jitterMs(arrival.traffic) < last.earliestMs;
  return (isEarlier && arrival.request.sentMs >= last.heardMs) || fallsShort(counter, reading);
}

/** The room of all the nodes, from `sent` in a window when the first of them shows 0. Each other may take one more. */
function roomOfAll(size: number, sent: number): number {
  const most = (size * (sent - 1)) / Math.max(1 / 2, size - 1);
  return most > size && most % size <= MOST_NODES ? most - (most % size) : most;
}

/** No reply says whose counter it shows, so none is modelled. The last few replies show the node with least room. */
export function followNodes(quota: Quota, arrival: Arrival, known: Partial<NodesLimit>): NodesLimit {
  const { history, traffic, request, refused, retryAfterMs, nowMs } = arrival;
  const [id, remaining] = [counterId(quota), quota.remaining ?? 0];
  const windowMs = Math.max(windowShownBy(quota), known.windowMs ?? 0);
  const size = quota.limit ?? Math.max(1, remaining, known.size ?? 0);
  const sent = totalAt(history, NEVER) - totalAt(history, request.sentMs - windowMs);
  const isTrial = request.defies?.includes(id) === true;
  let { count = size, isMeasured = false, recent = [], guard = newGuard(nowMs) } = known;
  if (isTrial && !refused) [count, recent, guard] = [Math.max(sent, count + 1), [], newGuard(nowMs)];
  else if (refused && !isTrial) {
    count = isMeasured ? Math.max(Math.min(count, sent * 0.9), count * (1 - UNEVEN_SHARE) - 1) : sent;
    if (guard) confirm(guard, retryAfterMs ? ROUNDING_LOSS_MS : 0, nowMs);
  } else if (!refused && remaining === 0) {
    const room = roomOfAll(size, sent + inFlight(traffic));
    if (!isMeasured || room + MOST_NODES < count) count = room;
  }
  guard &&= { ...guard, spanMs: windowMs };
  const traits = { id, basis: 'advertised', guard, count: Math.max(1, count), windowMs } as const;
  const isKept = known.log && known.windowMs === windowMs;
  const window = isKept ? (known as NodesLimit) : windowOver(traits, history, -NEVER, traffic);
  isMeasured ||= remaining === 0;
  recent = [...recent, remaining].slice(-MOST_NODES);
  return { ...window, ...traits, kind: 'nodes', size, isMeasured, recent };
}
