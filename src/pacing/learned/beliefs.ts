import { NEVER, SECOND_MS, TIMER_SLACK_MS } from '../ask.js';
import type { CapLimit } from '../enforce/cap.js';
import type { RateLimit } from '../enforce/rate.js';
import { type WindowLimit, windowOver } from '../enforce/window.js';
import { confirm, newGuard, ROUNDING_LOSS_MS, TIME_PER_TIME_LOST } from '../guard.js';
import { totalAt } from '../history.js';
import { jitterMs, type SentRequest, type Traffic } from '../traffic.js';
import { type Evidence, type Fit, fitAll, idOf, windowStartMs } from './fit.js';
import type { Episode } from './refusals.js';

/** The limits that no header gives, and what they are estimated from. */
export interface Beliefs extends Evidence {
  episodes: readonly Episode[];
  fits: Pick<Fit, 'shape' | 'capacity'>[];
  limits: (WindowLimit | CapLimit)[];
  pace: Pace | null;
  /** A window or cap has foretold a refusal. */
  isSettled: boolean;
  /** The fits account for the last episode. */
  isExplained: boolean;
  /** Accepted trials since then that were put down to a window's edge. An edge excuses only one. */
  excuses: number;
}

/** A rate that rises from one episode until the next. That is its trial, so it needs no guard. */
export interface Pace extends RateLimit {
  readonly perMs: number;
  /** There is a limit, but nothing shows where. */
  readonly isGuess: boolean;
  /** The successes over which the pace reaches `perMs` or, if that is a guess, doubles. */
  readonly rampLength: number;
  accepted: number;
}

const MOST_EPISODES = 8;
/** A rate is tested about once in this many requests, or in this share of all so far. */
const REQUESTS_PER_TRIAL = 100;
const TRIAL_SHARE_OF_TOTAL = 0.25;
/** A rate that was measured over fewer successes than this is tested much sooner. */
const TELLING_SUCCESSES = 25;
/** A refusal takes a round trip to be seen, so a ramp lasts at least this many. */
const ROUND_TRIPS_PER_RAMP = 6;
/** How far under the estimate a pace starts, and how far over it the refusals are met. */
const SWING = 0.07;
/** Fewer successes than this between episodes do not show a rate. */
const LEAST_SUCCESSES = 5;
/** A window is filled this many times as fast as its mean rate, at first. */
const FILL_SPEED = 2;
/** A pace that has sped up this much has met no limit. */
const FREE_SPEED = 30;
const CAP_GROWTH = 1.25;
/** This share of the server's bucket may be used to catch up on a pause or a stall. */
const CATCH_UP_SHARE = 0.7;
/** After a long closure, the pace is at least this share of the mean so far. */
const LEAST_SHARE_OF_MEAN = 0.25;
/** A rate under this share of what has been getting through is tested the sooner, the lower it is. */
const DOUBTED_SHARE = 0.7;
/** A new limit's first trial comes after this share of its window, or twice as long as it has been seen closed. */
const FIRST_TRIAL_SHARE = 0.4;
const COSTLY_TRIAL_DELAY_MS = 4000;

const requestsPerTrial = ({ closedTotal }: Episode): number =>
  Math.max(REQUESTS_PER_TRIAL, TRIAL_SHARE_OF_TOTAL * closedTotal);

/**
 * The pace starts a little under the estimate, which builds a cushion in the server's bucket, lingers at it, and then
 * rises ever faster, in case the limit is higher. If the estimate is right, the cushion lasts two ramps.
 */
export function speedUp(pace: Pace, accepted: number): Pace | null {
  const progress = accepted / pace.rampLength;
  const speed = Math.min(1 + progress, pace.isGuess ? NEVER : 1 + SWING * (progress - 1) ** 3);
  return speed > FREE_SPEED ? null : Object.assign(pace, { accepted, perSecond: pace.perMs * speed * SECOND_MS });
}

/** `size` is that of the server's bucket, which was empty when `owed` requests left at `atMs`. 0 makes it a guess. */
function newPace(traffic: Traffic, perMs: number, ramp: number, size: number, owed: number, atMs: number): Pace | null {
  const wanted = size > 0 ? ramp : Math.min(ramp, 2 * SECOND_MS * perMs);
  const rampLength = Math.max(2, ROUND_TRIPS_PER_RAMP * perMs * traffic.typicalMs, wanted);
  const burst = Math.max(1, size * CATCH_UP_SHARE);
  // A little is left to fill first, against jitter.
  const cushion = Math.max(0, Math.min(size - 1, Math.sqrt(size) + perMs * jitterMs(traffic)));
  const slackMs = size >= 2 || perMs * TIMER_SLACK_MS > 1 ? TIMER_SLACK_MS : 0;
  const rate = { basis: 'learned', kind: 'rate', id: 'rate', guard: null, perSecond: 0, burst, slackMs } as const;
  const bucket = { used: burst + cushion + owed, atMs };
  return perMs > 0 ? speedUp({ ...rate, bucket, perMs, isGuess: size === 0, rampLength, accepted: 0 }, 0) : null;
}

/** Paces by the bucket that fits, if any. Else by a guess, which only keeps the next refusals few. */
function paceFor(
  { episodes, history, pace, isExplained }: Beliefs,
  fits: readonly Fit[],
  episode: Episode,
  traffic: Traffic,
): Pace | null {
  const { accepted, firstMs, closedMs, openMs, closedTotal, isTimed } = episode;
  const start = { closedMs: history.atMs[0] ?? 0, closedTotal: 0 };
  const perMsSince = (earlier: typeof start = start): number =>
    (closedTotal - earlier.closedTotal) / Math.max(1, traffic.typicalMs, closedMs - earlier.closedMs);
  const meanPerMs = perMsSince(episodes.at(-2));
  const perMsOf = ({ shape, capacity }: Fit): number =>
    shape.kind === 'rate' ? shape.perMs : shape.kind === 'cap' ? meanPerMs : (FILL_SPEED * capacity) / shape.windowMs;
  const bucket = fits.find(({ shape }) => shape.kind === 'rate');
  const fitted = bucket ? perMsOf(bucket) : Math.max(isExplained ? 0 : meanPerMs, ...fits.map(perMsOf));
  const floorShare = episode.dryMs > SECOND_MS ? LEAST_SHARE_OF_MEAN : episodes.length === 1 ? 1 / FILL_SPEED : 0;
  const perMs = Math.max(
    fitted,
    // Too fast a pace is refused in its safe part, and more than once. So a lone refusal is little reason to go slower.
    episode.isLone && !isTimed && pace?.isGuess === false ? pace.perMs * (pace.burst > 1 ? 1 : 1 - SWING / 2) : 0,
    // Nor is a long closure, which is a window's. Nor is any limit lower than what got through while it was being met.
    floorShare * perMsSince(episodes.at(-MOST_EPISODES)),
    (totalAt(history, openMs) - episode.firstTotal - LEAST_SUCCESSES) / (openMs - firstMs + jitterMs(traffic)),
  );
  const spanned = Math.max(accepted, closedTotal - (bucket?.explained[0] ?? episode).closedTotal);
  const isSteady = fitted < (1 + SWING) * meanPerMs && episode.perMs < 2 * meanPerMs;
  const isFound =
    episodes.length > 1 && spanned >= LEAST_SUCCESSES && ((bucket?.explained.length ?? 0) > 1 || isSteady);
  const size = isFound ? Math.min(accepted, bucket?.capacity ?? 1) : 0;
  const overflowed = isTimed ? (openMs - firstMs) * perMs - size : 0;
  const perTrial = Math.max(requestsPerTrial(episode), TIME_PER_TIME_LOST * overflowed);
  const ramp = isFound ? Math.min(perTrial / 2, spanned * Math.min(2, spanned / TELLING_SUCCESSES)) : 2 * spanned;
  const owed = traffic.sent.requests - episode.sentByThen;
  const trust = isFound ? Math.min(1, perMs / (DOUBTED_SHARE * perMsSince(episodes[0]))) ** 2 : 1;
  return newPace(traffic, perMs, ramp * trust, size, owed, Math.max(closedMs, episode.heardMs));
}

/** A limit that is new is tested as soon as it holds a request, unless refusals keep costing a named wait. */
function limitOf(
  { shape, capacity: count, explained }: Fit,
  { history, episodes }: Beliefs,
  traffic: Traffic,
  nowMs: number,
): Beliefs['limits'][number] {
  const spanMs = shape.kind === 'window' ? shape.windowMs : Math.max(1, traffic.typicalMs);
  const closedMs = Math.max(...explained.map(({ firstMs, openMs }) => openMs - firstMs));
  const isCostly = shape.kind === 'window' && episodes.length > 1 && episodes.at(-1)?.isTimed;
  const gapMs = Math.min(spanMs * FIRST_TRIAL_SHARE, 2 * closedMs);
  const guard = newGuard(nowMs + (isCostly ? COSTLY_TRIAL_DELAY_MS : 0), spanMs, gapMs);
  const traits = { basis: 'learned', id: idOf(shape), count, guard } as const;
  if (shape.kind !== 'window') return { ...traits, kind: 'cap' } as const;
  return windowOver({ ...traits, windowMs: spanMs }, history, windowStartMs(shape, nowMs), traffic);
}

/** Fits the beliefs anew to an episode that has just ended, unless it is only a refused trial of them. */
export function revise(beliefs: Beliefs, episode: Episode, traffic: Traffic): void {
  const { limits: old, fits: earlier } = beliefs;
  const { firstMs, openMs, accepted, isLone, probes, defied, isTimed } = episode;
  beliefs.episodes = [...beliefs.episodes, episode].slice(-MOST_EPISODES);
  let foretold = old.filter(({ id }) => (isLone || probes > 0) && defied.includes(id));
  if (foretold.length === 0) {
    // One surprise may be another program's burst, so it does not upset a limit that has worked or has just been found.
    const stands = old.some(({ count, kind }) => accepted > 1.5 * count || (beliefs.isExplained && kind === 'window'));
    const fits = fitAll(beliefs, earlier, stands);
    const held = fits.filter(({ shape }) => shape.kind !== 'rate');
    const limits = held.map((fit) => {
      const limit = limitOf(fit, beliefs, traffic, openMs);
      const isSame = ({ shape, capacity }: (typeof earlier)[number]): boolean =>
        idOf(shape) === limit.id && Math.abs(capacity - limit.count) <= limit.count * SWING;
      if (!earlier.some(isSame)) return limit;
      if (fit.explained.includes(episode)) foretold = [...foretold, limit];
      return Object.assign(limit, { guard: old.find(({ id }) => id === limit.id)?.guard ?? limit.guard });
    });
    beliefs.isExplained = fits.some(({ explained }) => explained.includes(episode));
    beliefs.pace = paceFor(beliefs, fits, episode, traffic);
    Object.assign(beliefs, { limits, fits: fits.map(({ shape, capacity }) => ({ shape, capacity })) });
  }
  Object.assign(beliefs, { isSettled: foretold.length > 0, excuses: 0 });
  for (const { guard, count } of foretold) {
    if (!guard) continue;
    // A penalty outlasts the window.
    const lostMs = Math.max(openMs - firstMs - guard.spanMs, isTimed ? ROUNDING_LOSS_MS : 0);
    confirm(guard, lostMs, firstMs, (requestsPerTrial(episode) / count) * guard.spanMs);
  }
}

/** The server has accepted a trial of these limits. A cap is raised. A window is dropped, unless its edge had come. */
export function loosen(beliefs: Beliefs, { defies, sentMs }: SentRequest, traffic: Traffic, nowMs: number): void {
  beliefs.limits = beliefs.limits.flatMap((limit) => {
    if (!defies?.includes(limit.id)) return limit;
    const { id, count } = limit;
    if (limit.kind === 'cap')
      return { ...limit, count: Math.ceil(count * CAP_GROWTH), guard: newGuard(nowMs, traffic.typicalMs, 1) };
    beliefs.isSettled = false;
    if (beliefs.pace?.isGuess !== false)
      beliefs.pace = newPace(traffic, (FILL_SPEED * count) / limit.windowMs, 2 * count, 0, 0, nowMs);
    const fit = fitAll(beliefs, [], false).find(({ shape }) => idOf(shape) === id);
    if (fit?.shape.kind !== 'window' || ++beliefs.excuses > 1) return [];
    // Counting afresh from this request puts the new edge to the test.
    return limitOf({ ...fit, shape: { ...fit.shape, edgeMs: sentMs } }, beliefs, traffic, sentMs);
  });
}
