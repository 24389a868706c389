import type { Quota } from '../../signals/signals.js';
import { NEVER, SECOND_MS } from '../ask.js';
import { CONCURRENCY_UNIT } from '../enforce/cap.js';
import type { NodesLimit } from '../enforce/window.js';
import { amountOf, type Counter, charge, counterId, hasMisled, newCounter, observe, readingOf } from './counter.js';
import { latestEndMs } from './edge.js';
import { leastMisfit, leftAt, misfit } from './models.js';
import { followNodes, isSeveral } from './nodes.js';
import { type Arrival, type Reading, windowShownBy } from './reading.js';
import { countsMilliseconds, isBelieved } from './trust.js';

/** The counters that one pool's replies have shown. */
export interface Counters {
  /** Those that hold requests. */
  obeyed: Counter[];
  /** Those that replies have stopped showing. What was learned of them is kept for when they turn up again. */
  dormant: Counter[];
  /** Those that have proved to be several. */
  nodes: NodesLimit[];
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
/** A server may show only its tightest counter, so each is given this many replies in a row to turn up. */
const MISSES_TO_DOUBT = 8;
/** It takes this many doubts, or three surprises in a row, to overrule a counter that moves. */
const DOUBTS_TO_OVERRULE = 7;

export function newCounters(): Counters {
  return { obeyed: [], dormant: [], nodes: [], overruled: {}, overrulings: 0 };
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

function follow(counters: Counters, quota: Quota, arrival: Arrival, overrule: Overrule): Counter | undefined {
  const id = counterId(quota);
  if (counters.nodes.some((known) => known.id === id)) return undefined;
  const wasOverruled = id in counters.overruled;
  if (staysOverruled(counters, quota)) return undefined;
  const dormant = counters.dormant.find((known) => known.id === id);
  if (dormant) {
    counters.dormant = counters.dormant.filter((known) => known !== dormant);
    replace(counters, undefined, dormant);
  }
  const counter = counters.obeyed.find((known) => known.id === id);
  const reading = counter && readingOf(counter, quota, arrival);
  const isRescaled =
    counter?.reset.scale === 1 &&
    Math.abs(counter.turns.jumps) < 2 &&
    reading &&
    countsMilliseconds(counter, counter.trust, reading);
  if (!counter || !reading || isRescaled) {
    const fresh = newCounter(quota, arrival, isRescaled ? 1 / SECOND_MS : 1);
    fresh.trust.hasFallen ||= wasOverruled || counter?.trust.hasFallen === true;
    if (isRescaled) {
      fresh.trust.keepsTime = true;
      overrule('milliseconds');
    }
    replace(counters, counter, fresh);
    return fresh;
  }
  if (isSeveral(counter, reading)) {
    counters.nodes.push(followNodes(quota, arrival, counter.windowMs));
    replace(counters, counter);
    overrule('nodes');
    return undefined;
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
  // Nodes that replies no longer show are forgotten, as one by one their readings run out.
  if (counters.nodes.length > 0)
    counters.nodes = counters.nodes.flatMap((known) => {
      const quota = counted(quotas).find((each) => counterId(each) === known.id);
      if (quota) return followNodes(quota, arrival, windowShownBy(quota), known);
      return known.recent.length > 1 ? { ...known, recent: known.recent.slice(1) } : [];
    });
  const shown = counted(quotas).map((quota) => follow(counters, quota, arrival, overrule));
  if (!refused) for (const counter of counters.dormant) charge(counter, arrival);
  const mostMissed = MISSES_TO_DOUBT * counters.obeyed.length;
  for (const counter of counters.obeyed) {
    const { id, guard, models, best } = counter;
    if (!shown.includes(counter) && !refused) {
      charge(counter, arrival);
      counter.missed += 1;
      const hasEnded = best === 'fixed' && models.fixed.pastEdge > 0;
      const isGone = counter.missed > mostMissed && (best !== 'fixed' || request.defies?.includes(id));
      if (isGone || hasEnded) {
        replace(counters, counter);
        counters.dormant = [counter, ...counters.dormant].slice(0, MOST_COUNTERS);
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
    const counter = counters.obeyed.find(({ id }) => id === counterId(quota));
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
