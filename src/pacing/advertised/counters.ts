import type { Quota, Signals } from '../../signals/signals.js';
import { NEVER, SECOND_MS, type Weight } from '../ask.js';
import { CONCURRENCY_UNIT } from '../enforce/cap.js';
import type { NodesLimit } from '../enforce/window.js';
import { repeatTrial } from '../guard.js';
import { amountOf, type Counter, charge, counterId, newCounter, observe, readingOf } from './counter.js';
import { followNodes, isSeveral } from './nodes.js';
import type { Arrival } from './reading.js';
import { countsMilliseconds, isBelieved, isStuck } from './trust.js';

/** What one pool's replies have shown: counters, and those that have proved to be several. */
export type Advertised = (Counter | NodesLimit) & {
  /** Replies in a row that have left it out. Once it is dormant, it holds nothing until it is shown again. */
  missed: number;
  isDormant: boolean;
};

/** Why a header is not taken at its word. */
export type Overruling = 'stuck' | 'milliseconds' | 'nodes';
type Overrule = (why: Overruling) => void;

/** More than any API has quotas. */
const MOST_COUNTERS = 16;
/** A server may show only its tightest counter, so each is given this many replies in a row to turn up. */
const MISSES_TO_DOUBT = 8;

/** The quotas that have a count to follow. */
export function counted(quotas: readonly Quota[]): Quota[] {
  return quotas.filter(({ remaining, unit }) => remaining !== null && unit !== CONCURRENCY_UNIT);
}

export const isIgnored = (counter: Advertised): boolean => counter.kind === 'counter' && counter.trust.isStuck;

function follow(quota: Quota, arrival: Arrival, overrule: Overrule, known?: Advertised): Counter | NodesLimit {
  if (known?.kind !== 'counter') return known ? followNodes(quota, arrival, known) : newCounter(quota, arrival);
  const reading = readingOf(known, quota, arrival);
  if (countsMilliseconds(known, reading)) {
    overrule('milliseconds');
    const rescaled = newCounter(quota, arrival, 1 / SECOND_MS);
    Object.assign(rescaled.trust, { keepsTime: true, hasFallen: true });
    return Object.assign(rescaled, { windowMs: quota.windowMs ?? known.windowMs / SECOND_MS });
  }
  if (isSeveral(known, reading)) {
    overrule('nodes');
    return followNodes(quota, arrival, { windowMs: known.windowMs, resetScale: known.reset.scale });
  }
  const isTrial = arrival.request.defies?.includes(known.id) === true;
  if (isStuck(known, reading, isTrial)) {
    overrule('stuck');
    Object.assign(known.trust, { isStuck: true, hasFallen: false });
  }
  if (isTrial && !arrival.refused && reading.remaining >= known.last.remaining) repeatTrial(known.guard, false);
  observe(known, reading);
  return known;
}

/** Brings the counters up to date with a success, or with a refusal that they explain. */
export function followAll(counters: Advertised[], { quotas }: Signals, arrival: Arrival, overrule: Overrule): void {
  const { request, refused, nowMs } = arrival;
  const shown = counted(quotas).map((quota) => {
    const shownId = counterId(quota);
    const index = counters.findIndex(({ id }) => id === shownId);
    const counter = Object.assign(follow(quota, arrival, overrule, counters[index]), { missed: 0, isDormant: false });
    counters[index < 0 ? counters.length : index] = counter;
    return counter;
  });
  if (counters.length > MOST_COUNTERS) counters.sort((one, other) => one.missed - other.missed).length = MOST_COUNTERS;
  for (const counter of counters) {
    const isMissing = !refused && !shown.includes(counter);
    counter.missed += Number(isMissing);
    const isGone = counter.missed > MISSES_TO_DOUBT * counters.length;
    if (counter.kind === 'nodes') {
      counter.isDormant = isGone;
      continue;
    }
    const { id, guard, models, best } = counter;
    if (isMissing) charge(counter, arrival);
    // What was learned of a counter is kept for when it turns up again.
    const hasEnded = best === 'fixed' ? models.fixed.pastEdge > 0 || (isGone && request.defies?.includes(id)) : isGone;
    if (isMissing && hasEnded) counter.isDormant = true;
    if (isBelieved(counter.trust) && !isGone) guard.dueMs = NEVER;
    else if (guard.dueMs === NEVER) guard.dueMs = nowMs + guard.gapMs;
  }
}

/** Whether a counter in this refusal is spent. If none is, some other limit is at work. */
export function explainsRefusal(counters: readonly Advertised[], quotas: readonly Quota[], weight: Weight): boolean {
  return counted(quotas).some((quota) => {
    const { required, limit } = quota;
    const remaining = quota.remaining ?? 0;
    const counter = counters.find(({ id }) => id === counterId(quota));
    // Okta refuses for concurrency with a limit of 0.
    const isReal = limit !== null || counter !== undefined || counters.length === 0;
    if (counter?.kind !== 'counter') return isReal && remaining < (required ?? 1);
    // A price that was measured is only a mean.
    const leeway = counter.measure === 'cost' && counter.price.each <= 1 ? 1 : 2;
    const needed = Math.max(1, leeway * Math.max(amountOf(counter, weight), required ?? 0));
    const { hasFallen, hasRisen, isStuck, still } = counter.trust;
    return (hasFallen || (!isStuck && (hasRisen || remaining < still.remaining))) && remaining < needed;
  });
}
