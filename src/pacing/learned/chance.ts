/**
 * Some servers refuse a share of requests whatever the pace. That share is measured on requests that no limit should
 * have refused, and refusals count as a limit's only when they run well ahead of it.
 */
export interface Chance {
  /** Refusals of such safe requests, and how many safe requests there were. */
  strays: number;
  samples: number;
  /** Recent refusals, less what chance accounts for. The `pending` ones become strays once it is back at 0. */
  excess: number;
  pending: number;
  /** The strays that are older than the last episode. */
  older: number;
  /** The lowest rate of successes between two recent episodes, and how often in a row it has fallen far. */
  lowPerMs: number;
  falls: number;
}

/** Whether the beliefs rule out a refusal now, foresee one, or know of no limit. */
export type Outlook = 'safe' | 'expected' | 'unsure';

/** Before anything is measured, one request in this many is taken to be refused by chance. */
const PRIOR_SAMPLES = 30;
/** Chance comes in clusters, so it accounts for this many times its mean, but never for more than this share. */
const ALLOWANCE = 2.5;
const MOST_ALLOWED = 0.25;
/** The excess that shows a limit: this many refusals, and the strays that this many requests bring. */
const TELLING_EXCESS = 3.5;
const CLUSTER_REQUESTS = 40;
/** Each run of refusals may show that the strays were a limit's doing, so this share of the measurement is kept. */
const KEPT_SHARE = 0.8;

/** Under a limit the rate settles. If it falls to this share so often in a row, going slower does not help. */
const FALL_SHARE = 0.7;
const TELLING_FALLS = 4;

/** Takes in the rate between the last two episodes. Returns true if that shows them all to have been chance. */
export function isAllChance(chance: Chance, perMs: number): boolean {
  const hasFallen = perMs < FALL_SHARE * chance.lowPerMs && chance.falls < TELLING_FALLS;
  if (hasFallen || FALL_SHARE * perMs > chance.lowPerMs || chance.falls >= TELLING_FALLS)
    Object.assign(chance, { lowPerMs: perMs, falls: hasFallen ? chance.falls + 1 : 0 });
  if (chance.falls >= TELLING_FALLS) Object.assign(chance, { strays: CLUSTER_REQUESTS, samples: CLUSTER_REQUESTS });
  return chance.falls >= TELLING_FALLS;
}

export function noteAccepted(chance: Chance, outlook: Outlook): void {
  // Other requests count a little, so that an old measurement runs out and is made again.
  chance.samples += outlook === 'safe' ? 1 : 1 / PRIOR_SAMPLES;
  const share = outlook === 'safe' ? 1 : (chance.strays + chance.pending + 1) / (chance.samples + PRIOR_SAMPLES);
  chance.excess = Math.max(
    0,
    chance.excess - Math.min(chance.falls < TELLING_FALLS ? MOST_ALLOWED : ALLOWANCE, ALLOWANCE * share),
  );
  if (chance.excess === 0) Object.assign(chance, { strays: chance.strays + chance.pending, pending: 0 });
}

/** Whether to pass over a refusal. One that was foreseen is passed over only as far as strays have been seen. */
export function isPassedOver(chance: Chance, outlook: Outlook): boolean {
  const { strays, samples, pending } = chance;
  chance.excess += 1;
  chance.pending += Number(outlook === 'safe' || (outlook === 'unsure' && strays + pending < 2));
  const telling = TELLING_EXCESS + (CLUSTER_REQUESTS * strays) / (samples + PRIOR_SAMPLES);
  const byStrays = 2 * strays + (outlook === 'expected' ? -1 / 2 : samples > CLUSTER_REQUESTS ? 2 : telling);
  if (chance.excess <= Math.min(telling, byStrays)) return true;
  // If none has come since the last episode, those before it were most likely that limit's.
  const older = strays > chance.older ? strays * KEPT_SHARE : strays * (1 - KEPT_SHARE);
  Object.assign(chance, { pending: 0, strays: older, older, samples: samples * KEPT_SHARE });
  return false;
}
