import type { Clock, Random } from '../clock.js';
import { poolTimeMs, scopeViews, statedViews } from './outlook.js';
import type { Backlog, Demand, Hold, Lane, LimitView, Pacer, PacingOptions, Permit, StatedLimits } from './pacer.js';
import { openHours, timeWithinHoursMs } from './schedule.js';
import {
  holdScope,
  newScope,
  poolKeyOf,
  type ScopeAsk,
  type ScopePause,
  type ScopeState,
  type ScopeWait,
  settleScope,
  takeScope,
} from './scope.js';
import {
  holdStated,
  newStated,
  type StatedAsk,
  type StatedState,
  settleStated,
  statedTimeMs,
  statesAnything,
  takeStated,
} from './stated.js';
import { NEVER, type Rules } from './step.js';
import { turn } from './traffic.js';

const SCOPES_SHOWN = 8;

/** All that a pacer knows of one budget, for a caller that keeps it somewhere else. */
export interface PacingStates {
  readonly scope: ScopeState;
  readonly stated: StatedState;
}

/** Forgets the requests that have been in flight since before the last call, whose process must have died. */
export function ageFlights({ scope, stated }: PacingStates): void {
  const pooled = Object.values(scope.pools).map(({ traffic }) => traffic);
  for (const traffic of [...pooled, stated.traffic, ...Object.values(stated.caps)]) turn(traffic);
}

/** A lane, with its states looked up. */
interface Seat {
  readonly route: string;
  readonly scope: ScopeState;
  readonly stated: StatedLimits;
  /** Stated limits are per host, or per `--quota-key`. */
  readonly statedOwner: string;
  /** Absent if nothing is stated. */
  readonly ceilings: StatedState | undefined;
}

function obtain<Key, Value>(map: Map<Key, Value>, key: Key, create: () => Value): Value {
  if (!map.has(key)) map.set(key, create());
  return map.get(key) as Value;
}

function holdOf(owner: string, { gate, untilMs, source }: ScopeWait): Hold {
  return { owner, gate, untilMs: untilMs < NEVER / 2 ? untilMs : Number.POSITIVE_INFINITY, source };
}

/** Keeps the states in this process's memory. All the deciding is in the steps that it calls. */
class LocalPacer implements Pacer {
  readonly #options: PacingOptions;
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #rules: Rules;
  readonly #states: PacingStates | undefined;
  readonly #scopes = new Map<string, ScopeState>();
  readonly #ceilings = new Map<string, StatedState>();
  readonly #seats = new WeakMap<Lane, Seat>();
  /** A lane of each of the scopes used last, oldest first. */
  readonly #recent = new Map<string, Lane>();
  #hours = { fromMs: 0, toMs: 0 };

  constructor(options: PacingOptions, clock: Clock, random: Random, states: PacingStates | undefined) {
    this.#states = states;
    this.#options = options;
    this.#clock = clock;
    this.#random = random;
    const { pace, reserve, backoff, maxWaitMs = NEVER } = options;
    this.#rules = { pace, reserve, backoff, maxWaitMs };
    for (const { scope, routes = null, untilWallMs, source } of options.pauses) {
      const untilMs = clock.nowMs() + untilWallMs - clock.wallMs();
      if (untilMs > clock.nowMs()) this.#scopeOf(scope).pauses.push({ routes, untilMs, source });
    }
  }

  hold(demand: Demand, nowMs: number): Hold | undefined {
    const { lane } = demand;
    const seat = this.#seat(lane);
    const closedMs = this.#closedForMs();
    if (closedMs > 0) return { owner: lane.scope, gate: 'schedule', untilMs: nowMs + closedMs, source: 'schedule' };
    const wait = holdScope(seat.scope, this.#scopeAsk(seat, demand, nowMs));
    if (wait) return holdOf(lane.scope, wait);
    const ceiling = seat.ceilings && holdStated(seat.ceilings, this.#statedAsk(seat, demand, nowMs));
    return ceiling && holdOf(seat.statedOwner, ceiling);
  }

  take(demand: Demand, nowMs: number): Permit {
    const { lane } = demand;
    const seat = this.#seat(lane);
    const { scope, ceilings, stated } = seat;
    const ticket = takeScope(scope, this.#scopeAsk(seat, demand, nowMs));
    const statedTicket = ceilings && takeStated(ceilings, this.#statedAsk(seat, demand, nowMs));
    this.#noteUse(lane);
    return {
      settle: (feedback, endMs) => {
        const ending = feedback === 'unsent' || feedback === 'lost' ? feedback : 'replied';
        if (ceilings && statedTicket) settleStated(ceilings, statedTicket, ending, { stated, nowMs: endMs });
        const pause = settleScope(scope, ticket, feedback, { rules: this.#rules, random: this.#random, nowMs: endMs });
        if (pause) this.#announce(lane.scope, pause, endMs);
      },
    };
  }

  limits(nowMs: number): LimitView[] {
    const shown = new Set<StatedState>();
    return [...this.#recent.values()].flatMap((lane) => {
      const { scope, ceilings, stated } = this.#seat(lane);
      const views = scopeViews(lane.host, scope, nowMs);
      if (!ceilings || shown.has(ceilings)) return views;
      shown.add(ceilings);
      return [...views, ...statedViews(lane.host, ceilings, stated, nowMs)];
    });
  }

  timeNeededMs(lanes: readonly Lane[], nowMs: number): number {
    // Lanes under one limit add up. Limits run side by side, so the slowest decides.
    const loads = new Map<object, { backlog: Backlog; timeMs: (backlog: Backlog) => number }>();
    const add = (limit: object, lane: Lane, timeMs: (backlog: Backlog) => number): void => {
      const { backlog } = obtain(loads, limit, () => ({ backlog: { requests: 0, cost: 0, tokens: 0 }, timeMs }));
      for (const measure of ['requests', 'cost', 'tokens'] as const) backlog[measure] += lane.backlog[measure];
    };
    for (const lane of lanes.filter(({ backlog }) => backlog.requests > 0)) {
      const { scope, route, ceilings, stated } = this.#seat(lane);
      const pool = scope.pools[poolKeyOf(scope, route)];
      if (pool) add(pool, lane, (backlog) => poolTimeMs(pool, backlog, this.#rules, nowMs));
      if (ceilings) add(ceilings, lane, (backlog) => statedTimeMs(ceilings, stated, backlog, nowMs));
      for (const pause of scope.pauses)
        if (pause.routes?.includes(route) !== false) add(pause, lane, () => pause.untilMs - nowMs);
    }
    let workMs = 0;
    for (const { backlog, timeMs } of loads.values()) workMs = Math.max(workMs, timeMs(backlog));
    const { onlyBetween } = this.#options;
    return onlyBetween ? timeWithinHoursMs(onlyBetween, workMs, this.#clock.wallMs()) : workMs;
  }

  #scopeOf(name: string): ScopeState {
    return this.#states?.scope ?? obtain(this.#scopes, name, newScope);
  }

  #seat(lane: Lane): Seat {
    const known = this.#seats.get(lane);
    if (known) return known;
    const stated = this.#options.statedFor(lane.origin);
    const statedOwner = lane.keyed ? lane.scope : lane.origin;
    const seat = {
      route: lane.model === '' ? lane.route : `${lane.route} ${lane.model}`,
      scope: this.#scopeOf(lane.scope),
      stated,
      statedOwner,
      ceilings: statesAnything(stated, lane.cap)
        ? (this.#states?.stated ?? obtain(this.#ceilings, statedOwner, newStated))
        : undefined,
    };
    this.#seats.set(lane, seat);
    return seat;
  }

  #scopeAsk({ route, scope }: Seat, { lane, cost, tokens }: Demand, nowMs: number): ScopeAsk {
    const backlog = scope.isSplit ? lane.backlog : lane.scopeBacklog;
    // A server that counts tokens charges something for every request, and the scale can only correct what is not 0.
    return { route, model: lane.model, cost, tokens: Math.max(1, tokens), backlog, rules: this.#rules, nowMs };
  }

  #statedAsk({ stated }: Seat, { lane, cost, tokens }: Demand, nowMs: number): StatedAsk {
    return { stated, cap: lane.cap, cost, tokens, nowMs };
  }

  #closedForMs(): number {
    const { onlyBetween } = this.#options;
    if (onlyBetween === undefined) return 0;
    const wallMs = this.#clock.wallMs();
    if (wallMs >= this.#hours.toMs) this.#hours = openHours(onlyBetween, wallMs);
    return this.#hours.fromMs - wallMs;
  }

  #noteUse(lane: Lane): void {
    if (this.#recent.has(lane.scope)) return;
    this.#recent.set(lane.scope, lane);
    const [oldest] = this.#recent.keys();
    if (this.#recent.size > SCOPES_SHOWN && oldest !== undefined) this.#recent.delete(oldest);
  }

  #announce(scope: string, { routes, untilMs, source }: ScopePause, nowMs: number): void {
    const untilWallMs = Math.ceil(this.#clock.wallMs() + untilMs - nowMs);
    this.#options.onPause({ scope, ...(routes && { routes }), untilWallMs, source });
  }
}

/** With `states`, every lane draws on those. They may be reloaded in place between calls. */
export function createPacer(options: PacingOptions, clock: Clock, random: Random, states?: PacingStates): Pacer {
  return new LocalPacer(options, clock, random, states);
}
