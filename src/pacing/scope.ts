import type { Random } from '../clock.js';
import type { Signals } from '../signals/signals.js';
import { refund } from './advertised/meters.js';
import type { Feedback } from './pacer.js';
import { holdPool, newPool, type Pool, settlePool, takePool } from './pool.js';
import { COMMON_POOL, poolOfReply } from './routing.js';
import { type Ask, NEVER, PATIENCE_MS, type Rules, type Wait } from './step.js';
import { type Flight, inFlight, land } from './traffic.js';

/** All that is known of one host and credential, or of one `--quota-key`. */
export interface ScopeState {
  pools: Record<string, Pool>;
  routes: Record<string, Route>;
  /** When a reply first told whether there is a quota. */
  answeredMs: number;
  /** Requests that ended before that, and told nothing. */
  unanswered: number;
  advertises: boolean;
  /** Its routes do not all draw on one pool. */
  isSplit: boolean;
  /** Pauses that are not one pool's: those from an earlier invocation, and a server's global ones. */
  pauses: ScopePause[];
}

interface Route {
  /** Null until a reply tells. */
  pool: string | null;
  /** Until then, a request on it is finding that out. */
  scoutUntilMs: number;
}

export interface ScopePause extends Wait {
  readonly routes: readonly string[] | null;
}

export interface ScopeAsk extends Ask {
  readonly route: string;
  readonly model: string;
}

export interface ScopeWait extends Wait {
  readonly gate: string;
}

export interface Ticket {
  readonly pool: string;
  readonly route: string;
  readonly model: string;
  readonly flight: Flight;
}

/** A failure says nothing about quotas, so another request goes alone. But only so many: the host may be down. */
const MOST_UNANSWERED = 2;
/**
 * A limit that is not advertised refuses all that is in flight when it is met. So the first moments are gentler:
 * this many in flight, doubling with time and growing with replies.
 */
const OPENING_FLIGHT = 4;
const OPENING_DOUBLES_MS = 500;
const OPENING_LASTS_MS = 2500;
const OPENING_REPLIES_PER_FLIGHT = 16;
/** A reset this far off is worth remembering over a restart. */
const MEMORABLE_MS = 1000;

export function newScope(pauses: ScopePause[] = []): ScopeState {
  return { pools: {}, routes: {}, answeredMs: NEVER, unanswered: 0, advertises: false, isSplit: false, pauses };
}

function poolAt(state: ScopeState, key: string): Pool {
  state.pools[key] ??= newPool();
  return state.pools[key];
}

export function poolKeyOf(state: ScopeState, route: string): string {
  return state.routes[route]?.pool ?? COMMON_POOL;
}

/** Holds requests while the first replies are awaited. */
function holdOpening(state: ScopeState, pool: Pool, { route, nowMs }: ScopeAsk): ScopeWait | undefined {
  const source = 'first-reply';
  const { traffic } = pool;
  if (state.answeredMs === NEVER) {
    const untilMs = traffic.lastSentMs + PATIENCE_MS;
    return inFlight(traffic) > 0 && untilMs > nowMs ? { gate: source, untilMs, source } : undefined;
  }
  if (state.advertises) {
    const untilMs = state.routes[route]?.scoutUntilMs ?? -NEVER;
    return untilMs > nowMs ? { gate: `scout ${route}`, untilMs, source } : undefined;
  }
  if (nowMs > state.answeredMs + OPENING_LASTS_MS) return undefined;
  const needed = inFlight(traffic) + 1 - traffic.replies / OPENING_REPLIES_PER_FLIGHT;
  const untilMs = state.answeredMs + OPENING_DOUBLES_MS * Math.log2(Math.max(1, needed / OPENING_FLIGHT));
  return untilMs > nowMs ? { gate: source, untilMs, source } : undefined;
}

export function holdScope(state: ScopeState, ask: ScopeAsk): ScopeWait | undefined {
  for (const { routes, untilMs, source } of state.pauses) {
    if (untilMs <= ask.nowMs || routes?.includes(ask.route) === false) continue;
    return { gate: `pause ${routes?.[0] ?? ''}`, untilMs, source };
  }
  const key = poolKeyOf(state, ask.route);
  const pool = poolAt(state, key);
  const wait = holdPool(pool, ask);
  if (wait === undefined) return holdOpening(state, pool, ask);
  // A route that may yet prove to have a pool of its own must not queue behind the others.
  const gate = state.routes[ask.route]?.pool == null ? `scout ${ask.route}` : `pool ${key}`;
  return { gate, untilMs: wait.untilMs, source: wait.source };
}

export function takeScope(state: ScopeState, ask: ScopeAsk): Ticket {
  const { route, model, nowMs } = ask;
  if (state.routes[route]?.pool == null) state.routes[route] = { pool: null, scoutUntilMs: nowMs + PATIENCE_MS };
  const pool = poolKeyOf(state, route);
  return { pool, route, model, flight: takePool(poolAt(state, pool), ask) };
}

/** A 401 carries the quota of callers who have no credential. */
function withoutForeignQuotas(status: number, signals: Signals): Signals {
  return status === 401 && signals.quotas.length > 0 ? { ...signals, quotas: [], resource: undefined } : signals;
}

function noteAnswer(state: ScopeState, route: string, pool: string | null, nowMs: number): void {
  const known = state.routes[route];
  if (known) known.scoutUntilMs = -NEVER;
  if (known && pool !== null && pool !== known.pool) {
    known.pool = pool;
    state.isSplit = Object.values(state.routes).some((other) => other.pool !== null && other.pool !== pool);
  }
  if (state.answeredMs !== NEVER) return;
  state.unanswered += 1;
  if (pool !== null || state.unanswered >= MOST_UNANSWERED) state.answeredMs = nowMs;
}

/** Moves a request to the pool that its reply has shown it to belong to. */
function transfer(state: ScopeState, ticket: Ticket, key: string, rules: Rules): Flight {
  const { flight } = ticket;
  const from = poolAt(state, ticket.pool);
  land(from.traffic, flight);
  refund(from.meters, flight);
  const backlog = { requests: 1, cost: flight.cost, tokens: flight.tokens };
  return takePool(poolAt(state, key), {
    cost: flight.cost,
    tokens: flight.tokens,
    backlog,
    rules,
    nowMs: flight.sentMs,
  });
}

function routesOf(state: ScopeState, key: string): string[] | null {
  if (key === COMMON_POOL && Object.keys(state.pools).length === 1) return null;
  return Object.keys(state.routes).filter((route) => poolKeyOf(state, route) === key);
}

/** Returns the server's wait, if this reply began one that is worth remembering. */
export function settleScope(
  state: ScopeState,
  ticket: Ticket,
  feedback: Feedback,
  { rules, random, nowMs }: { readonly rules: Rules; readonly random: Random; readonly nowMs: number },
): ScopePause | undefined {
  if (typeof feedback === 'string') {
    const pool = poolAt(state, ticket.pool);
    land(pool.traffic, ticket.flight);
    if (feedback === 'unsent') refund(pool.meters, ticket.flight);
    noteAnswer(state, ticket.route, null, nowMs);
    return undefined;
  }
  const { status } = feedback;
  const signals = withoutForeignQuotas(status, feedback.signals);
  const hasQuotas = signals.quotas.length > 0;
  const key = hasQuotas || signals.resource ? poolOfReply(state, ticket, signals, nowMs) : ticket.pool;
  const flight = key === ticket.pool ? ticket.flight : transfer(state, ticket, key, rules);
  const pool = poolAt(state, key);
  const beforeMs = pool.pause?.untilMs ?? -NEVER;
  settlePool(pool, flight, { status, signals, rules, random, nowMs });
  state.advertises ||= hasQuotas;
  const tells =
    hasQuotas || (status < 500 && status !== 401 && !signals.throttled && state.routes[ticket.route]?.pool == null);
  noteAnswer(state, ticket.route, tells ? key : null, nowMs);

  const { pause } = pool;
  if (pause === null || pause.untilMs === beforeMs || pause.source === 'backoff') return undefined;
  if (signals.global)
    state.pauses = [
      ...state.pauses.filter((old) => old.untilMs > nowMs && (old.routes || old.untilMs > pause.untilMs)),
      { ...pause, routes: null },
    ];
  if (pause.untilMs < Math.max(nowMs, beforeMs) + MEMORABLE_MS) return undefined;
  return { ...pause, routes: signals.global ? null : routesOf(state, key) };
}
