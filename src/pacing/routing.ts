import type { Signals } from '../signals/signals.js';
import { counterId } from './advertised/counter.js';
import { counted } from './advertised/counters.js';
import { SECOND_MS } from './ask.js';
import type { Pool } from './pool.js';
import type { SentRequest } from './traffic.js';

/** Works out from replies which routes share a quota. */

export interface Routing {
  pools: Record<string, Pool>;
  /** The pool of each route, or null until a reply tells. Until `firstReplyByMs`, a request is finding that out. */
  routes: Record<string, { pool: string | null; firstReplyByMs: number }>;
}

/** What of a request may decide its quota. */
export interface Destination {
  /** The method and shape of the path, with the model and the partition if there are any. */
  readonly route: string;
  readonly model: string;
  readonly partition: string | undefined;
}

export interface Ticket {
  readonly destination: Destination;
  readonly pool: string;
  readonly request: SentRequest;
}

/** The pool of every route until its replies show that it has another. */
export const COMMON_POOL = '';
/** Past this, a server that names ever new resources gets no more state. */
const MOST_POOLS = 256;

export function poolKeyOf({ routes }: Routing, route: string): string {
  return routes[route]?.pool ?? COMMON_POOL;
}

/** Two routes can have one limit and two counters. Then one shows more left than the other did in the same window. */
function hasOwnCounter({ counters, traffic }: Pool, request: SentRequest, signals: Signals, nowMs: number): boolean {
  return counted(signals.quotas).some((quota) => {
    const counter = counters.find(({ id }) => id === counterId(quota));
    if (counter?.kind !== 'counter' || counter.best !== 'fixed' || counter.measure !== 'cost' || request.cost !== 1)
      return false;
    const { edge, lowest } = counter.models.fixed;
    const isSameWindow = nowMs < edge.earliestMs && nowMs + (quota.resetMs ?? 0) <= edge.latestMs + 2 * SECOND_MS;
    const overlap = traffic.sent.cost - request.through.cost + request.beside.cost;
    return isSameWindow && (quota.remaining ?? 0) - overlap >= lowest;
  });
}

function poolNamedBy(routing: Routing, ticket: Ticket, signals: Signals, nowMs: number): string {
  const { pools, routes } = routing;
  const { route, model, partition } = ticket.destination;
  const known = routes[route]?.pool ?? null;
  if (signals.resource !== undefined) return `resource ${signals.resource}${partition ? ` ${partition}` : ''}`;
  // Language models are limited one by one. Elsewhere a `model` field may be only data.
  if (model !== '' && signals.quotas.some((quota) => quota.refills || quota.unit.includes('token')))
    return `model ${model}`;

  const ids = counted(signals.quotas).map(counterId);
  const common = pools[COMMON_POOL]?.counters.filter(({ isDormant }) => !isDormant).map(({ id }) => id) ?? [];
  const isUnlike = known === null && common.length > 0 && ids.some((id) => !common.includes(id));
  const key = isUnlike ? `limits ${ids}` : (known ?? COMMON_POOL);
  const pool = pools[key];
  const isShared = Object.entries(routes).some(([other, { pool: its }]) => other !== route && its === key);
  const isApart = pool && isShared && key === ticket.pool && hasOwnCounter(pool, ticket.request, signals, nowMs);
  return isApart ? `route ${route}` : key;
}

/** The pool that a reply with quotas describes. */
export function poolOfReply(routing: Routing, ticket: Ticket, signals: Signals, nowMs: number): string {
  const key = poolNamedBy(routing, ticket, signals, nowMs);
  return key in routing.pools || Object.keys(routing.pools).length < MOST_POOLS ? key : ticket.pool;
}
