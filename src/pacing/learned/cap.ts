import type { Lesson } from './stint.js';

/** A cap on requests in flight: kept for a while, then raised by one at a time until the server objects. */
export interface CapPlan {
  readonly kind: 'cap';
  readonly cap: number;
  /** Successes before raising it. */
  readonly hold: number;
}

const FIRST_HOLD = 100;
const LONGEST_HOLD = 400;
/** A test that costs a pause is put off until that is a small share of the time. */
const TIME_PER_PAUSE = 20;
/** Each new level is tried for this many rounds. */
const ROUNDS_PER_LEVEL = 3;

export function capAfter(plan: CapPlan, accepted: number): number {
  return plan.cap + Math.max(0, Math.ceil((accepted - plan.hold) / (ROUNDS_PER_LEVEL * plan.cap)));
}

export function nextCapPlan(plan: CapPlan | null, lesson: Lesson): CapPlan {
  const { wall, startMs, spanMs, latencyMs } = lesson;
  const cap = wall.level;
  const lost = wall.isTimed ? ((startMs + spanMs - wall.firstMs) * cap) / Math.max(1, latencyMs) : 0;
  const hold = plan?.cap === cap ? Math.min(LONGEST_HOLD, plan.hold * 2) : FIRST_HOLD;
  return { kind: 'cap', cap, hold: Math.max(hold, lost * TIME_PER_PAUSE) };
}
