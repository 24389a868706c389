import { amountOf, type Counter } from '../advertised/counter.js';
import { earliestEndMs, latestEndMs, periodMs } from '../advertised/edge.js';
import { reopensMs } from '../advertised/fixed.js';
import { leftAt, modelOf } from '../advertised/models.js';
import { returns } from '../advertised/trust.js';
import { type Ask, clamp, isKnown, NEVER, reserveOf, SECOND_MS, TIMER_SLACK_MS, waitUntil } from '../ask.js';
import { aloneAtMs, inFlight, leadMs, type Traffic } from '../traffic.js';
import type { Enforcer } from './enforcer.js';

/** Spreading ends this share of a window early, so that a late timer or a slow reply wastes nothing. */
const SPARE_SHARE_OF_WINDOW = 0.08;
/** A bucket refills as fast when it is not quite empty, so a cushion against errors costs nothing. */
const CUSHION_SHARE = 0.15;
/** The most requests that are kept back to see when the quota returns. They cannot be refused, as a trial at zero can. */
const MOST_PROBES = 6;
/** In a shorter batch, hurrying the part that is over a whole number of windows would leave little spread. */
const WINDOWS_WORTH_A_HEAD_START = 4;

/** A request as one counter sees it, in the server's units. */
interface Claim {
  readonly amount: number;
  readonly backlog: number;
  /** What must be left afterwards: `--reserve`, and what is in flight. */
  readonly keep: number;
  /** What is left beyond that. */
  readonly spare: number;
}

const reservedOf = ({ limit, measure }: Counter, ask: Ask): number => reserveOf(limit, ask, measure);

function leftNow(counter: Counter, traffic: Traffic, nowMs: number): number {
  return leftAt(counter, nowMs + (counter.best === 'fixed' ? 0 : leadMs(traffic)));
}

function claimOf(counter: Counter, traffic: Traffic, ask: Ask): Claim {
  const { measure, price, limit, last } = counter;
  const amount = amountOf(counter, ask);
  // A price that was measured is only a mean. Where requests share a step of the counter, its last is not yet spent.
  const unsure = price.each > 1 || measure === 'tokens' ? Math.min(amount, limit * 0.05) : price.each - 1;
  const withheld = reservedOf(counter, ask) + unsure + Math.max(0, last.required - amount);
  // A reserve that leaves no room for a request would stop the run for good.
  const keep = Math.min(withheld, limit - amount) + inFlight(traffic, measure) * price.each;
  const weight = Math.max(ask.backlog[measure], measure === 'tokens' ? ask.backlog.requests : 0);
  const backlog = Math.max(amount, weight * price.each);
  return { amount, backlog, keep, spare: leftNow(counter, traffic, ask.nowMs) - keep };
}

function refillPerMs({ best, models }: Counter): number {
  return best === 'bucket' || best === 'drift' ? models[best].refillPerMs : 0;
}

function windowLengthMs({ models, windowMs }: Counter): number {
  return periodMs(models.fixed.edge) ?? Math.max(models.fixed.edge.shortestMs, windowMs);
}

/**
 * While a window's edge is uncertain, its last few requests are spaced across the doubt. They fit in either window, and
 * their replies show the edge. Half of them go unspent, and the doubt shrinks by their number: the root balances that.
 */
function edgeProbes(counter: Counter, traffic: Traffic, { amount }: Claim, { rules }: Ask): number {
  // Other programs would take what is kept back.
  if (rules.pace === 'burst' || counter.price.each > 1) return 0;
  const { edge } = counter.models.fixed;
  const doubtMs = latestEndMs(edge) - earliestEndMs(edge) - 2 * traffic.typicalMs;
  const share = Math.max(0, doubtMs) / Math.max(1, doubtMs, windowLengthMs(counter));
  return Math.min(MOST_PROBES, Math.floor(Math.max(0, Math.sqrt((counter.limit / amount) * share) - 0.3)));
}

function fixedReadyMs(counter: Counter, traffic: Traffic, claim: Claim, ask: Ask): number {
  const { fixed } = counter.models;
  const { amount, keep } = claim;
  const opensMs = reopensMs(fixed, traffic);
  // One request goes alone past the edge. Only its reply can show that the window is new, and has the same limit.
  if (ask.nowMs >= opensMs) return aloneAtMs(traffic);
  const requestsLeft = Math.floor((fixed.left - keep) / amount + 1e-7);
  if (requestsLeft < 1) return opensMs;
  const isFar = !isKnown(opensMs) || !returns(counter.trust) || opensMs - ask.nowMs > ask.rules.maxWaitMs;
  if (isFar || claim.backlog <= claim.spare || requestsLeft > edgeProbes(counter, traffic, claim, ask)) return -NEVER;
  const fromMs = Math.max(earliestEndMs(fixed.edge), traffic.lastSentMs);
  return fromMs + (opensMs - fromMs) / (requestsLeft + 1);
}

function readyMs(counter: Counter, traffic: Traffic, claim: Claim, ask: Ask): number {
  const { amount, keep, backlog } = claim;
  const { best, models, limit, trust } = counter;
  if (best === 'fixed') return fixedReadyMs(counter, traffic, claim, ask);
  const room = limit - keep - amount;
  if (room < 0) return NEVER;
  // A measured refill may be a window whose old count fades, and that gives back less when less is used.
  const share = best === 'drift' && trust.first.resetMs !== null ? CUSHION_SHARE / 3 : CUSHION_SHARE;
  const isWhole = best === 'sliding' || (room * share < 1 && counter.last.remaining >= 1);
  // The cushion is spent as the batch ends.
  const cushion = isWhole ? 0 : Math.min(room * share, (backlog - amount) / 2);
  return modelOf(best).readyMs(models[best], counter, amount + keep + cushion, traffic);
}

/** The pause after a request that spreads what is left up to just before the edge. */
function windowGapMs(counter: Counter, traffic: Traffic, claim: Claim, ask: Ask): number {
  const { amount, spare, backlog } = claim;
  const { fixed } = counter.models;
  const lengthMs = windowLengthMs(counter);
  const marginMs = lengthMs * SPARE_SHARE_OF_WINDOW + traffic.typicalMs;
  if (ask.nowMs >= reopensMs(fixed, traffic)) return (Math.max(0, lengthMs - marginMs) * amount) / counter.limit;
  const leftMs = earliestEndMs(fixed.edge) - marginMs - ask.nowMs;
  if (leftMs <= 0 || leftMs > ask.rules.maxWaitMs) return 0;
  const gapMs = (leftMs * amount) / Math.max(amount, spare - edgeProbes(counter, traffic, claim, ask) * amount);
  // If the window turns out to slide, each will repeat the timing of the first, and the batch will end where its odd
  // part ended in the first. So that part goes four times as fast.
  const perWindow = counter.trust.first.remaining + amount - reservedOf(counter, ask);
  const isOddPart = backlog >= WINDOWS_WORTH_A_HEAD_START * perWindow && (backlog % perWindow || perWindow) <= spare;
  return fixed.edge.ended === 0 && isOddPart ? gapMs / 4 : gapMs;
}

/** The even pace that ends the batch as the bucket runs dry; and a faster one while the bucket is high. */
function bucketGapMs(counter: Counter, { amount, spare, backlog }: Claim): number {
  const perMs = Math.max(counter.models.bucket.refillPerMs, counter.models.drift.refillPerMs);
  // So close to full, the refill is known only roughly, and may be overflowing.
  const isNearlyFull = counter.limit - counter.last.remaining <= Math.max(amount, 2 * SECOND_MS * perMs);
  if (counter.best !== 'bucket' || perMs === 0 || !returns(counter.trust) || isNearlyFull) return 0;
  const speed = Math.max(backlog / (backlog - spare), 1 + spare / counter.limit) * (1 + SPARE_SHARE_OF_WINDOW);
  return amount / perMs / speed;
}

export const counterEnforcer: Enforcer<Counter> = {
  wait(counter, traffic, ask) {
    const readMs = counter.last.heardMs - traffic.typicalMs;
    const claim = claimOf(counter, traffic, ask);
    const isPastEdge = counter.best === 'fixed' && ask.nowMs >= reopensMs(counter.models.fixed, traffic) - 10;
    if (claim.amount === 0) return undefined;
    const fits = claim.backlog <= claim.spare;
    if (fits && !isPastEdge) return undefined;
    let untilMs = readyMs(counter, traffic, claim, ask);
    // With nothing in flight, no reply would end the wait. It grows only while the server itself shows no room.
    const isLow = counter.last.remaining < claim.keep + claim.amount;
    if (!isKnown(untilMs) && untilMs > 0 && inFlight(traffic) === 0)
      untilMs = readMs + Math.max(SECOND_MS, isLow ? (readMs - counter.trust.still.sinceMs) / 2 : 0);
    const isSpent = counter.last.remaining < claim.amount && isKnown(untilMs);
    const isReset = isSpent && (refillPerMs(counter) === 0 || untilMs - ask.nowMs > ask.rules.maxWaitMs);
    return waitUntil(Math.max(untilMs, fits ? -NEVER : counter.dueMs), isReset ? 'reset' : 'quota', ask.nowMs);
  },
  spend(counter, traffic, ask) {
    const claim = claimOf(counter, traffic, ask);
    if (ask.rules.pace === 'burst' || claim.amount === 0 || claim.backlog <= claim.spare) return;
    const gapMs = counter.best === 'fixed' ? windowGapMs(counter, traffic, claim, ask) : bucketGapMs(counter, claim);
    counter.dueMs = clamp(counter.dueMs, ask.nowMs - TIMER_SLACK_MS, ask.nowMs) + gapMs;
  },
  figures(counter, traffic, nowMs) {
    const { name, unit, limit, best, models, measure, price } = counter;
    const left = leftNow(counter, traffic, nowMs) - inFlight(traffic, measure) * price.each;
    const endMs = best === 'fixed' ? latestEndMs(models.fixed.edge) : counter.last.latestMs;
    const perMs = refillPerMs(counter);
    const lengthMs = best === 'sliding' ? counter.windowMs : perMs && Math.round(limit / perMs);
    const windowMs = best === 'fixed' ? periodMs(models.fixed.edge) : lengthMs;
    const resetMs = endMs > nowMs && isKnown(endMs) ? Math.round(endMs - nowMs) : null;
    return { name, unit, limit, windowMs: windowMs || null, remaining: Math.max(0, Math.floor(left)), resetMs };
  },
  timeNeededMs(counter, traffic, ask) {
    const { backlog, spare } = claimOf(counter, traffic, ask);
    const shortfall = backlog - Math.max(0, spare);
    if (shortfall <= 0) return 0;
    const windows = shortfall / Math.max(1, counter.limit - reservedOf(counter, ask));
    if (counter.best === 'sliding') return windows * counter.windowMs;
    if (counter.best !== 'fixed') return refillPerMs(counter) > 0 ? shortfall / refillPerMs(counter) : 0;
    const endMs = latestEndMs(counter.models.fixed.edge);
    return isKnown(endMs) ? Math.max(0, endMs - ask.nowMs) + (Math.ceil(windows) - 1) * windowLengthMs(counter) : 0;
  },
};
