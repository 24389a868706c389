import type { Clock } from '../clock.js';
import { SheddingMap } from '../collections/shedding-map.js';
import type { Limit, Limited } from './enforce/limits.js';
import type { Lane, PacingOptions } from './pacer.js';
import {
  countEarlier,
  hasLapsed,
  limitsStatedBy,
  newStated,
  type StatedState,
  spreadEvenly,
  statedCap,
  statedIn,
  statedSpanMs,
} from './stated.js';

/** The stated limits of a host or of one of its routes, with what has been spent under them. */
export interface Ceiling extends Limited {
  /** `host`, or the route's name. */
  readonly gate: string;
}

/** One host's or quota key's states, by gate. */
export type StatedStates = Record<string, StatedState>;

const NONE: readonly Ceiling[] = [];

/** Finds the stated limits that hold over a lane. They are per host, or per `--quota-key`. */
export class Ceilings {
  readonly #options: PacingOptions;
  readonly #clock: Clock;
  readonly #shared: StatedStates | undefined;
  readonly #byOwner: SheddingMap<StatedStates>;
  readonly #byOrigin = new Map<string, Limit[]>();
  /** For each set of limits, the states in which earlier invocations have left them. */
  readonly #inherited = new Map<string, Map<string, StatedState>>();

  constructor(options: PacingOptions, clock: Clock, shared: StatedStates | undefined) {
    this.#options = options;
    this.#clock = clock;
    this.#shared = shared;
    this.#byOwner = new SheddingMap((states) => Object.values(states).every((one) => hasLapsed(one, clock.nowMs())));
  }

  /** The host's come last. */
  of(lane: Lane): readonly Ceiling[] {
    const { cap, origin } = lane;
    const stated = this.#byOrigin.get(origin) ?? limitsStatedBy(this.#options.statedFor(origin));
    this.#byOrigin.set(origin, stated);
    if (stated.length === 0 && cap === undefined) return NONE;
    const states = this.#shared ?? this.#byOwner.obtain(lane.keyed ? lane.scope : origin, () => ({}));
    states.host ??= this.#inheritedUnder(stated).get(lane.keyed ? lane.scope : lane.host) ?? newStated();
    const ofHost = { gate: 'host', ...statedIn(states.host, stated) };
    if (cap === undefined) return [ofHost];
    const gate = `route ${cap.name}`;
    states[gate] ??= newStated();
    return [{ gate, ...statedIn(states[gate], [statedCap(cap.concurrency)]) }, ofHost];
  }

  #inheritedUnder(stated: readonly Limit[]): Map<string, StatedState> {
    const key = JSON.stringify(stated);
    const known = this.#inherited.get(key);
    if (known) return known;
    const byOwner = new Map<string, StatedState>();
    this.#inherited.set(key, byOwner);
    const spanMs = statedSpanMs(stated);
    const [nowMs, wallMs] = [this.#clock.nowMs(), this.#clock.wallMs()];
    for (const send of (spanMs > 0 && this.#options.earlierSends?.()) || []) {
      // A time in the future is from before the clock was set back.
      const ageMs = Math.max(0, wallMs - send.atWallMs);
      if (ageMs >= spanMs) continue;
      const state = byOwner.get(send.owner) ?? newStated();
      byOwner.set(send.owner, state);
      const limited = statedIn(state, stated);
      countEarlier(limited, send, nowMs - ageMs);
      if (send.throttled && this.#options.pace === 'steady') spreadEvenly(limited, nowMs);
    }
    return byOwner;
  }
}
