import { NEVER } from '../ask.js';
import { inFlight } from '../traffic.js';
import type { Enforcer, LimitBase } from './enforcer.js';

export const CONCURRENCY_UNIT = 'concurrent-requests';
export const SOURCE_OF_BASIS = { advertised: 'quota', learned: 'learned', stated: 'stated-limit' } as const;

/** At most `count` requests in flight. */
export interface CapLimit extends LimitBase {
  readonly kind: 'cap';
  count: number;
}

export const capEnforcer: Enforcer<CapLimit> = {
  wait: ({ count, basis }, traffic) =>
    inFlight(traffic) < count ? undefined : { untilMs: NEVER, source: SOURCE_OF_BASIS[basis] },
  figures: ({ count }) => ({ unit: CONCURRENCY_UNIT, limit: count }),
  timeNeededMs: ({ count }, { typicalMs }, { backlog }) => (backlog.requests / count) * typicalMs,
};
