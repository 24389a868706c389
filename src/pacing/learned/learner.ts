import type { Backoff } from '../../backoff.js';
import { nextRoundMs } from '../round-periods.js';
import { NEVER, nextSlotMs, TIMER_SLACK_MS, type Wait, waitUntil } from '../step.js';
import { aloneAtMs, type Flight, inFlight, leadMs, type Traffic } from '../traffic.js';
import { type CapPlan, capAfter } from './cap.js';
import { choosePlan } from './choose.js';
import { type CyclePlan, cycleOriginMs, isSameCount, periodToTryMs } from './cycle.js';
import { forgive, isChance, type Noise, newNoise } from './noise.js';
import { isOutgrown, mark, type RatePlan, rateGapMs } from './rate.js';
import { countAccepted, newStint, type Stint, wasCrowded } from './stint.js';

export type Plan = RatePlan | CyclePlan | CapPlan;

/** Finds a limit that no header gives, from the refusals that it causes. Until the first, it only counts. */
export interface Learner {
  stint: Stint;
  plan: Plan | null;
  /** Requests sent under the plan in this stint, the last gap between them, and when the next is due. */
  sent: number;
  gapMs: number;
  dueMs: number;
  /** The request that opens a new cycle, while it is in flight. */
  opener: number;
  /** When the last wall ended, and its level if it looked like a cap. */
  previous: { wallMs: number; crowdedAt: number; lastUnaware: number } | null;
  /** What the server accepted before its first wall, and in what time. */
  burst: number;
  burstMs: number;
  isRateProven: boolean;
  hasPenalty: boolean;
  noise: Noise;
}

export interface Refusal {
  readonly retryAfterMs: number | null;
  readonly isCapacity: boolean;
}

/** A server's wait is rounded up to this. */
const RETRY_AFTER_STEP_MS = 1000;
/** With no rate to go by, the first probe comes after this share of `--backoff-base`. */
const FIRST_PROBE_SHARE = 0.1;
const SOONEST_PROBE_MS = 10;
/** Past its count, a cycle speeds up by this much with each success. */
const OVERRUN_GAIN = 1.1;
/** A cap that has been raised this far above what is used, or a cycle overrun this many times, has met no limit. */
const UNUSED_CAP = 8;
const FREE_OVERRUN = 20;

export function newLearner(): Learner {
  return {
    stint: newStint(),
    plan: null,
    sent: 0,
    gapMs: 0,
    dueMs: -NEVER,
    opener: 0,
    previous: null,
    burst: 0,
    burstMs: 0,
    isRateProven: false,
    hasPenalty: false,
    noise: newNoise(),
  };
}

function nextCycleMs(learner: Learner, plan: CyclePlan, traffic: Traffic): number {
  return cycleOriginMs(learner.stint, leadMs(traffic)) + periodToTryMs(plan);
}

function holdCycle(learner: Learner, plan: CyclePlan, traffic: Traffic): number {
  if (learner.opener > 0) return aloneAtMs(traffic);
  if (learner.sent < plan.count) return learner.dueMs;
  if (plan.cyclesToTest > 0) return nextCycleMs(learner, plan, traffic);
  // The first request over the count goes alone, since it will most likely be refused.
  return learner.sent === plan.count + 1 ? Math.max(learner.dueMs, aloneAtMs(traffic)) : learner.dueMs;
}

export function holdLearner(learner: Learner, traffic: Traffic, nowMs: number): Wait | undefined {
  const { plan, stint } = learner;
  if (stint.wall) return waitUntil(aloneAtMs(traffic), 'learned', nowMs);
  if (plan === null) return undefined;
  if (plan.kind === 'rate') return waitUntil(learner.dueMs, 'learned', nowMs);
  if (plan.kind === 'cycle') return waitUntil(holdCycle(learner, plan, traffic), 'learned', nowMs);
  return inFlight(traffic) < capAfter(plan, stint.accepted) ? undefined : { untilMs: NEVER, source: 'learned' };
}

function space(learner: Learner, sentMs: number): void {
  const { plan, stint } = learner;
  if (plan === null || plan.kind === 'cap') return;
  learner.sent += 1;
  learner.gapMs =
    plan.kind === 'rate'
      ? rateGapMs(plan, stint.accepted)
      : plan.gapMs /
        OVERRUN_GAIN ** Math.min(100, Math.max(0, stint.accepted - plan.count) * Math.min(1, 10 / plan.count));
  // A server that allows no burst would refuse a request that catches up on a late timer.
  const slackMs = learner.burst > 2 || learner.gapMs < TIMER_SLACK_MS ? TIMER_SLACK_MS : 0;
  learner.dueMs = nextSlotMs(learner.dueMs, learner.gapMs, sentMs, slackMs);
}

export function takeLearner(learner: Learner, flight: Flight): void {
  const { plan } = learner;
  if (plan === null || learner.stint.wall) return;
  if (plan.kind === 'cycle' && plan.cyclesToTest > 0 && learner.sent >= plan.count) learner.opener = flight.number;
  else space(learner, flight.sentMs);
}

function beginStint(learner: Learner, flight: Flight, nowMs: number): void {
  Object.assign(learner, { stint: newStint(), sent: 0, opener: 0, dueMs: -NEVER });
  space(learner, learner.plan?.kind === 'cycle' ? nowMs : flight.sentMs);
}

function hasMetNoLimit(plan: Plan, { accepted, topLevel }: Stint): boolean {
  if (plan.kind === 'rate') return isOutgrown(plan, accepted);
  return plan.kind === 'cap'
    ? capAfter(plan, accepted) > topLevel + UNUSED_CAP
    : accepted > FREE_OVERRUN * (plan.count + 5);
}

export function learnAccepted(learner: Learner, traffic: Traffic, flight: Flight, nowMs: number): void {
  const { stint, plan } = learner;
  const { wall } = stint;
  if (wall && flight.number > wall.lastUnaware) {
    if (stint.accepted > 0) {
      const lesson = {
        ...stint,
        wall,
        spanMs: Math.max(1, flight.sentMs - stint.startMs),
        latencyMs: traffic.typicalMs,
      };
      learner.plan = choosePlan(learner, lesson, leadMs(traffic));
      learner.previous = {
        wallMs: wall.lastMs,
        crowdedAt: wasCrowded(lesson) ? wall.level : 0,
        lastUnaware: wall.lastUnaware,
      };
    }
    beginStint(learner, flight, nowMs);
  } else if (plan?.kind === 'cycle' && flight.number === learner.opener) {
    plan.enoughMs = periodToTryMs(plan);
    plan.cyclesToTest -= 1;
    beginStint(learner, flight, nowMs);
  } else if (plan && !wall && hasMetNoLimit(plan, stint)) {
    Object.assign(learner, newLearner(), { noise: learner.noise });
  }
  countAccepted(learner.stint, flight, nowMs);
  forgive(learner.noise);
  if (learner.plan?.kind === 'rate' && !learner.stint.wall) mark(learner.plan, learner.stint.accepted, flight.sentMs);
}

/** For a request that ended with neither a success nor a refusal. */
export function learnNothing(learner: Learner, flight: Flight): void {
  if (learner.opener === flight.number) learner.opener = 0;
}

/** Returns whether the refusal counts as a wall, or as part of one. */
export function learnRefused(learner: Learner, traffic: Traffic, flight: Flight, refusal: Refusal): boolean {
  const { stint } = learner;
  const { retryAfterMs, isCapacity } = refusal;
  if (flight.number <= (learner.previous?.lastUnaware ?? 0)) return false;
  if (!stint.wall && !retryAfterMs && isChance(learner.noise, isCapacity && learner.plan === null)) return false;
  const { sentMs } = flight;
  stint.wall ??= {
    lastUnaware: traffic.sent.requests,
    firstMs: sentMs,
    lastMs: sentMs,
    dryUntilMs: sentMs,
    refusals: 0,
    level: flight.beside.requests,
    isTimed: false,
    isCapacity,
  };
  const { wall } = stint;
  const isProbe = flight.number > wall.lastUnaware;
  wall.refusals += 1;
  wall.lastMs = Math.max(wall.lastMs, sentMs);
  wall.level = Math.min(wall.level, flight.beside.requests);
  wall.isTimed ||= Boolean(retryAfterMs);
  const toldMs = retryAfterMs ? Math.max(0, retryAfterMs - (retryAfterMs % 1000 === 0 ? RETRY_AFTER_STEP_MS : 1)) : 0;
  if (isProbe || toldMs > 0) wall.dryUntilMs = Math.max(wall.dryUntilMs, sentMs + toldMs);
  return true;
}

/** When to probe a wall that named no wait. Undefined if nothing has been accepted, so that there is nothing to go by. */
export function probeAtMs(learner: Learner, traffic: Traffic, backoff: Backoff, nowMs: number): number | undefined {
  const { stint, plan } = learner;
  const { wall } = stint;
  if (wall === null || stint.accepted === 0) return undefined;
  const originMs = cycleOriginMs(stint, leadMs(traffic));
  if (plan?.kind === 'cycle' && isSameCount(plan, stint.accepted)) {
    const knownMs = [periodToTryMs(plan), plan.enoughMs].find((periodMs) => originMs + periodMs > wall.lastMs + 5);
    if (knownMs !== undefined) return originMs + knownMs;
  }
  const expectedMs = plan?.kind === 'cap' ? traffic.typicalMs / plan.cap : learner.gapMs * 1.5;
  const isKnown = plan !== null && !(plan.kind === 'rate' && plan.isGuess);
  const firstMs = Math.max(SOONEST_PROBE_MS, isKnown ? expectedMs : backoff.baseMs * FIRST_PROBE_SHARE);
  const stepMs = Math.min(backoff.capMs, Math.max(firstMs, 2 * (wall.dryUntilMs - wall.firstMs)));
  const roundMs = originMs + nextRoundMs(Math.max(0, nowMs - originMs), backoff.capMs);
  const isFirst = wall.dryUntilMs === wall.firstMs;
  return isFirst || (plan?.kind === 'rate' && isKnown && stepMs < 1000)
    ? nowMs + stepMs
    : Math.min(nowMs + stepMs, roundMs);
}

/** What the plan allows, for people and for estimates. */
export function learnedLimit({ plan }: Learner): { unit: string; limit: number; windowMs: number | null } | undefined {
  if (plan === null || (plan.kind === 'rate' && plan.isGuess)) return undefined;
  if (plan.kind === 'cap') return { unit: 'concurrent-requests', limit: plan.cap, windowMs: null };
  if (plan.kind === 'cycle') return { unit: 'requests', limit: plan.count, windowMs: Math.round(plan.enoughMs) };
  const windowMs = [1000, 60_000].find((ms) => plan.perMs * ms >= 1) ?? 3_600_000;
  return { unit: 'requests', limit: Number((plan.perMs * windowMs).toPrecision(3)), windowMs };
}
