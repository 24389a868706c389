import type { Backlog, Demand, Hold, Lane, Pacer, Permit } from '../../pacing/pacer.js';
import type { WaitSource } from '../../waits.js';
import type { BudgetState } from './state.js';

/** A permit that has been booked in the shared state, for a request that may leave from `dueMs` on. */
export interface Lease {
  readonly demand: Demand;
  readonly permit: Permit;
  readonly bookedMs: number;
  /** Later than it was booked for, if Redis was slow to confirm it. */
  dueMs: number;
  /** What keeps it until then. */
  readonly source: WaitSource;
  /** The local copy's, when it was booked. */
  readonly generation: number;
}

export interface BookingRequest {
  readonly demand: Demand;
  /** The lane as the shared state is to see it. */
  readonly lane: FleetLane;
  readonly count: number;
  /** Each request is paid for this many times, on behalf of processes that are out of touch. */
  readonly paysFor: number;
  /** How far ahead the first may be booked. The rest may go twice as far, so that they come in runs. */
  readonly leadMs: number;
  readonly generation: number;
  /** What the lane has been waiting for so far. */
  readonly source: WaitSource;
  /** Asked before the first is booked. Gives the time until which it is left to another process, if it is. */
  readonly yieldsUntilMs: (atMs: number) => number | undefined;
}

export interface Booking {
  readonly leases: readonly Lease[];
  /** What holds the next request after those. */
  readonly hold: Hold | undefined;
  /** It holds only because it is another process's turn. */
  readonly yields?: true;
}

/** A lane whose backlogs take in the other processes' work. */
export interface FleetLane extends Lane {
  readonly backlog: Backlog;
  readonly scopeBacklog: Backlog;
}

export const TURN_GATE = 'turn';
/** Times since the epoch are too large for a finer step to move them. */
const LEAST_STEP_MS = 0.01;

/** Runs the pacer's own steps a little ahead of time, and takes each permit for the moment that it falls due. */
export function book(pacer: Pacer, state: BudgetState, request: BookingRequest, nowMs: number): Booking {
  const { demand, lane, paysFor, leadMs, generation } = request;
  const paid = { lane, cost: demand.cost * paysFor, tokens: demand.tokens * paysFor };
  const leases: Lease[] = [];
  let { source } = request;
  for (let atMs = Math.max(nowMs, state.lastStepMs); ; ) {
    const hold = pacer.hold(paid, atMs);
    const horizonMs = nowMs + (leases.length > 0 ? 2 : 1) * leadMs;
    if (leases.length === request.count || (hold && hold.untilMs > horizonMs)) return { leases, hold };
    if (hold) {
      atMs = Math.max(hold.untilMs, atMs + LEAST_STEP_MS);
      source = hold.source;
      continue;
    }
    const untilMs = leases.length === 0 ? request.yieldsUntilMs(atMs) : undefined;
    if (untilMs) return { leases, hold: { owner: lane.scope, gate: TURN_GATE, untilMs, source }, yields: true };
    leases.push({ demand, permit: pacer.take(paid, atMs), bookedMs: atMs, dueMs: atMs, source, generation });
    state.lastStepMs = atMs;
    for (const backlog of [lane.backlog, lane.scopeBacklog]) {
      backlog.requests -= paysFor;
      backlog.cost -= paid.cost;
      backlog.tokens -= paid.tokens;
    }
  }
}

export function fleetLaneOf(lane: Lane, loadFactor: number): FleetLane {
  const scaled = ({ requests, cost, tokens }: Backlog): Backlog => ({
    requests: requests * loadFactor,
    cost: cost * loadFactor,
    tokens: tokens * loadFactor,
  });
  return { ...lane, backlog: scaled(lane.backlog), scopeBacklog: scaled(lane.scopeBacklog) };
}
