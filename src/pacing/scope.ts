import type { Signals } from '../signals/signals.js';
import { isIgnored } from './advertised/counters.js';
import { type Ask, NEVER, type Rules, SECOND_MS, type Wait } from './ask.js';
import { guardsTried, settleUnder, spendUnder } from './enforce/limits.js';
import { repeatTrial } from './guard.js';
import { unlearnRefusal } from './learned/learner.js';
import type { Feedback } from './pacer.js';
import { holdPool, limitsOf, newPool, type Outcome, type Pool, settlePool } from './pool.js';
import { COMMON_POOL, type Destination, poolKeyOf, poolOfReply, type Routing, type Ticket } from './routing.js';
import { inFlight, PATIENCE_MS, type SentRequest } from './traffic.js';

/** All that is known of one host and credential, or of one `--quota-key`. */
export interface ScopeState extends Routing {
  /** When a reply first told whether there is a quota. */
  answeredMs: number;
  /** A request has ended before that, and told nothing. */
  hasFailed: boolean;
  advertises: boolean;
  /** Its routes do not all draw on one pool. */
  isSplit: boolean;
  /** Pauses that are not one pool's: those from an earlier invocation, and a server's global ones. */
  pauses: ScopePause[];
}

export interface ScopePause extends Wait {
  readonly routes: readonly string[] | null;
}

export interface ScopeWait extends Wait {
  readonly gate: string;
}

/**
 * A limit that is not advertised refuses all that is in flight when it is met. So the first moments are gentler:
 * this many in flight, doubling with time, and one more for each so many replies.
 */
const OPENING_IN_FLIGHT = 4;
const OPENING_DOUBLES_MS = 500;
const OPENING_REPLIES_PER_SLOT = 16;

export function newScope(): ScopeState {
  return { pools: {}, routes: {}, answeredMs: NEVER, hasFailed: false, advertises: false, isSplit: false, pauses: [] };
}

function poolAt(state: ScopeState, key: string): Pool {
  state.pools[key] ??= newPool();
  return state.pools[key];
}

/** Holds requests while the first replies are awaited. */
function holdOpening(state: ScopeState, pool: Pool, route: string, nowMs: number): ScopeWait | undefined {
  const { traffic, counters } = pool;
  const source = 'first-reply';
  let untilMs: number;
  if (state.answeredMs === NEVER) untilMs = inFlight(traffic) > 0 ? traffic.lastSentMs + PATIENCE_MS : -NEVER;
  else if (state.advertises && !counters.some(isIgnored)) untilMs = state.routes[route]?.firstReplyByMs ?? -NEVER;
  else {
    const needed = inFlight(traffic) + 1 - traffic.replies / OPENING_REPLIES_PER_SLOT;
    if (needed <= OPENING_IN_FLIGHT) return undefined;
    untilMs = state.answeredMs + Math.min(PATIENCE_MS, OPENING_DOUBLES_MS * Math.log2(needed / OPENING_IN_FLIGHT));
  }
  return untilMs > nowMs ? { gate: state.advertises ? `route ${route}` : source, untilMs, source } : undefined;
}

export function holdScope(state: ScopeState, route: string, ask: Ask): ScopeWait | undefined {
  for (const { routes, untilMs, source } of state.pauses) {
    if (untilMs > ask.nowMs && routes?.includes(route) !== false)
      return { gate: `pause ${routes?.[0] ?? ''}`, untilMs, source };
  }
  const key = poolKeyOf(state, route);
  const pool = poolAt(state, key);
  const wait = holdPool(pool, ask);
  if (wait === undefined) return holdOpening(state, pool, route, ask.nowMs);
  // A route that may yet prove to have a pool of its own must not queue behind the others.
  const gate = state.routes[route]?.pool == null ? `route ${route}` : `pool ${key}`;
  return { gate, untilMs: wait.untilMs, source: wait.source };
}

export function takeScope(state: ScopeState, destination: Destination, ask: Ask): Ticket {
  const { route } = destination;
  if (state.routes[route]?.pool == null) state.routes[route] = { pool: null, firstReplyByMs: ask.nowMs + PATIENCE_MS };
  const pool = poolKeyOf(state, route);
  return { destination, pool, request: spendUnder(limitsOf(poolAt(state, pool)), ask) };
}

/** A 401 carries the quota of callers who have no credential. */
function withoutForeignQuotas(status: number, signals: Signals): Signals {
  return status === 401 && signals.quotas.length > 0 ? { ...signals, quotas: [], resource: undefined } : signals;
}

/** `pool` is null if the request told nothing. Then another goes alone, but only one: the host may be down. */
function noteAnswer(state: ScopeState, route: string, pool: string | null, nowMs: number): void {
  const known = state.routes[route];
  if (known) known.firstReplyByMs = -NEVER;
  if (known && pool !== null && pool !== known.pool) {
    known.pool = pool;
    state.isSplit = Object.values(state.routes).some((other) => other.pool !== null && other.pool !== pool);
  }
  if (state.answeredMs !== NEVER) return;
  if (pool !== null || state.hasFailed) state.answeredMs = nowMs;
  state.hasFailed = true;
}

/** Moves a request to the pool that its reply has shown it to belong to. */
function transfer(state: ScopeState, ticket: Ticket, key: string, rules: Rules, nowMs: number): SentRequest {
  const { cost, tokens, sentMs } = ticket.request;
  settleUnder(limitsOf(poolAt(state, ticket.pool)), ticket.request, false, nowMs);
  const backlog = { requests: 1, cost, tokens };
  return spendUnder(limitsOf(poolAt(state, key)), { cost, tokens, backlog, rules, nowMs: sentMs });
}

function routesOf(state: ScopeState, key: string): string[] | null {
  if (key === COMMON_POOL && Object.keys(state.pools).length === 1) return null;
  return Object.keys(state.routes).filter((route) => poolKeyOf(state, route) === key);
}

/** Returns the server's wait, if this reply began one that is worth remembering over a restart. */
export function settleScope(
  state: ScopeState,
  ticket: Ticket,
  feedback: Feedback,
  { rules, random, nowMs, overrule }: Omit<Outcome, 'status' | 'signals'>,
): ScopePause | undefined {
  const { route } = ticket.destination;
  if (typeof feedback === 'string') {
    const pool = poolAt(state, ticket.pool);
    settleUnder(limitsOf(pool), ticket.request, feedback === 'lost', nowMs);
    if (feedback === 'row-at-fault') unlearnRefusal(pool.learner, ticket.request);
    for (const guard of guardsTried(limitsOf(pool), ticket.request)) repeatTrial(guard);
    noteAnswer(state, route, null, nowMs);
    return undefined;
  }
  const { status } = feedback;
  const signals = withoutForeignQuotas(status, feedback.signals);
  const hasQuotas = signals.quotas.length > 0;
  const key = hasQuotas || signals.resource ? poolOfReply(state, ticket, signals, nowMs) : ticket.pool;
  const request = key === ticket.pool ? ticket.request : transfer(state, ticket, key, rules, nowMs);
  const pool = poolAt(state, key);
  const beforeMs = pool.pause?.untilMs ?? -NEVER;
  settlePool(pool, request, { status, signals, rules, random, nowMs, overrule });
  state.advertises ||= hasQuotas;
  const tells =
    hasQuotas || (status < 500 && status !== 401 && !signals.throttled && state.routes[route]?.pool == null);
  noteAnswer(state, route, tells ? key : null, nowMs);

  const { pause } = pool;
  if (pause === null || pause.untilMs === beforeMs) return undefined;
  if (signals.global) {
    const others = state.pauses.filter((old) => old.untilMs > (old.routes ? nowMs : pause.untilMs));
    state.pauses = [...others, { ...pause, routes: null }];
  }
  if (pause.untilMs < Math.max(nowMs, beforeMs) + SECOND_MS) return undefined;
  return { ...pause, routes: signals.global ? null : routesOf(state, key) };
}

/** When the last of its pauses ends. */
export function pausedUntilMs({ pools, pauses }: ScopeState): number {
  const all = [...pauses, ...Object.values(pools).flatMap(({ pause }) => pause ?? [])];
  return Math.max(0, ...all.map(({ untilMs }) => untilMs));
}
