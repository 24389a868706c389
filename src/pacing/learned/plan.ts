import { clamp, NEVER } from '../step.js';
import { type Estimate, perMsOf } from './estimate.js';
import { type History, sentMsOf, totalOf } from './history.js';

/** How to send until the next wall: within the estimate for a while, then ever faster, in case the limit is higher. */
export interface Plan {
  /** The limit as estimated. Null while that is only a guess. */
  readonly limit: { readonly count: number; readonly periodMs: number } | null;
  readonly perMs: number;
  /** No more than `count` in any period, of those accepted after the first `skipped`. */
  window: { readonly count: number; readonly periodMs: number; readonly skipped: number } | null;
  /** This many go first at twice the pace, to spend what a bucket gained during the pause. */
  readonly hurried: number;
  /** Successes before speeding up; then those over which it creeps up; then those that add the whole pace again. */
  hold: number;
  readonly creep: number;
  readonly ramp: number;
}

/** How the last wall came about. */
export interface Lesson {
  /** The pace just before it, and how many were accepted since the wall before, and in all. */
  readonly perMs: number;
  readonly accepted: number;
  readonly total: number;
  /** It came while the plan was keeping within its estimate. And a fading count of the walls that did. */
  readonly isSurprise: boolean;
  readonly surprises: number;
  /** From its first refusal to the next success, and to the last time that it is known to have stood. */
  readonly pauseMs: number;
  readonly dryForMs: number;
  /** The server named a wait. */
  readonly isTimed: boolean;
  readonly latencyMs: number;
  readonly jitterMs: number;
}

/** One wall cannot show how fast the allowance comes back. A second, met at this share of the pace, can. */
const GUESS_SHARE_OF_PACE = 0.3;
/** The wall may have been a stray, so a guess soon speeds up. */
const LONGEST_GUESS_RAMP = 150;
const LONGEST_GUESS_RAMP_MS = 2500;
const SHORTEST_RAMP = 12;
/** A refusal takes a round trip to be seen, so a ramp lasts several, and a hold more. */
const ROUND_TRIPS_PER_RAMP = 6;
const ROUND_TRIPS_PER_HOLD = 20;
const CREEP_GAIN = 0.16;

/** A test of a sure estimate costs a refusal and perhaps some time. These keep both small. */
const SUCCESSES_PER_TEST = 70;
const WINDOWS_PER_TEST = 2.5;
const TIME_PER_TIME_LOST = 30;
/** After two walls. It triples with each one more. */
const SHORTEST_HOLD = 10;
/** What a refusal is thought to cost, in requests not sent. */
const COST_OF_REFUSAL = 3;
/** A server's wait is rounded up to a second. */
const ROUNDING_LOSS_MS = 700;

const BUCKET_SPEED = 0.99;
const CUT_PER_SURPRISE = 0.03;
const SPENT_SHARE_OF_GAIN = 0.75;
/** A window is spent this much faster than evenly, so that the last one of a batch ends early. */
const WINDOW_SPEED = 3;
/** A window is taken to be longer than it is, for jitter, by a share within these. */
const LEAST_MARGIN = 0.005;
const MOST_MARGIN = 0.05;

export function guessPlan(perMs: number, latencyMs: number, burst = 0): Plan {
  const longest = Math.min(LONGEST_GUESS_RAMP, perMs * LONGEST_GUESS_RAMP_MS);
  const ramp = Math.max(2, clamp(2 * burst, SHORTEST_RAMP, longest), ROUND_TRIPS_PER_RAMP * perMs * latencyMs);
  return { limit: null, perMs, window: null, hurried: 0, hold: 0, creep: 0, ramp };
}

function planAfterOneWall(estimate: Estimate, { perMs, pauseMs, accepted, total, latencyMs }: Lesson): Plan {
  const share = clamp(perMsOf(estimate) / perMs, GUESS_SHARE_OF_PACE, 2 * GUESS_SHARE_OF_PACE);
  const guess = guessPlan(clamp(1 / pauseMs, perMs * share, perMs), latencyMs, Math.min(accepted, estimate.count));
  // If it is a window, the next wall comes after as many again.
  return { ...guess, window: accepted > 1 ? { count: accepted, periodMs: NEVER, skipped: total } : null };
}

/** Keeping under the real limit is a loss too. The test comes when that may have grown to the cost of the test. */
function holdFor(estimate: Estimate, { pauseMs, dryForMs, isTimed, latencyMs }: Lesson): number {
  const { kind, count, periodMs, doubt, walls } = estimate;
  const isWindow = kind !== 'bucket';
  const perMs = perMsOf(estimate);
  const lost = perMs * Math.max((isTimed ? pauseMs : dryForMs) - periodMs, isTimed && isWindow ? ROUNDING_LOSS_MS : 0);
  const usual = Math.max(
    SUCCESSES_PER_TEST * (isTimed ? 3 : 1),
    ROUND_TRIPS_PER_HOLD * perMs * latencyMs,
    isWindow ? WINDOWS_PER_TEST * count + SUCCESSES_PER_TEST : 0,
  );
  // Two walls may be a coincidence, or a penalty for speed that only looks like a window.
  const sure = Math.max(walls.length > 2 ? usual : isWindow ? count : usual / 3, TIME_PER_TIME_LOST * lost);
  return Math.min(sure, Math.max(SHORTEST_HOLD * 3 ** (walls.length - 2), (lost + COST_OF_REFUSAL) / doubt));
}

function paceBucket(estimate: Estimate, lesson: Lesson, plan: Plan): Plan {
  const { perMs, hold, ramp } = plan;
  const gained = Math.min(estimate.count, perMs * (lesson.pauseMs - lesson.dryForMs)) - 2 - perMs * lesson.jitterMs;
  return {
    ...plan,
    perMs:
      Math.min(perMs, lesson.isSurprise ? lesson.perMs : NEVER) * (BUCKET_SPEED - CUT_PER_SURPRISE * lesson.surprises),
    hurried: Math.min(hold, Math.floor(2 * SPENT_SHARE_OF_GAIN * gained)),
    creep: clamp(2 * ramp, (2 * hold) / 3, hold),
  };
}

function paceWindow({ kind, count, periodMs }: Estimate, lesson: Lesson, plan: Plan): Plan {
  const isPunished = lesson.dryForMs > 2 * periodMs;
  const wantedMs = isPunished ? NEVER : lesson.jitterMs * (1 + lesson.surprises);
  const marginMs = clamp(wantedMs, Math.min(lesson.latencyMs, periodMs * LEAST_MARGIN), periodMs * MOST_MARGIN);
  // Without a real pause, what looks like a sliding window may be a bucket, which only an even pace suits.
  const mayBeBucket = kind === 'sliding' && lesson.pauseMs <= periodMs / 10;
  return {
    ...plan,
    perMs: plan.perMs * (mayBeBucket ? 1 : WINDOW_SPEED),
    window: { count, periodMs: periodMs + marginMs, skipped: kind === 'sliding' ? 0 : lesson.total },
  };
}

export function planFor(estimate: Estimate | undefined, lesson: Lesson): Plan {
  if (estimate === undefined) return guessPlan(lesson.perMs / 2, lesson.latencyMs);
  if (estimate.walls.length === 1) return planAfterOneWall(estimate, lesson);
  const { kind, count, periodMs } = estimate;
  const perMs = perMsOf(estimate);
  const hold = holdFor(estimate, lesson);
  const ramp = Math.max(SHORTEST_RAMP, hold / 3, 2 * ROUND_TRIPS_PER_RAMP * perMs * lesson.latencyMs);
  const plan = { limit: { count, periodMs }, perMs, window: null, hurried: 0, hold, creep: 0, ramp };
  return (kind === 'bucket' ? paceBucket : paceWindow)(estimate, lesson, plan);
}

export function allowsNoBurst({ limit, window }: Plan): boolean {
  return limit !== null && window === null && limit.count < 2;
}

export function speedOf({ limit, hurried, hold, creep, ramp, window }: Plan, accepted: number): number {
  if (accepted < hurried) return 2;
  if (accepted <= hold || (limit && window)) return 1;
  const ramped = Math.max(0, accepted - hold - creep) / ramp;
  return 1 + (CREEP_GAIN * (accepted - hold)) / Math.max(creep, ramp) + ramped * Math.max(1, ramped / 4);
}

export function gapMsOf(plan: Plan, accepted: number): number {
  return 1 / (plan.perMs * speedOf(plan, accepted));
}

/** When the window has room for one more: a period after the request that is a whole count back. */
export function windowOpensMs({ window }: Plan, history: History, inFlight: number): number {
  const twin = totalOf(history) + inFlight + 1 - (window?.count ?? 0);
  return window && twin > window.skipped ? sentMsOf(history, twin) + window.periodMs : -NEVER;
}
