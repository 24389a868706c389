import { clamp, SECOND_MS } from '../ask.js';
import { TIME_PER_TIME_LOST } from '../guard.js';
import { type History, totalAt } from './history.js';
import type { Episode } from './refusals.js';

/** An estimate of how fast the server's allowance comes back, and how the pace follows it until the next refusal. */
export interface Pace {
  readonly perMs: number;
  /** How many requests the server's bucket holds. */
  readonly size: number;
  /** The successes over which the pace reaches the estimate or, if that is a guess, doubles. */
  readonly rampLength: number;
  /** It shows that there is a limit, but not where. */
  readonly isGuess: boolean;
  /** Successes so far. */
  accepted: number;
}

/** How far under the estimate the pace starts, and how far over it the refusals are met. */
const SWING = 0.1;
/** One run of refusals cannot show the rate. A second, met at no less than this share of the pace, can. */
const LEAST_GUESS_SHARE = 0.35;
/** A refusal takes a round trip to be seen, so a ramp lasts at least this many. */
const ROUND_TRIPS_PER_RAMP = 6;
/** A ramp grows to this many successes, or to this share of all so far. A test of the rate comes once in two ramps. */
const USUAL_RAMP = 50;
const RAMP_SHARE_OF_TOTAL = 0.08;

/**
 * The pace starts a little under the estimate, which builds a cushion in the server's bucket, lingers at it, and then
 * rises ever faster, in case the limit is higher. If the estimate is right, the cushion lasts two ramps.
 */
export function speedOf({ accepted, rampLength, isGuess }: Pace): number {
  const progress = accepted / rampLength;
  return isGuess ? 1 + progress * Math.max(1, progress / 4) : 1 + SWING * (progress - 1) ** 3;
}

/** The refusal came while the pace was still within the estimate. */
export function isSurprise(pace: Pace): boolean {
  return !pace.isGuess && pace.accepted < pace.rampLength * (1 + 2 * SWING);
}

/** By how many requests rounding and jitter blur the moment at which a bucket is empty. */
export function blurOf(perMs: number, jitterMs: number): number {
  return 1 + perMs * jitterMs;
}

function shortestRamp(perMs: number, { latencyMs }: Episode): number {
  return Math.max(2, ROUND_TRIPS_PER_RAMP * perMs * latencyMs);
}

export function guessAt(perMs: number, episode: Episode): Pace {
  const rampLength = Math.max(shortestRamp(perMs, episode), Math.min(2 * episode.accepted, 2 * SECOND_MS * perMs));
  return { perMs, size: 1, rampLength, isGuess: true, accepted: 0 };
}

/** From one run: the share of the last few round trips' pace that was still getting through. */
export function firstGuess(history: History, episode: Episode): Pace {
  const { sinceMs, firstMs, latencyMs, overtakers, refusals, accepted } = episode;
  const fromMs = Math.max(sinceMs, firstMs - 4 * latencyMs);
  const recent = (totalAt(history, firstMs) - totalAt(history, fromMs) + 1) / Math.max(latencyMs, firstMs - fromMs);
  const perMs = Math.max(recent, accepted / Math.max(latencyMs, firstMs - sinceMs));
  return guessAt(perMs * Math.max(LEAST_GUESS_SHARE, overtakers / (overtakers + refusals)), episode);
}

/** The least refill with which a bucket of this size could have taken all that it did before the run. */
function leastRefill(
  { atMs, totals }: History,
  size: number,
  { sinceMs, firstMs, total, overtakers, jitterMs }: Episode,
): number {
  let perMs = 0;
  for (const [index, ms] of atMs.entries()) {
    const accepted = total - overtakers - (totals[index] as number) + 1;
    if (ms >= sinceMs && ms < firstMs) perMs = Math.max(perMs, (accepted - size - 1) / (firstMs - ms + 2 * jitterMs));
  }
  return perMs;
}

/**
 * A bucket is empty at each run of refusals, so what it took between two is what came back. It is more if the bucket
 * overflowed meanwhile. Its size is what it took before the `first` run, less the refill.
 */
export function fitPace(history: History, first: Episode, last: Episode, episode: Episode, before: Pace | null): Pace {
  const { accepted, total, closedMs, firstMs, openMs, jitterMs, isTimed } = episode;
  const sizeAt = (perMs: number): number => Math.max(1, first.accepted - perMs * (first.closedMs - first.sinceMs));
  const spanMs = Math.max(1, closedMs - last.closedMs);
  const known = before?.isGuess === false ? before : undefined;
  // A short stretch is too blurred to move an earlier estimate far.
  const blur = known ? blurOf(known.perMs, jitterMs) / 2 : 0;
  let perMs = clamp(known?.perMs ?? 0, (accepted - blur) / spanMs, (accepted + blur) / spanMs);
  perMs = Math.max(perMs, leastRefill(history, sizeAt(perMs), episode));
  if (known && isSurprise(known) && accepted > 4 * blur) perMs = Math.min(perMs, known.perMs * (1 - SWING / 2));

  const size = sizeAt(perMs);
  // A large fall is believed only once it has been seen twice, so the pace soon rises from it.
  if (before && perMs < before.perMs / 2) return { perMs, size, rampLength: shortestRamp(perMs, episode) + accepted / 4, isGuess: true, accepted: 0 };
  const lost = isTimed ? Math.max(0, (openMs - firstMs) * perMs - size) : 0;
  const longest = Math.max(USUAL_RAMP, RAMP_SHARE_OF_TOTAL * total, (TIME_PER_TIME_LOST / 2) * lost);
  const wanted = Math.max(accepted * (isTimed ? 4 : 2), known && isSurprise(known) ? known.rampLength : 0);
  const rampLength = Math.max(shortestRamp(perMs, episode), Math.min(wanted, longest));
  return { perMs, size, rampLength, isGuess: false, accepted: 0 };
}
