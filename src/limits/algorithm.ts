import type { Rate } from '../text/units.js';

export interface Limit extends Rate {
  /** The size of a bucket or queue, when it is not `count`. Windows have no use for it. */
  readonly burst?: number;
}

/**
 * A way to keep to a limit, as arithmetic over a state that survives JSON. Only `spend` changes the state, in place.
 * Times are from one clock, with any origin. A time before the last spend never frees anything.
 */
export interface Algorithm<State> {
  /** The state with nothing spent. */
  start(): State;
  /** How long until `cost` fits: 0 if it does now, Infinity if it never can. */
  waitMs(limit: Limit, state: Readonly<State>, cost: number, nowMs: number): number;
  /** Records a cost, whether or not it fits. */
  spend(limit: Limit, state: State, cost: number, nowMs: number): void;
  /** The largest cost that fits now. It may be a fraction, and is never negative. */
  remaining(limit: Limit, state: Readonly<State>, nowMs: number): number;
}

/** Rounding must not refuse the last of thirty costs of 0.1, nor a caller that waited as long as it was told to. */
export const COST_SLACK = 1e-7;
export const TIME_SLACK_MS = 1e-6;

/** The time left until `atMs`, or 0 once it has come. */
export function msUntil(atMs: number, nowMs: number): number {
  return atMs - nowMs > TIME_SLACK_MS ? atMs - nowMs : 0;
}
