/**
 * Some servers refuse a share of requests whatever the pace. Slowing down for those would never end, so when it has
 * been tried and has not helped, that share is put up with.
 */
export interface Noise {
  /** Refusals for each success that are taken for chance. */
  odds: number;
  /** Refusals beyond that, lately. */
  excess: number;
  /** Walls in a row that slowing down has not cured, and what they held. */
  streak: { walls: number; accepted: number; refusals: number };
  /** Walls to go before chance may be blamed again, after it was blamed wrongly. */
  barredFor: number;
}

/** A real limit is found in fewer walls than this. */
const WALLS_TO_BLAME_CHANCE = 6;
/** Chance gives clusters. Only more than this many refusals over twice the usual share are a wall. */
const EXCESS_FOR_A_WALL = 5;
/** One 503 is more often a hiccup than a limit. */
const CAPACITY_EXCESS_FOR_A_WALL = 1.5;
const LEAST_ODDS = 0.01;
const BARRED_WALLS = 40;

export function newNoise(): Noise {
  return { odds: 0, excess: 0, streak: { walls: 0, accepted: 0, refusals: 0 }, barredFor: 0 };
}

export function forgive(noise: Noise): void {
  if (noise.excess > 0) noise.excess = Math.max(0, noise.excess - 2 * Math.max(LEAST_ODDS, noise.odds));
}

/** Counts a refusal that named no wait, and says whether it should be passed over. */
export function isChance(noise: Noise, isFirstCapacity: boolean): boolean {
  noise.excess += 1;
  const allowed = noise.odds > 0 ? EXCESS_FOR_A_WALL : isFirstCapacity ? CAPACITY_EXCESS_FOR_A_WALL : 0;
  if (noise.excess <= allowed) return true;
  if (noise.odds > 0) Object.assign(noise, { odds: 0, barredFor: BARRED_WALLS });
  noise.excess = 0;
  return false;
}

/** Counts a wall, and says whether it is time to blame chance. */
export function blamesChance(noise: Noise, isUncured: boolean, accepted: number, refusals: number): boolean {
  const { streak } = noise;
  noise.barredFor = Math.max(0, noise.barredFor - 1);
  noise.streak = isUncured
    ? { walls: streak.walls + 1, accepted: streak.accepted + accepted, refusals: streak.refusals + refusals }
    : newNoise().streak;
  if (noise.streak.walls < WALLS_TO_BLAME_CHANCE || noise.barredFor > 0) return false;
  Object.assign(noise, newNoise(), { odds: Math.max(LEAST_ODDS, noise.streak.refusals / noise.streak.accepted) });
  return true;
}
