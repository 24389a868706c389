import type { Episode } from './refusals.js';

/**
 * Successes earn the right to pass over a refusal, since a few cost less than slowing down would. And some servers
 * refuse a share of requests whatever the pace: once slowing down has not helped, that share is put up with.
 */
export interface Chance {
  /** Refusals for each success that are taken for chance. */
  share: number;
  /** How many may be passed over now. */
  credit: number;
  /** Lone refusals in a row that came though the pace had been cut, and the estimate before the cuts. */
  surprises: number;
  fromPerMs: number;
  /** Since the first of them. */
  accepted: number;
  refusals: number;
}

/** So many refusals for each success are always put up with. */
const HARMLESS_SHARE = 0.025;
/** Each surprise cuts the pace. A real limit is kept to after fewer cuts than this. */
const SURPRISES_TO_BLAME_CHANCE = 2;
/** Chance comes in clusters, so each success earns this many times its mean, and this many refusals can be saved up. */
const ALLOWANCE = 2.5;
const MOST_CREDIT = 6;

export function newChance(): Chance {
  return { share: 0, credit: 1, surprises: 0, fromPerMs: 0, accepted: 0, refusals: 0 };
}

export function earn(chance: Chance): void {
  chance.accepted += 1;
  const allowed = Math.max(HARMLESS_SHARE, ALLOWANCE * Math.min(chance.share, chance.refusals / chance.accepted));
  chance.credit = Math.min(MOST_CREDIT, (2 * allowed) / HARMLESS_SHARE, chance.credit + allowed);
}

/** Whether to pass over a refusal. One that was expected is passed over only where chance is known to be at work. */
export function isPassedOver(chance: Chance, wasExpected: boolean): boolean {
  const isPassed = chance.credit >= 1 && (!wasExpected || ALLOWANCE * chance.share > HARMLESS_SHARE);
  if (isPassed) Object.assign(chance, { credit: chance.credit - 1, refusals: chance.refusals + 1 });
  return isPassed;
}

/** A limit would have refused more of the requests that left just after, or for longer. */
export function isLone({ probes, refusals, overtakers, closedForMs }: Episode, perMs: number): boolean {
  return probes === 0 && refusals <= 1 + overtakers / 3 && closedForMs * perMs < 1;
}

/** Returns whether chance is now to blame. `perMs` is the estimate after the episode. */
export function weigh(chance: Chance, episode: Episode, wasSurprise: boolean, perMs: number): boolean {
  const lone = isLone(episode, perMs);
  // Those that were passed over just before the run were the limit's doing too.
  if (chance.share > 0) chance.refusals = Math.max(0, chance.refusals - (lone ? 2 : MOST_CREDIT));
  else chance.refusals += episode.refusals;
  chance.surprises = lone ? Math.max(0, chance.surprises + (wasSurprise ? 1 : -1)) : 0;
  if (chance.surprises === 0)
    Object.assign(chance, { fromPerMs: perMs }, chance.share === 0 && { accepted: 0, refusals: 0 });
  if (chance.surprises < SURPRISES_TO_BLAME_CHANCE) return false;
  chance.refusals = Math.max(chance.refusals, chance.accepted * HARMLESS_SHARE);
  Object.assign(chance, { share: chance.refusals / chance.accepted, credit: MOST_CREDIT / 2, surprises: 0 });
  return true;
}
