import type { Clock, Random } from '../clock.js';
import { SheddingMap } from '../collections/shedding-map.js';
import type { Overruling } from './advertised/counters.js';
import { type Ask, isKnown, NEVER, type Rules, SECOND_MS, type Wait } from './ask.js';
import { Ceilings, type StatedStates } from './ceilings.js';
import { type Limited, settleUnder, spendUnder, timeNeededUnder, viewsOf, waitUnder } from './enforce/limits.js';
import type { Backlog, Demand, Hold, Lane, LimitView, Pacer, PacingOptions, Permit } from './pacer.js';
import { limitsOf } from './pool.js';
import { type Destination, poolKeyOf } from './routing.js';
import { closedForMs, timeWithinHoursMs } from './schedule.js';
import { holdScope, newScope, pausedUntilMs, type ScopeState, settleScope, takeScope } from './scope.js';
import { spreadEvenly } from './stated.js';
import { forgetOldest, inFlight, noteLatency } from './traffic.js';

/** More would not fit on a screen, and there may be one for each row. */
const SCOPES_SHOWN = 8;

const NOTICES: Record<Overruling, string> = {
  stuck: 'its rate limit counter did not move as requests were accepted, so the pace was set by its refusals instead',
  milliseconds: 'its rate limit reset counts milliseconds, not seconds, and was read that way',
  nodes: 'its rate limit counter behaved like several that take turns, so each was given its own room',
};

/** All that a pacer knows of one budget, for a caller that keeps it somewhere else. */
export interface PacingStates {
  readonly scope: ScopeState;
  readonly stated: StatedStates;
}

/** Forgets the requests that have been in flight since before the last call, whose process must have died. */
export function forgetLostRequests({ scope, stated }: PacingStates): void {
  for (const { traffic } of [...Object.values(scope.pools), ...Object.values(stated)]) forgetOldest(traffic);
}

function destinationOf({ route, model, partition }: Lane): Destination {
  const isPlain = model === '' && partition === undefined;
  return { route: isPlain ? route : [route, model, partition].filter(Boolean).join(' '), model, partition };
}

function holdOf(owner: string, gate: string, { untilMs, source }: Wait): Hold {
  return { owner, gate, untilMs: isKnown(untilMs) ? untilMs : Number.POSITIVE_INFINITY, source };
}

/** Finds the states that a lane draws on, in this process's memory. All the deciding is in the steps that it calls. */
class LocalPacer implements Pacer {
  readonly #options: PacingOptions;
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #rules: Rules;
  readonly #states: PacingStates | undefined;
  readonly #scopes: SheddingMap<{ readonly state: ScopeState; backlog: Readonly<Backlog> | undefined }>;
  readonly #ceilings: Ceilings;
  /** A lane of each of the scopes used last, oldest first. */
  readonly #recent = new Map<string, Lane>();
  readonly #noticed = new Set<string>();

  constructor(options: PacingOptions, clock: Clock, random: Random, states: PacingStates | undefined) {
    this.#states = states;
    this.#options = options;
    this.#clock = clock;
    this.#random = random;
    const { pace, reserve, backoff, maxWaitMs = NEVER } = options;
    this.#rules = { pace, reserve, backoff, maxWaitMs };
    this.#scopes = new SheddingMap(
      ({ state, backlog }) =>
        !backlog?.requests &&
        pausedUntilMs(state) <= clock.nowMs() &&
        Object.values(state.pools).every(({ traffic }) => inFlight(traffic) === 0),
    );
    this.#ceilings = new Ceilings(options, clock, states?.stated);
    for (const { scope, routes = null, untilWallMs, source } of options.pauses) {
      const untilMs = clock.nowMs() + untilWallMs - clock.wallMs();
      if (untilMs > clock.nowMs()) this.#scopeOf(scope, undefined).pauses.push({ routes, untilMs, source });
    }
  }

  hold(demand: Demand, nowMs: number): Hold | undefined {
    const { lane } = demand;
    const { onlyBetween } = this.#options;
    const untilMs = nowMs + (onlyBetween ? closedForMs(onlyBetween, this.#clock.wallMs()) : 0);
    // The wall clock may jump, or the machine sleep, so this wait is reckoned anew each second.
    if (untilMs > nowMs)
      return { owner: lane.scope, gate: 'schedule', untilMs, recheckMs: nowMs + SECOND_MS, source: 'schedule' };
    const scope = this.#scopeOf(lane.scope, lane.scopeBacklog);
    const ask = this.#askOf(scope, demand, nowMs);
    const wait = holdScope(scope, destinationOf(lane).route, ask);
    if (wait) return holdOf(lane.scope, wait.gate, wait);
    for (const ceiling of this.#ceilings.of(lane)) {
      const statedWait = waitUnder(ceiling, ask);
      if (statedWait) return holdOf(lane.keyed ? lane.scope : lane.origin, ceiling.gate, statedWait);
    }
    return undefined;
  }

  take(demand: Demand, nowMs: number): Permit {
    const { lane } = demand;
    const scope = this.#scopeOf(lane.scope, lane.scopeBacklog);
    const ask = this.#askOf(scope, demand, nowMs);
    const ticket = takeScope(scope, destinationOf(lane), ask);
    const statedRequests = this.#ceilings.of(lane).map((ceiling) => spendUnder(ceiling, ask));
    this.#noteUse(lane);
    return {
      settle: (feedback, endMs) => {
        const isReply = typeof feedback !== 'string';
        // Looked up again, since a shared state may have been reloaded meanwhile.
        for (const [index, ceiling] of this.#ceilings.of(lane).entries()) {
          if (isReply) noteLatency(ceiling.traffic, endMs - nowMs);
          const request = statedRequests[index];
          if (request) settleUnder(ceiling, request, feedback !== 'unsent', endMs);
          const isRefused = isReply && (feedback.signals.throttled || feedback.status === 503);
          if (isRefused && this.#rules.pace === 'steady') spreadEvenly(ceiling, endMs);
        }
        const overrule = (why: Overruling): void => {
          this.#notice(`${lane.host}: ${NOTICES[why]}.`);
          // With no quota in sight, the number in flight opens gradually.
          if (why === 'stuck') scope.answeredMs = endMs;
        };
        const setting = { rules: this.#rules, random: this.#random, nowMs: endMs, overrule };
        const pause = settleScope(scope, ticket, feedback, setting);
        if (!pause) return;
        const { routes, untilMs, source } = pause;
        const untilWallMs = Math.ceil(this.#clock.wallMs() + untilMs - endMs);
        this.#options.onPause({ scope: lane.scope, ...(routes && { routes }), untilWallMs, source });
      },
    };
  }

  limits(nowMs: number): LimitView[] {
    const shown = new Set<object>();
    return [...this.#recent.values()].flatMap((lane) => {
      const pooled = Object.entries(this.#knownScope(lane)?.pools ?? {}).flatMap(([key, pool]) => {
        const poolName = key.startsWith('limits ') ? '' : key.slice(key.indexOf(' ') + 1);
        const views = viewsOf(limitsOf(pool), lane.host, nowMs);
        return views.map((view) => ({ ...view, name: [poolName, view.name].filter(Boolean).join(' ') }));
      });
      const stated = this.#ceilings.of(lane).at(-1);
      if (!stated || shown.has(stated.traffic)) return pooled;
      shown.add(stated.traffic);
      const limits = stated.limits.filter(({ kind }) => kind !== 'cap');
      return [...pooled, ...viewsOf({ ...stated, limits }, lane.host, nowMs)];
    });
  }

  timeNeededMs(lanes: readonly Lane[], nowMs: number): number {
    // Lanes under one set of limits add up. The sets run side by side, so the slowest decides.
    const loads = new Map<object, { readonly limited: Limited; readonly backlog: Backlog }>();
    let workMs = 0;
    for (const lane of lanes) {
      if (lane.backlog.requests === 0) continue;
      const { route } = destinationOf(lane);
      const scope = this.#knownScope(lane);
      const pool = scope?.pools[poolKeyOf(scope, route)];
      const pauses = [...(scope?.pauses.filter(({ routes }) => routes?.includes(route) !== false) ?? []), pool?.pause];
      for (const pause of pauses) if (pause) workMs = Math.max(workMs, pause.untilMs - nowMs);
      for (const limited of [...(pool ? [limitsOf(pool)] : []), ...this.#ceilings.of(lane)]) {
        const load = loads.get(limited.traffic) ?? { limited, backlog: { requests: 0, cost: 0, tokens: 0 } };
        loads.set(limited.traffic, load);
        for (const measure of ['requests', 'cost', 'tokens'] as const) load.backlog[measure] += lane.backlog[measure];
      }
    }
    for (const { limited, backlog } of loads.values())
      workMs = Math.max(workMs, timeNeededUnder(limited, { cost: 0, tokens: 0, backlog, rules: this.#rules, nowMs }));
    const { onlyBetween } = this.#options;
    return onlyBetween ? timeWithinHoursMs(onlyBetween, workMs, this.#clock.wallMs()) : workMs;
  }

  #knownScope(lane: Lane): ScopeState | undefined {
    return this.#states?.scope ?? this.#scopes.get(lane.scope)?.state;
  }

  #scopeOf(name: string, backlog: Readonly<Backlog> | undefined): ScopeState {
    if (this.#states) return this.#states.scope;
    const entry = this.#scopes.get(name) ?? this.#scopes.obtain(name, () => ({ state: newScope(), backlog }));
    entry.backlog = backlog;
    return entry.state;
  }

  #askOf(scope: ScopeState, { lane, cost, tokens }: Demand, nowMs: number): Ask {
    const backlog = scope.isSplit ? lane.backlog : lane.scopeBacklog;
    // A server that counts tokens charges something for every request, and a price can only correct what is not 0.
    return { cost, tokens: Math.max(1, tokens), backlog, rules: this.#rules, nowMs };
  }

  #noteUse(lane: Lane): void {
    if (this.#recent.has(lane.scope)) return;
    this.#recent.set(lane.scope, lane);
    const [oldest] = this.#recent.keys();
    if (this.#recent.size > SCOPES_SHOWN && oldest !== undefined) this.#recent.delete(oldest);
  }

  #notice(message: string): void {
    if (!this.#noticed.has(message)) this.#options.onNotice?.(message);
    this.#noticed.add(message);
  }
}

/** With `states`, every lane draws on those. They may be reloaded in place between calls. */
export function createPacer(options: PacingOptions, clock: Clock, random: Random, states?: PacingStates): Pacer {
  return new LocalPacer(options, clock, random, states);
}
