import { Heap } from '../collections/heap.js';
import type { WorkLane } from '../lanes/lanes.js';
import { WAIT_SOURCES, type WaitSource } from '../waits.js';
import type { ActiveTask } from './active-task.js';

/** A lane's place in the scheduler. */
export class LaneQueue {
  readonly lane: WorkLane;
  /** Tasks that have been read and may go: retries, next hops, and the row at the head. */
  readonly waiting: ActiveTask[] = [];
  inFlight = 0;
  /** Tasks that are sitting out a wait of their own. */
  resting = 0;
  /** Send a row that has not been tried, from this depth in the lane, before any that is waiting. */
  freshDepth: number | undefined;
  place: 'idle' | 'ready' | 'closed' | Gate = 'idle';
  /** The gate that it was let out of, until it is known whether the next in that queue may follow. */
  cameFrom: Gate | undefined;

  constructor(lane: WorkLane) {
    this.lane = lane;
  }
}

/** A pacer's `Hold`, or one of the engine's own. One without a source is too short to count as a wait. */
export interface Hold {
  readonly owner: string;
  readonly gate: string;
  readonly untilMs: number;
  readonly source: WaitSource | undefined;
}

/** The lines held by one obstacle. Only the first is tried again, so a reply never sets off a scan of them all. */
interface Gate {
  obstacle: Hold;
  readonly queue: LaneQueue[];
  timerMs: number;
}

export interface Wait {
  readonly source: WaitSource;
  readonly host: string;
  readonly untilMs: number;
}

/** Keeps track of which lines may be tried now, and of what the others wait for. */
export class LaneQueues {
  readonly #lines: (LaneQueue | undefined)[] = [];
  readonly #ready = new Heap<LaneQueue>();
  readonly #gates = new Map<string, Map<string, Gate>>();
  readonly #gatesBySource = new Map(WAIT_SOURCES.map((source) => [source, new Set<Gate>()]));
  readonly #gateTimers = new Heap<Gate>();
  readonly #restTimers = new Heap<ActiveTask>();
  readonly #restingBySource = new Map(WAIT_SOURCES.map((source) => [source, new Set<ActiveTask>()]));
  readonly #nextRowOf: (lane: WorkLane) => number | undefined;
  #heldCount = 0;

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
    const line = this.#lines[lane.index] ?? new LaneQueue(lane);
    this.#lines[lane.index] = line;
    return line;
  }

  nextRowOf(line: LaneQueue): number | undefined {
    return line.waiting[0]?.task.row ?? this.#nextRowOf(line.lane);
  }

  /** Makes an idle line ready, if it has work. The line with least in flight goes first, and then file order. */
  wake(line: LaneQueue): void {
    const row = line.place === 'idle' ? this.nextRowOf(line) : undefined;
    if (row === undefined) return;
    line.place = 'ready';
    this.#ready.push(line, line.inFlight * 2 ** 32 + row);
  }

  /** Gives the next ready line to `attempt`, which returns what holds it, if anything. */
  tryNext(attempt: (line: LaneQueue) => Hold | undefined): void {
    const line = this.#ready.pop();
    if (!line) return;
    const { cameFrom } = line;
    line.cameFrom = undefined;
    const obstacle = line.place === 'closed' ? undefined : attempt(line);
    if (line.place === 'ready') {
      line.place = 'idle';
      if (obstacle) this.#park(line, obstacle, cameFrom);
      else this.wake(line);
    }
    if (cameFrom && line.place !== cameFrom) this.#open(cameFrom);
  }

  /** Something has changed for an owner, so its gates are worth trying. */
  reconsider(owner: string): void {
    const gates = this.#gates.get(owner);
    if (gates) for (const gate of gates.values()) this.#open(gate);
  }

  /** Puts a task in its line, at once or after a wait of its own. */
  enqueue(active: ActiveTask, position: 'first' | 'last', rest?: { untilMs: number; source: WaitSource }): void {
    const line = this.of(active.hop.lane);
    if (line.place === 'closed') return;
    if (rest) {
      active.restUntilMs = rest.untilMs;
      line.resting += 1;
      this.#heldCount += 1;
      this.#restTimers.push(active, rest.untilMs);
      this.#restingBySource.get(rest.source)?.add(active);
      return;
    }
    if (position === 'first') line.waiting.unshift(active);
    else line.waiting.push(active);
    this.wake(line);
  }

  /** Nothing more of this line is sent. */
  close(line: LaneQueue): void {
    const { place } = line;
    line.place = 'closed';
    line.waiting.length = 0;
    this.#heldCount -= line.resting;
    line.resting = 0;
    if (typeof place === 'string') return;
    place.queue.splice(place.queue.indexOf(line), 1);
    this.#heldCount -= 1;
    this.#open(place);
  }

  fireTimers(nowMs: number): void {
    while (this.#gateTimers.firstRank <= nowMs) {
      const timerMs = this.#gateTimers.firstRank;
      const gate = this.#gateTimers.pop();
      if (gate?.timerMs !== timerMs) continue;
      gate.timerMs = Number.POSITIVE_INFINITY;
      this.#open(gate);
    }
    while (this.#restTimers.firstRank <= nowMs) {
      const active = this.#restTimers.pop();
      if (!active) continue;
      for (const resting of this.#restingBySource.values()) resting.delete(active);
      const line = this.of(active.hop.lane);
      if (line.place === 'closed') continue;
      line.resting -= 1;
      this.#heldCount -= 1;
      this.enqueue(active, 'last');
    }
  }

  /** The most forceful wait now in force. One that holds a whole line outranks one that holds a row. */
  foremostWait(): Wait | undefined {
    if (this.#heldCount === 0) return undefined;
    for (const source of WAIT_SOURCES) {
      const gate = firstOf(this.#gatesBySource.get(source));
      if (gate) return { source, host: gate.queue[0]?.lane.host ?? '', untilMs: gate.obstacle.untilMs };
    }
    for (const source of this.#restTimers.size > 0 ? WAIT_SOURCES : []) {
      const active = firstOf(this.#restingBySource.get(source));
      if (active) return { source, host: active.hop.lane.host, untilMs: active.restUntilMs };
    }
    return undefined;
  }

  #park(line: LaneQueue, obstacle: Hold, cameFrom: Gate | undefined): void {
    const gates = this.#gates.get(obstacle.owner) ?? new Map<string, Gate>();
    const gate = gates.get(obstacle.gate) ?? { obstacle, queue: [], timerMs: Number.POSITIVE_INFINITY };
    this.#gates.set(obstacle.owner, gates.set(obstacle.gate, gate));
    this.#setOf(gate)?.delete(gate);
    gate.obstacle = obstacle;
    this.#setOf(gate)?.add(gate);
    if (gate === cameFrom) gate.queue.unshift(line);
    else gate.queue.push(line);
    line.place = gate;
    this.#heldCount += 1;
    if (obstacle.untilMs >= gate.timerMs) return;
    gate.timerMs = obstacle.untilMs;
    this.#gateTimers.push(gate, gate.timerMs);
  }

  /** Lets the first line out. When it has been tried, `tryNext` lets out the one after, unless it came straight back. */
  #open(gate: Gate): void {
    for (let line = gate.queue.shift(); line; line = gate.queue.shift()) {
      this.#heldCount -= 1;
      line.place = 'idle';
      this.wake(line);
      if (line.place === 'idle') continue;
      line.cameFrom = gate;
      break;
    }
    if (gate.queue.length === 0) this.#setOf(gate)?.delete(gate);
  }

  #setOf({ obstacle: { source } }: Gate): Set<Gate> | undefined {
    return source && this.#gatesBySource.get(source);
  }
}

function firstOf<Item>(items: ReadonlySet<Item> | undefined): Item | undefined {
  return items?.size ? items.values().next().value : undefined;
}
