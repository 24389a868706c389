import { randomUUID } from 'node:crypto';
import type { Random } from '../../clock.js';
import { createPacer } from '../../pacing/create-pacer.js';
import type { Demand, Feedback, Hold, Lane, LimitView, Pacer, PacingOptions, Pause } from '../../pacing/pacer.js';
import { newScope, type ScopePause } from '../../pacing/scope.js';
import { limitsStatedBy, statedSpanMs } from '../../pacing/stated.js';
import { type Booking, book, fleetLaneOf, type Lease, TURN_GATE } from './booking.js';
import { LaneLeases, LEASE_LIFE_MS, LONG_WAIT_MS } from './lane-leases.js';
import { LocalCopy, type OnConnection } from './local-copy.js';
import { holdShare } from './outage-share.js';
import { nextPollMs, POLL_MS } from './polling.js';
import {
  countAhead,
  dropSilentMembers,
  HEARTBEAT_MS,
  isOthersPlace,
  loadFactor,
  type Member,
  othersIn,
  overwriteState,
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
export interface ProcessContext {
  readonly store: Store;
  readonly random: Random;
  /** The concurrency that no lease has claimed. */
  freeSlots: number;
  /** These lanes are worth asking about again, as are any that found no free slot. */
  changed(lanes: readonly Lane[]): void;
  readonly onConnection: OnConnection;
}

/** The steps of one round, which stand only if no other process has written meanwhile. */
interface RoundResult {
  readonly endingCount: number;
  readonly bookings: ReadonlyMap<LaneLeases, Booking>;
  readonly leases: readonly Lease[];
  readonly isChanged: boolean;
}

/**
 * One process's dealings with one shared budget, on the store's clock. A round settles the requests that have ended,
 * books leases for those that want to go, and swaps the result in. Without Redis, the same rounds run on the copy alone.
 */
export class Budget {
  readonly #options: BudgetOptions;
  readonly #process: ProcessContext;
  readonly #copy: LocalCopy;
  readonly #pacer: Pacer;
  readonly #lanes = new Map<Lane, LaneLeases>();
  /** Booked and not yet ended, oldest first. */
  readonly #open = new Set<Lease>();
  readonly #endings: { readonly lease: Lease; readonly feedback: Feedback; readonly atMs: number }[] = [];
  /** Those that the present round has found. */
  #pauses: Pause[] = [];
  /** Those that only our copy knows of, since they came during an outage. */
  #offlinePauses: ScopePause[] = [];
  #round: Promise<void> | undefined;
  #isInRound = false;
  #timer: { readonly atMs: number; readonly cancel: () => void } | undefined;
  #servedMs = 0;
  #countsTokens = false;
  #hasMetOtherRelease = false;
  /** As they were last known to all. A share is a share of these. */
  #agreedLimits: readonly LimitView[] = [];
  #discardsPause: boolean;

  constructor(key: string, options: BudgetOptions, context: ProcessContext) {
    this.#options = options;
    this.#process = context;
    this.#discardsPause = options.retryNow;
    this.#copy = new LocalCopy(context.store, key, context.onConnection);
    const onPause = (pause: Pause): unknown => this.#pauses.push(pause);
    const shared = { ...options, onlyBetween: undefined, pauses: [], onPause };
    this.#pacer = createPacer(shared, context.store.clock, context.random, this.#copy.state);
  }

  /** `full` says that it has no lease, and that there is no slot to book one for. */
  hold(demand: Demand, nowMs: number): Hold | 'full' | undefined {
    const laneLeases = this.#leasesOf(demand.lane);
    const waitFor = (untilMs: number, source = laneLeases.held?.hold.source ?? 'redis'): Hold => ({
      owner: demand.lane.scope,
      gate: laneLeases.gate,
      untilMs,
      source,
    });
    // Their timer is due, and brings the round that tells of them.
    for (const lease of laneLeases.expire(nowMs - LEASE_LIFE_MS)) this.#end(lease, 'unsent', nowMs);
    let lease = laneLeases.leaseFor(demand, this.#countsTokens);
    if (!lease) {
      if (this.#process.freeSlots <= 0) return 'full';
      laneLeases.ask(demand, nowMs);
      if (laneLeases.wanted && nowMs >= (laneLeases.held?.pollMs ?? 0)) this.#begin();
      // Without Redis the round is over already, too soon for the engine to be told to ask again.
      lease = laneLeases.leaseFor(demand, this.#countsTokens);
      if (!lease) laneLeases.ask(demand, nowMs);
      this.#schedule();
    }
    if (lease) return lease.dueMs > nowMs + 0.01 ? waitFor(lease.dueMs, lease.source) : undefined;
    // With nothing in the way, a change may as well have its intent written while Redis answers.
    if (!laneLeases.held || !laneLeases.wanted) return waitFor(nowMs + 1);
    // A time that is near may go to another process. Only a lease ends such a wait.
    const { hold } = laneLeases.held;
    return hold.untilMs > nowMs + LONG_WAIT_MS ? { ...hold, gate: laneLeases.gate } : waitFor(Number.POSITIVE_INFINITY);
  }

  take(demand: Demand, nowMs: number): (feedback: Feedback, endMs: number) => void {
    const laneLeases = this.#leasesOf(demand.lane);
    const lease = laneLeases.leaseFor(demand, this.#countsTokens);
    if (!lease) throw new Error('a permit was taken that hold had not found');
    laneLeases.use(lease, demand, nowMs);
    return (feedback, endMs) => {
      this.#end(lease, feedback, endMs);
      if (typeof feedback !== 'string' && (feedback.signals.throttled || feedback.signals.retryAfterMs)) {
        this.#giveBack(Number.POSITIVE_INFINITY, endMs);
      }
      // Otherwise the engine is about to ask for the slot, and one round can do both.
      if (laneLeases.wanted) this.#begin();
      this.#schedule();
    };
  }

  limits(nowMs: number): LimitView[] {
    return this.#pacer.limits(Math.max(nowMs, this.#copy.state.lastStepMs));
  }

  timeNeededMs(lanes: readonly Lane[], nowMs: number): number {
    const factor = this.#loadFactor();
    return this.#pacer.timeNeededMs(
      lanes.map((lane) => fleetLaneOf(lane, factor)),
      nowMs,
    );
  }

  /** Gives back what is unused, tells of the last replies, and leaves. */
  async close(): Promise<void> {
    this.#copy.isClosed = true;
    this.#timer?.cancel();
    await this.#round;
    this.#giveBack(Number.POSITIVE_INFINITY, this.#nowMs);
    if (this.#endings.length > 0 || this.#copy.id in this.#copy.state.members) this.#begin();
    await this.#round;
  }

  /** It has no work left, and nothing to tell the store. */
  get isIdle(): boolean {
    return !this.#isInRound && !this.#copy.isOffline && this.#open.size + this.#endings.length + this.#backlog() === 0;
  }

  get #nowMs(): number {
    return this.#process.store.clock.nowMs();
  }

  get #leadMs(): number {
    return LEAD_MS + 2 * this.#process.store.roundTripMs;
  }

  #leasesOf(lane: Lane): LaneLeases {
    const laneLeases = this.#lanes.get(lane) ?? new LaneLeases(lane, `lease ${this.#lanes.size}`);
    if (!this.#lanes.has(lane)) this.#copy.allowFor(statedSpanMs(limitsStatedBy(this.#options.statedFor(lane.origin))));
    this.#lanes.set(lane, laneLeases);
    return laneLeases;
  }

  #backlog(): number {
    const backlogs = new Set([...this.#lanes.keys()].map((lane) => lane.scopeBacklog));
    return [...backlogs].reduce((sum, { requests }) => sum + requests, 0);
  }

  #loadFactor(): number {
    return loadFactor(this.#copy.state, this.#copy.id, this.#backlog());
  }

  #end(lease: Lease, feedback: Feedback, atMs: number): void {
    this.#open.delete(lease);
    this.#process.freeSlots += 1;
    this.#endings.push({ lease, feedback, atMs });
  }

  #giveBack(dueBeforeMs: number, nowMs: number): void {
    for (const laneLeases of this.#lanes.values()) {
      for (const lease of laneLeases.expire(dueBeforeMs)) this.#end(lease, 'unsent', nowMs);
    }
  }

  #nextRoundMs(): number {
    const { state, id } = this.#copy;
    let atMs = this.#open.size > 0 ? (state.members[id]?.seenMs ?? 0) + HEARTBEAT_MS : Number.POSITIVE_INFINITY;
    for (const { wanted, held } of this.#lanes.values()) if (wanted) atMs = Math.min(atMs, held?.pollMs ?? 0);
    return this.#endings.length > 0 ? 0 : atMs;
  }

  #schedule(): void {
    if (this.#isInRound) return;
    this.#wakeAt(this.#nextRoundMs());
    for (const { leases } of this.#lanes.values()) if (leases[0]) this.#wakeAt(leases[0].dueMs + LEASE_LIFE_MS + 1);
  }

  #wakeAt(atMs: number): void {
    if (this.#copy.isClosed || atMs >= (this.#timer?.atMs ?? Number.POSITIVE_INFINITY)) return;
    this.#timer?.cancel();
    const cancel = this.#process.store.clock.after(Math.max(0, atMs - this.#nowMs) + 0.01, () => {
      this.#timer = undefined;
      this.#giveBack(this.#nowMs - LEASE_LIFE_MS, this.#nowMs);
      if (this.#nowMs >= this.#nextRoundMs()) this.#begin();
      this.#schedule();
    });
    this.#timer = { atMs, cancel };
  }

  #begin(): void {
    if (!this.#isInRound) this.#round = this.#runRound();
  }

  async #runRound(): Promise<void> {
    this.#isInRound = true;
    let result = this.#step();
    for (let losses = 0; !this.#copy.isOffline; losses++) {
      const claimMs = losses > 0 ? this.#leadMs : 0;
      if (await this.#copy.commit(result.isChanged, claimMs)) break;
      this.#process.freeSlots += result.leases.length;
      result = this.#step();
    }
    this.#isInRound = false;
    this.#apply(result);
    this.#schedule();
  }

  #step(): RoundResult {
    const { state, id, generation } = this.#copy;
    const nowMs = this.#nowMs;
    this.#pauses = [];
    if (this.#discardsPause && this.#isPaused(nowMs))
      overwriteState(state, { ...state, scope: newScope(), stateId: randomUUID() });
    if (!this.#copy.isOffline) state.scope.pauses.push(...this.#offlinePauses);
    for (const { lease, feedback, atMs } of this.#endings) {
      state.lastStepMs = Math.max(state.lastStepMs, atMs);
      if (lease.generation === generation) lease.permit.settle(feedback, state.lastStepMs);
    }
    const bookings = new Map<LaneLeases, Booking>();
    for (const laneLeases of this.#lanes.values()) {
      if (laneLeases.wanted) bookings.set(laneLeases, this.#book(laneLeases, laneLeases.wanted, nowMs));
    }
    const leases = [...bookings.values()].flatMap((booking) => booking.leases);
    const before = state.members[id];
    const member = this.#member(bookings, leases, nowMs);
    const isChanged =
      this.#copy.isClosed ||
      this.#endings.length + leases.length + this.#offlinePauses.length > 0 ||
      typeof before?.awaits !== typeof member.awaits ||
      nowMs >= (before?.seenMs ?? 0) + HEARTBEAT_MS;
    if (isChanged) this.#recordMember(member, nowMs);
    return { endingCount: this.#endings.length, bookings, leases, isChanged };
  }

  #isPaused(nowMs: number): boolean {
    const sources = [...this.#lanes.values()].map(({ wanted }) => wanted && this.#pacer.hold(wanted, nowMs)?.source);
    return sources.includes('retry-after') || sources.includes('reset');
  }

  #book(laneLeases: LaneLeases, demand: Demand, nowMs: number): Booking {
    const { state, id, generation } = this.#copy;
    const { lane } = laneLeases;
    const ready = this.#options.readyIn?.(lane) ?? lane.backlog.requests;
    const sharers = this.#copy.sharersAt(nowMs);
    const count = Math.min(this.#process.freeSlots, sharers > 1 ? 1 : laneLeases.size, Math.max(1, ready));
    const hold =
      this.#holdForOtherRelease(lane, nowMs) ?? (sharers > 1 ? this.#holdForShare(demand, sharers, nowMs) : undefined);
    if (hold || count <= 0 || this.#copy.isClosed) return { leases: [], hold };
    const yieldsUntilMs = (atMs: number): number | undefined => {
      if (atMs > nowMs + 1 && countAhead(state, id, atMs) > 0) return atMs;
      if (!isOthersPlace(state, id, this.#open.size)) return undefined;
      laneLeases.yieldsUntilMs ??= nowMs + POLL_MS + this.#leadMs;
      return laneLeases.yieldsUntilMs > nowMs ? laneLeases.yieldsUntilMs : undefined;
    };
    const paysFor = Math.max(1, sharers / (1 + othersIn(state, id).length));
    const fleetLane = fleetLaneOf(lane, this.#loadFactor() * paysFor);
    const source = laneLeases.held?.hold.source ?? 'redis';
    const request = {
      demand,
      lane: fleetLane,
      count,
      paysFor,
      leadMs: this.#leadMs,
      generation,
      source,
      yieldsUntilMs,
    };
    const booking = book(this.#pacer, state, request, nowMs);
    this.#process.freeSlots -= booking.leases.length;
    return booking;
  }

  #holdForOtherRelease({ scope, host }: Lane, nowMs: number): Hold | undefined {
    const untilMs = this.#copy.otherReleaseUntilMs;
    if (untilMs <= nowMs) return undefined;
    if (!this.#hasMetOtherRelease)
      this.#options.onNotice?.(
        `${host}: an older ratebatch was using this budget in Redis, so this run waited for it.`,
      );
    this.#hasMetOtherRelease = true;
    return { owner: scope, gate: TURN_GATE, untilMs, source: 'redis' };
  }

  #holdForShare(demand: Demand, count: number, nowMs: number): Hold | undefined {
    const { origin, scope } = demand.lane;
    const share = {
      count,
      limits: this.#agreedLimits.length > 0 ? this.#agreedLimits : this.limits(nowMs),
      statedConcurrency: this.#options.statedFor(origin).concurrency,
      inFlight: this.#open.size,
      lastSentMs: this.#servedMs,
    };
    const wait = holdShare(share, demand, nowMs);
    return wait && { ...wait, owner: scope, gate: TURN_GATE };
  }

  #member(bookings: RoundResult['bookings'], leases: readonly Lease[], nowMs: number): Member {
    const waits = [...bookings.values()].flatMap(({ hold }) => hold?.untilMs ?? []);
    const soonestMs = Math.min(...waits);
    const [oldest = leases[0]] = this.#open;
    return {
      seenMs: nowMs,
      servedMs: leases.at(-1)?.bookedMs ?? this.#servedMs,
      servedCount: servedCountAfter(this.#copy.state, this.#copy.id, leases.length),
      awaits: waits.length === 0 ? null : Number.isFinite(soonestMs) ? soonestMs : 'reply',
      inFlight: this.#open.size + leases.length,
      busySinceMs: oldest?.bookedMs ?? nowMs,
      backlog: this.#backlog(),
    };
  }

  #recordMember(member: Member, nowMs: number): void {
    const { state, id } = this.#copy;
    state.members[id] = member;
    if (this.#copy.isClosed) delete state.members[id];
    dropSilentMembers(state, nowMs);
    const limits = this.limits(nowMs);
    this.#countsTokens = limits.some(({ unit }) => unit.includes('token'));
    if (this.#copy.sharersAt(nowMs) === 1) this.#agreedLimits = limits;
    const spansMs = [
      ...limits.flatMap(({ windowMs, resetMs }) => [windowMs ?? 0, resetMs ?? 0]),
      ...this.#pauses.map(({ untilWallMs }) => untilWallMs - this.#process.store.clock.wallMs()),
    ];
    state.usefulUntilMs = Math.max(state.usefulUntilMs, nowMs + Math.max(0, ...spansMs));
    state.outlivesBatch ||= !this.#options.isWorker;
  }

  #apply({ endingCount, bookings, leases }: RoundResult): void {
    const nowMs = this.#nowMs;
    this.#discardsPause = false;
    this.#endings.splice(0, endingCount);
    this.#servedMs = leases.at(-1)?.bookedMs ?? this.#servedMs;
    const lateMs = Math.max(0, nowMs - (leases[0]?.dueMs ?? nowMs));
    for (const lease of leases) {
      lease.dueMs += lateMs;
      this.#open.add(lease);
    }
    const { state, id } = this.#copy;
    const pollMs = ({ hold }: Booking): number => (hold ? nextPollMs(state, id, hold, this.#leadMs, nowMs) : nowMs);
    const changed: Lane[] = [];
    for (const laneLeases of this.#lanes.values()) {
      const booking = bookings.get(laneLeases);
      if (booking && laneLeases.receive(booking, pollMs(booking), nowMs)) changed.push(laneLeases.lane);
      // A reply may have ended any wait.
      else if (!booking && laneLeases.held && endingCount > 0) laneLeases.held = { ...laneLeases.held, pollMs: 0 };
    }
    if (!this.#copy.isOffline) this.#offlinePauses = [];
    for (const pause of this.#pauses) {
      const untilMs = nowMs + pause.untilWallMs - this.#process.store.clock.wallMs();
      if (this.#copy.isOffline)
        this.#offlinePauses.push({ routes: pause.routes ?? null, source: pause.source, untilMs });
      this.#options.onPause(pause);
    }
    this.#process.changed(changed);
  }
}
