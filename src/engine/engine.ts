import pLimit, { type LimitFunction } from 'p-limit';
import { isRead } from '../exchange.js';
import { HostHealth } from '../health/host-health.js';
import { InputChanged } from '../input/table.js';
import type { Stop } from '../journal/records.js';
import { addBacklog } from '../lanes/lanes.js';
import { needsExactTimer } from '../waits.js';
import type { ActiveTask } from './active-task.js';
import { ActiveTasks } from './active-tasks.js';
import { attempt, type SendPermit } from './attempt.js';
import { Intents } from './intents.js';
import { type Hold, type LaneQueue, LaneQueues } from './lane-queues.js';
import type { EngineOptions, EnginePorts } from './ports.js';
import { Sampler } from './sampler.js';
import type { RunStatus } from './status.js';
import * as stops from './stops.js';

/** Rows answered without a request could otherwise keep signals and replies waiting for ever. */
const TRIES_PER_TURN = 500;
const MAX_BYTES_IN_FLIGHT = 48e6;
/** A large reply counts at once, and is forgotten over the next few. */
const REPLY_SIZE_DECAY = 0.8;
/** Past this many rows sitting out a backoff, a lane reads no more, so that memory stays flat. */
const MAX_RESTING = 5000;
const NEVER: Hold = { owner: '', gate: 'stopped', untilMs: Number.POSITIVE_INFINITY, source: undefined };

/** Sends each request when there is a slot for it and nothing holds it. */
export class Engine {
  readonly #ports: EnginePorts;
  readonly #options: EngineOptions;
  readonly #slots: LimitFunction;
  readonly #lines: LaneQueues;
  readonly #health: HostHealth;
  readonly #tasks: ActiveTasks;
  readonly #intents: Intents;
  readonly #sampler: Sampler;
  #stop: Stop | undefined;
  #crash: { readonly error: unknown } | undefined;
  #finish: (() => void) | undefined;
  #timer: { readonly atMs: number; readonly cancel: () => void } | undefined;
  #bodyBytesInFlight = 0;
  #typicalReplyBytes = 0;

  constructor(ports: EnginePorts, options: EngineOptions) {
    const { source, journal, pacer, clock, random } = ports;
    this.#ports = ports;
    this.#options = options;
    this.#slots = pLimit(options.concurrency);
    this.#lines = new LaneQueues((lane) => source.peek(lane));
    this.#health = new HostHealth(options, this.#lines, random, (entries, error) =>
      journal.append({ type: 'answers', atMs: clock.wallMs(), answers: [{ entries, outcome: 'pending', error }] }),
    );
    this.#tasks = new ActiveTasks(ports, options, this.#lines, this.#health, (stop) => this.stop(stop));
    this.#intents = new Intents(journal, clock, options.concurrency);
    this.#sampler = new Sampler(clock.nowMs());
    journal.log.onFailure = (error) => this.stop(stops.diskFailed(error.message));
    pacer.onChange = (owner) => {
      this.#lines.reconsider(owner);
      this.#wakeAt(0);
    };
  }

  /** Resolves when nothing more will be sent and nothing is in flight, with the reasons why rows were left, if any. */
  async run(): Promise<readonly Stop[]> {
    const { source, journal } = this.#ports;
    if (journal.log.failure) this.stop(stops.diskFailed(journal.log.failure.message));
    for (const lane of source.lanes) this.#lines.wake(this.#lines.of(lane));
    await new Promise<void>((resolve) => {
      this.#finish = resolve;
      this.#pump();
    });
    if (this.#crash) throw this.#crash.error;
    return this.#stop ? [...this.#health.stops, this.#stop] : this.#health.stops;
  }

  /** Lets the requests in flight finish, and sends no more. */
  stop(stop: Stop): void {
    this.#stop ??= stop;
    this.#wakeAt(0);
  }

  status(): RunStatus {
    const { source, pacer, clock } = this.#ports;
    const nowMs = clock.nowMs();
    const wait = this.#hasRoom() ? this.#lines.foremostWait() : undefined;
    const untilWallMs = wait && Number.isFinite(wait.untilMs) ? clock.wallMs() + wait.untilMs - nowMs : undefined;
    const open = source.lanes.filter((lane) => lane.backlog.requests > 0 && this.#lines.of(lane).place !== 'closed');
    return {
      inFlight: this.#inFlight,
      concurrency: this.#options.concurrency,
      queued: open.reduce((sum, lane) => sum + lane.backlog.requests, 0),
      waiting: wait && { source: wait.source, host: wait.host, untilWallMs },
      limits: pacer.limits(nowMs),
      timeNeededMs: pacer.timeNeededMs(open, nowMs),
      breakers: this.#health.breakers,
      stopping: this.#stopping,
    };
  }

  get #inFlight(): number {
    return this.#slots.activeCount + this.#slots.pendingCount;
  }

  get #stopping(): boolean {
    return this.#stop !== undefined || this.#crash !== undefined;
  }

  #hasRoom(): boolean {
    const bytes = this.#bodyBytesInFlight + this.#inFlight * this.#typicalReplyBytes;
    return this.#inFlight < this.#options.concurrency && (this.#inFlight === 0 || bytes < MAX_BYTES_IN_FLIGHT);
  }

  readonly #pump = (): void => {
    if (!this.#finish) return;
    const { clock, journal, pacer } = this.#ports;
    const lines = this.#lines;
    const mayGo = (): boolean => !this.#stopping && lines.hasReady && this.#hasRoom();
    try {
      lines.fireTimers(clock.nowMs());
      for (let tries = 0; tries < TRIES_PER_TURN && mayGo(); tries++) lines.tryNext(this.#offer);
    } catch (error) {
      this.#fail(error);
    }
    const nowMs = clock.nowMs();
    const holder = this.#hasRoom() ? (lines.foremostWait()?.source ?? 'replies') : 'concurrency';
    this.#sampler.note(holder, this.#inFlight, nowMs);
    const finished = this.#inFlight === 0 && (this.#stopping || !(lines.hasReady || lines.hasHeld));
    if (finished || nowMs >= this.#sampler.dueMs) {
      journal.append({ type: 'sample', atMs: clock.wallMs(), ...this.#sampler.take(), limits: pacer.limits(nowMs) });
    }
    if (!finished) {
      this.#wakeAt(mayGo() ? 0 : Math.min(lines.nextTimerMs, this.#sampler.dueMs), needsExactTimer(holder));
      return;
    }
    this.#timer?.cancel();
    this.#finish();
    this.#finish = undefined;
  };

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

  /** Sends the head of a line, or returns what holds it. */
  readonly #offer = (line: LaneQueue): Hold | undefined => {
    const { clock } = this.#ports;
    const nowMs = clock.nowMs();
    const unreachableFault = this.#health.unreachableFault(line.lane, nowMs);
    const trouble = unreachableFault ? undefined : this.#health.hold(line, nowMs);
    if (trouble) return trouble;
    if (line.resting >= MAX_RESTING && line.waiting.length === 0) {
      return { owner: line.lane.scope, gate: 'resting', untilMs: this.#lines.nextRestEndMs, source: 'backoff' };
    }
    const active = this.#tasks.headOf(line);
    if (!active) return undefined;
    const fault = unreachableFault ?? this.#tasks.keyFault(active);
    if (fault) {
      this.#tasks.abandon(this.#dequeue(line, active), fault);
      return undefined;
    }
    const hold = this.#ports.pacer.hold(active.hop, nowMs);
    const fromServer = hold?.source === 'retry-after' || hold?.source === 'reset';
    if (hold && fromServer && Number.isFinite(hold.untilMs) && hold.untilMs - nowMs > this.#options.maxWaitMs) {
      this.#health.stopLine(line, stops.longWait(line.lane.host, hold.untilMs - nowMs, clock.wallMs()));
    }
    const reads = isRead(active.hop.request.method);
    const obstacle = reads ? hold : this.#intents.hold(active, hold, nowMs);
    if (obstacle || line.place === 'closed') return obstacle;
    line.waiting.shift();
    line.inFlight += 1;
    // A change takes its permit after its sync, or requests would bunch up behind the disk.
    const departure = reads ? this.#depart(active, nowMs) : this.#commit(line, active);
    void this.#slots(this.#fly, line, active, departure).then(this.#pump);
    return undefined;
  };

  #dequeue(line: LaneQueue, active: ActiveTask): ActiveTask {
    line.waiting.shift();
    addBacklog(line.lane, -1, active.hop.cost, active.hop.tokens);
    return active;
  }

  #depart({ hop }: ActiveTask, nowMs: number): SendPermit {
    const permit = this.#ports.pacer.take(hop, nowMs);
    addBacklog(hop.lane, -1, hop.cost, hop.tokens);
    return { permit, isProbe: this.#health.depart(hop.lane) };
  }

  async #commit(line: LaneQueue, active: ActiveTask): Promise<SendPermit | undefined> {
    const holdOf = (nowMs: number): Hold | undefined =>
      this.#stopping || line.place === 'closed'
        ? NEVER
        : (this.#health.hold(line, nowMs) ?? this.#ports.pacer.hold(active.hop, nowMs));
    const departure = await this.#intents.commit(active, holdOf, (nowMs) => this.#depart(active, nowMs));
    if (!departure) this.#lines.enqueue(active, 'first');
    this.#lines.reconsider(line.lane.scope);
    if (this.#lines.hasReady) this.#pump();
    return departure;
  }

  readonly #fly = async (
    line: LaneQueue,
    active: ActiveTask,
    leave: SendPermit | Promise<SendPermit | undefined>,
  ): Promise<void> => {
    const bodyBytes = active.hop.request.body?.length ?? 0;
    this.#bodyBytesInFlight += bodyBytes;
    try {
      const departure = leave instanceof Promise ? await leave : leave;
      if (!departure) return;
      const made = await attempt(active, departure, this.#ports, this.#health, this.#options);
      this.#typicalReplyBytes = Math.max(made?.reply?.body.length ?? 0, this.#typicalReplyBytes * REPLY_SIZE_DECAY);
      this.#lines.reconsider(line.lane.scope);
      this.#lines.reconsider(line.lane.origin);
      const next = made ? this.#tasks.land(active, made) : this.#tasks.takeBack(active);
      if (next) await next;
    } catch (error) {
      this.#fail(error);
    } finally {
      line.inFlight -= 1;
      this.#bodyBytesInFlight -= bodyBytes;
    }
  };

  #fail(error: unknown): void {
    if (error instanceof InputChanged) this.#stop ??= stops.INPUT_CHANGED;
    else this.#crash ??= { error };
  }
}
