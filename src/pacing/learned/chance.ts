import { NEVER } from '../ask.js';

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
const FIRST_EXCESS = { expected: -0.5, guessed: 1.2, safe: 2, unsure: NEVER };
export type Outlook = keyof typeof FIRST_EXCESS;

/** Before anything is measured, one request in this many is taken to be refused by chance. */
const PRIOR_SAMPLES = 30;
/** Chance comes in clusters, so it accounts for this many times its mean, but never for more than this share. */
const ALLOWANCE = 2.5;
const MOST_ALLOWED = 0.25;
/** The excess that shows a limit: this many refusals, and the strays that this many requests bring. */
const TELLING_EXCESS = 3.5;
const CLUSTER_REQUESTS = 40;
/** Each run of refusals may show that the strays were a limit's doing, so only these shares are kept. */
const KEPT_SHARE = { strays: 0.6, samples: 0.8 };

export function noteAccepted(chance: Chance, outlook: Outlook): void {
  // Other requests count a little, so that an old measurement runs out and is made again.
  chance.samples += outlook === 'safe' ? 1 : 1 / PRIOR_SAMPLES;
  const share = outlook === 'safe' ? 1 : (chance.strays + chance.pending + 1) / (chance.samples + PRIOR_SAMPLES);
  chance.excess = Math.max(0, chance.excess - Math.min(MOST_ALLOWED, ALLOWANCE * share));
  if (chance.excess === 0) Object.assign(chance, { strays: chance.strays + chance.pending, pending: 0 });
}

export function isPassedOver(chance: Chance, outlook: Outlook): boolean {
  const { strays, samples, pending } = chance;
  chance.excess += 1;
  chance.pending += Number(outlook === 'safe' || (outlook !== 'expected' && strays + pending < 2));
  const telling = TELLING_EXCESS + (CLUSTER_REQUESTS * strays) / (samples + PRIOR_SAMPLES);
  if (chance.excess <= Math.min(telling, FIRST_EXCESS[outlook] + 2 * strays)) return true;
  Object.assign(chance, { pending: 0, strays: strays * KEPT_SHARE.strays, samples: samples * KEPT_SHARE.samples });
  return false;
}
