import type { Quota } from '../../signals/signals.js';
import { SECOND_MS } from '../ask.js';
import { CONCURRENCY_UNIT } from '../enforce/cap.js';
import type { Counter } from './counter.js';
import {
  amountOf,
  charge,
  counterId,
  countsMilliseconds,
  isOtherReset,
  leastMisfit,
  misfit,
  modelOf,
  newCounter,
  observe,
  readingOf,
} from './counter.js';
import { latestEndMs } from './edge.js';
import type { Arrival, Reading } from './reading.js';

/** The counters that one pool's replies have shown. */
export interface Counters {
  /** Those that hold requests. Several with one id are nodes behind a balancer. */
  obeyed: Counter[];
  /** Those that replies have stopped showing, and how others stood before a jump. A reply that fits one revives it. */
  dormant: Counter[];
  /** Those that the server has belied, until they fall with our requests again. */
  overruled: Counter[];
}

/** Why a header is not taken at its word. */
export type Overruling = 'stuck' | 'belied' | 'milliseconds' | 'nodes';

/** More than any API has quotas, or a balancer is likely to show nodes. */
const MOST_COUNTERS = 12;
/** A counter that so many replies in a row leave out, for each counter that takes turns, is in doubt. */
const MISSES_TO_DOUBT = 8;
/** A count that is off by this share of the limit is a jump, and perhaps another node's. */
const JUMP_SHARE = 0.1;
/** A refusal is no surprise if we thought that less than this share of the quota was left. */
const NEARLY_SPENT_SHARE = 0.25;
/** A counter that has fallen before may be one that is brought up to date only this often. */
const LONGEST_STALE_MS = 3000;

/** The quotas that have a count to follow. */
export function counted(quotas: readonly Quota[]): Quota[] {
  return quotas.filter(({ remaining, unit }) => remaining !== null && unit !== CONCURRENCY_UNIT);
}

/** How far a reply is from a counter. Over 1 is a jump. */
function distance(counter: Counter, quota: Quota, arrival: Arrival): number {
  const reading = readingOf(counter, quota, arrival);
  const tolerance = counter.limit * JUMP_SHARE + 2 * amountOf(counter, arrival.request);
  const isOther = counter.best === 'fixed' && isOtherReset(counter, reading);
  return Math.abs(leastMisfit(counter, reading)) / tolerance + (isOther ? 2 : 0);
}

function nearest(counters: readonly Counter[], quota: Quota, arrival: Arrival): Counter | undefined {
  const id = counterId(quota);
  const alike = counters.filter((counter) => counter.id === id);
  if (alike.length <= 1) return alike[0];
  const apart = (counter: Counter): number =>
    distance(counter, quota, arrival) +
    Math.abs(counter.last.remaining - (quota.remaining ?? 0)) / counter.limit / (1 + counter.missed);
  return alike.reduce((one, other) => (apart(other) < apart(one) ? other : one));
}

function move(counter: Counter, from: Counter[], to?: Counter[]): void {
  from.splice(from.indexOf(counter), 1);
  to?.unshift(counter);
  to?.splice(MOST_COUNTERS);
}

/** The counter that a reply shows. One that jumps away and back again is two. */
function identify(counters: Counters, quota: Quota, arrival: Arrival, overrule: (why: Overruling) => void) {
  const { obeyed, dormant } = counters;
  const counter = nearest(obeyed, quota, arrival);
  if (counter && (arrival.refused || distance(counter, quota, arrival) <= 1)) return counter;
  const former = nearest(dormant, quota, arrival);
  const isAfterJump = former && former.dueMs <= arrival.request.sentMs;
  if (former && (!counter || (isAfterJump && distance(former, quota, arrival) <= 1))) {
    move(former, dormant, obeyed);
    if (counter) overrule('nodes');
    return former;
  }
  if (counter && arrival.request.number > counter.last.number) {
    dormant.unshift({ ...structuredClone(counter), dueMs: arrival.nowMs });
    dormant.splice(MOST_COUNTERS);
  }
  return counter;
}

/** The server has accepted a request that went in spite of the counter. Does the reply excuse the counter? */
function verdictOnTrial(counter: Counter, reading: Reading): Overruling | undefined {
  const { last, evidence } = counter;
  const { request, nowMs } = reading.arrival;
  if (reading.remaining !== last.remaining)
    return evidence.doubts > 4 && leastMisfit(counter, reading) > 0 ? 'belied' : undefined;
  const { model, state } = modelOf(counter);
  const foresawRefusal = model.left(state, counter, nowMs) < amountOf(counter, request);
  if (!foresawRefusal && misfit(counter, reading) === 0) return undefined;
  const hasMoved = last.changedMs > evidence.first.nowMs;
  return hasMoved && (nowMs < last.changedMs + LONGEST_STALE_MS || evidence.doubts < 3) ? undefined : 'stuck';
}

function follow(counters: Counters, quota: Quota, arrival: Arrival, overrule: (why: Overruling) => void): Counter {
  const { obeyed, overruled } = counters;
  const belied = nearest(overruled, quota, arrival);
  const counter = belied ?? identify(counters, quota, arrival, overrule);
  const reading = counter && readingOf(counter, quota, arrival);
  const isBack = belied && reading?.isNewest && reading.remaining < belied.last.remaining && !arrival.refused;
  const isRescaled = counter && reading && !belied && countsMilliseconds(counter, reading);
  if (!counter || !reading || isRescaled || (isBack && belied.evidence.doubts === 0)) {
    if (counter) move(counter, belied ? overruled : obeyed);
    if (isRescaled) overrule('milliseconds');
    const fresh = newCounter(quota, arrival, isRescaled ? 1 / SECOND_MS : counter?.evidence.resetScale);
    if (counter) Object.assign(fresh.evidence, { hasFallen: counter.evidence.hasFallen || isBack });
    if (belied) fresh.evidence.guard = belied.evidence.guard;
    obeyed.unshift(fresh);
    obeyed.splice(MOST_COUNTERS);
    return fresh;
  }
  const isTrialAccepted = !belied && !arrival.refused && arrival.request.defies?.includes(counter.id);
  const verdict = isTrialAccepted ? verdictOnTrial(counter, reading) : undefined;
  observe(counter, reading);
  if (belied && reading.remaining === counter.last.remaining && counter.last.changedMs < arrival.nowMs)
    counter.evidence.doubts = 0;
  if (verdict) {
    move(counter, obeyed, overruled);
    overrule(verdict);
  }
  return counter;
}

/** Brings the counters up to date with a reply. */
export function followAll(
  counters: Counters,
  quotas: readonly Quota[],
  arrival: Arrival,
  overrule: (why: Overruling) => void,
): void {
  const { obeyed, dormant } = counters;
  const shown = counted(quotas).map((quota) => follow(counters, quota, arrival, overrule));
  const mostMissed = MISSES_TO_DOUBT * obeyed.length;
  for (const counter of [...obeyed]) {
    if (!shown.includes(counter) && !arrival.refused) {
      charge(counter, arrival);
      counter.missed += 1;
      const hasEnded = counter.best !== 'fixed' || counter.models.fixed.pastEdge > 0;
      const isGone = counter.missed > mostMissed && (hasEnded || arrival.request.defies?.includes(counter.id));
      const isAlone = !shown.some(({ id }) => id === counter.id);
      if (isGone || (isAlone && counter.models.fixed.pastEdge > 0 && counter.best === 'fixed'))
        move(counter, obeyed, dormant);
    }
    const { hasFallen, returns, doubts, guard } = counter.evidence;
    const isBelieved = hasFallen && returns && doubts === 0 && counter.missed <= mostMissed;
    if (counter.guard) counter.evidence.guard = counter.guard;
    else if (!isBelieved) guard.dueMs = Math.max(guard.dueMs, arrival.nowMs);
    counter.guard = isBelieved ? null : counter.evidence.guard;
  }
}

/** Whether a counter in this refusal is spent, as we might have foreseen. If not, some other limit is at work. */
export function explainsRefusal(counters: Counters, quotas: readonly Quota[], arrival: Arrival): boolean {
  const { request, retryAfterMs, nowMs } = arrival;
  return counted(quotas).some((quota) => {
    const remaining = quota.remaining ?? 0;
    if (nearest(counters.overruled, quota, arrival)) return false;
    const counter = nearest(counters.obeyed, quota, arrival);
    // Okta refuses for concurrency with a limit of 0.
    if (!counter) return remaining < (quota.required ?? 1) && (quota.limit !== null || counters.obeyed.length === 0);
    const { model, state } = modelOf(counter);
    const amount = Math.max(amountOf(counter, request), quota.required ?? 0);
    if (remaining >= Math.max(1, amount * (counter.price.each === 1 ? 1 : 2)) || !counter.evidence.hasFallen)
      return false;
    const expected = Math.min(counter.last.remaining, model.left(state, counter, request.sentMs));
    const { edge } = counter.models.fixed;
    const endMs = nowMs + (retryAfterMs ?? quota.resetMs ?? 0);
    // If the refusal lasts just as long as the window, another program has spent the rest of it.
    const lastsToEdge = endMs > edge.earliestMs - SECOND_MS && endMs < latestEndMs(edge) + 2 * SECOND_MS;
    const { overlap } = readingOf(counter, quota, arrival);
    return (
      remaining > 0 || expected - overlap < Math.max(2 * amount, counter.limit * NEARLY_SPENT_SHARE) || lastsToEdge
    );
  });
}
