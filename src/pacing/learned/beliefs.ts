import { NEVER, SECOND_MS, TIMER_SLACK_MS } from '../ask.js';
import type { CapLimit } from '../enforce/cap.js';
import type { RateLimit } from '../enforce/rate.js';
import { type WindowLimit, windowOver } from '../enforce/window.js';
import { confirm, newGuard, ROUNDING_LOSS_MS, TIME_PER_TIME_LOST } from '../guard.js';
import { totalAt } from '../history.js';
import { jitterMs, type SentRequest, type Traffic } from '../traffic.js';
import { type Evidence, type Fit, fitAll, idOf, windowStartMs } from './fit.js';
import { type Episode, isBrief, perMsBetween } from './refusals.js';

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
/** Or this many, where that time may be lost. It still takes a ramp's round trips, so that few are in flight. */
const URGENT_FILL_SPEED = 8;
/** A pace that has sped up this much has met no limit. */
const FREE_SPEED = 30;
const CAP_GROWTH = 1.25;
/** This share of the server's bucket may be used to catch up on a pause or a stall. */
const CATCH_UP_SHARE = 0.7;
/** After a long closure, the pace is at least this share of the mean so far. */
const LEAST_SHARE_OF_MEAN = 0.25;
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
  const speed = 1 + (pace.isGuess ? progress : Math.min(progress / 2, SWING * (progress - 1) ** 3));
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

/** A named wait begins at the refusal and lasts a second or more, so the time taken to fill a short window is lost. */
function fillPerMs(count: number, windowMs: number, episodes: readonly Episode[], { typicalMs }: Traffic): number {
  const quickestMs = Math.max(windowMs / URGENT_FILL_SPEED, ROUND_TRIPS_PER_RAMP * typicalMs);
  return count / Math.min(windowMs / FILL_SPEED, episodes.every(isBrief) ? quickestMs : NEVER);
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
  const perMsSince = (earlier = start): number => perMsBetween(earlier, episode, Math.max(1, traffic.typicalMs));
  const [meanPerMs, longPerMs] = [perMsSince(episodes.at(-2)), perMsSince(episodes.at(-MOST_EPISODES))];
  const perMsOf = ({ shape, capacity }: Fit): number => {
    if (shape.kind === 'window') return fillPerMs(capacity, shape.windowMs, episodes, traffic);
    return shape.kind === 'rate' ? shape.perMs : meanPerMs;
  };
  const bucket = fits.find(({ shape }) => shape.kind === 'rate');
  const fitted = bucket ? perMsOf(bucket) : Math.max(isExplained ? 0 : meanPerMs, ...fits.map(perMsOf));
  const floorShare = episode.dryMs > SECOND_MS ? LEAST_SHARE_OF_MEAN : episodes.length === 1 ? 1 / FILL_SPEED : 0;
  const perMs = Math.max(
    fitted,
    // Too fast a pace is refused in its safe part, and more than once. So a lone refusal is little reason to go slower.
    episode.isLone && !isTimed && pace?.isGuess === false ? pace.perMs * (pace.burst > 1 ? 1 : 1 - SWING / 2) : 0,
    // Nor is a long closure, which is a window's. Nor is any limit lower than what got through while it was being met.
    floorShare * longPerMs,
    (totalAt(history, openMs) - episode.firstTotal - LEAST_SUCCESSES) / (openMs - firstMs + jitterMs(traffic)),
  );
  const spanned = Math.max(accepted, closedTotal - (bucket?.explained[0] ?? episode).closedTotal);
  const isSteady = fitted < (1 + SWING) * meanPerMs && episode.perMs < 2 * meanPerMs;
  const isFound =
    episodes.length > 1 && spanned >= LEAST_SUCCESSES && ((bucket?.explained.length ?? 0) > 1 || isSteady);
  const [owed, atMs] = [traffic.sent.requests - episode.sentByThen, Math.max(closedMs, episode.heardMs)];
  if (!isFound) return newPace(traffic, perMs, 2 * spanned, 0, owed, atMs);
  const size = Math.min(accepted, bucket?.capacity ?? 1);
  const overflowed = isTimed ? (openMs - firstMs) * perMs - size : 0;
  const perTrial = Math.max(requestsPerTrial(episode), TIME_PER_TIME_LOST * overflowed);
  const ramp = Math.min(perTrial / 2, spanned * Math.min(2, spanned / TELLING_SUCCESSES));
  // A rate under what has been getting through is tested the sooner, the lower it is.
  const trust = Math.min(1, perMs / Math.max(perMsSince(episodes[0]), longPerMs / 2)) ** 2;
  return newPace(traffic, perMs, ramp * trust, size, owed, atMs);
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
  const isTimed = episodes.at(-1)?.isTimed === true;
  const dueMs = nowMs + (isTimed && shape.kind === 'window' && episodes.length > 1 ? COSTLY_TRIAL_DELAY_MS : 0);
  const guard = { ...newGuard(dueMs, spanMs, Math.min(spanMs * FIRST_TRIAL_SHARE, 2 * closedMs)), isEarly: isTimed };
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
    beliefs.limits = held.map((fit) => {
      const limit = limitOf(fit, beliefs, traffic, openMs);
      const isSame = ({ shape, capacity }: (typeof earlier)[number]): boolean =>
        idOf(shape) === limit.id && Math.abs(capacity - limit.count) <= limit.count * SWING;
      if (!earlier.some(isSame)) return limit;
      if (fit.explained.includes(episode)) foretold = [...foretold, limit];
      return Object.assign(limit, { guard: old.find(({ id }) => id === limit.id)?.guard ?? limit.guard });
    });
    beliefs.isExplained = fits.some(({ explained }) => explained.includes(episode));
    beliefs.pace = paceFor(beliefs, fits, episode, traffic);
    beliefs.fits = fits.map(({ shape, capacity }) => ({ shape, capacity }));
  }
  beliefs.isSettled = foretold.length > 0;
  for (const { guard, count } of foretold) {
    if (!guard) continue;
    // A penalty outlasts the window.
    const lostMs = Math.max(openMs - firstMs - guard.spanMs, isTimed ? ROUNDING_LOSS_MS : 0);
    confirm(guard, lostMs, firstMs, (requestsPerTrial(episode) / count) * guard.spanMs);
  }
}

/** The server has accepted a trial of these limits. A cap is raised. A window is dropped, unless it was settled. */
export function loosen(beliefs: Beliefs, { defies, sentMs }: SentRequest, traffic: Traffic, nowMs: number): void {
  beliefs.limits = beliefs.limits.flatMap((limit) => {
    if (!defies?.includes(limit.id)) return limit;
    const { count } = limit;
    if (limit.kind === 'cap')
      return { ...limit, count: Math.ceil(count * CAP_GROWTH), guard: newGuard(nowMs, traffic.typicalMs, 1) };
    const perMs = fillPerMs(count, limit.windowMs, beliefs.episodes, traffic);
    if (beliefs.pace?.isGuess !== false) beliefs.pace = newPace(traffic, perMs, 2 * count, 0, 0, nowMs);
    // One that has foretold a refusal may only have passed its edge. Counting afresh puts that to the test.
    const guard = newGuard(nowMs, limit.windowMs, limit.windowMs * FIRST_TRIAL_SHARE);
    return beliefs.isSettled ? windowOver({ ...limit, guard }, beliefs.history, sentMs, traffic) : [];
  });
  beliefs.isSettled &&= !defies?.some((id) => id.startsWith('window'));
}
