/**
 * Successes earn the right to pass over a refusal, since a few cost less than slowing down would. And some servers
 * refuse a share of requests whatever the pace: once a sprint has shown that, the share is put up with.
 */
export interface Chance {
  /** The most refusals for each success that are taken for chance. */
  ceiling: number;
  /** How many may be passed over now. */
  credit: number;
  /** Since the last sprint began. */
  accepted: number;
  refusals: number;
}

/** So many refusals for each success are always put up with, and no more than so many are ever taken for chance. */
const HARMLESS_SHARE = 0.025;
const MOST_SHARE = 0.12;
/** Chance comes in clusters, so each success earns this many times its mean, and this many refusals can be saved up. */
const ALLOWANCE = 2.5;
const MOST_CREDIT = 6;

export function newChance(): Chance {
  return { ceiling: 0, credit: 2, accepted: 1, refusals: 0 };
}

function allowanceOf({ ceiling, refusals, accepted }: Chance): number {
  return ALLOWANCE * Math.min(ceiling, refusals / accepted);
}

export function earn(chance: Chance, isPaced: boolean): void {
  chance.accepted += 1;
  const allowed = allowanceOf(chance);
  const most = allowed > HARMLESS_SHARE ? MOST_CREDIT : isPaced ? 1 : MOST_CREDIT / 2;
  chance.credit = Math.min(most, chance.credit + Math.max(HARMLESS_SHARE, allowed));
}

/** Whether to pass over a refusal. One that was expected is passed over only where chance is known to be at work. */
export function isPassedOver(chance: Chance, wasExpected: boolean): boolean {
  const isPassed = chance.credit >= 1 && (!wasExpected || allowanceOf(chance) > HARMLESS_SHARE / 2);
  if (isPassed) Object.assign(chance, { credit: chance.credit - 1, refusals: chance.refusals + 1 });
  return isPassed;
}

/** Takes refusals like the last, which came after `accepted` successes, for chance, until `doubt` says otherwise. */
export function suppose(chance: Chance, accepted: number, refusals: number): void {
  Object.assign(chance, { ceiling: MOST_SHARE, accepted, refusals });
}

export function confirmChance(chance: Chance): void {
  chance.credit = Math.max(chance.credit, MOST_CREDIT / 2);
}

/** The allowance has not covered some refusals, so those that were passed over may be a limit's doing too. */
export function doubt(chance: Chance, isDisproved: boolean): void {
  chance.ceiling = isDisproved ? 0 : chance.ceiling / 2;
}
