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
}

/** Long enough for most replies to settle the doubt by themselves, and too short for anyone to notice. */
const FIRST_GAP_MS = 250;
/** Not 2, so that trials fall at different points of a window. */
const GAP_GROWTH = 1.7;
/** A trial tells something only if it goes well before the wait ends: within this share of it. */
const LATEST_SHARE = 0.7;
/** A wait of less than this share of the window is only our own margin, so a success in it would prove nothing. */
const LEAST_SHARE = 0.2;
/** If no wait is long enough for so many windows, a trial goes in whichever comes. */
const OVERDUE_SPANS = 3;

export function newGuard(nowMs: number, gapMs = FIRST_GAP_MS, spanMs = 0): Guard {
  return { dueMs: nowMs, gapMs, spanMs };
}

/** Cuts a wait short where a trial is due within it. The trial goes after the replies have come. */
export function guardedWait(guard: Guard, wait: Wait, traffic: Traffic, nowMs: number): Wait | undefined {
  const { dueMs, gapMs, spanMs } = guard;
  const { lastSentMs, typicalMs } = traffic;
  const latestMs = (wait.untilMs - lastSentMs) * LATEST_SHARE;
  const quietMs = Math.max(dueMs - lastSentMs, 2 * typicalMs + TIMER_SLACK_MS, Math.min(gapMs, latestMs));
  const isTelling = quietMs <= latestMs && latestMs > spanMs * LEAST_SHARE;
  const overdueMs = dueMs + (spanMs * OVERDUE_SPANS || 2 * FIRST_GAP_MS);
  const trialMs = Math.min(isTelling ? lastSentMs + quietMs : NEVER, overdueMs);
  if (trialMs >= wait.untilMs) return wait;
  // A wait that is about to be tested is no reason to end the run, as one for a reset may be.
  return waitUntil(trialMs, wait.source === 'reset' ? 'quota' : wait.source, nowMs);
}

/** Puts the next trial off by at least `restMs`: after a trial, or when the server has backed the belief. */
export function postponeTrial(guard: Guard, restMs: number, nowMs: number): void {
  guard.gapMs = Math.max(guard.gapMs, restMs);
  guard.dueMs = nowMs + guard.gapMs;
}

export const noteTrial = (guard: Guard, nowMs: number): void => postponeTrial(guard, guard.gapMs * GAP_GROWTH, nowMs);
