import type { Backoff } from '../../retry/backoff.js';
import { NEVER, SECOND_MS } from '../ask.js';
import { jitterMs, type SentRequest, type Traffic } from '../traffic.js';
import { type Beliefs, confirm, loosen, newBeliefs, revise, slowDown, speedUp } from './beliefs.js';
import { earn, isPassedOver } from './chance.js';
import { lastBurstMs, record } from './history.js';
import { isSurprise } from './pace.js';
import { addRefusal, episodeOf, newRun, type RefusalRun } from './refusals.js';
import { ROUND_PERIODS_MS } from './window-fit.js';

/** Watches for runs of refusals, and has each revise the beliefs once a request has got through again. */
export interface Learner {
  beliefs: Beliefs;
  run: RefusalRun | null;
  /** Requests up to this number left before we knew of the last run. */
  lastUnaware: number;
  /** When the first request left that has got through since. */
  sinceMs: number;
}

/** With no rate to go by, the first probe comes after this share of `--backoff-base`, or these round trips. */
const FIRST_PROBE_SHARE = 0.1;
const FIRST_PROBE_ROUND_TRIPS = 5;
/** Each later probe waits at most this many times as long as the server has been refusing. */
const PROBE_GROWTH = 3;

export function newLearner(): Learner {
  return { beliefs: newBeliefs(), run: null, lastUnaware: 0, sinceMs: NEVER };
}

/** Whether the server seems to be refusing everything, so that only a lone probe should go. */
export function isClosed({ run }: Learner): boolean {
  return run !== null && run.overtakers <= run.refusals;
}

export function learnAccepted(learner: Learner, traffic: Traffic, request: SentRequest, nowMs: number): void {
  const { beliefs, run } = learner;
  const { number, sentMs, beside } = request;
  const isAware = number > learner.lastUnaware;
  const episode = run && isAware ? episodeOf(run, beliefs.history, traffic, learner.sinceMs, sentMs) : undefined;
  record(beliefs.history, sentMs);
  if (episode) {
    learner.run = null;
    if (revise(beliefs, episode, nowMs)) learner.sinceMs = NEVER;
  } else if (run && sentMs >= run.firstMs) run.overtakers += 1;
  if (isAware) learner.sinceMs = Math.min(learner.sinceMs, sentMs);
  beliefs.byCompany[beside.requests] = (beliefs.byCompany[beside.requests] ?? 0) + 1;
  earn(beliefs.chance, beliefs.pace !== null);
  if (request.defies) loosen(beliefs, request.defies, traffic.typicalMs, nowMs);
  if (!learner.run) speedUp(beliefs, sentMs);
}

/** Returns whether the refusal is news: the first of a run, or a probe's. */
export function learnRefused(
  learner: Learner,
  traffic: Traffic,
  request: SentRequest,
  { retryAfterMs, isExplained, nowMs }: { retryAfterMs: number | null; isExplained: boolean; nowMs: number },
): boolean {
  const { beliefs } = learner;
  const { pace, chance, history } = beliefs;
  const isAware = request.number > learner.lastUnaware;
  if (request.defies) confirm(beliefs, request.defies, traffic.typicalMs, nowMs);
  if (learner.run === null) {
    const wasExpected = pace !== null && !pace.isGuess && !isSurprise(pace);
    if (!isAware) return false;
    if (!isExplained && !request.defies && isPassedOver(chance, wasExpected)) return false;
    learner.run = newRun(history, request, isExplained);
  } else if (isAware && request.beside.requests === 0) learner.run.probes += 1;
  addRefusal(learner.run, request, retryAfterMs ?? 0);
  Object.assign(learner.run, { heardMs: nowMs, sentByThen: traffic.sent.requests });
  slowDown(beliefs, nowMs);
  if (isAware) learner.lastUnaware = traffic.sent.requests;
  return isAware;
}

/** When to probe, after a refusal that named no wait. Undefined if nothing has been accepted to go by. */
export function probeAtMs(learner: Learner, traffic: Traffic, backoff: Backoff, nowMs: number): number | undefined {
  const { run } = learner;
  const { pace, closure, history } = learner.beliefs;
  if (run === null || learner.sinceMs === NEVER) return undefined;
  if (run.probes === 0) {
    if (pace && !pace.isGuess) return run.closedMs + 1 / pace.perMs;
    const guessMs = Math.min(backoff.baseMs * FIRST_PROBE_SHARE, FIRST_PROBE_ROUND_TRIPS * (traffic.typicalMs + 1));
    return run.closedMs + guessMs;
  }
  const stoodMs = nowMs - Math.min(run.probedFromMs, run.closedMs);
  const longestMs = Math.max(backoff.capMs, (closure?.closedForMs ?? 0) / 10);
  const stepMs = Math.min(longestMs, PROBE_GROWTH * stoodMs, Math.max(SECOND_MS / 2, stoodMs));
  // A window that began to fill with this stretch most likely reopens a round period later.
  const originMs = lastBurstMs(history, closure?.openMs ?? -NEVER) + Math.max(jitterMs(traffic), traffic.typicalMs / 2);
  const roundMs = ROUND_PERIODS_MS.find((ms) => originMs + ms > nowMs) ?? NEVER;
  return Math.min(originMs + Math.min(roundMs, Math.max(SECOND_MS, (nowMs - originMs) * 1.5)), run.closedMs + stepMs);
}
