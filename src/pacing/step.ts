import type { Backoff } from '../retry/backoff.js';
import type { WaitSource } from '../waits.js';
import type { Backlog, PacingOptions } from './pacer.js';

/**
 * What all pacing steps share. A state is plain JSON, so that it can be kept in a store that several processes use.
 * `hold` steps only look, `take` and `settle` steps change the state in place, and time is always passed in.
 */

/** Stands for Infinity, which JSON lacks. */
export const NEVER = 1e15;

export interface Wait {
  /** NEVER if only a reply can help. */
  readonly untilMs: number;
  readonly source: WaitSource;
}

export interface Rules {
  readonly pace: PacingOptions['pace'];
  readonly reserve: PacingOptions['reserve'];
  readonly backoff: Backoff;
  readonly maxWaitMs: number;
}

/** What a request weighs. */
export interface Weight {
  readonly cost: number;
  readonly tokens: number;
}

/** A request that wants to go. */
export interface Ask extends Weight {
  /** The work still to be sent under the same quota, this request included. */
  readonly backlog: Readonly<Backlog>;
  readonly rules: Rules;
  readonly nowMs: number;
}

/** Timers fire this late. A schedule may catch up by as much, and no more: after a real stall that would be a burst. */
export const TIMER_SLACK_MS = 4;

/** How long a request that was sent alone, to find something out, may keep the next one waiting. */
export const PATIENCE_MS = 2000;

export function waitUntil(untilMs: number, source: WaitSource, nowMs: number): Wait | undefined {
  return untilMs > nowMs ? { untilMs, source } : undefined;
}

export function later<Kind extends Wait>(one: Kind | undefined, other: Kind | undefined): Kind | undefined {
  return one && (!other || one.untilMs >= other.untilMs) ? one : other;
}

export function clamp(value: number, low: number, high: number): number {
  return Math.min(high, Math.max(low, value));
}

/** When the next of evenly spaced requests is due, after one that was due at `dueMs` and left at `nowMs`. */
export function nextSlotMs(dueMs: number, gapMs: number, nowMs: number, slackMs = TIMER_SLACK_MS): number {
  return clamp(dueMs, nowMs - slackMs, nowMs) + gapMs;
}
