import type { Demand, Hold, Lane } from '../../pacing/pacer.js';
import type { Booking, Lease } from './booking.js';

/** An unused lease is given back after this long, since a pause may have begun meanwhile. */
export const LEASE_LIFE_MS = 50;
/** The engine is told when a wait longer than this will end. */
export const LONG_WAIT_MS = 250;
/** A lane that asks again this soon had another request ready. */
const AT_ONCE_MS = 2;
const MOST_LEASES = 64;

/** A lane's place in a budget: what it has asked for, and what it has been given. */
export class LaneLeases {
  /** Oldest first. */
  leases: Lease[] = [];
  /** The request that the next round is to book for. */
  wanted: Demand | undefined;
  /** How many leases to book at once. It grows only while they are used up as fast as they come. */
  size = 1;
  /** What held it in the last round, and when another is worth it. */
  held: { readonly hold: Hold; readonly pollMs: number } | undefined;
  /** Until then, a free place under a cap is left to another process. */
  yieldsUntilMs: number | undefined;
  #taken: { readonly demand: Demand; readonly atMs: number } | undefined;

  constructor(
    readonly lane: Lane,
    /** Its own, so that the lanes behind it are asked too. */
    readonly gate: string,
  ) {}

  /** A lease is booked for the request at hand, and serves a later one only if that weighs the same. */
  leaseFor({ cost, tokens }: Demand, countsTokens: boolean): Lease | undefined {
    return this.leases.find(({ demand }) => demand.cost === cost && (!countsTokens || demand.tokens === tokens));
  }

  use(lease: Lease, demand: Demand, nowMs: number): void {
    this.leases.splice(this.leases.indexOf(lease), 1);
    this.#taken = { demand, atMs: nowMs };
  }

  ask(demand: Demand, nowMs: number): void {
    const taken = this.#taken;
    const isAtOnce = taken !== undefined && nowMs - taken.atMs < AT_ONCE_MS;
    // The engine also asks about a request that has just left, to see when the next could.
    if (isAtOnce && taken.demand === demand) return;
    if (taken) this.size = isAtOnce ? Math.min(MOST_LEASES, this.size * 2) : Math.ceil(this.size / 2);
    this.#taken = undefined;
    this.wanted = demand;
  }

  /** Takes in a round's result. Returns whether it is news to the engine; if not, the rounds go on asking for it. */
  receive({ leases, hold, yields }: Booking, pollMs: number, nowMs: number): boolean {
    const before = this.held?.hold;
    this.leases.push(...leases);
    this.held = hold && { hold, pollMs };
    if (!yields) this.yieldsUntilMs = undefined;
    const isLong = ({ untilMs }: Hold): boolean => Number.isFinite(untilMs) && untilMs > nowMs + LONG_WAIT_MS;
    const isSameWait = hold && before && !isLong(hold) && !isLong(before);
    if (leases.length === 0 && isSameWait) return false;
    this.wanted = undefined;
    return true;
  }

  /** Takes out the leases that were due before then. */
  expire(dueBeforeMs: number): Lease[] {
    if (!this.leases.some(({ dueMs }) => dueMs < dueBeforeMs)) return [];
    const expired = this.leases.filter(({ dueMs }) => dueMs < dueBeforeMs);
    this.leases = this.leases.filter(({ dueMs }) => dueMs >= dueBeforeMs);
    this.size = 1;
    return expired;
  }
}
