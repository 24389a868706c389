import type { ActiveTask } from '../engine/active-task.js';
import type { WorkLane } from '../lanes/lanes.js';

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
  /** The untried rows that have been called on in this dry stretch. */
  probeRows: number;
}

export interface Verdict {
  /** The fault is the row's own. */
  readonly blamed: boolean;
  /** For how long nothing has got through. */
  readonly dryMs: number;
  /** Only an untried row can show whether the quota or this row is at fault. How far down the lane to take it. */
  readonly probeDepth: number | undefined;
}

/** Tells a row that the server will never take from a quota that refuses whichever row comes. */
export class ThrottleBlame {
  readonly #scopes = new Map<string, ScopeHistory>();
  readonly #lanes = new Map<WorkLane, LaneHistory>();

  served(active: ActiveTask, sentMs: number): void {
    const { lane } = active.hop;
    const scope = this.#scopes.get(lane.scope);
    if (!scope) return;
    scope.drySinceMs = undefined;
    if (active.throttle) scope.recoveries += 1;
    this.forget(active);
    const history = this.#lanes.get(lane);
    if (!history) return;
    history.servedMs = Math.max(history.servedMs, sentMs);
    history.drySinceMs = undefined;
    history.probeRows = 0;
  }

  /** The row has left the engine. */
  forget(active: ActiveTask): void {
    const scope = this.#scopes.get(active.hop.lane.scope);
    if (scope && active.throttle?.suspect) scope.suspects -= 1;
    active.throttle = undefined;
  }

  /** `rowsLeft` are the scope's, this one included. */
  throttled(active: ActiveTask, rowsLeft: number, nowMs: number): Verdict {
    const { lane } = active.hop;
    const scope = this.#scopes.get(lane.scope) ?? { recoveries: 0, suspects: 0, drySinceMs: undefined };
    const history = this.#lanes.get(lane) ?? { servedMs: 0, drySinceMs: undefined, probeRows: 0 };
    this.#scopes.set(lane.scope, scope);
    this.#lanes.set(lane, history);
    scope.drySinceMs ??= nowMs;
    history.drySinceMs ??= nowMs;

    const before = active.throttle;
    const singledOut = before !== undefined && history.servedMs > before.atMs && scope.recoveries === before.recoveries;
    const suspect = singledOut || before?.suspect === true;
    if (suspect && !before?.suspect) scope.suspects += 1;
    active.throttle = { atMs: nowMs, recoveries: scope.recoveries, suspect };
    // With too few other rows left to tell by, the row answers for its throttles, unless a quota has shown itself.
    const unsuspectedLeft = rowsLeft - scope.suspects;
    const lacksProbeRows = suspect
      ? unsuspectedLeft < 1 || rowsLeft < MANY_ROWS
      : unsuspectedLeft < MANY_ROWS && scope.recoveries < MANY_ROWS;
    const blamed = singledOut || lacksProbeRows;
    const dryMs = nowMs - Math.min(scope.drySinceMs, history.drySinceMs);
    if (blamed || !before) return { blamed, dryMs, probeDepth: undefined };
    history.probeRows += 1;
    // Bad rows stand together, so when the next rows are refused too, the far end of the file is asked.
    return { blamed, dryMs, probeDepth: history.probeRows % 3 === 0 ? 1 : 0 };
  }
}
