import { NEVER } from '../step.js';

/**
 * Successes earn the right to pass over a lone refusal. And some servers refuse a share of requests whatever the pace:
 * when slowing down has been tried and has not helped, that share is put up with.
 */
export interface Noise {
  /** Since slowing down began to fail. */
  accepted: number;
  refusals: number;
  /** The most refusals for each success that are taken for chance. */
  odds: number;
  /** Grows with each sign that the walls are chance. */
  suspicion: number;
  /** How many may be passed over now. */
  credit: number;
  /** A fading count of the refusals that were passed over and led to no wall, and whether another may prove so. */
  strays: number;
  isPending: boolean;
  /** Until then, another refusal that names a wait costs too much to pass over. */
  waryUntilMs: number;
}

const CREDIT_PER_SUCCESS = 1 / 40;
/** Chance gives clusters, so it earns more than its mean, and may save up. */
const CHANCE_ALLOWANCE = 2.5;
const MOST_CREDIT = { blamed: 7, free: 4, paced: 1 };
const COMMON_STRAYS = 2;
const MOST_STRAYS_REMEMBERED = 8;
const TIME_PER_WAIT = 20;
/** Strays alone are no proof, since a limit just under our pace looks the same. */
const MOST_SUSPICION_FROM_STRAYS = 2;
/** An estimate that falls by this share is a whole sign of chance. Under a third of that is only tuning. */
const TELLING_FALL = 0.1;
const SUSPICION_FADE = 0.7;

export function newNoise(): Noise {
  return {
    accepted: 0,
    refusals: 0,
    odds: 0,
    suspicion: 0,
    credit: 0,
    strays: 0,
    isPending: false,
    waryUntilMs: -NEVER,
  };
}

export function earn(noise: Noise, isPaced: boolean): void {
  noise.accepted += 1;
  const usual = Math.min(noise.odds, noise.refusals / noise.accepted);
  const most = MOST_CREDIT[noise.odds > 0 ? 'blamed' : isPaced ? 'paced' : 'free'];
  noise.credit = Math.min(most, noise.credit + Math.max(CREDIT_PER_SUCCESS, CHANCE_ALLOWANCE * usual));
  if (noise.isPending && noise.credit === most) Object.assign(noise, { strays: noise.strays + 1, isPending: false });
}

/** Whether to pass over a refusal. One that was to be expected is passed over only where strays are common. */
export function isChance(noise: Noise, wasExpected: boolean, waitMs: number, nowMs: number): boolean {
  const isPassed =
    noise.credit >= 1 &&
    (noise.odds > 0 || ((!wasExpected || noise.strays >= COMMON_STRAYS) && nowMs >= noise.waryUntilMs));
  noise.waryUntilMs = nowMs + TIME_PER_WAIT * waitMs;
  noise.isPending = isPassed;
  if (isPassed) noise.credit -= 1;
  return isPassed;
}

export function restartCount(noise: Noise): void {
  if (noise.odds === 0) Object.assign(noise, { accepted: 0, refusals: 0 });
}

/** A wall has come in spite of the allowance for chance, so there may be a real limit. */
export function doubtChance(noise: Noise): void {
  noise.strays = Math.min(MOST_STRAYS_REMEMBERED, noise.strays) * 0.8;
  noise.odds = noise.odds > CREDIT_PER_SUCCESS ? noise.odds / 3 : 0;
}

export function suspectStrays(noise: Noise): void {
  noise.suspicion = Math.min(MOST_SUSPICION_FROM_STRAYS, noise.suspicion + 1);
}

/** How a wall looked, and what it did to the estimate. */
interface WallSigns {
  readonly isBrief: boolean;
  /** One refusal among many successes. */
  readonly isLone: boolean;
  /** The share by which the estimate fell. */
  readonly fall: number;
  /** No one limiter explains it together with the walls before. */
  readonly isUnexplained: boolean;
}

/** A real limit is found in a wall or two, and then stays put. Chance drives the estimate down and down. */
export function weighWall(noise: Noise, { isBrief, isLone, fall, isUnexplained }: WallSigns): void {
  const signs = Math.min(1, fall / TELLING_FALL) + (isUnexplained ? 1 : 0);
  if (!isBrief) noise.suspicion = 0;
  else if (signs < 0.3) noise.suspicion *= SUSPICION_FADE;
  else if (isLone) noise.suspicion += signs;
}

export function blameChance(noise: Noise): void {
  Object.assign(noise, {
    odds: noise.refusals / Math.max(1, noise.accepted),
    suspicion: 1,
    credit: MOST_CREDIT.blamed,
  });
}
