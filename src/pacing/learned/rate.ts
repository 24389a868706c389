import { clamp } from '../step.js';
import type { Lesson } from './stint.js';

/** Even spacing: just under the estimate for a while, then ever faster until the server objects. */
export interface RatePlan {
  readonly kind: 'rate';
  readonly perMs: number;
  /** The share of the estimate to run at. */
  readonly share: number;
  /** Successes before speeding up. */
  readonly hold: number;
  /** Successes after that, to gain a quarter. The gain grows with their square. */
  readonly ramp: number;
  /** The estimate is only a place to start from. */
  readonly isGuess: boolean;
  /** Some points of the stint so far: when, and how many had been accepted. */
  marks: { atMs: number; accepted: number }[];
}

const RAMP_GAIN = 0.25;
/** At this many times its estimate a plan has met no limit, and is dropped. */
const FREE_SPEED = 100;
const MOST_MARKS = 12;
/** The estimate is off by one request in a stint. A long one still leaves this much for jitter. */
const LEAST_MARGIN = 0.015;
const MOST_MARGIN = 0.15;
/** A test of the limit costs a refusal or two. One in this many successes keeps them near 1%. */
const SUCCESSES_PER_REFUSAL = 60;
const LEAST_FULL_HOLD = 100;
/** A test that costs a pause is put off until that is a small share of the time. */
const TIME_PER_PAUSE = 15;
/** A stretch shorter than this says more about jitter than about the rate. */
const LEAST_STRETCH = 6;

export function ratePlan(perMs: number, hold: number, latencyMs: number, share: number, isGuess: boolean): RatePlan {
  // A refusal takes a round trip to be seen, so the ramp must be slow beside that.
  const ramp = Math.max(2, isGuess ? 0 : hold / 4, (isGuess ? 1 : 4) * perMs * latencyMs);
  return { kind: 'rate', perMs, share, hold, ramp, isGuess, marks: [] };
}

function speedOf(plan: RatePlan, accepted: number): number {
  return plan.share * (1 + RAMP_GAIN * (Math.max(0, accepted - plan.hold) / plan.ramp) ** 2);
}

export function rateGapMs(plan: RatePlan, accepted: number): number {
  return 1 / (plan.perMs * speedOf(plan, accepted));
}

export function isOutgrown(plan: RatePlan, accepted: number): boolean {
  return speedOf(plan, accepted) > FREE_SPEED;
}

/** Keeps a few marks from the end of the hold on, closer together toward the present. */
export function mark(plan: RatePlan, accepted: number, sentMs: number): void {
  const { marks } = plan;
  const sinceLast = accepted - (marks.at(-1)?.accepted ?? 0);
  if (marks.length > 0 && (accepted < plan.hold || sinceLast < plan.ramp / 4)) return;
  if (marks.length === MOST_MARKS) plan.marks = marks.filter((_, index) => index % 2 === 0);
  plan.marks.push({ atMs: sentMs, accepted });
}

/** Over any stretch a server accepts at most its burst plus its rate, so each stretch gives a floor for the rate. */
export function provenPerMs(marks: RatePlan['marks'], { accepted, wall }: Lesson, burst: number): number {
  const stretches = marks.filter((from) => accepted - from.accepted >= LEAST_STRETCH && wall.firstMs > from.atMs);
  return Math.max(0, ...stretches.map((from) => (accepted - from.accepted + 1 - burst) / (wall.firstMs - from.atMs)));
}

/**
 * The allowance is empty at each wall, so what was accepted between two walls came back in that time. That is the
 * rate, unless some overflowed while we were too slow.
 */
export function nextRatePlan(plan: RatePlan | null, lesson: Lesson, sinceWallMs: number, burst: number): RatePlan {
  const { accepted, wall, spanMs, startMs, latencyMs } = lesson;
  const betweenPerMs = accepted / Math.max(1, sinceWallMs);
  const wasTest = plan === null || plan.isGuess || accepted > plan.hold;
  const perMs = wasTest
    ? Math.max(betweenPerMs, provenPerMs(plan?.marks ?? [], lesson, burst))
    : Math.min(plan.perMs * plan.share, Math.max(betweenPerMs, accepted < LEAST_STRETCH ? plan.perMs * 0.7 : 0));
  const pauseMs = wall.isTimed ? startMs + spanMs - wall.firstMs : 0;
  const fullHold = Math.max(LEAST_FULL_HOLD, SUCCESSES_PER_REFUSAL * wall.refusals, TIME_PER_PAUSE * pauseMs * perMs);
  // An estimate earns its hold: by resting on many requests, and by agreeing with the last one.
  const agrees = plan !== null && Math.abs(perMs / plan.perMs - 1) < 0.1;
  const earned = accepted * (wasTest ? (agrees ? 4 : 2) : 1) + (agrees || pauseMs > 0 ? pauseMs * perMs * 4 : 0);
  const share = 1 - clamp(1 / accepted, LEAST_MARGIN, MOST_MARGIN);
  return ratePlan(perMs, Math.min(fullHold, earned), latencyMs, share, false);
}
