import type { WorkLane } from '../tasks/lanes.js';
import type { Flight } from './flight.js';

/** Throttles that meet this many rows are the quota's doing. */
const MANY_ROWS = 5;

interface ScopeHistory {
  /** Rows that were throttled and then got through: the mark of a quota at work. */
  recoveries: number;
  /** Rows that have been refused while others were served. */
  suspects: number;
  /** When the present stretch of nothing but throttles began. */
  drySinceMs: number | undefined;
}

interface LaneHistory {
  /** When the latest request that was served had left. */
  servedMs: number;
  drySinceMs: number | undefined;
}

/** Tells a row that the server will never take from a quota that refuses whichever row comes. */
export class ThrottleBlame {
  readonly #scopes = new Map<string, ScopeHistory>();
  readonly #lanes = new Map<WorkLane, LaneHistory>();

  served(flight: Flight, sentMs: number): void {
    const { lane } = flight.hop;
    const scope = this.#scopes.get(lane.scope);
    if (!scope) return;
    scope.drySinceMs = undefined;
    if (flight.throttle) scope.recoveries += 1;
    this.forget(flight);
    const history = this.#lanes.get(lane);
    if (!history) return;
    history.servedMs = Math.max(history.servedMs, sentMs);
    history.drySinceMs = undefined;
  }

  /** The row has left the engine. */
  forget(flight: Flight): void {
    const scope = this.#scopes.get(flight.hop.lane.scope);
    if (scope && flight.throttle?.suspect) scope.suspects -= 1;
    flight.throttle = undefined;
  }

  /** Whether the row is to blame, and for how long nothing has got through. `rowsLeft` are the scope's, it included. */
  throttled(flight: Flight, rowsLeft: number, nowMs: number): { blamed: boolean; dryMs: number } {
    const { lane } = flight.hop;
    const scope = this.#scopes.get(lane.scope) ?? { recoveries: 0, suspects: 0, drySinceMs: undefined };
    const history = this.#lanes.get(lane) ?? { servedMs: 0, drySinceMs: undefined };
    this.#scopes.set(lane.scope, scope);
    this.#lanes.set(lane, history);
    scope.drySinceMs ??= nowMs;
    history.drySinceMs ??= nowMs;

    const before = flight.throttle;
    const singledOut = before !== undefined && history.servedMs > before.atMs && scope.recoveries === before.recoveries;
    const suspect = singledOut || before?.suspect === true;
    if (suspect && !before?.suspect) scope.suspects += 1;
    flight.throttle = { atMs: nowMs, recoveries: scope.recoveries, suspect };
    const quotaKnown = scope.recoveries >= MANY_ROWS && !suspect;
    const blamed =
      singledOut ||
      (!quotaKnown && rowsLeft - scope.suspects < (suspect ? 1 : MANY_ROWS)) ||
      (suspect && rowsLeft < MANY_ROWS);
    return { blamed, dryMs: nowMs - Math.min(scope.drySinceMs, history.drySinceMs) };
  }
}
