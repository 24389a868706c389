import type { Ask, Wait } from '../ask.js';
import type { Guard } from '../guard.js';
import type { LimitView } from '../pacer.js';
import type { SentRequest, Traffic } from '../traffic.js';

/** What every limit has, whoever set it. */
export interface LimitBase {
  readonly id: string;
  readonly basis: LimitView['basis'];
  /** Null while it is beyond doubt. */
  guard: Guard | null;
}

/** Keeps to one kind of limit. It neither knows nor asks where the numbers came from. */
export interface Enforcer<Limit> {
  /** What keeps this request from going now. Changes nothing that matters. */
  wait(limit: Limit, traffic: Traffic, ask: Ask): Wait | undefined;
  /** Before the request joins the traffic. */
  spend?(limit: Limit, traffic: Traffic, ask: Ask): void;
  /** `isCounted` is false if the server cannot have charged for it. */
  settle?(limit: Limit, traffic: Traffic, request: SentRequest, isCounted: boolean, nowMs: number): void;
  /** What is left out is unknown. */
  figures(limit: Limit, traffic: Traffic, nowMs: number): Partial<LimitView>;
  /** The least time in which the limit lets the ask's backlog go. */
  timeNeededMs(limit: Limit, traffic: Traffic, ask: Ask): number;
}
