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
  /** The pace just before it. */
  readonly perMs: number;
  readonly accepted: number;
  /** It came while the plan was keeping within its estimate. */
  readonly isSurprise: boolean;
  /** From its first refusal to the next success, and to the last time that it is known to have stood. */
  readonly pauseMs: number;
  readonly dryForMs: number;
  readonly isTimed: boolean;
  readonly latencyMs: number;
  readonly jitterMs: number;
  /** A fading count of those. */
  readonly surprises: number;
}

/** A window is spent this much faster than evenly, so that the last one of a batch ends early. */
const WINDOW_SPEED = 3;
const BUCKET_SPEED = 0.99;
const CUT_PER_SURPRISE = 0.03;
/** One wall cannot show how fast the allowance comes back. A second, met at this share of the pace, can. */
const GUESS_SHARE_OF_PACE = 0.3;
const LONGEST_GUESS_RAMP = 150;
const LONGEST_GUESS_RAMP_MS = 2500;
const SHORTEST_RAMP = 12;
/** A refusal takes a round trip to be seen, so a ramp lasts several. */
const ROUND_TRIPS_PER_RAMP = 6;
/** A test of a sure estimate costs a refusal and perhaps some time. These keep both small. */
const SUCCESSES_PER_TEST = 70;
const TIME_PER_TIME_LOST = 30;
/** What a refusal is thought to cost, in requests not sent. */
const COST_OF_REFUSAL = 3;
/** A server's wait is rounded up to a second. */
const ROUNDING_LOSS_MS = 700;
const MOST_MARGIN_SHARE = 0.05;

const CREEP_GAIN = 0.16;
const SHORTEST_HOLD = 10;
const SPENT_SHARE_OF_GAIN = 0.75;

export function guessPlan(perMs: number, latencyMs: number, burst = 0): Plan {
  const longest = Math.min(LONGEST_GUESS_RAMP, perMs * LONGEST_GUESS_RAMP_MS);
  const ramp = Math.max(2, clamp(2 * burst, SHORTEST_RAMP, longest), ROUND_TRIPS_PER_RAMP * perMs * latencyMs);
  return { limit: null, perMs, window: null, hurried: 0, hold: 0, creep: 0, ramp };
}

/** Keeping under the real limit is a loss too. The test comes when that may have grown to the cost of the test. */
function holdFor(estimate: Estimate, { pauseMs, dryForMs, isTimed, latencyMs }: Lesson): number {
  const { kind, count, periodMs, doubt, walls } = estimate;
  const isWindow = kind !== 'bucket';
  const perMs = perMsOf(estimate);
  const lost = perMs * Math.max((isTimed ? pauseMs : dryForMs) - periodMs, isTimed && isWindow ? ROUNDING_LOSS_MS : 0);
  const least = Math.max(
    SUCCESSES_PER_TEST * (isTimed ? 3 : 1),
    perMs * latencyMs * 20,
    isWindow ? 2.5 * count + SUCCESSES_PER_TEST : 0,
  );
  // Two walls cannot tell a window from a penalty for speed. A third, met at a slower pace, can.
  const sure = Math.max(walls.length > 2 ? least : isWindow ? count : least / 3, TIME_PER_TIME_LOST * lost);
  return Math.min(sure, Math.max(SHORTEST_HOLD * 3 ** (walls.length - 2), (lost + COST_OF_REFUSAL) / (doubt + 1e-9)));
}

export function planFor(estimate: Estimate | undefined, lesson: Lesson, total: number): Plan {
  const { latencyMs, surprises, jitterMs, accepted } = lesson;
  if (estimate === undefined) return guessPlan(lesson.perMs / 2, latencyMs);
  const { kind, count, periodMs } = estimate;
  const perMs = perMsOf(estimate);
  if (estimate.walls.length === 1) {
    const share = clamp(perMs / lesson.perMs, GUESS_SHARE_OF_PACE, 2 * GUESS_SHARE_OF_PACE);
    const guessPerMs = clamp(1 / lesson.pauseMs, lesson.perMs * share, lesson.perMs);
    // If it is a window, the next wall comes after as many again.
    const window = { count: accepted, periodMs: NEVER, skipped: total };
    return { ...guessPlan(guessPerMs, latencyMs, Math.min(accepted, count)), window: accepted > 1 ? window : null };
  }
  const hold = holdFor(estimate, lesson);
  const ramp = Math.max(SHORTEST_RAMP, hold / 3, 2 * ROUND_TRIPS_PER_RAMP * perMs * latencyMs);
  const plan = { limit: { count, periodMs }, hold, creep: kind === 'bucket' ? Math.min(hold, 2 * ramp) : 0, ramp };
  if (kind === 'bucket') {
    const share = BUCKET_SPEED - CUT_PER_SURPRISE * surprises;
    const gained = Math.min(count, perMs * (lesson.pauseMs - lesson.dryForMs)) - 2 - perMs * jitterMs;
    const hurried = Math.min(hold, Math.floor(2 * SPENT_SHARE_OF_GAIN * gained));
    return { ...plan, perMs: Math.min(perMs, lesson.isSurprise ? lesson.perMs : NEVER) * share, window: null, hurried };
  }
  const isPunished = lesson.dryForMs > 2 * periodMs;
  const marginMs = clamp(
    isPunished ? NEVER : jitterMs * (1 + surprises),
    Math.min(latencyMs, periodMs / 200),
    periodMs * MOST_MARGIN_SHARE,
  );
  const window = { count, periodMs: periodMs + marginMs, skipped: kind === 'sliding' ? 0 : total };
  return {
    ...plan,
    perMs: perMs * (kind !== 'sliding' || lesson.pauseMs > periodMs / 10 ? WINDOW_SPEED : 1),
    window,
    hurried: 0,
  };
}

export function speedOf({ limit, hurried, hold, creep, ramp, window }: Plan, accepted: number): number {
  if (accepted < hurried) return 2;
  if (accepted <= hold || (limit && window)) return 1;
  const ramped = Math.max(0, accepted - hold - creep) / ramp;
  return 1 + (CREEP_GAIN * (accepted - hold)) / Math.max(creep, ramp) + ramped * Math.max(1, ramped / 4);
}

/** When the window has room for one more: a period after the request that is a whole count back. */
export function windowOpensMs({ window }: Plan, history: History, inFlight: number): number {
  const twin = totalOf(history) + inFlight + 1 - (window?.count ?? 0);
  return window && twin > window.skipped ? sentMsOf(history, twin) + window.periodMs : -NEVER;
}
