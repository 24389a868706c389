import { NEVER, type Wait, waitUntil } from '../step.js';
import { aloneAtMs, type Traffic } from '../traffic.js';
import { keptForLooks, type Meter, nextLookMs } from './meter.js';
import type { Claim, Model } from './model.js';

/** A bucket refills as fast when it is not quite empty, so a cushion against errors costs nothing. */
const CUSHION_SHARE = 0.15;
/** What only behaves like a bucket may be a sliding window, where a cushion is quota lost. */
const DOUBTFUL_CUSHION_SHARE = 0.04;
/** A bucket this close to full may be overflowing, which wastes its refill. */
const NEARLY_FULL_MS = 1000;
/** Spreading runs this far ahead of the last moment, since the end of a batch cannot go infinitely fast. */
const SPREAD_AHEAD = 1.1;

/** What came back lately, less what rounding and requests that overtook each other can add. */
function measuredPerMs({ recent, scale, last }: Meter): number {
  return recent.ms > 0 ? Math.max(0, recent.weight * scale - recent.fall - 1 - last.beside / 4) / recent.ms : 0;
}

export function refillPerMs(meter: Meter): number {
  return meter.refillPerMs || measuredPerMs(meter);
}

function available(meter: Meter, _traffic: Traffic, nowMs: number): number {
  return Math.min(meter.limit, meter.balance + Math.max(0, nowMs - meter.balanceAtMs) * refillPerMs(meter));
}

/** The cushion is spent as the batch ends. */
function cushionFor(meter: Meter, { amount, keep, backlog }: Claim): number {
  const isBucket = meter.fillsByReset || meter.refillPerMs > 0;
  const room = Math.max(0, meter.limit - keep - amount);
  return Math.min(room * (isBucket ? CUSHION_SHARE : DOUBTFUL_CUSHION_SHARE), (backlog - amount) / 2);
}

function hold(meter: Meter, claim: Claim): Wait | undefined {
  const { ask, amount, keep, backlog, traffic } = claim;
  const spare = available(meter, traffic, ask.nowMs) - keep;
  if (backlog <= spare) return undefined;
  const perMs = refillPerMs(meter);
  const cushion = perMs > 0 ? cushionFor(meter, claim) : keptForLooks(meter, amount);
  if (amount + cushion <= spare) return undefined;
  let untilMs = perMs > 0 ? meter.balanceAtMs + (amount + keep + cushion - meter.balance) / perMs : NEVER;
  if (meter.refillPerMs === 0) {
    // A measured refill is a guess. The reset, if there is one, says when something is sure to be back.
    const { earliestMs, latestMs } = meter.edge;
    const lookMs = latestMs < NEVER / 2 && amount > spare ? latestMs : nextLookMs(meter, traffic.lastSentMs);
    const usualMs =
      perMs > 0 && amount > spare ? (2 * meter.recent.ms * amount) / (meter.recent.weight * meter.scale) : 0;
    untilMs = Math.min(untilMs, Math.max(lookMs, traffic.lastSentMs + usualMs, aloneAtMs(traffic)));
    if (!meter.fillsByReset && amount > meter.last.remaining) untilMs = Math.max(untilMs, earliestMs);
  }
  return waitUntil(untilMs, untilMs - ask.nowMs > ask.rules.maxWaitMs && keep === 0 ? 'reset' : 'quota', ask.nowMs);
}

/** The even pace that ends the batch as the bucket runs dry; and a faster one while the bucket is high. */
function gapMs(meter: Meter, { ask, amount, keep, backlog, traffic }: Claim): number {
  const level = available(meter, traffic, ask.nowMs);
  const perMs = Math.max(meter.refillPerMs, measuredPerMs(meter));
  const { resetMs, sentMs } = meter.last;
  const fullInMs = resetMs === null ? (meter.limit - level) / perMs : meter.edge.earliestMs - sentMs;
  if (meter.refillPerMs === 0 || fullInMs < NEARLY_FULL_MS || backlog <= level - keep) return 0;
  const speed = Math.max((SPREAD_AHEAD * backlog) / (backlog - level + keep), SPREAD_AHEAD + level / meter.limit);
  return amount / perMs / speed;
}

/** The quota returns evenly, up to its limit. */
export const bucketModel: Model = {
  available,
  hold,
  gapMs,
  timeForMs: (meter, shortfall) => (refillPerMs(meter) > 0 ? shortfall / refillPerMs(meter) : 0),
};
