import { nextCapPlan } from './cap.js';
import { isSameCount, nextCyclePlan } from './cycle.js';
import type { Learner, Plan } from './learner.js';
import { blamesChance } from './noise.js';
import { nextRatePlan, ratePlan } from './rate.js';
import { type Lesson, wasCrowded, wasDry } from './stint.js';

/** After a first wall that may have been a stray, requests are never further apart than this, or a round trip. */
const WIDEST_FIRST_GAP_MS = 100;
/** A shorter pause than this is a bucket's, or a hiccup. */
const SHORTEST_PERIOD_MS = 700;
/** A stint this many times the usual count cannot have been one window's worth. */
const PENALTY_COUNT_RATIO = 1.5;
/** A limit that punishes is given a wide berth. */
const PENALTY_SHARE = 0.6;
const TIME_PER_PENALTY = 10;
/** Stints shorter than this, one after another, mean that slowing down is not helping. */
const SHORT_STINT = 25;

/**
 * One wall shows how much the server takes at once, but not how fast that comes back. So the next stint is paced to
 * meet a second wall gently. After a real pause, twice the average so far is sure to; else half of it may.
 */
function explore(lesson: Lesson): Plan {
  const { accepted, spanMs, wall, latencyMs } = lesson;
  const averagePerMs = accepted / Math.max(1, spanMs);
  const hasPaused = wall.isTimed || wasDry(lesson);
  const widestMs = Math.max(1, latencyMs, wall.isCapacity ? 0 : WIDEST_FIRST_GAP_MS);
  const perMs = Math.max(averagePerMs * (hasPaused ? 2 : 0.5), 1 / widestMs);
  return ratePlan(perMs, hasPaused ? accepted : 0, latencyMs, 1, true);
}

function looksLikeCap(learner: Learner, lesson: Lesson): boolean {
  const { plan, previous } = learner;
  const { level } = lesson.wall;
  if (level === 0 || learner.isRateProven) return false;
  // A cap that we kept to may have been set one too high, since replies in transit count for us but not for the server.
  if (plan?.kind === 'cap') return wasCrowded(lesson) || (level < plan.cap && level >= plan.cap - 1 && !wasDry(lesson));
  return wasCrowded(lesson) && previous !== null && previous.crowdedAt > 0 && level >= previous.crowdedAt * 0.7;
}

/** Going slower let far more through before the same long pause: that pause is a penalty, not the rest of a window. */
function looksLikePenalty({ plan, hasPenalty }: Learner, { accepted }: Lesson): boolean {
  if (plan?.kind === 'cycle') return accepted > plan.count * PENALTY_COUNT_RATIO && !hasPenalty;
  return hasPenalty && plan?.kind === 'rate' && accepted > plan.hold;
}

function afterPenalty(learner: Learner, lesson: Lesson): Plan {
  const { accepted, spanMs, wall, latencyMs } = lesson;
  const { plan } = learner;
  const safePerMs = plan?.kind === 'rate' ? plan.perMs : accepted / spanMs;
  const perMs = Math.max(safePerMs, PENALTY_SHARE / learner.gapMs);
  learner.hasPenalty = true;
  return ratePlan(perMs, TIME_PER_PENALTY * (wall.dryUntilMs - wall.firstMs) * perMs, latencyMs, 1, false);
}

/** The plan for the next stint, from how the last one ended. */
export function choosePlan(learner: Learner, lesson: Lesson, leadMs: number): Plan | null {
  const { plan, previous } = learner;
  const { accepted, wall } = lesson;
  if (plan === null || previous === null) {
    learner.burst = accepted;
    learner.burstMs = wall.firstMs - lesson.startMs;
    return explore(lesson);
  }
  if (looksLikeCap(learner, lesson)) return nextCapPlan(plan.kind === 'cap' ? plan : null, lesson);
  if (plan.kind === 'cap' || wall.level === 0) learner.isRateProven = true;

  const wasCycle = plan.kind === 'cycle' && isSameCount(plan, accepted);
  if ((wasDry(lesson) && lesson.spanMs >= SHORTEST_PERIOD_MS) || wasCycle) {
    if (looksLikePenalty(learner, lesson)) return afterPenalty(learner, lesson);
    const lastGapMs = plan.kind === 'rate' && plan.isGuess ? 1 / plan.perMs : 0;
    return nextCyclePlan(plan.kind === 'cycle' ? plan : null, lesson, lastGapMs, leadMs);
  }

  const last = plan.kind === 'rate' ? plan : null;
  const sinceWallMs = wall.lastMs - previous.wallMs;
  const burst = Math.max(1, learner.burst - (learner.burstMs * accepted) / sinceWallMs);
  const next = nextRatePlan(last, lesson, sinceWallMs, burst);
  const isUncured = !wall.isTimed && (accepted < SHORT_STINT || (last !== null && next.perMs < last.perMs));
  return blamesChance(learner.noise, isUncured, accepted, wall.refusals) ? null : next;
}
