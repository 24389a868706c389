import type { Ask, Wait } from '../step.js';
import type { Traffic } from '../traffic.js';
import type { Meter } from './meter.js';

/** A request as one quota sees it, in the server's units. */
export interface Claim {
  readonly ask: Ask;
  readonly traffic: Traffic;
  readonly amount: number;
  /** What must be left afterwards: `--reserve`, and a margin when the balance is not exact. */
  readonly keep: number;
  readonly backlog: number;
}

/** One way for a quota to come back. */
export interface Model {
  /** What can be spent now. */
  available(meter: Meter, traffic: Traffic, nowMs: number): number;
  /** When this request fits. */
  hold(meter: Meter, claim: Claim): Wait | undefined;
  /** The pause after it that spreads the quota over its window. */
  gapMs(meter: Meter, claim: Claim): number;
  /** The least time in which `shortfall` more than the balance can be spent. */
  timeForMs(meter: Meter, shortfall: number, nowMs: number): number;
}
