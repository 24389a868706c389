import type { Backoff } from '../../retry/backoff.js';
import { clamp, NEVER, SECOND_MS } from '../ask.js';
import { record } from '../history.js';
import { jitterMs, type SentRequest, type Traffic } from '../traffic.js';
import { type Beliefs, loosen, revise, speedUp } from './beliefs.js';
import { type Chance, claimsAll, isPassedOver, noteAccepted, type Outlook } from './chance.js';
import { ROUND_PERIODS_MS } from './fit.js';
import { type Company, episodeOf, type RefusalRun } from './refusals.js';

/** Watches for runs of refusals, and has each revise the beliefs once a request has got through again. */
export interface Learner extends Beliefs {
  chance: Chance;
  company: Company;
  run: RefusalRun | null;
  /** Requests up to this number left before we knew of the last run. */
  lastUnaware: number;
  /** When the request left that ended the last run or wait. A window may have begun to fill then. */
  filledMs: number;
}

/** With no rate to go by, the first probe comes after this share of `--backoff-base`, or these round trips. */
const FIRST_PROBE_SHARE = 0.1;
const FIRST_PROBE_ROUND_TRIPS = 5;
/** Later probes wait half as long as the server has been refusing, but at least this, or this many times as long. */
const LEAST_PROBE_STEP_MS = 400;
const PROBE_GROWTH = 3;
/** With no pace to keep to, scattered refusals after so many successes are taken for chance. */
const SUCCESSES_BEFORE_SAFE = 100;

function noBeliefs(): Omit<Beliefs, 'history'> {
  return { episodes: [], fits: [], limits: [], pace: null, isSettled: false, isExplained: false };
}

export function newLearner(): Learner {
  const history = { atMs: [], totals: [] };
  const chance = { strays: 0, samples: 0, excess: 0, pending: 0 };
  const company = { counts: [], refusedAt: NEVER };
  // With a spread first, V8 would make a new map for each of these.
  return { chance, company, run: null, lastUnaware: 0, filledMs: 0, history, ...noBeliefs() };
}

function outlookOf({ pace, isSettled, history }: Learner): Outlook {
  const isFree = !pace && (history.totals.at(-1) ?? 0) > SUCCESSES_BEFORE_SAFE;
  if (pace?.isGuess !== false) return isSettled || isFree ? 'safe' : pace ? 'guessed' : 'unsure';
  // Where the server's bucket holds no more than one request, jitter empties it well before the estimate is reached.
  return pace.accepted < pace.rampLength * (pace.burst > 1 ? 1 : 1 / 3) ? 'safe' : 'expected';
}

export function learnAccepted(learner: Learner, traffic: Traffic, request: SentRequest, nowMs: number): void {
  const { history, run, company, chance } = learner;
  const { number, sentMs, beside, defies } = request;
  if (defies || history.atMs.length === 0) learner.filledMs = sentMs;
  noteAccepted(chance, outlookOf(learner));
  const episode = run && number > learner.lastUnaware && episodeOf(run, sentMs, history, company, traffic);
  record(history, sentMs);
  if (episode) {
    Object.assign(learner, { run: null, filledMs: sentMs, lastUnaware: traffic.sent.requests });
    company.counts = [];
    const isNews = episode.accepted > 0 && (!run.isExplained || run.probes > 1);
    if (isNews && claimsAll(chance, [...learner.episodes, episode])) Object.assign(learner, noBeliefs());
    else if (isNews) revise(learner, episode, traffic);
  }
  // A refused request takes no place at the server, so while there are such, the number in flight says nothing.
  const isCalm = learner.run === null && chance.excess === 0;
  if (isCalm) company.refusedAt = NEVER;
  const others = isCalm ? beside.requests : 0;
  company.counts[others] = (company.counts[others] ?? 0) + 1;
  if (defies) loosen(learner, request, traffic, nowMs);
  if (learner.pace && !learner.run) learner.pace = speedUp(learner.pace, learner.pace.accepted + 1);
}

/** Returns whether the refusal is news: the first of a run, or a probe's. `waitMs` is the wait that it names, or 0. */
export function learnRefused(
  learner: Learner,
  traffic: Traffic,
  { number, sentMs, beside, defies }: SentRequest,
  { waitMs, isExplained, nowMs }: { waitMs: number; isExplained: boolean; nowMs: number },
): boolean {
  const { chance, company, pace } = learner;
  const isAware = number > learner.lastUnaware;
  if (learner.run === null && !isAware) return false;
  company.refusedAt = Math.min(company.refusedAt, beside.requests);
  const outlook = learner.limits.some(({ id }) => defies?.includes(id)) ? 'expected' : outlookOf(learner);
  if (!learner.run && !isExplained && !waitMs && isPassedOver(chance, outlook)) {
    // It took nothing from the server. If the pace is too fast after all, refusals now come thick enough to tell.
    if (pace && (pace.isGuess || pace.burst > 1)) pace.bucket.used -= 1;
    return false;
  }
  const { closedMs = 0, probes = -1, isTimed = false } = learner.run ?? {};
  learner.run = {
    ...(learner.run ?? { firstMs: sentMs, isExplained, defied: defies ?? [] }),
    // A wait of whole seconds has been rounded up.
    closedMs: Math.max(closedMs, sentMs, sentMs + waitMs - (waitMs % SECOND_MS === 0 ? SECOND_MS : 1)),
    heardMs: nowMs,
    sentByThen: traffic.sent.requests,
    probes: Math.max(0, probes + Number(isAware && beside.requests === 0)),
    isLone: !learner.run && chance.excess <= 1,
    isTimed: isTimed || waitMs > 0,
  };
  chance.excess = 0;
  if (pace) pace.bucket = { used: pace.burst, atMs: nowMs };
  if (isAware) learner.lastUnaware = traffic.sent.requests;
  return isAware;
}

/** A row at fault has gone first after a named wait. So the lone refusal that named it was most likely its own. */
export function unlearnRefusal(learner: Learner, { number }: SentRequest): void {
  const { run, lastUnaware, pace } = learner;
  if (pace && !run) pace.bucket.used -= 1;
  if (run?.isTimed && run.isLone && number === lastUnaware + 1) learner.run = null;
}

/** When to probe, after a refusal that named no wait. Undefined if nothing has been accepted to go by. */
export function probeAtMs(learner: Learner, traffic: Traffic, backoff: Backoff, nowMs: number): number | undefined {
  const { run, history, episodes, filledMs, pace } = learner;
  if (run === null || history.atMs.length === 0) return undefined;
  const guessMs = Math.min(backoff.baseMs * FIRST_PROBE_SHARE, FIRST_PROBE_ROUND_TRIPS * (traffic.typicalMs + 1));
  if (run.probes === 0) return run.closedMs + (pace?.isGuess === false ? 1 / pace.perMs : guessMs);
  const stoodMs = nowMs - run.firstMs;
  const longestMs = Math.max(backoff.capMs, ...episodes.map(({ dryMs }) => dryMs * FIRST_PROBE_SHARE));
  const stepMs = clamp(stoodMs / 2, LEAST_PROBE_STEP_MS, Math.min(longestMs, PROBE_GROWTH * stoodMs));
  // A window most likely reopens a round period after it began to fill.
  const originMs = filledMs + Math.max(jitterMs(traffic), traffic.typicalMs / 2);
  const roundMs = originMs + (ROUND_PERIODS_MS.find((ms) => originMs + ms > nowMs) ?? NEVER);
  return roundMs < run.closedMs + 2 * stepMs ? roundMs : run.closedMs + stepMs;
}
