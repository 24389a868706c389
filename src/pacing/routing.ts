import type { Signals } from '../signals/signals.js';
import { meterId } from './advertised/observe.js';
import type { Pool } from './pool.js';
import type { ScopeState, Ticket } from './scope.js';

/** Works out which routes share a quota. A route is the method and shape of a path, with the model if there is one. */

/** The pool of every route until its replies show that it has another. */
export const COMMON_POOL = '';
/** Past this, a server that names ever new resources gets no more state. */
const MOST_POOLS = 64;

function limitsOf(signals: Signals): string {
  return signals.quotas.map(meterId).join(',');
}

/**
 * Two routes can have the same limit and separate counters. Then one's reply shows more left than the other's did,
 * in a window that has not ended.
 */
function hasOwnCounter(pool: Pool, ticket: Ticket, signals: Signals, nowMs: number): boolean {
  return signals.quotas.some((quota) => {
    const meter = pool.meters.find(({ id }) => id === meterId(quota));
    if (meter?.kind !== 'window' || meter.measure !== 'cost' || quota.remaining === null) return false;
    const { flight } = ticket;
    const isSameWindow = nowMs < meter.edge.earliestMs && (quota.resetMs ?? 0) <= (meter.last.resetMs ?? 0) + 1000;
    const unseen = pool.traffic.sent.cost - flight.through.cost + flight.beside.cost;
    return isSameWindow && flight.cost === 1 && meter.isExact && quota.remaining - unseen > meter.balance + 0.5;
  });
}

function poolNamedBy(state: ScopeState, ticket: Ticket, signals: Signals, nowMs: number): string {
  const { route, model } = ticket;
  const known = state.routes[route]?.pool ?? null;
  if (signals.resource !== undefined) return `resource ${signals.resource}`;
  if (signals.quotas.length === 0) return known ?? ticket.pool;
  // Language models are limited one by one. Elsewhere a `model` field may be only data.
  if (model !== '' && signals.quotas.some((quota) => quota.refills || quota.unit.includes('token')))
    return `model ${model}`;

  let key = known ?? COMMON_POOL;
  const common = state.pools[COMMON_POOL];
  if (known === null && common?.meters.length) {
    const isAlike = signals.quotas.every(
      (quota) => quota.remaining === null || common.meters.some(({ id }) => id === meterId(quota)),
    );
    if (!isAlike) key = `limits ${limitsOf(signals)}`;
  }
  const pool = state.pools[key];
  const isShared = Object.entries(state.routes).some(([other, { pool: its }]) => other !== route && its === key);
  return pool && isShared && key === ticket.pool && hasOwnCounter(pool, ticket, signals, nowMs)
    ? `route ${route}`
    : key;
}

/** The pool that a reply describes. */
export function poolOfReply(state: ScopeState, ticket: Ticket, signals: Signals, nowMs: number): string {
  const key = poolNamedBy(state, ticket, signals, nowMs);
  return key in state.pools || Object.keys(state.pools).length < MOST_POOLS ? key : ticket.pool;
}
