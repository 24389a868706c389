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
  /** The last trial was accepted. */
  wasDefied?: boolean;
  /** How long after it is due a trial goes, however short the wait that it cuts. */
  readonly overdueMs: number;
}

/** Long enough for most replies to settle the doubt by themselves, and too short for anyone to notice. */
const FIRST_GAP_MS = 250;
/** Not 2, so that trials fall at different points of a window. */
const GAP_GROWTH = 1.7;
/** A trial that costs a pause is put off until the pause is 1/30 of the time, about 3%. */
export const TIME_PER_TIME_LOST = 30;

export function newGuard(nowMs: number, overdueMs = 2 * FIRST_GAP_MS, gapMs = FIRST_GAP_MS): Guard {
  return { dueMs: nowMs, gapMs, overdueMs };
}

/**
 * Cuts a wait short where a trial is due within it. A trial tells something only if it goes well before the wait ends,
 * so it goes after the replies have come and in the first half. If the traffic leaves no such moment, it goes late.
 */
export function guardedWait(
  { dueMs, gapMs, overdueMs }: Guard,
  wait: Wait,
  traffic: Traffic,
  nowMs: number,
): Wait | undefined {
  const { lastSentMs, typicalMs } = traffic;
  const halfMs = (wait.untilMs - lastSentMs) / 2;
  const quietMs = Math.max(dueMs - lastSentMs, 2 * typicalMs + TIMER_SLACK_MS, Math.min(gapMs, halfMs));
  const trialMs = Math.min(quietMs <= halfMs ? lastSentMs + quietMs : NEVER, dueMs + overdueMs);
  if (trialMs >= wait.untilMs) return wait;
  // A wait that is about to be tested is no reason to end the run, as one for a reset may be.
  return waitUntil(trialMs, wait.source === 'reset' ? 'quota' : wait.source, nowMs);
}

export function noteTrial(guard: Guard, nowMs: number): void {
  guard.gapMs *= GAP_GROWTH;
  guard.dueMs = nowMs + guard.gapMs;
}

/** The server has backed the belief, which is now left alone for at least `restMs`. */
export function postponeTrial(guard: Guard, restMs: number, nowMs: number): void {
  guard.wasDefied = false;
  guard.gapMs = Math.max(guard.gapMs, restMs);
  guard.dueMs = nowMs + guard.gapMs;
}
