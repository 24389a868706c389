import type { Rate } from '../../text/units.js';
import { SECOND_MS, TIMER_SLACK_MS } from '../ask.js';
import type { CapLimit } from '../enforce/cap.js';
import type { RateLimit } from '../enforce/rate.js';
import { logSpend, newWindow, type WindowLimit } from '../enforce/window.js';
import { type Guard, newGuard, postponeTrial, TIME_PER_TIME_LOST } from '../guard.js';
import { type Chance, confirmChance, doubt, newChance, suppose } from './chance.js';
import { type History, totalAt } from './history.js';
import {
  blurOf,
  firstGuess,
  fitPace,
  guessAt,
  isSurprise,
  type Pace,
  speedOf,
  sprintAfter,
  sprintResult,
} from './pace.js';
import { type Episode, isLone } from './refusals.js';
import { fitWindows, ROUND_PERIODS_MS } from './window-fit.js';

type LearnedLimit = WindowLimit | RateLimit | CapLimit;

/** The limits that no header gives, and what they are estimated from. */
export interface Beliefs {
  limits: LearnedLimit[];
  pace: Pace | null;
  chance: Chance;
  history: History;
  /** How many of the successes since the last run had 0, 1, 2... others in flight. */
  byCompany: number[];
  /** The first episode, which drew on a full allowance, and the last. */
  first: Episode | null;
  last: Episode | null;
  /** The last episode that was more than a lone refusal. */
  closure: Episode | null;
}

const LEARNED = { basis: 'learned' } as const;
/** A burst and a sustained limit, and one guess that has yet to be tested. */
const MOST_WINDOWS = 4;
/** A pace that has sped up this much has met no limit. */
const FREE_SPEED = 30;
/** Under a real cap, only jitter lets this share of requests through with as much company. */
const CROWDED_SHARE = 0.1;

export function newBeliefs(): Beliefs {
  const history = { atMs: [], totals: [] };
  return {
    limits: [],
    pace: null,
    chance: newChance(),
    history,
    byCompany: [],
    first: null,
    last: null,
    closure: null,
  };
}

function drop(beliefs: Beliefs, id: string): void {
  beliefs.limits = beliefs.limits.filter((limit) => limit.id !== id);
}

function believe(beliefs: Beliefs, limit: LearnedLimit): void {
  drop(beliefs, limit.id);
  beliefs.limits.unshift(limit);
  const surplus = beliefs.limits.filter(({ kind }) => kind === 'window')[MOST_WINDOWS];
  if (surplus) drop(beliefs, surplus.id);
}

function believeWindow(beliefs: Beliefs, rate: Rate, guard: Guard, jitterMs: number, inFlight = 0): void {
  const { atMs, totals } = beliefs.history;
  const limit = newWindow({ ...LEARNED, ...rate, id: `window ${rate.windowMs}`, measure: 'cost', guard });
  for (const [index, ms] of atMs.entries())
    logSpend(limit, (totals[index] as number) - (totals[index - 1] ?? 0), ms + jitterMs);
  logSpend(limit, inFlight, (atMs.at(-1) ?? 0) + jitterMs);
  believe(beliefs, limit);
}

function believeCap(beliefs: Beliefs, count: number, guard: Guard): void {
  believe(beliefs, { ...LEARNED, kind: 'cap', id: 'cap', count, guard });
}

/** Paces by an estimate, for a bucket that the episode has shown to be empty. */
function believePace(beliefs: Beliefs, pace: Pace, { closedMs, heardMs, sentSince, jitterMs }: Episode): void {
  const { perMs, size } = pace;
  // Half of the server's bucket may be used to catch up on a pause or a stall. The rest is a cushion.
  const burst = Math.max(1, size / 2);
  const slackMs = size >= 2 || perMs * TIMER_SLACK_MS > 1 ? TIMER_SLACK_MS : 0;
  const cushion = pace.sprint ? 0 : Math.min(size - 1, blurOf(perMs, jitterMs));
  const bucket = { used: burst + cushion + sentSince, atMs: Math.max(closedMs, heardMs) };
  const perSecond = perMs * speedOf(pace) * SECOND_MS;
  beliefs.pace = pace;
  believe(beliefs, { ...LEARNED, kind: 'rate', id: 'rate', guard: null, perSecond, burst, slackMs, bucket });
}

/** After a refusal, and until its run is understood, nothing goes faster than the estimate. */
export function slowDown({ limits, pace }: Beliefs, nowMs: number): void {
  const rate = limits.find((limit) => limit.kind === 'rate');
  if (!rate || !pace) return;
  rate.bucket = { used: rate.burst, atMs: nowMs };
  if (!pace.isGuess && !pace.sprint) rate.perSecond = Math.min(rate.perSecond, pace.perMs * SECOND_MS);
}

/** Moves the pace along its ramp, after a success. */
export function speedUp(beliefs: Beliefs, sentMs: number): void {
  let { pace } = beliefs;
  if (pace === null) return;
  pace.accepted += 1;
  const result = pace.sprint && sprintResult(pace, pace.sprint, beliefs.history, sentMs);
  if (result === 'won' && beliefs.last) {
    pace = guessAt(pace.perMs * speedOf(pace), beliefs.last);
    confirmChance(beliefs.chance);
  } else if (result === 'lost') {
    pace = { ...pace, accepted: 0, sprint: undefined };
    doubt(beliefs.chance, true);
  }
  beliefs.pace = pace;
  const speed = speedOf(pace);
  for (const limit of beliefs.limits) if (limit.kind === 'rate') limit.perSecond = pace.perMs * speed * SECOND_MS;
  if (speed < FREE_SPEED) return;
  drop(beliefs, 'rate');
  beliefs.pace = null;
}

/** The server has accepted a trial of these limits. */
export function loosen(beliefs: Beliefs, ids: readonly string[], latencyMs: number, nowMs: number): void {
  for (const limit of beliefs.limits.filter(({ id }) => ids.includes(id))) {
    drop(beliefs, limit.id);
    if (limit.kind === 'cap') believeCap(beliefs, Math.ceil(limit.count * 1.25), newGuard(nowMs, latencyMs, latencyMs));
    if (limit.kind !== 'window') continue;
    // The first time, the window may only have ended sooner than we thought, so its count begins again.
    // After that, either more fits or the pause that we took for a window was a penalty. Half the period allows for both.
    const isAgain = limit.guard?.wasDefied;
    const windowMs = isAgain ? ROUND_PERIODS_MS.findLast((ms) => ms <= limit.windowMs / 2) : limit.windowMs;
    if (!windowMs) continue;
    const guard = { ...newGuard(nowMs, 3 * windowMs, windowMs), wasDefied: true };
    const looser = newWindow({
      ...LEARNED,
      id: `window ${windowMs}`,
      measure: 'cost',
      count: limit.count,
      windowMs,
      guard,
    });
    logSpend(looser, 1, nowMs);
    believe(beliefs, looser);
  }
}

/** The server has refused a trial of these limits. The next comes when what this one cost is a small share of the time. */
export function confirm(beliefs: Beliefs, ids: readonly string[], lostMs: number, nowMs: number): void {
  for (const limit of beliefs.limits) {
    if (!limit.guard || !ids.includes(limit.id)) continue;
    const windowMs = limit.kind === 'window' ? limit.windowMs : 0;
    postponeTrial(limit.guard, Math.max(2 * windowMs, TIME_PER_TIME_LOST * lostMs), nowMs);
  }
}

function reviseCap(beliefs: Beliefs, { company, probes, accepted, latencyMs, openMs }: Episode): void {
  const { byCompany, pace, last } = beliefs;
  const crowded = byCompany.slice(company).reduce((sum, count) => sum + (count ?? 0), 0);
  // A rate that is met while speeding up also refuses the first request to have so much company, but not twice alike.
  const isRecurring = pace?.isGuess !== false || company === last?.company;
  if (company > 0 && probes === 0 && crowded <= accepted * CROWDED_SHARE && isRecurring)
    believeCap(beliefs, company, newGuard(openMs, 4 * latencyMs, latencyMs));
  else if (probes === 0) drop(beliefs, 'cap');
}

/** Whether the server stayed closed for too long to be a bucket, which opens again within one gap. */
function isWindow({ closure, pace }: Beliefs, episode: Episode): boolean {
  const { probes, isTimed, overtakers, refusals, total, closedMs, closedForMs } = episode;
  if (!closure) return probes > 0 || (isTimed && overtakers <= refusals);
  const accepted = total - closure.total;
  // A wait of one second hides how long the server was closed. But a window takes as many each time.
  const isRepeat = isTimed && pace?.isGuess !== false && Math.abs(accepted / closure.accepted - 1) < 0.03;
  const perMs = Math.max(accepted / (closedMs - closure.closedMs), pace?.isGuess === false ? pace.perMs / 2 : 0);
  return isRepeat || closedForMs * perMs > 2;
}

/** Revises the beliefs by a run of refusals that has ended. Returns false if they foresaw it, or it showed nothing. */
export function revise(beliefs: Beliefs, episode: Episode, nowMs: number): boolean {
  const { history, first, last, closure, pace, chance } = beliefs;
  const { accepted, total, closedMs, firstMs, openMs, jitterMs, defies, isTimed, sentSince } = episode;
  if (accepted <= 0) return true;
  const tried = beliefs.limits.find(({ id }) => defies.includes(id));
  if (tried) {
    const windowMs = tried.kind === 'window' ? tried.windowMs : 0;
    confirm(beliefs, defies, Math.max(openMs - firstMs - windowMs, isTimed ? SECOND_MS / 2 : 0), nowMs);
    const wasForeseen = total - totalAt(history, closedMs - windowMs) >= (tried.kind === 'window' ? tried.count : 0);
    // A window that has been seen to reopen stands even if its trial drew a longer pause, which is then a penalty.
    if (tried.kind !== 'window' || wasForeseen || accepted > 1.5 * tried.count) return false;
    drop(beliefs, tried.id);
  }
  // A limit would refuse more of so many requests, and will when the pace has risen further.
  if (
    pace?.isGuess &&
    isLone(episode, 0) &&
    episode.overtakers > 12 * episode.refusals &&
    pace.perMs * speedOf(pace) * episode.latencyMs < 1.5 * episode.company
  )
    return false;
  if (!episode.isExplained || episode.probes > 1) {
    reviseCap(beliefs, episode);
    const hasWindow = tried !== undefined || isWindow(beliefs, episode);
    for (const rate of hasWindow ? fitWindows(history, episode, closure) : []) {
      const known = tried ?? beliefs.limits.find(({ id }) => id === `window ${rate.windowMs}`);
      const guard = newGuard(nowMs, 3 * rate.windowMs, known?.guard?.gapMs);
      if (known?.kind === 'window' && rate.count >= 0.9 * known.count) postponeTrial(guard, 2 * rate.windowMs, nowMs);
      believeWindow(beliefs, rate, guard, jitterMs, sentSince - 1);
    }
    if (!pace || (hasWindow && !closure)) {
      beliefs.first = episode;
      believePace(beliefs, firstGuess(history, episode, hasWindow), episode);
    } else if (hasWindow && closure) {
      const perMs = Math.max(pace.perMs, (3 * (total - closure.total)) / (openMs - closure.openMs));
      believePace(beliefs, guessAt(perMs, episode), episode);
    } else if (first && last) {
      const fitted = fitPace(history, first, last, episode, pace);
      const isSuspect =
        isLone(episode, fitted.perMs) &&
        !pace.sprint &&
        accepted > 2 &&
        (isSurprise(pace) || (!pace.isGuess && fitted.perMs < 0.97 * pace.perMs));
      doubt(chance, pace.sprint !== undefined);
      if (isSuspect) suppose(chance, accepted, episode.refusals);
      believePace(beliefs, { ...fitted, sprint: isSuspect ? sprintAfter(pace, episode) : undefined }, episode);
    }
    if (hasWindow || !isLone(episode, beliefs.pace?.perMs ?? 0)) beliefs.closure = episode;
  } else beliefs.closure = episode;
  Object.assign(beliefs, { last: episode, byCompany: [] });
  return true;
}
