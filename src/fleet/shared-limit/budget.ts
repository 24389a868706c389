import { randomUUID } from 'node:crypto';
import type { Random } from '../../clock.js';
import { createPacer } from '../../pacing/create-pacer.js';
import type { Demand, Feedback, Hold, Lane, LimitView, Pacer, PacingOptions, Pause } from '../../pacing/pacer.js';
import { newScope, type ScopePause } from '../../pacing/scope.js';
import { type Booking, book, fleetLaneOf, type Lease, TURN_GATE } from './booking.js';
import { nextLookMs, POLL_MS } from './look.js';
import { type OnReach, Replica } from './replica.js';
import { LEASE_LIFE_MS, LONG_WAIT_MS, Seat } from './seat.js';
import { holdShare } from './share.js';
import {
  countAhead,
  crowding,
  HEARTBEAT_MS,
  isOthersPlace,
  lapseDead,
  loadState,
  type Member,
  othersIn,
  servedCountAfter,
} from './state.js';
import type { Store } from './store.js';

/** Permits are booked this far ahead, and two round trips more, so that the wait for Redis costs no time. */
const LEAD_MS = 12;

export interface BudgetOptions extends PacingOptions {
  /** `--retry-now`: a budget that is paused at the start is learned anew. */
  readonly retryNow: boolean;
  readonly isWorker: boolean;
  /** How many of a lane's requests could leave now, if its backlog does not tell. */
  readonly readyIn?: (lane: Lane) => number;
}

/** What the budgets of one process have in common. */
export interface Host {
  readonly store: Store;
  readonly random: Random;
  /** The concurrency that no lease has claimed. */
  freeSlots: number;
  /** These lanes are worth asking about again, as are any that found no free slot. */
  changed(lanes: readonly Lane[]): void;
  readonly reached: OnReach;
}

/** The steps of one round, which stand only if no other process has written meanwhile. */
interface Draft {
  readonly endingCount: number;
  readonly bookings: ReadonlyMap<Seat, Booking>;
  readonly leases: readonly Lease[];
  readonly isChanged: boolean;
}

/**
 * One process's dealings with one shared budget, on the store's clock. A round settles the requests that have ended,
 * books leases for those that want to go, and swaps the result in. Without Redis, the same rounds run on the copy alone.
 */
export class Budget {
  readonly #options: BudgetOptions;
  readonly #host: Host;
  readonly #replica: Replica;
  readonly #pacer: Pacer;
  readonly #seats = new Map<Lane, Seat>();
  /** Booked and not yet ended, oldest first. */
  readonly #open = new Set<Lease>();
  readonly #endings: { readonly lease: Lease; readonly feedback: Feedback; readonly atMs: number }[] = [];
  /** Those that the present draft has found. */
  #pauses: Pause[] = [];
  /** Those that only our copy knows of, since they came during an outage. */
  #lonePauses: ScopePause[] = [];
  #round: Promise<void> | undefined;
  #isInRound = false;
  #timer: { readonly atMs: number; readonly cancel: () => void } | undefined;
  #servedMs = 0;
  #countsTokens = false;
  /** As they were last known to all. A share is a share of these. */
  #agreedLimits: readonly LimitView[] = [];
  #forgets: boolean;

  constructor(key: string, options: BudgetOptions, host: Host) {
    this.#options = options;
    this.#host = host;
    this.#forgets = options.retryNow;
    this.#replica = new Replica(host.store, key, host.reached);
    const onPause = (pause: Pause): unknown => this.#pauses.push(pause);
    const shared = { ...options, onlyBetween: undefined, pauses: [], onPause };
    this.#pacer = createPacer(shared, host.store.clock, host.random, this.#replica.state);
  }

  /** `full` says that it has no lease, and that there is no slot to book one for. */
  hold(demand: Demand, nowMs: number): Hold | 'full' | undefined {
    const seat = this.#seatOf(demand.lane);
    const waitFor = (untilMs: number, source = seat.held?.hold.source ?? 'redis'): Hold => ({
      owner: demand.lane.scope,
      gate: seat.gate,
      untilMs,
      source,
    });
    // Their timer is due, and brings the round that tells of them.
    for (const lease of seat.expire(nowMs - LEASE_LIFE_MS)) this.#end(lease, 'unsent', nowMs);
    let lease = seat.leaseFor(demand, this.#countsTokens);
    if (!lease) {
      if (this.#host.freeSlots <= 0) return 'full';
      seat.ask(demand, nowMs);
      if (seat.want && nowMs >= (seat.held?.lookMs ?? 0)) this.#begin();
      // Without Redis the round is over already, too soon for the engine to be told to ask again.
      lease = seat.leaseFor(demand, this.#countsTokens);
      if (!lease) seat.ask(demand, nowMs);
      this.#schedule();
    }
    if (lease) return lease.dueMs > nowMs + 0.01 ? waitFor(lease.dueMs, lease.source) : undefined;
    // With nothing in the way, a change may as well have its intent written while Redis answers.
    if (!seat.held || !seat.want) return waitFor(nowMs + 1);
    // A time that is near may go to another process. Only a lease ends such a wait.
    const { hold } = seat.held;
    return hold.untilMs > nowMs + LONG_WAIT_MS ? { ...hold, gate: seat.gate } : waitFor(Number.POSITIVE_INFINITY);
  }

  take(demand: Demand, nowMs: number): (feedback: Feedback, endMs: number) => void {
    const seat = this.#seatOf(demand.lane);
    const lease = seat.leaseFor(demand, this.#countsTokens);
    if (!lease) throw new Error('a permit was taken that hold had not found');
    seat.use(lease, demand, nowMs);
    return (feedback, endMs) => {
      this.#end(lease, feedback, endMs);
      if (typeof feedback !== 'string' && (feedback.signals.throttled || feedback.signals.retryAfterMs)) {
        this.#giveBack(Number.POSITIVE_INFINITY, endMs);
      }
      // Otherwise the engine is about to ask for the slot, and one round can do both.
      if (seat.want) this.#begin();
      this.#schedule();
    };
  }

  limits(nowMs: number): LimitView[] {
    return this.#pacer.limits(Math.max(nowMs, this.#replica.state.steppedMs));
  }

  timeNeededMs(lanes: readonly Lane[], nowMs: number): number {
    const crowd = this.#crowding();
    return this.#pacer.timeNeededMs(
      lanes.map((lane) => fleetLaneOf(lane, crowd)),
      nowMs,
    );
  }

  /** Gives back what is unused, tells of the last replies, and leaves. */
  async close(): Promise<void> {
    this.#replica.isClosed = true;
    this.#timer?.cancel();
    await this.#round;
    this.#giveBack(Number.POSITIVE_INFINITY, this.#nowMs);
    if (this.#endings.length > 0 || this.#replica.id in this.#replica.state.members) this.#begin();
    await this.#round;
  }

  get #nowMs(): number {
    return this.#host.store.clock.nowMs();
  }

  get #leadMs(): number {
    return LEAD_MS + 2 * this.#host.store.roundTripMs;
  }

  #seatOf(lane: Lane): Seat {
    const seat = this.#seats.get(lane) ?? new Seat(lane, `lease ${this.#seats.size}`);
    this.#seats.set(lane, seat);
    return seat;
  }

  #backlog(): number {
    const backlogs = new Set([...this.#seats.keys()].map((lane) => lane.scopeBacklog));
    return [...backlogs].reduce((sum, { requests }) => sum + requests, 0);
  }

  #crowding(): number {
    return crowding(this.#replica.state, this.#replica.id, this.#backlog());
  }

  #end(lease: Lease, feedback: Feedback, atMs: number): void {
    this.#open.delete(lease);
    this.#host.freeSlots += 1;
    this.#endings.push({ lease, feedback, atMs });
  }

  #giveBack(dueBeforeMs: number, nowMs: number): void {
    for (const seat of this.#seats.values()) {
      for (const lease of seat.expire(dueBeforeMs)) this.#end(lease, 'unsent', nowMs);
    }
  }

  #nextRoundMs(): number {
    const { state, id } = this.#replica;
    let atMs = this.#open.size > 0 ? (state.members[id]?.seenMs ?? 0) + HEARTBEAT_MS : Number.POSITIVE_INFINITY;
    for (const { want, held } of this.#seats.values()) if (want) atMs = Math.min(atMs, held?.lookMs ?? 0);
    return this.#endings.length > 0 ? 0 : atMs;
  }

  #schedule(): void {
    if (this.#isInRound) return;
    this.#wakeAt(this.#nextRoundMs());
    for (const { leases } of this.#seats.values()) if (leases[0]) this.#wakeAt(leases[0].dueMs + LEASE_LIFE_MS + 1);
  }

  #wakeAt(atMs: number): void {
    if (this.#replica.isClosed || atMs >= (this.#timer?.atMs ?? Number.POSITIVE_INFINITY)) return;
    this.#timer?.cancel();
    const cancel = this.#host.store.clock.after(Math.max(0, atMs - this.#nowMs) + 0.01, () => {
      this.#timer = undefined;
      this.#giveBack(this.#nowMs - LEASE_LIFE_MS, this.#nowMs);
      if (this.#nowMs >= this.#nextRoundMs()) this.#begin();
      this.#schedule();
    });
    this.#timer = { atMs, cancel };
  }

  #begin(): void {
    if (!this.#isInRound) this.#round = this.#play();
  }

  async #play(): Promise<void> {
    this.#isInRound = true;
    let draft = this.#draft();
    for (let losses = 0; !this.#replica.isAlone; losses++) {
      const claimMs = losses > 0 ? this.#leadMs : 0;
      if (await this.#replica.commit(draft.isChanged, claimMs)) break;
      this.#host.freeSlots += draft.leases.length;
      draft = this.#draft();
    }
    this.#isInRound = false;
    this.#apply(draft);
    this.#schedule();
  }

  #draft(): Draft {
    const { state, id, generation } = this.#replica;
    const nowMs = this.#nowMs;
    this.#pauses = [];
    if (this.#forgets && this.#isPaused(nowMs))
      loadState(state, { ...state, scope: newScope(), lineage: randomUUID() });
    if (!this.#replica.isAlone) state.scope.pauses.push(...this.#lonePauses);
    for (const { lease, feedback, atMs } of this.#endings) {
      state.steppedMs = Math.max(state.steppedMs, atMs);
      if (lease.generation === generation) lease.permit.settle(feedback, state.steppedMs);
    }
    const bookings = new Map<Seat, Booking>();
    for (const seat of this.#seats.values()) {
      if (seat.want) bookings.set(seat, this.#book(seat, seat.want, nowMs));
    }
    const leases = [...bookings.values()].flatMap((booking) => booking.leases);
    const before = state.members[id];
    const member = this.#member(bookings, leases, nowMs);
    const isChanged =
      this.#replica.isClosed ||
      this.#endings.length + leases.length + this.#lonePauses.length > 0 ||
      typeof before?.awaits !== typeof member.awaits ||
      nowMs >= (before?.seenMs ?? 0) + HEARTBEAT_MS;
    if (isChanged) this.#sign(member, nowMs);
    return { endingCount: this.#endings.length, bookings, leases, isChanged };
  }

  #isPaused(nowMs: number): boolean {
    const sources = [...this.#seats.values()].map(({ want }) => want && this.#pacer.hold(want, nowMs)?.source);
    return sources.includes('retry-after') || sources.includes('reset');
  }

  #book(seat: Seat, demand: Demand, nowMs: number): Booking {
    const { state, id, generation } = this.#replica;
    const { lane } = seat;
    const ready = this.#options.readyIn?.(lane) ?? lane.backlog.requests;
    const sharers = this.#replica.sharersAt(nowMs);
    const count = Math.min(this.#host.freeSlots, sharers > 1 ? 1 : seat.size, Math.max(1, ready));
    const hold = sharers > 1 ? this.#holdForShare(demand, sharers, nowMs) : undefined;
    if (hold || count <= 0 || this.#replica.isClosed) return { leases: [], hold };
    const yieldsUntilMs = (atMs: number): number | undefined => {
      if (atMs > nowMs + 1 && countAhead(state, id, atMs) > 0) return atMs;
      if (!isOthersPlace(state, id, this.#open.size)) return undefined;
      seat.yieldsUntilMs ??= nowMs + POLL_MS + this.#leadMs;
      return seat.yieldsUntilMs > nowMs ? seat.yieldsUntilMs : undefined;
    };
    const standsFor = Math.max(1, sharers / (1 + othersIn(state, id).length));
    const fleetLane = fleetLaneOf(lane, this.#crowding() * standsFor);
    const source = seat.held?.hold.source ?? 'redis';
    const order = {
      demand,
      lane: fleetLane,
      count,
      standsFor,
      leadMs: this.#leadMs,
      generation,
      source,
      yieldsUntilMs,
    };
    const booking = book(this.#pacer, state, order, nowMs);
    this.#host.freeSlots -= booking.leases.length;
    return booking;
  }

  #holdForShare(demand: Demand, count: number, nowMs: number): Hold | undefined {
    const { origin, scope } = demand.lane;
    const sharer = {
      count,
      limits: this.#agreedLimits.length > 0 ? this.#agreedLimits : this.limits(nowMs),
      statedConcurrency: this.#options.statedFor(origin).concurrency,
      inFlight: this.#open.size,
      lastSentMs: this.#servedMs,
    };
    const wait = holdShare(sharer, demand, nowMs);
    return wait && { ...wait, owner: scope, gate: TURN_GATE };
  }

  #member(bookings: Draft['bookings'], leases: readonly Lease[], nowMs: number): Member {
    const waits = [...bookings.values()].flatMap(({ hold }) => hold?.untilMs ?? []);
    const soonestMs = Math.min(...waits);
    const [oldest = leases[0]] = this.#open;
    return {
      seenMs: nowMs,
      servedMs: leases.at(-1)?.bookedMs ?? this.#servedMs,
      servedCount: servedCountAfter(this.#replica.state, this.#replica.id, leases.length),
      awaits: waits.length === 0 ? null : Number.isFinite(soonestMs) ? soonestMs : 'reply',
      inFlight: this.#open.size + leases.length,
      busySinceMs: oldest?.bookedMs ?? nowMs,
      backlog: this.#backlog(),
    };
  }

  #sign(member: Member, nowMs: number): void {
    const { state, id } = this.#replica;
    state.members[id] = member;
    if (this.#replica.isClosed) delete state.members[id];
    lapseDead(state, nowMs);
    const limits = this.limits(nowMs);
    this.#countsTokens = limits.some(({ unit }) => unit.includes('token'));
    if (this.#replica.sharersAt(nowMs) === 1) this.#agreedLimits = limits;
    const spansMs = [
      ...limits.flatMap(({ windowMs, resetMs }) => [windowMs ?? 0, resetMs ?? 0]),
      ...this.#pauses.map(({ untilWallMs }) => untilWallMs - this.#host.store.clock.wallMs()),
    ];
    state.matterUntilMs = Math.max(state.matterUntilMs, nowMs + Math.max(0, ...spansMs));
    state.outlivesBatch ||= !this.#options.isWorker;
  }

  #apply({ endingCount, bookings, leases }: Draft): void {
    const nowMs = this.#nowMs;
    this.#forgets = false;
    this.#endings.splice(0, endingCount);
    this.#servedMs = leases.at(-1)?.bookedMs ?? this.#servedMs;
    const lateMs = Math.max(0, nowMs - (leases[0]?.dueMs ?? nowMs));
    for (const lease of leases) {
      lease.dueMs += lateMs;
      this.#open.add(lease);
    }
    const { state, id } = this.#replica;
    const lookMs = ({ hold }: Booking): number => (hold ? nextLookMs(state, id, hold, this.#leadMs, nowMs) : nowMs);
    const changed: Lane[] = [];
    for (const seat of this.#seats.values()) {
      const booking = bookings.get(seat);
      if (booking && seat.receive(booking, lookMs(booking), nowMs)) changed.push(seat.lane);
      // A reply may have ended any wait.
      else if (!booking && seat.held && endingCount > 0) seat.held = { ...seat.held, lookMs: 0 };
    }
    if (!this.#replica.isAlone) this.#lonePauses = [];
    for (const pause of this.#pauses) {
      const untilMs = nowMs + pause.untilWallMs - this.#host.store.clock.wallMs();
      if (this.#replica.isAlone) this.#lonePauses.push({ routes: pause.routes ?? null, source: pause.source, untilMs });
      this.#options.onPause(pause);
    }
    this.#host.changed(changed);
  }
}
