import type { Episode } from './refusals.js';

/** Some servers refuse a share of requests whatever the pace. Once slowing down has not helped, that is put up with. */
export interface Chance {
  /** Refusals for each success that are taken for chance. */
  share: number;
  /** How many may be passed over now. */
  credit: number;
  /** Lone refusals in a row that came though the pace had been cut, and the estimate before the cuts. */
  surprises: number;
  fromPerMs: number;
  overlooked: number;
  /** Since the first of them. */
  accepted: number;
  refusals: number;
}

/** Each surprise cuts the pace. A real limit is kept to after fewer cuts than this. */
const SURPRISES_TO_BLAME_CHANCE = 3;
/** Chance comes in clusters, so each success earns this many times its mean, and this many refusals can be saved up. */
const ALLOWANCE = 2;
const MOST_CREDIT = 6;

export function newChance(): Chance {
  return { share: 0, credit: 0, surprises: 0, fromPerMs: 0, overlooked: 0, accepted: 0, refusals: 0 };
}

export function earn(chance: Chance): void {
  chance.accepted += 1;
  const share = Math.min(chance.share, chance.refusals / chance.accepted);
  chance.credit = Math.min(MOST_CREDIT, 1 + 100 * share, chance.credit + ALLOWANCE * share);
}

/** Whether to pass over a refusal. */
export function isPassedOver(chance: Chance): boolean {
  const isPassed = chance.credit >= 1;
  if (isPassed) Object.assign(chance, { credit: chance.credit - 1, refusals: chance.refusals + 1 });
  return isPassed;
}

/** A limit would have refused more of the requests that left just after, or for longer. */
export function isLone({ probes, refusals, overtakers, closedForMs }: Episode, perMs: number): boolean {
  return probes === 0 && refusals <= 1 + overtakers / 3 && closedForMs * perMs < 1;
}

/** Whether to go on as if nothing had happened, because so far there have been only a few lone refusals. */
export function isTooEarlyToTell(chance: Chance, episode: Episode): boolean {
  const isOvertaken = isLone(episode, 0) && episode.overtakers >= SURPRISES_TO_BLAME_CHANCE;
  if (isOvertaken) chance.overlooked += 1;
  return isOvertaken && chance.overlooked < SURPRISES_TO_BLAME_CHANCE;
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
  chance.refusals = Math.max(
    chance.refusals,
    (chance.accepted * episode.refusals) / Math.max(20, episode.accepted) / 2,
  );
  Object.assign(chance, { share: chance.refusals / chance.accepted, credit: MOST_CREDIT, surprises: 0 });
  return true;
}
