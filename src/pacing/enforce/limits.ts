import type { Counter } from '../advertised/counter.js';
import { type Ask, later, type Wait } from '../ask.js';
import { guardedWait, noteTrial } from '../guard.js';
import type { LimitView } from '../pacer.js';
import { noteEnded, noteSent, type SentRequest, type Traffic } from '../traffic.js';
import { type CapLimit, capEnforcer } from './cap.js';
import { counterEnforcer } from './counter.js';
import type { Enforcer } from './enforcer.js';
import { type RateLimit, rateEnforcer } from './rate.js';
import { type NodesLimit, nodesEnforcer, type WindowLimit, windowEnforcer } from './window.js';

/** Advertised, learned or stated: from here on they are all alike. */
export type Limit = Counter | WindowLimit | NodesLimit | RateLimit | CapLimit;

/** Some requests, and the limits that hold over them. The strictest wins. */
export interface Limited {
  readonly traffic: Traffic;
  readonly limits: readonly Limit[];
}

const ENFORCERS = {
  counter: counterEnforcer,
  window: windowEnforcer,
  nodes: nodesEnforcer,
  rate: rateEnforcer,
  cap: capEnforcer,
};

function enforcerOf(limit: Limit): Enforcer<Limit> {
  return ENFORCERS[limit.kind];
}

export function waitUnder({ traffic, limits }: Limited, ask: Ask): Wait | undefined {
  let longest: Wait | undefined;
  for (const limit of limits) {
    const wait = enforcerOf(limit).wait(limit, traffic, ask);
    longest = later(longest, wait && limit.guard ? guardedWait(limit.guard, wait, traffic, ask.nowMs) : wait);
  }
  return longest;
}

export function spendUnder({ traffic, limits }: Limited, ask: Ask): SentRequest {
  let defies: string[] | undefined;
  for (const limit of limits) {
    const enforcer = enforcerOf(limit);
    if (limit.guard && limit.guard.dueMs <= ask.nowMs && enforcer.wait(limit, traffic, ask)) {
      noteTrial(limit.guard, ask.nowMs);
      defies = [...(defies ?? []), limit.id];
    }
    enforcer.spend?.(limit, traffic, ask);
  }
  const request = noteSent(traffic, ask, ask.nowMs);
  if (defies) request.defies = defies;
  return request;
}

export function settleUnder(limited: Limited, request: SentRequest, isCounted: boolean, nowMs: number): void {
  const { traffic, limits } = limited;
  noteEnded(traffic, request);
  for (const limit of limits) enforcerOf(limit).settle?.(limit, traffic, request, isCounted, nowMs);
}

export function viewsOf({ traffic, limits }: Limited, host: string, nowMs: number): LimitView[] {
  return limits.map((limit) => ({ host, basis: limit.basis, ...enforcerOf(limit).figures(limit, traffic, nowMs) }));
}

export function timeNeededUnder({ traffic, limits }: Limited, ask: Ask): number {
  return Math.max(0, ...limits.map((limit) => enforcerOf(limit).timeNeededMs(limit, traffic, ask)));
}
