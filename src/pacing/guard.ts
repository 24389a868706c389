import { NEVER, TIMER_SLACK_MS, type Wait, waitUntil } from './ask.js';
import type { Traffic } from './traffic.js';

/**
 * The one defence against false beliefs. A limit that is in doubt may hold requests, but now and then a single one, the
 * trial, goes in spite of it. Whoever estimated the limit is told if the server accepts that request.
 */
export interface Guard {
  /** No trial goes before this. */
  dueMs: number;
  /** The time from one trial to the next. */
  gapMs: number;
  /** The length of the limit's window, or 0 if that is not known. */
  readonly spanMs: number;
  /** Refusals name a wait. That tells the period, and is rounded up, so a trial costs least at the start of a wait. */
  readonly isEarly?: boolean;
}

/** Long enough for most replies to settle the doubt by themselves, and too short for anyone to notice. */
const FIRST_GAP_MS = 250;
/** Not 2, so that trials fall at different points of a window. */
const GAP_GROWTH = 1.7;
/** A trial tells something only if it goes well before the wait ends: within this share of it. */
const LATEST_SHARE = 0.7;
/** A wait of less than this share of the window is only our own margin, so a success in it would prove nothing. */
const LEAST_SHARE = 0.2;
/** A refused trial is not repeated for so many windows. Nor is a trial put off for longer, if no wait is long enough. */
const SPANS_BETWEEN_TRIALS = 3;
/** A trial that costs a pause is put off until the pause is 1/30 of the time. */
export const TIME_PER_TIME_LOST = 30;
/** What a named wait costs on average, since it is rounded up to a second. */
export const ROUNDING_LOSS_MS = 500;

export function newGuard(nowMs: number, spanMs = 0, gapMs = FIRST_GAP_MS): Guard {
  return { dueMs: nowMs, gapMs, spanMs };
}

/** Cuts a wait short where a trial is due within it. The trial goes after the replies have come. */
export function guardedWait(guard: Guard, wait: Wait, traffic: Traffic, nowMs: number): Wait | undefined {
  const { dueMs, gapMs, spanMs, isEarly } = guard;
  const { lastSentMs, typicalMs } = traffic;
  const latestMs = (wait.untilMs - lastSentMs) * LATEST_SHARE;
  const quietMs = Math.max(dueMs - lastSentMs, 2 * typicalMs + TIMER_SLACK_MS, isEarly ? 0 : Math.min(gapMs, latestMs));
  const isTelling = quietMs <= latestMs && latestMs > spanMs * LEAST_SHARE;
  const overdueMs = dueMs + (spanMs * SPANS_BETWEEN_TRIALS || 2 * FIRST_GAP_MS);
  const trialMs = Math.min(isTelling ? lastSentMs + quietMs : NEVER, overdueMs);
  if (trialMs >= wait.untilMs) return wait;
  // A wait that is about to be tested is no reason to end the run, as one for a reset may be.
  return waitUntil(trialMs, wait.source === 'reset' ? 'quota' : wait.source, nowMs);
}

/** A request leaves in spite of the limit. Returns whether it is a trial, as one that `Retry-After` invited may be. */
export function beginTrial(guard: Guard, wait: Wait, nowMs: number): boolean {
  if (guard.dueMs > nowMs) return wait.untilMs - nowMs > guard.spanMs * LEAST_SHARE + FIRST_GAP_MS;
  guard.gapMs *= GAP_GROWTH;
  guard.dueMs = nowMs + guard.gapMs;
  return true;
}

/** A refusal has backed the limit, at a cost of `lostMs`, so the next trial can wait. */
export function confirm(guard: Guard, lostMs: number, nowMs: number, longestMs = NEVER): void {
  const restMs = Math.min(longestMs, Math.max(guard.gapMs, guard.spanMs * SPANS_BETWEEN_TRIALS));
  guard.gapMs = Math.max(restMs, lostMs * TIME_PER_TIME_LOST);
  guard.dueMs = nowMs + guard.gapMs;
}

/** The trial has not backed the limit, so the gap stays. If chance or its row was to blame, another goes at once. */
export function repeatTrial(guard: Guard, isAtOnce = true): void {
  guard.gapMs /= GAP_GROWTH;
  if (isAtOnce) guard.dueMs = -NEVER;
}
