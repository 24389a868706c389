import type { Quota } from '../../signals/signals.js';
import { NEVER, SECOND_MS } from '../ask.js';
import { CONCURRENCY_UNIT } from '../enforce/cap.js';
import { amountOf, type Counter, charge, counterId, hasMisled, newCounter, observe, readingOf } from './counter.js';
import { latestEndMs } from './edge.js';
import { leastMisfit, leftAt, misfit } from './models.js';
import { type Fork, followFork, forkAt, MOST_NODES, nearest, shareOut } from './nodes.js';
import type { Arrival, Reading } from './reading.js';
import { countsMilliseconds, isBelieved } from './trust.js';

/** The counters that one pool's replies have shown. */
export interface Counters {
  /** Those that hold requests. Several with one id are nodes behind a balancer. */
  obeyed: Counter[];
  /** Those that replies have stopped showing. What was learned of them is kept for when they turn up again. */
  dormant: Counter[];
  /** By id. */
  forks: Record<string, Fork>;
  /** By id, those that the server has belied. Each is taken up again once it has fallen so many more times in a row. */
  overruled: Record<string, { remaining: number; falls: number; needed: number }>;
  overrulings: number;
}

/** Why a header is not taken at its word. */
export type Overruling = 'stuck' | 'belied' | 'milliseconds' | 'nodes';
type Overrule = (why: Overruling) => void;

/** More than any API has quotas. */
const MOST_COUNTERS = 16;
/** A refusal is no surprise if we thought that less than this share of the quota was left. */
const NEARLY_SPENT_SHARE = 0.25;
/** A counter that has moved before may be one that is brought up to date only this often. */
const LONGEST_STALE_MS = 3000;
/** It takes this many doubts, or three surprises in a row, to overrule a counter that moves. */
const DOUBTS_TO_OVERRULE = 7;

export function newCounters(): Counters {
  return { obeyed: [], dormant: [], forks: {}, overruled: {}, overrulings: 0 };
}

/** The quotas that have a count to follow. */
export function counted(quotas: readonly Quota[]): Quota[] {
  return quotas.filter(({ remaining, unit }) => remaining !== null && unit !== CONCURRENCY_UNIT);
}

function replace(counters: Counters, old: Counter | undefined, ...fresh: Counter[]): void {
  counters.obeyed = [...fresh, ...counters.obeyed.filter((counter) => counter !== old)].slice(0, MOST_COUNTERS);
}

/** The server has accepted a request that went in spite of the counter. Does the reply excuse the counter? */
function verdictOnTrial(counter: Counter, reading: Reading): Overruling | undefined {
  const { last, trust } = counter;
  const { nowMs } = reading.arrival;
  const isDoubted = trust.doubts >= DOUBTS_TO_OVERRULE;
  if (reading.remaining > last.remaining) return isDoubted && leastMisfit(counter, reading) > 0 ? 'belied' : undefined;
  const wasForeseen = leftAt(counter, nowMs) >= reading.amount && misfit(counter, reading) === 0;
  if (reading.remaining < last.remaining || wasForeseen) return undefined;
  const hasMoved = last.changedMs > trust.first.nowMs;
  return !hasMoved || (isDoubted && nowMs > last.changedMs + LONGEST_STALE_MS) ? 'stuck' : undefined;
}

/** Whether a reply's count is passed over. */
function staysOverruled({ overruled }: Counters, quota: Quota): boolean {
  const id = counterId(quota);
  const known = overruled[id];
  if (!known) return false;
  const remaining = quota.remaining ?? 0;
  if (remaining !== known.remaining)
    known.falls = remaining < known.remaining ? known.falls + 1 : Math.max(0, known.falls - 1);
  known.remaining = remaining;
  if (known.falls >= known.needed) delete overruled[id];
  return id in overruled;
}

/** The counter that a reply shows, once it is settled whether there are several. */
function identify(counters: Counters, quota: Quota, arrival: Arrival, overrule: Overrule): Counter | undefined {
  const id = counterId(quota);
  const counter = nearest(counters.obeyed, quota, arrival);
  if (!counter) {
    const dormant = counters.dormant.find((known) => known.id === id);
    counters.dormant = counters.dormant.filter((known) => known !== dormant);
    if (dormant) replace(counters, undefined, dormant);
    return dormant;
  }
  const fork = counters.forks[id];
  if (!fork) {
    const begun = arrival.request.number > counter.last.number && forkAt(counter, quota, arrival);
    if (begun) counters.forks[id] = begun;
    return counter;
  }
  const isReal = followFork(fork, quota, arrival);
  if (isReal || fork.counters.length > MOST_NODES || fork.replies > 2 * MOST_NODES + arrival.request.beside.requests)
    delete counters.forks[id];
  if (!isReal) return counter;
  const [original] = fork.counters.slice(-1);
  const forked = counters.obeyed.find(
    (known) => known.id === id && known.trust.first.nowMs === original?.trust.first.nowMs,
  );
  replace(counters, forked, ...fork.counters);
  shareOut(counters.obeyed.filter((known) => known.id === id));
  overrule('nodes');
  return nearest(counters.obeyed, quota, arrival);
}

function follow(counters: Counters, quota: Quota, arrival: Arrival, overrule: Overrule): Counter | undefined {
  const wasOverruled = counterId(quota) in counters.overruled;
  if (staysOverruled(counters, quota)) return undefined;
  const counter = identify(counters, quota, arrival, overrule);
  const reading = counter && readingOf(counter, quota, arrival);
  const isRescaled =
    counter?.reset.scale === 1 &&
    counters.obeyed.every((other) => other === counter || other.id !== counter.id) &&
    reading &&
    countsMilliseconds(counter, counter.trust, reading);
  if (!counter || !reading || isRescaled) {
    const fresh = newCounter(quota, arrival, isRescaled ? 1 / SECOND_MS : 1);
    fresh.trust.hasFallen ||= wasOverruled || counter?.trust.hasFallen === true;
    if (isRescaled) {
      fresh.trust.keepsTime = true;
      delete counters.forks[fresh.id];
      overrule('milliseconds');
    }
    replace(counters, counter, fresh);
    return fresh;
  }
  const isTrialAccepted = !arrival.refused && arrival.request.defies?.includes(counter.id);
  const verdict = isTrialAccepted ? verdictOnTrial(counter, reading) : undefined;
  observe(counter, reading);
  if (verdict) {
    counters.obeyed = counters.obeyed.filter(({ id }) => id !== counter.id);
    counters.overruled[counter.id] = { remaining: reading.remaining, falls: 0, needed: 2 ** counters.overrulings++ };
    overrule(verdict);
  }
  return counter;
}

/** Brings the counters up to date with a success, or with a refusal that they explain. */
export function followAll(counters: Counters, quotas: readonly Quota[], arrival: Arrival, overrule: Overrule): void {
  const { request, refused, nowMs } = arrival;
  const shown = counted(quotas).map((quota) => follow(counters, quota, arrival, overrule));
  // Replies overtake each other, and a balancer need not be even.
  const mostMissed = MOST_NODES * counters.obeyed.length;
  for (const counter of counters.obeyed) {
    const { id, guard, models, best } = counter;
    if (!shown.includes(counter) && !refused) {
      charge(counter, arrival);
      counter.missed += 1;
      const isNode = shown.some((other) => other?.id === id);
      const hasEnded = best === 'fixed' && models.fixed.pastEdge > 0;
      const isGone = counter.missed > mostMissed ? isNode || best !== 'fixed' || request.defies?.includes(id) : false;
      if (isGone || (hasEnded && !isNode)) {
        replace(counters, counter);
        if (!isNode) counters.dormant = [counter, ...counters.dormant].slice(0, MOST_COUNTERS);
      }
    }
    if (isBelieved(counter.trust) && counter.missed <= mostMissed) guard.dueMs = NEVER;
    else if (guard.dueMs === NEVER) guard.dueMs = nowMs + guard.gapMs;
  }
}

/** Whether a counter in this refusal is spent, as we might have foreseen. If not, some other limit is at work. */
export function explainsRefusal(counters: Counters, quotas: readonly Quota[], arrival: Arrival): boolean {
  const { request, retryAfterMs, nowMs } = arrival;
  return counted(quotas).some((quota) => {
    const remaining = quota.remaining ?? 0;
    if (counterId(quota) in counters.overruled) return false;
    const counter = nearest(counters.obeyed, quota, arrival);
    // Okta refuses for concurrency with a limit of 0.
    if (!counter) return remaining < (quota.required ?? 1) && (quota.limit !== null || counters.obeyed.length === 0);
    const amount = Math.max(amountOf(counter, request), quota.required ?? 0);
    const isSpent = remaining < Math.max(1, amount * (counter.measure === 'cost' && counter.price.each <= 1 ? 1 : 2));
    if (!isSpent || !counter.trust.hasFallen || hasMisled(counter)) return false;
    const expected =
      Math.min(counter.last.remaining, leftAt(counter, request.sentMs)) - readingOf(counter, quota, arrival).overlap;
    const { edge } = counter.models.fixed;
    const endMs = nowMs + (retryAfterMs ?? quota.resetMs ?? 0);
    // If the refusal lasts just as long as the window, another program has spent the rest of it.
    const lastsToEdge = endMs > edge.earliestMs - SECOND_MS && endMs < latestEndMs(edge) + 2 * SECOND_MS;
    return remaining > 0 || expected < Math.max(2 * amount, counter.limit * NEARLY_SPENT_SHARE) || lastsToEdge;
  });
}
