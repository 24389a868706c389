import type { Counter } from '../advertised/counter.js';
import { type Ask, later, NEVER, type Wait } from '../ask.js';
import { beginTrial, type Guard, guardedWait } from '../guard.js';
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

const ENFORCERS: Record<Limit['kind'], Enforcer<Limit>> = {
  counter: counterEnforcer,
  window: windowEnforcer,
  nodes: nodesEnforcer,
  rate: rateEnforcer,
  cap: capEnforcer,
};

export function waitUnder({ traffic, limits }: Limited, ask: Ask): Wait | undefined {
  let longest: Wait | undefined;
  for (const limit of limits) {
    const wait = ENFORCERS[limit.kind].wait(limit, traffic, ask);
    longest = later(longest, wait && limit.guard ? guardedWait(limit.guard, wait, traffic, ask.nowMs) : wait);
  }
  return longest;
}

export function spendUnder({ traffic, limits }: Limited, ask: Ask): SentRequest {
  let defies: string[] | undefined;
  for (const limit of limits) {
    const enforcer = ENFORCERS[limit.kind];
    const { id, guard } = limit;
    const wait = guard && guard.dueMs < NEVER ? enforcer.wait(limit, traffic, ask) : undefined;
    if (guard && wait && beginTrial(guard, wait, ask.nowMs)) defies = [...(defies ?? []), id];
    enforcer.spend?.(limit, traffic, ask);
  }
  const request = noteSent(traffic, ask, ask.nowMs);
  if (defies) request.defies = defies;
  return request;
}

export function settleUnder(limited: Limited, request: SentRequest, isCounted: boolean, nowMs: number): void {
  const { traffic, limits } = limited;
  noteEnded(traffic, request);
  for (const limit of limits) ENFORCERS[limit.kind].settle?.(limit, traffic, request, isCounted, nowMs);
}

/** The guards of the limits that the request was a trial of. */
export function guardsTried({ limits }: Limited, { defies }: SentRequest): Guard[] {
  return limits.flatMap(({ id, guard }) => (guard && defies?.includes(id) ? guard : []));
}

export function viewsOf({ traffic, limits }: Limited, host: string, nowMs: number): LimitView[] {
  const unknown = { host, name: '', unit: 'requests', limit: null, windowMs: null, remaining: null, resetMs: null };
  return limits.map((one) => ({ ...unknown, basis: one.basis, ...ENFORCERS[one.kind].figures(one, traffic, nowMs) }));
}

export function timeNeededUnder({ traffic, limits }: Limited, ask: Ask): number {
  return Math.max(0, ...limits.map((limit) => ENFORCERS[limit.kind].timeNeededMs(limit, traffic, ask)));
}
