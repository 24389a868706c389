import pLimit, { type LimitFunction } from 'p-limit';
import { InputChanged } from '../errors.js';
import { HostHealth } from '../health/host-health.js';
import type { Stop } from '../journal/records.js';
import { addBacklog, addInFlight, type WorkLane } from '../lanes/lanes.js';
import { needsExactTimer } from '../waits.js';
import type { ActiveTask } from './active-task.js';
import { ActiveTasks } from './active-tasks.js';
import { review, type SendPermit } from './attempt.js';
import { Intents } from './intents.js';
import { isBusy, type LaneHold, type LaneQueue, LaneQueues, OPEN_TASKS } from './lane-queues.js';
import type { EngineOptions, EnginePorts } from './ports.js';
import { Sampler } from './sampler.js';
import type { RunStatus } from './status.js';
import * as stops from './stops.js';

/** Rows answered without a request could otherwise keep signals and replies waiting for ever. */
const TRIES_PER_TURN = 500;
/** Slots are taken away when the bodies in flight would pass this. */
const MAX_BYTES_IN_FLIGHT = 48e6;
/** A large body counts at once, and is forgotten over the next few. */
const BODY_SIZE_DECAY = 0.8;
/** When a host's rows that sit out a backoff take this much memory, no more of its rows are read. */
const MAX_RESTING_BYTES = 20e6;
/** Of the room for open rows, this much is kept from failing ones, since only an untried row tells them from an outage. */
const SHARE_FOR_PROBES = 0.1;
/** Among so many lanes, the pacer is asked before a row is read, or each would hold one while it waits. */
const MANY_LANES = 1000;
/** The status looks at every lane, so with 100,000 of them it does that only every 2 s. */
const LANES_COUNTED_PER_MS = 50;
/** How soon a write that gave way to a safer probe looks again. */
const GIVE_WAY_MS = 1000;
const FOREVER = Number.POSITIVE_INFINITY;
const STOPPED: LaneHold = { owner: '', gate: 'stopped', untilMs: FOREVER, source: undefined };
const TOO_MANY_OPEN: LaneHold = { owner: OPEN_TASKS, gate: 'max-open', untilMs: FOREVER, source: undefined };

type BacklogCount = Pick<RunStatus, 'queued' | 'timeNeededMs'> & { readonly staleAtMs: number };

/** Sends each request when there is a slot for it and nothing holds it. */
export class Engine {
  readonly #ports: EnginePorts;
  readonly #options: EngineOptions;
  readonly #slots: LimitFunction;
  readonly #queues: LaneQueues;
  readonly #health: HostHealth;
  readonly #tasks: ActiveTasks;
  readonly #intents: Intents;
  readonly #sampler: Sampler;
  #stop: Stop | undefined;
  #crash: { readonly error: unknown } | undefined;
  #finish: (() => void) | undefined;
  #timer: { readonly atMs: number; readonly cancel: () => void } | undefined;
  #backlog: BacklogCount | undefined;
  #outsideHolds = 0;
  #typicalBodyBytes = 0;

  constructor(ports: EnginePorts, options: EngineOptions) {
    const { source, journal, pacer, clock, random } = ports;
    this.#ports = ports;
    this.#options = options;
    this.#slots = pLimit(options.concurrency);
    this.#queues = new LaneQueues((lane) => source.peek(lane));
    this.#health = new HostHealth(options, random);
    this.#tasks = new ActiveTasks(ports, options, this.#queues, this.#health, (stop) => this.stop(stop));
    this.#intents = new Intents(journal, clock, options.concurrency);
    this.#sampler = new Sampler(clock);
    journal.log.onFailure = (error) => this.stop(stops.diskFailed(error.message));
    pacer.onChange = (owner) => {
      this.#queues.reconsider(owner);
      this.#wakeAt(0);
    };
  }

  /** Resolves when nothing more will be sent and nothing is in flight, with the reasons why rows were left, if any. */
  async run(): Promise<readonly Stop[]> {
    const { failure } = this.#ports.journal.log;
    if (failure) this.stop(stops.diskFailed(failure.message));
    this.#wakeAll();
    await new Promise<void>((resolve) => {
      this.#finish = resolve;
      this.#pump();
    });
    if (this.#crash) throw this.#crash.error;
    return this.#stop ? [...this.#tasks.stops, this.#stop] : this.#tasks.stops;
  }

  /** Lets the requests in flight finish, and sends no more. */
  stop(stop: Stop): void {
    this.#stop ??= stop;
    this.#wakeAt(0);
  }

  /** Lets the rows that have begun finish, and begins no more. */
  beginNoMore(stop: Stop): void {
    if (!this.#queues.takesNewRows) return;
    this.#queues.takesNewRows = false;
    this.#tasks.stops.push(stop);
    this.#queues.reconsider();
    this.#wakeAt(0);
  }

  /** Sends nothing until this has settled. */
  holdUntil(released: Promise<unknown>): void {
    this.#outsideHolds += 1;
    const release = (): void => {
      this.#outsideHolds -= 1;
      this.#wakeAt(0);
    };
    released.then(release, release);
  }

  status(): RunStatus {
    const { pacer, clock } = this.#ports;
    const nowMs = clock.nowMs();
    const wait = this.#hasFreeSlot ? this.#queues.foremostWait() : undefined;
    const untilWallMs = wait && Number.isFinite(wait.untilMs) ? clock.wallMs() + wait.untilMs - nowMs : undefined;
    const { queued, timeNeededMs } = this.#countBacklog(nowMs);
    return {
      inFlight: this.#inFlight,
      concurrency: this.#options.concurrency,
      queued,
      waiting: wait && { source: wait.source, host: wait.host, untilWallMs },
      limits: pacer.limits(nowMs),
      timeNeededMs,
      breakers: this.#health.breakers,
      stopping: this.#stopping,
    };
  }

  #countBacklog(nowMs: number): BacklogCount {
    const { source, pacer } = this.#ports;
    if (this.#backlog && nowMs < this.#backlog.staleAtMs) return this.#backlog;
    const open = source.lanes.filter((lane) => lane.backlog.requests > 0 && this.#queues.of(lane).state !== 'closed');
    this.#backlog = {
      queued: open.reduce((sum, lane) => sum + lane.backlog.requests, 0),
      timeNeededMs: pacer.timeNeededMs(open, nowMs),
      staleAtMs: nowMs + Math.floor(source.lanes.length / LANES_COUNTED_PER_MS),
    };
    return this.#backlog;
  }

  get #inFlight(): number {
    return this.#slots.activeCount + this.#slots.pendingCount;
  }

  /** p-limit is given a request only when it can start, since a row is read and its permit taken just before. */
  get #hasFreeSlot(): boolean {
    return this.#inFlight < this.#slots.concurrency;
  }

  get #stopping(): boolean {
    return this.#stop !== undefined || this.#crash !== undefined;
  }

  get #maySend(): boolean {
    return this.#queues.hasReady && this.#hasFreeSlot && !this.#stopping && this.#outsideHolds === 0;
  }

  get #isIdle(): boolean {
    return this.#inFlight === 0 && (this.#stopping || !(this.#queues.hasReady || this.#queues.hasHeld));
  }

  readonly #pump = (): void => {
    if (!this.#finish) return;
    const { clock, journal, pacer } = this.#ports;
    const queues = this.#queues;
    let isFinished = false;
    try {
      queues.fireTimers(clock.nowMs());
      for (let tries = 0; tries < TRIES_PER_TURN && this.#maySend; tries++) queues.tryNext(this.#offer);
      isFinished = this.#isIdle && (this.#stopping || !this.#findMoreWork());
    } catch (error) {
      this.#fail(error);
    }
    const nowMs = clock.nowMs();
    const holder = this.#hasFreeSlot ? (queues.foremostWait()?.source ?? 'replies') : 'concurrency';
    this.#sampler.note(holder, this.#inFlight, nowMs);
    if (isFinished || nowMs >= this.#sampler.dueMs) {
      journal.append({ type: 'sample', atMs: clock.wallMs(), ...this.#sampler.take(), limits: pacer.limits(nowMs) });
    }
    if (isFinished) {
      this.#timer?.cancel();
      this.#finish();
      this.#finish = undefined;
    } else if (this.#maySend || this.#isIdle) this.#wakeAt(0);
    else this.#wakeAt(Math.min(queues.nextTimerMs, this.#sampler.dueMs), needsExactTimer(holder));
  };

  /** Replies come in groups, and the first of a group has usually filled the slots of them all. */
  readonly #refill = (): void => {
    if (this.#hasFreeSlot) this.#pump();
  };

  /** Returns whether the source had anything kept back until now. */
  #findMoreWork(): boolean {
    const more = this.#ports.source.whenIdle?.();
    if (!more) return false;
    for (const task of more.tasks) this.#tasks.open(this.#tasks.read(task, { isNew: false }), 'last');
    this.#wakeAll();
    if (more.stop) this.stop(more.stop);
    return true;
  }

  #wakeAll(): void {
    const { source } = this.#ports;
    for (const lane of source.lanes) if (source.peek(lane) !== undefined) this.#queues.wake(this.#queues.of(lane));
  }

  #wakeAt(atMs: number, isExact = false): void {
    if (!this.#finish || (this.#timer && this.#timer.atMs <= atMs)) return;
    const { clock } = this.#ports;
    this.#timer?.cancel();
    const wake = (): void => {
      this.#timer = undefined;
      this.#pump();
    };
    this.#timer = { atMs, cancel: clock.after(Math.max(0, atMs - clock.nowMs()), wake, isExact) };
  }

  /** Sends the next request of a lane, or returns what holds it. */
  readonly #offer = (queue: LaneQueue): LaneHold | undefined => {
    const { lane, waiting } = queue;
    const nowMs = this.#ports.clock.nowMs();
    if (this.#tasks.isStopped(lane)) return void this.#queues.close([lane]);
    const unreachable = this.#health.unreachableFault(lane, nowMs);
    const early = (unreachable ? undefined : this.#healthHold(lane, nowMs)) ?? this.#readRow(queue, nowMs);
    const active = waiting[0] ?? (this.#queues.takesNewRows ? queue.unopened : undefined);
    if (early || !active) return early;
    const fault = unreachable ?? this.#tasks.keyFault(active);
    const reads = active.hop.request.effect === 'read';
    if (!fault) {
      const paced = this.#pacerHold(active.hop, nowMs);
      const hold = reads ? paced : this.#intents.hold(active, paced, nowMs);
      if (hold || queue.state === 'closed') return hold;
    }
    if (!waiting.shift()) {
      queue.unopened = undefined;
      this.#queues.openCount += 1;
    }
    if (fault) return void this.#tasks.abandon(active, fault);
    this.#weigh(active.hop.request.body?.length ?? 0, 1);
    // A write takes its permit after its sync, or requests would bunch up behind the disk.
    const permit = reads ? this.#takePermit(active, nowMs) : this.#commit(queue, active);
    void this.#slots(this.#send, active, permit).then(this.#refill);
    return undefined;
  };

  /** Reads the lane's next row, if it has no open task or needs a probe. Returns what keeps it from having either. */
  #readRow(queue: LaneQueue, nowMs: number): LaneHold | undefined {
    const { source } = this.#ports;
    const { lane, waiting, probeDepth } = queue;
    const hasUntriedHead = waiting.length > 0 && waiting[0]?.history.firstSerial === 0;
    const needsProbe = probeDepth !== undefined && !(probeDepth === 0 && hasUntriedHead);
    queue.probeDepth = undefined;
    if ((waiting.length > 0 && !needsProbe) || !this.#queues.takesNewRows) return undefined;
    const hold = this.#newRowHold(queue, needsProbe, nowMs);
    if (hold) return waiting.length > 0 ? undefined : hold;
    const task = probeDepth || !queue.unopened ? source.take(lane, probeDepth ?? 0) : undefined;
    const active = task ? this.#tasks.read(task) : queue.unopened;
    // A row that resumes may begin in another lane, or with a wait.
    if (active && !needsProbe && active.hop.lane === lane && !active.hop.notBeforeMs) queue.unopened = active;
    else {
      if (active === queue.unopened) queue.unopened = undefined;
      this.#tasks.open(active, 'first');
    }
    return undefined;
  }

  #newRowHold({ lane, unopened }: LaneQueue, isProbe: boolean, nowMs: number): LaneHold | undefined {
    const queues = this.#queues;
    const { restingBytes } = queues.loadOf(lane.site);
    const share = restingBytes > 0 && !isProbe ? 1 - SHARE_FOR_PROBES : 1;
    if (queues.openCount >= this.#options.maxOpen * share) return TOO_MANY_OPEN;
    if (restingBytes >= MAX_RESTING_BYTES * share)
      return { owner: lane.origin, gate: 'resting', untilMs: queues.nextRestEndMs, source: 'backoff' };
    const asksFirst = !unopened && this.#ports.source.lanes.length > MANY_LANES;
    return asksFirst ? this.#pacerHold({ lane, cost: 1, tokens: 0 }, nowMs) : undefined;
  }

  #healthHold(lane: WorkLane, nowMs: number): LaneHold | undefined {
    const untilMs = this.#health.nextMs(lane, nowMs);
    const owner = lane.origin;
    if (untilMs > nowMs) return { owner, gate: `probing ${lane.keyed ? '' : lane.scope}`, untilMs, source: 'breaker' };
    if (lane.repeatable || !this.#health.breakerOf(lane).isOpen) return undefined;
    // A probe that may leave a write in doubt is the last resort.
    const givesWay = lane.site.lanes.some((other) => other.repeatable && isBusy(this.#queues.of(other).state));
    return givesWay ? { owner, gate: 'safe-probes-first', untilMs: nowMs + GIVE_WAY_MS, source: 'breaker' } : undefined;
  }

  /** Also closes a lane that the server would hold for longer than `--max-wait`. */
  #pacerHold(demand: { lane: WorkLane; cost: number; tokens: number }, nowMs: number): LaneHold | undefined {
    const hold = this.#ports.pacer.hold(demand, nowMs);
    const waitMs = hold?.source === 'retry-after' || hold?.source === 'reset' ? hold.untilMs - nowMs : 0;
    if (waitMs > this.#options.maxWaitMs && waitMs < FOREVER) this.#tasks.stopForLongWait(demand.lane, waitMs);
    return hold;
  }

  #takePermit({ hop, history }: ActiveTask, nowMs: number): SendPermit {
    const permit = this.#ports.pacer.take(hop, nowMs);
    addBacklog(hop.lane, -1, hop.cost, hop.tokens);
    addInFlight(hop.lane, 1);
    return { permit, ticket: this.#health.leaving(hop.lane, history) };
  }

  async #commit(queue: LaneQueue, active: ActiveTask): Promise<SendPermit | undefined> {
    const { lane } = queue;
    const holdOf = (nowMs: number): LaneHold | undefined =>
      this.#stopping || queue.state === 'closed'
        ? STOPPED
        : (this.#healthHold(lane, nowMs) ?? this.#ports.pacer.hold(active.hop, nowMs));
    const permit = await this.#intents.commit(active, holdOf, (nowMs) => this.#takePermit(active, nowMs));
    if (!permit) this.#queues.enqueue(active, 'first');
    this.#queues.reconsider(lane.scope);
    if (this.#maySend) this.#pump();
    return permit;
  }

  readonly #send = async (active: ActiveTask, leave: SendPermit | Promise<SendPermit | undefined>): Promise<void> => {
    const { sender, clock } = this.#ports;
    const { hop } = active;
    const { lane } = hop;
    try {
      const granted = leave instanceof Promise ? await leave : leave;
      if (!granted) return;
      const { permit, ticket } = granted;
      const signed = hop.token?.sign(hop.request) ?? hop.request;
      const request = active.cookies?.addTo(signed) ?? signed;
      const handedMs = clock.nowMs();
      const result = await sender.send(request, hop.policy, hop.download);
      addInFlight(lane, -1);
      let renewal: Promise<void> | undefined;
      if (result.withdrawn) {
        permit.settle('unsent', clock.nowMs());
        this.#health.withdrawn(lane, ticket);
        this.#tasks.withdrawn(active);
      } else {
        this.#weigh((request.body?.length ?? 0) + (result.reply?.body.length ?? 0), BODY_SIZE_DECAY);
        if (result.fault?.code === 'input-changed') this.stop(stops.INPUT_CHANGED);
        const lacksProbeRows = this.#queues.loadOf(lane.site).busyQueues === 0;
        const sent = { request, result, permit, ticket, handedMs, lacksProbeRows };
        renewal = this.#tasks.attempted(active, review(active, sent, this.#ports, this.#health, this.#options));
      }
      this.#queues.reconsider(lane.scope);
      this.#queues.reconsider(lane.origin);
      if (renewal) await renewal;
    } catch (error) {
      this.#fail(error);
    }
  };

  /** Fits the number of slots to the size of the bodies. */
  #weigh(bodyBytes: number, decay: number): void {
    this.#typicalBodyBytes = Math.max(bodyBytes, this.#typicalBodyBytes * decay);
    const slots = Math.min(this.#options.concurrency, Math.ceil(MAX_BYTES_IN_FLIGHT / this.#typicalBodyBytes));
    if (slots !== this.#slots.concurrency) this.#slots.concurrency = slots;
  }

  #fail(error: unknown): void {
    if (error instanceof InputChanged) this.#stop ??= stops.INPUT_CHANGED;
    else this.#crash ??= { error };
  }
}
