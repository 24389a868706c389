import { ROUND_UNITS_MS } from '../round-periods.js';
import { NEVER } from '../step.js';
import type { Lesson, Stint } from './stint.js';

/** A count for each period, as a fixed or a sliding window allows. Each cycle is a stint of its own. */
export interface CyclePlan {
  readonly kind: 'cycle';
  readonly count: number;
  /** The same in each cycle, so that each request is a whole period after its twin. */
  readonly gapMs: number;
  /** The longest period that proved too short, and the shortest that has worked since. */
  tooShortMs: number;
  enoughMs: number;
  /** Cycles to go before one sends more than the count, to see whether the limit has risen. */
  cyclesToTest: number;
  readonly isTimed: boolean;
}

/** A shorter period is worth a refusal if it would gain this much. */
const WORTHWHILE_GAIN = 0.04;
/** A cycle is spread over at least this share of its period. If the pause was a penalty for speed, that shows it. */
const LEAST_SPREAD = 0.3;
const MOST_SPREAD = 0.9;
/** Counts this close are the same limit. */
const SAME_COUNT_SHARE = 0.2;
const SUCCESSES_PER_TEST = 100;
/** A refusal that names a wait rounds it up to a second, which is time lost. */
const TIMED_TEST_EVERY_MS = 20_000;

/** The period to try next: the roundest one that would be a gain and is not known to fail, else the one that works. */
export function periodToTryMs({ tooShortMs, enoughMs, isTimed }: CyclePlan): number {
  const lowMs = tooShortMs * (1 + WORTHWHILE_GAIN / 2);
  const highMs = enoughMs * (1 - WORTHWHILE_GAIN);
  for (const unitMs of isTimed ? ROUND_UNITS_MS : [...ROUND_UNITS_MS, 500]) {
    const roundMs = Math.round((lowMs + highMs) / 2 / unitMs) * unitMs;
    if (roundMs > lowMs && roundMs <= highMs) return roundMs;
  }
  return enoughMs;
}

export function isSameCount(plan: CyclePlan, accepted: number): boolean {
  return Math.abs(accepted - plan.count) <= plan.count * SAME_COUNT_SHARE;
}

/** `sinceStartMs` is when the request that got through was sent. It is rounded, if it was aimed at a round period. */
function enoughOf(sinceStartMs: number, tooShortMs: number, isTimed: boolean): number {
  const wholeMs = Math.floor((sinceStartMs + 5) / 1000) * 1000;
  return wholeMs > tooShortMs && (isTimed || sinceStartMs - wholeMs < 20) ? wholeMs : sinceStartMs;
}

export function cycleOriginMs(stint: Stint, leadMs: number): number {
  return stint.accepted === 0 ? NEVER : stint.startReplyMs - leadMs + 2;
}

export function nextCyclePlan(plan: CyclePlan | null, lesson: Lesson, lastGapMs: number, leadMs: number): CyclePlan {
  const { accepted: count, wall } = lesson;
  const originMs = cycleOriginMs(lesson, leadMs);
  const isSame = plan !== null && isSameCount(plan, count);
  const tooShortMs = Math.max(wall.dryUntilMs - originMs, isSame ? plan.tooShortMs : 0);
  const workedMs = enoughOf(lesson.startMs + lesson.spanMs - originMs, tooShortMs, wall.isTimed);
  const keepsPeriod = isSame && plan.enoughMs > tooShortMs + 5;
  const enoughMs = Math.max(1, keepsPeriod ? Math.min(plan.enoughMs, workedMs) : workedMs);
  const evenMs = enoughMs / count;
  const gapMs = Math.min(evenMs * MOST_SPREAD, isSame ? plan.gapMs : Math.max(lastGapMs, evenMs * LEAST_SPREAD));
  const restCycles = Math.max(
    2,
    Math.min(8, SUCCESSES_PER_TEST / count),
    wall.isTimed ? TIMED_TEST_EVERY_MS / enoughMs : 0,
  );
  const cyclesToTest = isSame ? Math.ceil(restCycles) : 0;
  return {
    kind: 'cycle',
    count,
    gapMs,
    tooShortMs: Math.min(tooShortMs, enoughMs),
    enoughMs,
    cyclesToTest,
    isTimed: wall.isTimed,
  };
}
