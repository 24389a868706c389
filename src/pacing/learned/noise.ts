import { NEVER } from '../step.js';

/**
 * A lone refusal is passed over. And some servers refuse a share of requests whatever the pace: when slowing down has
 * been tried and has not helped, that share is put up with.
 */
export interface Noise {
  /** The most refusals for each success that are taken for chance. 0 until chance has been blamed. */
  odds: number;
  /** Since slowing down began to fail. */
  accepted: number;
  refusals: number;
  /** Refusals beyond the usual, lately. */
  excess: number;
  /** Until then, another refusal that names a wait costs too much to pass over. */
  waryUntilMs: number;
}

/** Refusals count as lone when this many successes lie between them. */
const LONE_AFTER = 40;
/** Chance gives clusters. Only this many refusals over twice the usual share are a wall. */
const EXCESS_FOR_A_WALL = 6;
const TIME_PER_WAIT = 20;

export function newNoise(): Noise {
  return { odds: 0, accepted: 0, refusals: 0, excess: 1, waryUntilMs: -NEVER };
}

export function forgive(noise: Noise): void {
  noise.accepted += 1;
  const usual = Math.min(noise.odds, noise.refusals / noise.accepted);
  noise.excess = Math.max(0, noise.excess - Math.max(1 / LONE_AFTER, 2 * usual));
}

/** Counts a refusal, and says whether to pass it over. */
export function isChance(noise: Noise, waitMs: number, nowMs: number): boolean {
  const isLone = noise.excess === 0 && nowMs >= noise.waryUntilMs;
  noise.refusals += 1;
  noise.excess += 1;
  noise.waryUntilMs = nowMs + TIME_PER_WAIT * waitMs;
  if (noise.odds > 0 ? noise.excess < EXCESS_FOR_A_WALL : isLone) return true;
  noise.excess = noise.odds > 0 ? EXCESS_FOR_A_WALL / 2 : 1;
  return false;
}

export function restartCount(noise: Noise): void {
  if (noise.odds === 0) Object.assign(noise, { accepted: 0, refusals: 0 });
}

export function blameChance(noise: Noise): void {
  Object.assign(noise, { odds: noise.refusals / Math.max(1, noise.accepted), excess: 0 });
}
