import type { Quota } from '../../signals/signals.js';
import { NEVER, SECOND_MS } from '../ask.js';
import { type NodesLimit, windowOver } from '../enforce/window.js';
import { confirm, newGuard, ROUNDING_LOSS_MS } from '../guard.js';
import { totalAt, totalBefore } from '../history.js';
import { inFlight, jitterMs } from '../traffic.js';
import { type Counter, counterId } from './counter.js';
import { type Arrival, type Reading, windowShownBy } from './reading.js';
import { hasKeptTime } from './trust.js';

/** So many replies in a row are taken to come from all the nodes. */
const MOST_NODES = 6;
/** Two nodes make a counter fall by 0.5 for each request, and one by 1. */
const MOST_SHARED_PRICE = 0.85;
/** Nodes do not fill quite evenly, so each refusal takes this much off their room. */
const UNEVEN_SHARE = 0.02;

/** Within a window of being full, the count falls by less than we spend, and by less than any refill explains. */
function fallsShort({ trust, limit, last, windowMs, models, best, price }: Counter, reading: Reading): boolean {
  const { quota, remaining, overlap, arrival } = reading;
  const { history, request, nowMs } = arrival;
  const tookMs = nowMs - trust.fullMs;
  const isLater = best === 'fixed' && (quota.resetMs ?? 0) > (trust.first.resetMs ?? NEVER);
  const isOneWindow = (trust.hasRisen || (models.fixed.edge.ended === 0 && !isLater)) && tookMs <= windowMs;
  // A stale count has caught up only at the moment that it falls.
  if (!isOneWindow || quota.limit === null || price.first !== 1 || remaining >= last.remaining) return false;
  // An instant is judged by `Date`, which is rounded down.
  const fullInMs = (quota.resetMs ?? 0) - quota.resetStepMs - (quota.resetAtMs === null ? 0 : SECOND_MS);
  const refilled = tookMs * (fullInMs > 0 ? (limit - remaining) / fullInMs : limit / windowMs);
  const spent = (totalAt(history, request.sentMs) - totalBefore(history, trust.fullMs)) * request.cost;
  const used = limit - Math.min(remaining, models.fixed.lowest);
  return spent - used / MOST_SHARED_PRICE > refilled + overlap / 2 + Math.min(overlap, 1);
}

/** No single counter falls short, or shows an earlier reset than it did before the request left. */
export function isSeveral(counter: Counter, reading: Reading): boolean {
  const { measure, windowMs, trust, last } = counter;
  const { quota, latestMs, arrival } = reading;
  // A reset in milliseconds runs backwards too, and a refusal's count is fresh where the others may be stale.
  const isInSeconds =
    trust.keepsTime || quota.resetMs === null || quota.resetStepMs < SECOND_MS || hasKeptTime(counter, reading);
  if (measure !== 'cost' || windowMs === 0 || !isInSeconds || arrival.refused) return false;
  const isEarlier = latestMs + quota.resetStepMs + jitterMs(arrival.traffic) < last.earliestMs;
  return (isEarlier && arrival.request.sentMs >= last.heardMs) || fallsShort(counter, reading);
}

/** No reply says whose counter it shows, so none is modelled. The last few replies show the node with least room. */
export function followNodes(quota: Quota, arrival: Arrival, known: Partial<NodesLimit>): NodesLimit {
  const { history, traffic, request, refused, retryAfterMs, nowMs } = arrival;
  const [id, remaining, resetScale] = [counterId(quota), quota.remaining ?? 0, known.resetScale ?? 1];
  const windowMs = Math.max(quota.windowMs ?? windowShownBy(quota) * resetScale, known.windowMs ?? 0);
  const size = quota.limit ?? Math.max(1, remaining, known.size ?? 0);
  const sent = totalAt(history, NEVER) - totalAt(history, request.sentMs - windowMs);
  const isTrial = request.defies?.includes(id) === true;
  let { count = size, isMeasured = false, recent = [], guard = newGuard(nowMs) } = known;
  if (isTrial && !refused) [count, recent, guard] = [Math.max(sent, count + 1), [], newGuard(nowMs)];
  else if (refused && !isTrial) {
    count = isMeasured ? Math.max(Math.min(count, sent * 0.9), count * (1 - UNEVEN_SHARE) - 1) : sent;
    if (guard) confirm(guard, retryAfterMs ? ROUNDING_LOSS_MS : 0, nowMs);
  } else if (!refused && remaining === 0) {
    // The first node to show 0 has taken all its share. Each other may take one more.
    const room = (size * (sent + inFlight(traffic) - 1)) / Math.max(1 / 2, size - 1);
    if (!isMeasured || room + MOST_NODES < count) count = room;
  }
  guard &&= { ...guard, spanMs: windowMs };
  const traits = { id, basis: 'advertised', guard, count: Math.max(1, count), windowMs } as const;
  const isKept = known.log && known.windowMs === windowMs;
  const window = isKept ? (known as NodesLimit) : windowOver(traits, history, -NEVER, traffic);
  isMeasured ||= remaining === 0;
  recent = [...recent, remaining].slice(-MOST_NODES);
  return { ...window, ...traits, kind: 'nodes', size, resetScale, isMeasured, recent };
}
