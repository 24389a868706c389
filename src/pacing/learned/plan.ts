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
  /** Successes before speeding up, and successes after that to double the speed. */
  hold: number;
  readonly ramp: number;
}

/** How the last wall came about. */
export interface Lesson {
  /** The pace just before it. */
  readonly perMs: number;
  readonly refusals: number;
  readonly pauseMs: number;
  readonly isTimed: boolean;
  readonly latencyMs: number;
  readonly jitterMs: number;
  /** Walls in a row, up to this one, that came while the plan was keeping within its estimate. */
  readonly surprises: number;
}

/** A window is spent this much faster than evenly, so that the last one of a batch ends early. */
const WINDOW_SPEED = 3;
const BUCKET_SPEED = 0.99;
const CUT_PER_SURPRISE = 0.04;
/** One wall cannot show how fast the allowance comes back. A second, met at this share of the pace, can. */
const GUESS_SHARE_OF_PACE = 0.25;
const LONGEST_GUESS_RAMP = 150;
const SHORTEST_RAMP = 12;
/** A refusal takes a round trip to be seen, so a ramp lasts several. */
const ROUND_TRIPS_PER_RAMP = 6;
/** A test of a sure estimate costs a refusal and perhaps some time. These keep both small. */
const SUCCESSES_PER_TEST = 110;
const TIME_PER_TIME_LOST = 30;
/** What a refusal is thought to cost, in requests not sent. */
const COST_OF_REFUSAL = 3;
/** A server's wait is rounded up to a second. */
const ROUNDING_LOSS_MS = 700;
const MOST_MARGIN_SHARE = 0.05;

export function guessPlan(perMs: number, burst: number, latencyMs: number): Plan {
  const ramp = Math.max(clamp(burst, SHORTEST_RAMP, LONGEST_GUESS_RAMP), ROUND_TRIPS_PER_RAMP * perMs * latencyMs);
  return { limit: null, perMs, window: null, hold: 0, ramp };
}

export function planFor(estimate: Estimate | undefined, lesson: Lesson, total: number): Plan {
  const { latencyMs, surprises } = lesson;
  if (estimate === undefined) return guessPlan(lesson.perMs / 2, 0, latencyMs);
  const { kind, count, periodMs, doubt } = estimate;
  const isBucket = kind === 'bucket';
  const ratePerMs = perMsOf(estimate);
  if (estimate.walls.length === 1) {
    return guessPlan(Math.max(ratePerMs * (isBucket ? 1 : 2), lesson.perMs * GUESS_SHARE_OF_PACE), count, latencyMs);
  }
  const lostMs = Math.max(lesson.pauseMs - periodMs, lesson.isTimed && !isBucket ? ROUNDING_LOSS_MS : 0);
  const lost = lostMs * ratePerMs;
  // Keeping under the real limit is a loss too. The test comes when that may have grown to the cost of the test.
  const sureHold = Math.max(
    SUCCESSES_PER_TEST,
    TIME_PER_TIME_LOST * lost,
    ratePerMs * latencyMs * 10,
    isBucket ? 0 : 2 * count,
  );
  const hold = Math.min(sureHold, (lost + COST_OF_REFUSAL) / (doubt + 1e-9));
  const cut = 1 - Math.min(0.5, CUT_PER_SURPRISE * surprises);
  const bucketPerMs = Math.min(ratePerMs * BUCKET_SPEED, surprises > 0 ? lesson.perMs * cut : NEVER);
  const marginMs = Math.min(lesson.jitterMs * (1 + surprises), periodMs * MOST_MARGIN_SHARE);
  return {
    limit: { count, periodMs },
    perMs: isBucket ? bucketPerMs : ratePerMs * WINDOW_SPEED,
    window: isBucket ? null : { count, periodMs: periodMs + marginMs, skipped: kind === 'sliding' ? 0 : total },
    hold,
    ramp: Math.max(SHORTEST_RAMP, hold / 2, 2 * ROUND_TRIPS_PER_RAMP * ratePerMs * latencyMs),
  };
}

export function speedOf({ hold, ramp, window }: Plan, accepted: number): number {
  return window ? 1 : 1 + (Math.max(0, accepted - hold) / ramp) ** 2;
}

/** When the window has room for one more: a period after the request that is a whole count back. */
export function windowOpensMs({ window }: Plan, history: History, inFlight: number): number {
  const twin = totalOf(history) + inFlight + 1 - (window?.count ?? 0);
  return window && twin > window.skipped ? sentMsOf(history, twin) + window.periodMs : -NEVER;
}
