import { NEVER, SECOND_MS, TIMER_SLACK_MS } from '../ask.js';
import type { CapLimit } from '../enforce/cap.js';
import type { RateLimit } from '../enforce/rate.js';
import { type WindowLimit, windowOver } from '../enforce/window.js';
import { newGuard, postponeTrial } from '../guard.js';
import { totalAt } from '../history.js';
import { jitterMs, type Traffic } from '../traffic.js';
import { type Evidence, type Fit, fitAll, idOf, type Shape, windowStartMs } from './fit.js';
import type { Episode } from './refusals.js';

/** The limits that no header gives, and what they are estimated from. */
export interface Beliefs extends Evidence {
  episodes: readonly Episode[];
  shapes: Shape[];
  limits: (WindowLimit | CapLimit | Pace)[];
  /** A window or cap has foretold a refusal. */
  isSettled: boolean;
}

/** A rate that rises from one episode until the next. That is its trial, so it needs no guard. */
export interface Pace extends RateLimit {
  readonly perMs: number;
  /** There is a limit, but nothing shows where. */
  isGuess: boolean;
  /** The successes over which the pace reaches `perMs` or, if that is a guess, doubles. */
  readonly rampLength: number;
  accepted: number;
}

const MOST_EPISODES = 8;
/** A limit is tested about once in this many requests, or in this share of all so far. */
const REQUESTS_PER_TRIAL = 100;
const TRIAL_SHARE_OF_TOTAL = 0.25;
/** A trial that costs a pause is put off until the pause is 1/30 of the time, about 3%. */
const TIME_PER_TIME_LOST = 30;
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

export const paceOf = ({ limits }: Beliefs): Pace | undefined => limits.find((limit) => limit.kind === 'rate');

/**
 * The pace starts a little under the estimate, which builds a cushion in the server's bucket, lingers at it, and then
 * rises ever faster, in case the limit is higher. If the estimate is right, the cushion lasts two ramps.
 */
export function speedUp(beliefs: Beliefs, pace: Pace, accepted: number): void {
  const progress = accepted / pace.rampLength;
  const speed = pace.isGuess ? 1 + progress * Math.max(1, progress / 4) : 1 + SWING * (progress - 1) ** 3;
  Object.assign(pace, { accepted, perSecond: pace.perMs * speed * SECOND_MS });
  if (speed > FREE_SPEED) beliefs.limits = beliefs.limits.filter((limit) => limit !== pace);
}

/** `size` is that of the server's bucket, which was empty when `owed` requests left at `atMs`. 0 makes it a guess. */
function setPace(
  beliefs: Beliefs,
  traffic: Traffic,
  perMs: number,
  ramp: number,
  size: number,
  owed: number,
  atMs: number,
): void {
  const wanted = size > 0 ? ramp : Math.min(ramp, 2 * SECOND_MS * perMs);
  const rampLength = Math.max(2, ROUND_TRIPS_PER_RAMP * perMs * traffic.typicalMs, wanted);
  // Half of the bucket may be used to catch up on a pause or a stall. A little is left to fill first, against jitter.
  const burst = Math.max(1, size / 2);
  const cushion = Math.max(0, Math.min(size - 1, Math.sqrt(size) + perMs * jitterMs(traffic)));
  const slackMs = size >= 2 || perMs * TIMER_SLACK_MS > 1 ? TIMER_SLACK_MS : 0;
  const rate = { basis: 'learned', kind: 'rate', id: 'rate', guard: null, perSecond: 0, burst, slackMs } as const;
  const bucket = { used: burst + cushion + owed, atMs };
  const pace = { ...rate, bucket, perMs, isGuess: size === 0, rampLength, accepted: 0 };
  beliefs.limits = [...beliefs.limits.filter(({ kind }) => kind !== 'rate'), pace];
  speedUp(beliefs, pace, 0);
}

function requestsPerTrial({ history }: Beliefs): number {
  return Math.max(REQUESTS_PER_TRIAL, TRIAL_SHARE_OF_TOTAL * totalAt(history, NEVER));
}

/** The limit has foretold an episode, so its next trial can wait. */
function confirm(beliefs: Beliefs, limit: WindowLimit | CapLimit, episode: Episode, latencyMs: number): void {
  const windowMs = limit.kind === 'window' ? limit.windowMs : 0;
  // A named wait is rounded up to a second, and a penalty outlasts the window.
  const lostMs = Math.max(episode.openMs - episode.firstMs - windowMs, episode.isTimed ? SECOND_MS / 2 : 0);
  const restMs = (requestsPerTrial(beliefs) / limit.count) * (windowMs || latencyMs);
  if (limit.guard) postponeTrial(limit.guard, Math.max(restMs, TIME_PER_TIME_LOST * lostMs), episode.firstMs);
  beliefs.isSettled = true;
}

/** Paces by the bucket that fits, if any. Else by a guess, which only keeps the next refusals few. */
function revisePace(beliefs: Beliefs, fits: readonly Fit[], episode: Episode, traffic: Traffic, before?: Pace): void {
  const { episodes, history } = beliefs;
  const { accepted, closedMs, closedTotal, isTimed } = episode;
  const last = episodes.at(-2) ?? { closedMs: history.atMs[0] ?? 0, closedTotal: 0 };
  const latencyMs = Math.max(1, traffic.typicalMs);
  const meanPerMs = (closedTotal - last.closedTotal) / Math.max(latencyMs, closedMs - last.closedMs);
  const perMsOf = ({ shape, capacity }: Fit): number =>
    shape.kind === 'rate' ? shape.perMs : shape.kind === 'cap' ? meanPerMs : (FILL_SPEED * capacity) / shape.windowMs;
  const bucket = fits.find(({ shape }) => shape.kind === 'rate');
  const isExplained = fits.some(({ explained }) => explained.includes(episode));
  const fitted = bucket ? perMsOf(bucket) : Math.max(isExplained ? 0 : meanPerMs, ...fits.map(perMsOf));
  // Too fast a pace is refused in its safe part, and more than once. So a lone refusal is little reason to go slower.
  const kept =
    episode.isLone && !isTimed && before?.isGuess === false ? before.perMs * (before.burst > 1 ? 1 : 1 - SWING / 2) : 0;
  // Nor is any limit lower than what still got through while it was being met.
  const overtakers = totalAt(history, episode.openMs) - episode.firstTotal - LEAST_SUCCESSES;
  const perMs = Math.max(fitted, kept, overtakers / (episode.openMs - episode.firstMs + jitterMs(traffic)));
  const spanned = Math.max(accepted, closedTotal - (bucket?.explained[0] ?? episode).closedTotal);
  const isSteady = fitted < (1 + SWING) * meanPerMs && episode.perMs < 2 * meanPerMs;
  const isFound =
    episodes.length > 1 && spanned >= LEAST_SUCCESSES && ((bucket?.explained.length ?? 0) > 1 || isSteady);
  const size = isFound ? Math.min(accepted, bucket?.capacity ?? 1) : 0;
  const overflowed = isTimed ? (episode.openMs - episode.firstMs) * perMs - size : 0;
  // An estimate that has just fallen may rest on chance, so its test is not put off as the run grows.
  const hasFallen = before !== undefined && perMs < before.perMs * (1 - SWING / 2);
  const perTrial = hasFallen ? REQUESTS_PER_TRIAL : requestsPerTrial(beliefs);
  const longest = isFound ? Math.max(perTrial, TIME_PER_TIME_LOST * overflowed) / 2 : NEVER;
  const owed = traffic.sent.requests - episode.sentByThen;
  const ramp = Math.min(2 * spanned, longest);
  if (perMs > 0) setPace(beliefs, traffic, perMs, ramp, size, owed, Math.max(closedMs, episode.heardMs));
}

/** Fits the beliefs anew to an episode that has just ended, unless it is only a refused trial of them. */
export function revise(beliefs: Beliefs, episode: Episode, traffic: Traffic): void {
  const { history, limits: old } = beliefs;
  const latencyMs = Math.max(1, traffic.typicalMs);
  const before = paceOf(beliefs);
  beliefs.episodes = [...beliefs.episodes, episode].slice(-MOST_EPISODES);
  const tried = old.filter(({ id }) => episode.isLone && episode.defied.includes(id));
  for (const limit of tried) if (limit.kind !== 'rate') confirm(beliefs, limit, episode, latencyMs);
  if (tried.length > 0) return;
  const fits = fitAll(beliefs, beliefs.shapes);
  Object.assign(beliefs, { shapes: fits.map(({ shape }) => shape), limits: [], isSettled: false });
  for (const { shape, capacity: count, explained } of fits) {
    if (shape.kind === 'rate') continue;
    const [id, spanMs] = [idOf(shape), shape.kind === 'window' ? shape.windowMs : latencyMs];
    const guard = old.find((limit) => limit.id === id)?.guard ?? newGuard(episode.openMs, latencyMs, spanMs);
    const traits = { basis: 'learned', id, count, guard } as const;
    const limit =
      shape.kind === 'cap'
        ? ({ ...traits, kind: 'cap' } as const)
        : windowOver({ ...traits, windowMs: spanMs }, history, windowStartMs(shape, episode.openMs), traffic);
    if (explained.length > 1 && explained.includes(episode)) confirm(beliefs, limit, episode, latencyMs);
    beliefs.limits.push(limit);
  }
  revisePace(beliefs, fits, episode, traffic, before);
}

/** After a refusal, and until its episode is over, nothing goes faster than the estimate and no trial is repeated. */
export function slowDown({ limits }: Beliefs, defied: readonly string[] | undefined, nowMs: number): void {
  for (const limit of limits) {
    if (limit.kind === 'window' && limit.guard && defied?.includes(limit.id))
      postponeTrial(limit.guard, limit.windowMs, nowMs);
    if (limit.kind !== 'rate') continue;
    limit.bucket = { used: limit.burst, atMs: nowMs };
    if (!limit.isGuess) limit.perSecond = Math.min(limit.perSecond, limit.perMs * SECOND_MS);
  }
}

/** The server has accepted a trial of these limits. A window is dropped, and the pace finds where the limit is now. */
export function loosen(beliefs: Beliefs, ids: readonly string[], traffic: Traffic, nowMs: number): void {
  for (const limit of beliefs.limits.filter(({ id }) => ids.includes(id))) {
    const guard = newGuard(nowMs, traffic.typicalMs, traffic.typicalMs);
    if (limit.kind === 'cap') Object.assign(limit, { count: Math.ceil(limit.count * CAP_GROWTH), guard });
    if (limit.kind !== 'window') continue;
    Object.assign(beliefs, { isSettled: false, limits: beliefs.limits.filter((other) => other !== limit) });
    if (paceOf(beliefs)?.isGuess !== false)
      setPace(beliefs, traffic, (2 * limit.count) / limit.windowMs, 2 * limit.count, 0, 0, nowMs);
  }
}
