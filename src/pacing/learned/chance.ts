import { NEVER, SECOND_MS } from '../ask.js';
import { type Episode, perMsBetween } from './refusals.js';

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
}

/** The excess that is passed over before any stray has been seen, by what the beliefs say of a refusal now. */
const FIRST_EXCESS = { expected: -0.5, guessed: 0.9, safe: 2, unsure: NEVER };
export type Outlook = keyof typeof FIRST_EXCESS;

/** Before anything is measured, one request in this many is taken to be refused by chance. */
const PRIOR_SAMPLES = 30;
/** Chance comes in clusters, so it accounts for this many times its mean, but a guessed mean for at most this share. */
const ALLOWANCE = 2.5;
const MOST_ALLOWED = 0.25;
/** The excess that shows a limit: this many refusals, and the strays that this many requests bring. */
const TELLING_EXCESS = 3.5;
const CLUSTER_REQUESTS = 40;
/** Each run of refusals may show that the strays were a limit's doing, so only these shares are kept. */
const KEPT_SHARE = { fewStrays: 0.6, manyStrays: 0.9, samples: 0.8 };
/** Under a real limit, refusals are rarer than this once the pace is set, or else thicker, and the rate stops falling. */
const HEAVY_SHARE = { least: 0.1, most: 0.35 };
const FALL_SHARE = 0.8;

const strayShare = ({ strays, samples }: Chance): number => strays / (samples + PRIOR_SAMPLES);

/** Whether the last three episodes show that going slower is no help. Their share of refusals is then the measurement. */
export function claimsAll(chance: Chance, episodes: readonly Episode[]): boolean {
  const [first, middle, last] = episodes.slice(-3);
  if (!first || !middle || !last) return false;
  const accepted = last.closedTotal - first.closedTotal;
  const share = 1 - accepted / (last.sentByThen - first.sentByThen);
  const hasClosed = [first, middle, last].some(({ isTimed, dryMs }) => isTimed || dryMs > SECOND_MS);
  const isHeavy = share > HEAVY_SHARE.least && share < HEAVY_SHARE.most && accepted >= PRIOR_SAMPLES / 2;
  if (hasClosed || !isHeavy || perMsBetween(middle, last) > FALL_SHARE * perMsBetween(first, middle)) return false;
  Object.assign(chance, { samples: 3 * PRIOR_SAMPLES, strays: 3 * PRIOR_SAMPLES * share });
  return true;
}

export function noteAccepted(chance: Chance, outlook: Outlook): void {
  // Other requests count a little, so that an old measurement runs out and is made again.
  chance.samples += outlook === 'safe' ? 1 : 1 / PRIOR_SAMPLES;
  const share = outlook === 'safe' ? 1 : (chance.strays + chance.pending + 1) / (chance.samples + PRIOR_SAMPLES);
  const most = Math.max(MOST_ALLOWED, ALLOWANCE * strayShare(chance));
  chance.excess = Math.max(0, chance.excess - Math.min(most, ALLOWANCE * share));
  if (chance.excess === 0) Object.assign(chance, { strays: chance.strays + chance.pending, pending: 0 });
}

export function isPassedOver(chance: Chance, outlook: Outlook): boolean {
  const { strays, samples, pending } = chance;
  chance.excess += 1;
  chance.pending += Number(outlook === 'safe' || (outlook !== 'expected' && strays + pending < 2));
  const telling = TELLING_EXCESS + CLUSTER_REQUESTS * strayShare(chance);
  if (chance.excess <= Math.min(telling, FIRST_EXCESS[outlook] + 2 * strays)) return true;
  const kept = strays > TELLING_EXCESS ? KEPT_SHARE.manyStrays : KEPT_SHARE.fewStrays;
  Object.assign(chance, { pending: 0, strays: strays * kept, samples: samples * KEPT_SHARE.samples });
  return false;
}
