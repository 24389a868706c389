import { Heap } from '../collections/heap.js';
import type { Site, WorkLane } from '../lanes/lanes.js';
import type { Hold } from '../pacing/pacer.js';
import { WAIT_SOURCES, type WaitSource } from '../waits.js';
import type { ActiveTask } from './active-task.js';

/** A pacer's hold, or one of the engine's own. One without a source is not counted as a wait. */
export type LaneHold = Omit<Hold, 'source'> & { readonly source: WaitSource | undefined };

/** The owner of the holds that end when any task does. */
export const OPEN_TASKS = 'open-tasks';
/** In a ranking of lanes, those with only new rows come after all that have an open task. */
const NEW_ROWS_RANK = 2 ** 52;
/** A resting task takes about this much memory, beside its request's body. */
const TASK_BYTES = 4000;

/** A lane's place in the scheduler. */
export class LaneQueue {
  readonly lane: WorkLane;
  /** Open tasks that may go: retries and next hops. */
  readonly waiting: ActiveTask[] = [];
  /** The next row, once it has been read. It is not open until its turn comes. */
  unopened: ActiveTask | undefined;
  /** Open an untried row, from this depth in the lane, and send it before any that is waiting. */
  probeDepth: number | undefined;
  state: 'idle' | 'ready' | 'closed' | Parking = 'idle';
  /** The gate that it was let out of, until it is known whether the next one there may follow. */
  cameFrom: Gate | undefined;

  constructor(lane: WorkLane) {
    this.lane = lane;
  }
}

/** The lanes under one hold. Only the first is tried again, so a reply never sets off a scan of them all. */
interface Gate {
  hold: LaneHold;
  host: string;
  /** One that is no longer its queue's `state` is passed over. */
  readonly parkings: Heap<Parking>;
  size: number;
  timerMs: number;
}

interface Parking {
  readonly queue: LaneQueue;
  readonly gate: Gate;
}

/** A wait of one task's own. */
export interface Rest {
  readonly untilMs: number;
  readonly source: WaitSource;
}

interface Resting extends Rest {
  readonly active: ActiveTask;
  readonly position: Position;
}

type Position = 'first' | 'last';

interface SiteLoad {
  /** Its queues that are ready or parked. */
  busyQueues: number;
  restingBytes: number;
}

/** Keeps track of which lanes may be tried now, and of what the others wait for. */
export class LaneQueues {
  /** Tasks that have begun, and have neither ended nor been dropped with their lane. */
  openCount = 0;
  takesNewRows = true;
  readonly #queues: (LaneQueue | undefined)[] = [];
  readonly #ready = new Heap<LaneQueue>();
  readonly #gates = new Map<string, Map<string, Gate>>();
  readonly #gatesBySource = new Map(WAIT_SOURCES.map((source) => [source, new Set<Gate>()]));
  readonly #gateTimers = new Heap<Gate>();
  readonly #restTimers = new Heap<Resting>();
  readonly #restingBySource = new Map(WAIT_SOURCES.map((source) => [source, new Set<Resting>()]));
  readonly #loads = new Map<Site, SiteLoad>();
  readonly #nextRowOf: (lane: WorkLane) => number | undefined;
  #heldCount = 0;
  #parkingCount = 0;

  constructor(nextRowOf: (lane: WorkLane) => number | undefined) {
    this.#nextRowOf = nextRowOf;
  }

  get hasReady(): boolean {
    return this.#ready.size > 0;
  }

  /** Something is waiting that will be ready later. */
  get hasHeld(): boolean {
    return this.#heldCount > 0;
  }

  get nextTimerMs(): number {
    return Math.min(this.#gateTimers.firstRank, this.#restTimers.firstRank);
  }

  get nextRestEndMs(): number {
    return this.#restTimers.firstRank;
  }

  of(lane: WorkLane): LaneQueue {
    this.#queues[lane.index] ??= new LaneQueue(lane);
    return this.#queues[lane.index] as LaneQueue;
  }

  loadOf(site: Site): SiteLoad {
    let load = this.#loads.get(site);
    if (!load) {
      load = { busyQueues: 0, restingBytes: 0 };
      this.#loads.set(site, load);
    }
    return load;
  }

  /** Makes an idle lane ready, if it has work. Open tasks go first, then the lane with least in flight, then file order. */
  wake(queue: LaneQueue): void {
    if (queue.state !== 'idle') return;
    const { lane, waiting, unopened } = queue;
    const row = waiting[0]?.task.row ?? (this.takesNewRows ? (unopened?.task.row ?? this.#nextRowOf(lane)) : undefined);
    if (row === undefined) return;
    this.#setState(queue, 'ready');
    this.#ready.push(queue, rankOf(queue) + lane.backlog.inFlight * 2 ** 32 + row);
  }

  /** Gives the next ready lane to `offer`, which returns what holds it, if anything. */
  tryNext(offer: (queue: LaneQueue) => LaneHold | undefined): void {
    const queue = this.#ready.pop();
    if (!queue) return;
    const { cameFrom } = queue;
    queue.cameFrom = undefined;
    const hold = queue.state === 'closed' ? undefined : offer(queue);
    if (queue.state === 'ready') {
      this.#setState(queue, 'idle');
      if (!hold) this.wake(queue);
      else if (this.#park(queue, hold, cameFrom) === cameFrom) return;
    }
    if (cameFrom) this.#open(cameFrom);
  }

  /** Something has changed for an owner, or for all, so its gates are worth trying. */
  reconsider(owner?: string): void {
    if (owner === undefined) for (const each of [...this.#gates.keys()]) this.reconsider(each);
    else if (this.#gates.size > 0) for (const gate of this.#gates.get(owner)?.values() ?? []) this.#open(gate);
  }

  /** Puts an open task in its lane, at once or after a wait of its own. */
  enqueue(active: ActiveTask, position: Position, rest?: Rest): void {
    const queue = this.of(active.hop.lane);
    if (queue.state === 'closed') this.release(1);
    else if (rest) {
      const resting = { untilMs: rest.untilMs, source: rest.source, active, position };
      this.#restTimers.push(resting, rest.untilMs);
      this.#restingBySource.get(rest.source)?.add(resting);
      this.#countResting(resting, 1);
    } else {
      // What held the lane's new rows may not hold this task, which also goes before those of other lanes.
      if (queue.waiting.length === 0) queue.cameFrom ??= this.#unpark(queue);
      if (position === 'first') queue.waiting.unshift(active);
      else queue.waiting.push(active);
      this.wake(queue);
    }
  }

  /** So many open tasks have ended. */
  release(count: number): void {
    this.openCount -= count;
    this.reconsider(OPEN_TASKS);
  }

  /** Nothing more is sent in these lanes. */
  close(lanes: readonly WorkLane[]): void {
    const gates = new Set<Gate | undefined>();
    let droppedCount = 0;
    for (const queue of lanes.map((lane) => this.of(lane))) {
      gates.add(this.#unpark(queue));
      this.#setState(queue, 'closed');
      droppedCount += queue.waiting.splice(0).length;
    }
    for (const resting of [...this.#restingBySource.values()].flatMap((set) => [...set])) {
      if (this.of(resting.active.hop.lane).state === 'closed' && this.#endRest(resting)) droppedCount += 1;
    }
    for (const gate of gates) if (gate) this.#open(gate);
    this.release(droppedCount);
  }

  fireTimers(nowMs: number): void {
    while (this.#restTimers.firstRank <= nowMs) {
      const resting = this.#restTimers.pop();
      if (resting && this.#endRest(resting)) this.enqueue(resting.active, resting.position);
    }
    while (this.#gateTimers.firstRank <= nowMs) {
      const timerMs = this.#gateTimers.firstRank;
      const gate = this.#gateTimers.pop();
      if (gate?.timerMs !== timerMs) continue;
      gate.timerMs = Number.POSITIVE_INFINITY;
      this.#open(gate);
    }
  }

  /** The most forceful wait now in force. One that holds a whole lane outranks one that holds a row. */
  foremostWait(): (Rest & { readonly host: string }) | undefined {
    if (this.#heldCount === 0) return undefined;
    for (const [source, [gate]] of this.#gatesBySource) {
      if (gate) return { source, host: gate.host, untilMs: gate.hold.untilMs };
    }
    for (const [source, [resting]] of this.#restingBySource) {
      if (resting) return { source, host: resting.active.hop.lane.host, untilMs: resting.untilMs };
    }
    return undefined;
  }

  #park(queue: LaneQueue, hold: LaneHold, cameFrom: Gate | undefined): Gate {
    const gates = this.#gates.get(hold.owner) ?? new Map<string, Gate>();
    const gate = gates.get(hold.gate) ?? {
      hold,
      host: '',
      parkings: new Heap<Parking>(),
      size: 0,
      timerMs: Number.POSITIVE_INFINITY,
    };
    this.#gates.set(hold.owner, gates.set(hold.gate, gate));
    this.#setOf(gate)?.delete(gate);
    gate.hold = hold;
    gate.host = queue.lane.host;
    this.#setOf(gate)?.add(gate);
    const parking = { queue, gate };
    gate.parkings.push(parking, rankOf(queue) + (gate === cameFrom ? 0 : ++this.#parkingCount));
    gate.size += 1;
    this.#heldCount += 1;
    this.#setState(queue, parking);
    const dueMs = Math.min(hold.untilMs, hold.recheckMs ?? hold.untilMs);
    if (dueMs < gate.timerMs) {
      gate.timerMs = dueMs;
      this.#gateTimers.push(gate, gate.timerMs);
    }
    return gate;
  }

  /** Returns the gate that the queue was parked at, if any. */
  #unpark(queue: LaneQueue): Gate | undefined {
    if (typeof queue.state === 'string') return undefined;
    const { gate } = queue.state;
    this.#setState(queue, 'idle');
    this.#heldCount -= 1;
    gate.size -= 1;
    if (gate.size === 0) this.#setOf(gate)?.delete(gate);
    return gate;
  }

  /** Lets the first lane out. When it has been tried, `tryNext` lets out the one after, unless it came straight back. */
  #open(gate: Gate): void {
    for (let parking = gate.parkings.pop(); parking; parking = gate.parkings.pop()) {
      const { queue } = parking;
      if (queue.state !== parking) continue;
      this.#unpark(queue);
      this.wake(queue);
      if (typeof queue.state === 'string' && queue.state === 'idle') continue;
      queue.cameFrom = gate;
      return;
    }
    const gates = this.#gates.get(gate.hold.owner);
    if (gates?.get(gate.hold.gate) === gate) gates.delete(gate.hold.gate);
    if (gates?.size === 0) this.#gates.delete(gate.hold.owner);
  }

  /** Returns whether it was still resting. */
  #endRest(resting: Resting): boolean {
    const wasResting = this.#restingBySource.get(resting.source)?.delete(resting) ?? false;
    if (wasResting) this.#countResting(resting, -1);
    return wasResting;
  }

  #countResting({ active: { hop }, source }: Resting, sign: 1 | -1): void {
    this.#heldCount += sign;
    // Polls are bounded by --max-open instead.
    if (source !== 'poll')
      this.loadOf(hop.lane.site).restingBytes += sign * (TASK_BYTES + (hop.request.body?.length ?? 0));
  }

  #setState(queue: LaneQueue, state: LaneQueue['state']): void {
    this.loadOf(queue.lane.site).busyQueues += Number(isBusy(state)) - Number(isBusy(queue.state));
    queue.state = state;
  }

  #setOf({ hold: { source } }: Gate): Set<Gate> | undefined {
    return source && this.#gatesBySource.get(source);
  }
}

/** The lane has a row that could go, but for a hold on its host or quota. */
export function isBusy(state: LaneQueue['state']): boolean {
  return typeof state === 'string' ? state === 'ready' : state.gate.hold.owner !== OPEN_TASKS;
}

function rankOf({ waiting }: LaneQueue): number {
  return waiting.length > 0 ? 0 : NEW_ROWS_RANK;
}
