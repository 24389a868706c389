import type { Signals } from '../../signals/signals.js';
import { clamp, NEVER, nextSlotMs, TIMER_SLACK_MS, type Wait, waitUntil } from '../step.js';
import { aloneAtMs, type Flight, inFlight, jitterMs, type Traffic } from '../traffic.js';
import { type Cap, levelAfter } from './cap.js';
import { type History, record, type Wall } from './history.js';
import { earn, isChance, type Noise, newNoise } from './noise.js';
import { allowsNoBurst, gapMsOf, type Plan, speedOf, windowOpensMs } from './plan.js';
import { replan } from './replan.js';

/** Finds a limit that no header gives, from the refusals that it causes. Until the first, it only keeps a history. */
export interface Learner {
  history: History;
  /** The walls that one limit explains, and from when it does. */
  walls: readonly Wall[];
  sinceMs: number;
  /** The period of the last limit that was more than a guess. */
  periodMs: number;
  plan: Plan | null;
  cap: Cap | null;
  /** The fewest requests in flight beside a refused one, at the last wall. */
  level: number;
  /** A fading count of the walls that came while the plan was keeping within its estimate. */
  surprises: number;
  noise: Noise;
  stint: Stint;
  /** Requests up to this number left before we knew of the last wall. */
  lastUnaware: number;
  dueMs: number;
}

/** The requests since the last wall. */
interface Stint {
  startMs: number;
  accepted: number;
  /** How many of those had as much company as the last wall's refusals, and the most company of any. */
  crowded: number;
  topLevel: number;
  /** The last request that was sent over the window's count, to see whether the limit has risen. */
  scout: number;
  refusing: Refusing | null;
}

/** A wall that nothing has got through yet. */
export interface Refusing {
  readonly firstMs: number;
  readonly isSurprise: boolean;
  dryMs: number;
  refusals: number;
  /** Refusals of requests that knew of it. */
  probes: number;
  /** The fewest requests in flight beside a refused one. */
  level: number;
  isTimed: boolean;
}

/** A server's wait is rounded up to this. */
const RETRY_AFTER_STEP_MS = 1000;
/** A plan that has sped up this much, or a cap raised this far above what is used, has met no limit. */
const FREE_SPEED = 50;
const UNUSED_CAP = 8;

function newStint(): Stint {
  return { startMs: NEVER, accepted: 0, crowded: 0, topLevel: 0, scout: 0, refusing: null };
}

export function newLearner(): Learner {
  return {
    history: { atMs: [], totals: [] },
    walls: [],
    sinceMs: -NEVER,
    periodMs: 0,
    plan: null,
    cap: null,
    level: NEVER,
    surprises: 0,
    noise: newNoise(),
    stint: newStint(),
    lastUnaware: 0,
    dueMs: -NEVER,
  };
}

export function holdLearner(learner: Learner, traffic: Traffic, nowMs: number): Wait | undefined {
  const { plan, cap, stint } = learner;
  if (stint.refusing) return waitUntil(aloneAtMs(traffic), 'learned', nowMs);
  if (cap && inFlight(traffic) >= (plan ? cap.level : levelAfter(cap, stint.accepted)))
    return { untilMs: NEVER, source: 'learned' };
  if (plan === null) return undefined;
  const opensMs = windowOpensMs(plan, learner.history, inFlight(traffic));
  // A request over the count will most likely be refused, so it goes alone.
  const scoutMs = stint.accepted >= plan.hold ? aloneAtMs(traffic) : NEVER;
  return waitUntil(Math.max(learner.dueMs, Math.min(opensMs, scoutMs)), 'learned', nowMs);
}

export function takeLearner(learner: Learner, traffic: Traffic, { number, sentMs, beside }: Flight): void {
  const { plan, stint, history } = learner;
  if (plan === null || stint.refusing) return;
  if (windowOpensMs(plan, history, beside.requests) > sentMs + 2 * jitterMs(traffic)) stint.scout = number;
  const gapMs = gapMsOf(plan, stint.accepted);
  // A server that allows no burst would refuse a request that catches up on a late timer.
  const mayCatchUp = !allowsNoBurst(plan) || gapMs < TIMER_SLACK_MS;
  learner.dueMs = nextSlotMs(learner.dueMs, gapMs, sentMs, mayCatchUp ? TIMER_SLACK_MS : 0);
}

/** Lets go of a limit that the server has stopped showing. */
function relax(learner: Learner, traffic: Traffic, flight: Flight): void {
  const { plan, cap, stint } = learner;
  const { accepted } = stint;
  if (plan === null) {
    if (cap && levelAfter(cap, accepted) > stint.topLevel + UNUSED_CAP) learner.cap = null;
    return;
  }
  if (plan.window && (flight.number === stint.scout || accepted > 2 * (plan.hold + plan.window.count))) {
    Object.assign(plan, { window: null, hold: plan.limit ? accepted : 0 });
  }
  const isCapTighter = cap && accepted > plan.hold && traffic.typicalMs / gapMsOf(plan, stint.accepted) > 2 * cap.level;
  if (isCapTighter) cap.hold += accepted;
  if (isCapTighter || speedOf(plan, accepted) > FREE_SPEED) learner.plan = null;
}

export function learnAccepted(learner: Learner, traffic: Traffic, flight: Flight, nowMs: number): void {
  const { refusing, accepted } = learner.stint;
  record(learner.history, flight.sentMs);
  earn(learner.noise, learner.plan !== null);
  if (refusing && flight.number > learner.lastUnaware) {
    if (accepted > 0) replan(learner, refusing, traffic, flight.sentMs);
    learner.stint = newStint();
    learner.dueMs = learner.plan ? flight.sentMs + gapMsOf(learner.plan, 0) : -NEVER;
  } else if (!refusing) relax(learner, traffic, flight);
  const { stint, plan } = learner;
  // A slow reply may be to a request that arrived late, and then the next would follow it too closely.
  if (plan && allowsNoBurst(plan) && flight.number === traffic.sent.requests) {
    learner.dueMs += clamp(
      nowMs - flight.sentMs - (traffic.typicalMs + traffic.fastestMs) / 2,
      0,
      gapMsOf(plan, stint.accepted),
    );
  }
  stint.startMs = Math.min(stint.startMs, flight.sentMs);
  stint.accepted += 1;
  if (flight.beside.requests >= learner.level) stint.crowded += 1;
  stint.topLevel = Math.max(stint.topLevel, flight.beside.requests);
}

/** Returns whether the refusal counts as a wall, or as part of one. */
export function learnRefused(learner: Learner, traffic: Traffic, flight: Flight, signals: Signals): boolean {
  const waitMs = signals.retryAfterMs ?? 0;
  const { stint, plan, cap, noise } = learner;
  const { sentMs, beside } = flight;
  noise.refusals += 1;
  if (stint.refusing === null) {
    if (flight.number <= learner.lastUnaware) return false;
    const isTest = plan ? stint.accepted >= plan.hold : cap !== null && beside.requests >= cap.level;
    if (isChance(noise, isTest, signals.throttled ? waitMs : 0, sentMs)) return false;
    learner.lastUnaware = traffic.sent.requests;
    const isSurprise = plan !== null && !isTest;
    stint.refusing = {
      firstMs: sentMs,
      isSurprise,
      dryMs: sentMs,
      refusals: 0,
      probes: 0,
      level: NEVER,
      isTimed: false,
    };
  }
  const { refusing } = stint;
  const toldMs = Math.max(0, waitMs - (waitMs % RETRY_AFTER_STEP_MS === 0 ? RETRY_AFTER_STEP_MS : 1));
  refusing.refusals += 1;
  if (flight.number > learner.lastUnaware) refusing.probes += 1;
  refusing.dryMs = Math.max(refusing.dryMs, sentMs + toldMs);
  refusing.level = Math.min(refusing.level, beside.requests);
  refusing.isTimed ||= waitMs > 0;
  return true;
}

/** What the server is thought to allow, for people and for estimates. */
export function learnedLimit({
  plan,
  cap,
}: Learner): { unit: string; limit: number; windowMs: number | null } | undefined {
  if (!plan?.limit) return cap && !plan ? { unit: 'concurrent-requests', limit: cap.level, windowMs: null } : undefined;
  const { count, periodMs } = plan.limit;
  if (plan.window) return { unit: 'requests', limit: count, windowMs: periodMs };
  const windowMs = [1000, 60_000].find((ms) => count * ms >= periodMs) ?? 3_600_000;
  return { unit: 'requests', limit: Number(((count * windowMs) / periodMs).toPrecision(3)), windowMs };
}
