import type { Backoff } from '../retry/backoff.js';
import type { WaitSource } from '../waits.js';
import type { Backlog, PacingOptions } from './pacer.js';

/**
 * What all of pacing shares. Every state is plain JSON, so that several processes can keep it in one store, and time
 * is always passed in.
 */

/** Stands for Infinity, which JSON lacks. */
export const NEVER = 1e15;
/** Timers fire this late. A schedule may catch up by as much. */
export const TIMER_SLACK_MS = 4;
/** Servers keep time in whole milliseconds, and do not read their clocks at the instant of counting. */
export const CLOCK_GRAIN_MS = 3;
/** `Date`, `Retry-After` and most resets are rounded to this. */
export const SECOND_MS = 1000;

export interface Wait {
  /** NEVER if only a reply can help. */
  readonly untilMs: number;
  readonly source: WaitSource;
}

export interface Rules extends Pick<PacingOptions, 'pace' | 'reserve'> {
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

/** What `--reserve` keeps of an advertised limit. A plain number counts requests. */
export function reserveOf(limit: number, { rules: { reserve } }: Ask, measure: keyof Weight = 'cost'): number {
  if (reserve === undefined) return 0;
  return 'count' in reserve ? (measure === 'cost' ? reserve.count : 0) : Math.ceil(reserve.share * limit);
}

export function waitUntil(untilMs: number, source: WaitSource, nowMs: number): Wait | undefined {
  return untilMs > nowMs ? { untilMs, source } : undefined;
}

export function later<Kind extends Wait>(one: Kind | undefined, other: Kind | undefined): Kind | undefined {
  return one && (!other || one.untilMs >= other.untilMs) ? one : other;
}

export function clamp(value: number, low: number, high: number): number {
  return Math.min(high, Math.max(low, value));
}

/** Whether a time is a real one, and not NEVER give or take some arithmetic. */
export function isKnown(ms: number): boolean {
  return Math.abs(ms) < NEVER / 2;
}
