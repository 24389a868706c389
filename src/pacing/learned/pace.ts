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
  sprint?: Sprint | undefined;
}

/**
 * The trial of a rate. Had a lone refusal come from a limit, the server's bucket would be empty, and no faster than the
 * pace that met it. So the pace rises at once: if the server then takes more than that, the refusal was chance.
 */
export interface Sprint {
  readonly fromMs: number;
  readonly overPerMs: number;
  /** The excess that decides it. */
  readonly lead: number;
}

/** How far under the estimate the pace starts, and how far over it the refusals are met. */
const SWING = 0.1;
/** A sprint is this much faster than the pace that was refused, and gives up after this many requests for each of its lead. */
const SPRINT_SPEED = 1.5;
const SPRINT_PER_LEAD = 12;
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
export function speedOf({ accepted, rampLength, isGuess, sprint, perMs }: Pace): number {
  if (sprint) return (SPRINT_SPEED * sprint.overPerMs) / perMs;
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
export function firstGuess(history: History, episode: Episode, isWindow: boolean): Pace {
  const { sinceMs, firstMs, latencyMs, overtakers, refusals, accepted } = episode;
  const fromMs = Math.max(sinceMs, firstMs - 4 * latencyMs);
  const recent = (totalAt(history, firstMs) - totalAt(history, fromMs) + 1) / Math.max(latencyMs, firstMs - fromMs);
  const perMs = Math.max(recent, accepted / Math.max(latencyMs, firstMs - sinceMs));
  const share = Math.max(LEAST_GUESS_SHARE, overtakers / (overtakers + refusals));
  const windowPerMs = isWindow ? Math.min(perMs, (2 * accepted) / (episode.openMs - sinceMs)) : 0;
  return guessAt(Math.max(perMs * share, windowPerMs), episode);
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
export function fitPace(history: History, first: Episode, last: Episode, episode: Episode, before: Pace): Pace {
  const { accepted, total, sinceMs, closedMs, firstMs, openMs, jitterMs, isTimed } = episode;
  const sizeAt = (perMs: number): number => Math.max(1, first.accepted - perMs * (first.closedMs - first.sinceMs));
  // Time for which other limits held us back says nothing of this one.
  const idleMs = Math.max(0, firstMs - sinceMs - accepted / (before.perMs * (1 - SWING)) - jitterMs);
  const spanMs = Math.max(1, closedMs - last.closedMs - idleMs);
  // A short stretch is too blurred to move an earlier estimate far.
  const blur = before.isGuess ? 0 : blurOf(before.perMs, jitterMs) / 2;
  let perMs = clamp(before.perMs, (accepted - blur) / spanMs, (accepted + blur) / spanMs);
  perMs = Math.max(perMs, leastRefill(history, sizeAt(perMs), episode));
  if (isSurprise(before) && accepted > 4 * blur) perMs = Math.min(perMs, before.perMs * (1 - SWING / 2));

  const size = sizeAt(perMs);
  const shortest = shortestRamp(perMs, episode);
  const lost = isTimed ? Math.max(0, (openMs - firstMs) * perMs - size) : 0;
  const longest = Math.max(USUAL_RAMP, RAMP_SHARE_OF_TOTAL * total, (TIME_PER_TIME_LOST / 2) * lost);
  // Keeping under the real limit is a loss too, so an estimate that has just moved far is soon tested again.
  const moved = Math.abs(Math.log(perMs / before.perMs));
  const wanted =
    moved > 3 * SWING
      ? Math.max(accepted / 2, lost / moved)
      : Math.max(accepted * (isTimed ? 4 : 2), isSurprise(before) ? before.rampLength : 0);
  return { perMs, size, rampLength: Math.max(shortest, Math.min(wanted, longest)), isGuess: false, accepted: 0 };
}

/** `before` is the pace that was refused. */
export function sprintAfter(before: Pace, { firstMs, jitterMs }: Episode): Sprint {
  const overPerMs = before.perMs * speedOf(before);
  return { fromMs: firstMs, overPerMs, lead: 2 * blurOf(overPerMs, jitterMs) };
}

/** How a sprint stands, once a request that left at `sentMs` has got through. */
export function sprintResult(
  pace: Pace,
  { fromMs, overPerMs, lead }: Sprint,
  history: History,
  sentMs: number,
): 'won' | 'lost' | undefined {
  const excess = totalAt(history, sentMs) - totalAt(history, fromMs) - overPerMs * (sentMs - fromMs);
  return excess > lead ? 'won' : pace.accepted > SPRINT_PER_LEAD * lead ? 'lost' : undefined;
}
