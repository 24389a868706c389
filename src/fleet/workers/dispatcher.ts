import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import type { Clock } from '../../clock.js';
import type { Request } from '../../exchange.js';
import type { Sender, SendResult } from '../../http/sender.js';
import type { StoredBudget } from '../shared-limit/stored-format.js';
import { type BatchSpec, BEAT_MS, type JobResult, type Phase } from './protocol.js';
import type { QueuePacer } from './queue-pacer.js';
import { Session } from './session.js';
import type { WorkerRegistry } from './worker-registry.js';

const BUSY_POLL_MS = 3;
const IDLE_POLL_MS = 20;
/** Workers that are running find a session within this. */
const JOIN_MS = 1500;
const LEAVE_MS = 3000;
/** A Redis that opens a session and then refuses its jobs is not back. One that serves it for this long is. */
const RECOVERY_MS = 2000;

const UNSTARTED: JobResult = { kind: 'returned', source: 'workers', forMs: 0 };
const lost = (code: string, message: string): JobResult => ({ kind: 'sent', sent: true, fault: { code, message } });
const WORKER_LOST = lost('worker-lost', 'the worker that had the request went away');
const QUEUE_LOST = lost('queue-lost', 'Redis went away while the request was in the queue');

export interface DispatchOptions {
  readonly batchId: string;
  readonly spec: BatchSpec;
  readonly retryNow: boolean;
  isStopping(): boolean;
  /** Told at each beat for as long as it lasts. */
  onRedisDown(cause: unknown, forMs: number): void;
  onRedisBack(): void;
  /** Told at each beat while no worker takes jobs, with the reasons of any that will not. */
  onNoWorker(objections: readonly string[], forMs: number): void;
}

interface QueuedSend {
  readonly request: Request;
  readonly resolve: (result: SendResult) => void;
}

/**
 * The coordinator's sender: each attempt is a job. A job that may have run without a word is reported as a lost reply,
 * so the engine repeats it under its key, as it would after a timeout. One loop does all the talking to Redis.
 */
export class Dispatcher implements Sender {
  readonly #unqueued: QueuedSend[] = [];
  readonly #queued = new Map<string, QueuedSend>();
  readonly #loop: Promise<void>;
  #jobCount = 0;
  #hasHeard = false;
  #lastWorkerSeenMs: number;
  #openedMs = 0;
  #downSinceMs: number | undefined;
  #ending: 'finished' | 'stopped' | undefined;

  constructor(
    readonly redis: Redis,
    readonly pacer: QueuePacer,
    readonly registry: WorkerRegistry,
    readonly clock: Clock,
    readonly options: DispatchOptions,
  ) {
    this.#lastWorkerSeenMs = clock.nowMs();
    this.#loop = this.#run();
  }

  send(request: Request): Promise<SendResult> {
    return new Promise((resolve) => this.#unqueued.push({ request, resolve }));
  }

  /** Sends the workers home, and clears up. The budgets go too if the batch is `finished`. */
  close(ending: 'finished' | 'stopped'): Promise<void> {
    this.#ending = ending;
    return this.#loop;
  }

  async #run(): Promise<void> {
    const { redis, clock, options } = this;
    while (!this.#ending) {
      let session: Session | undefined;
      try {
        session = await Session.open(redis, options.batchId, options.spec, this.#runningPhase);
        this.#openedMs = clock.nowMs();
        this.#lastWorkerSeenMs = clock.nowMs();
        await this.#serve(session);
      } catch (error) {
        this.#downSinceMs ??= clock.nowMs();
        options.onRedisDown(error, clock.nowMs() - this.#downSinceMs);
      }
      this.registry.update(new Map(), clock.nowMs());
      for (const id of this.#queued.keys()) this.#answer(id, QUEUE_LOST);
      for (const call of this.#unqueued.splice(0)) this.#resolve(call, UNSTARTED);
      await session?.close();
      if (this.#downSinceMs !== undefined && !this.#ending) await sleep(BEAT_MS);
    }
  }

  get #runningPhase(): Phase {
    return this.options.retryNow && !this.#hasHeard ? 'retry-now' : 'running';
  }

  /** Returns when the run is over, or the session has gone. */
  async #serve(session: Session): Promise<void> {
    // A Redis that is back before our next command may still have lost its last writes.
    const connection = this.redis.stream;
    for (let beatMs = 0; !this.#ending; ) {
      if (this.redis.stream !== connection) throw new Error('the connection was lost');
      if (this.clock.nowMs() >= beatMs) {
        if (!(await this.#beat(session))) return;
        beatMs = this.clock.nowMs() + (this.registry.slots > 0 ? BEAT_MS : IDLE_POLL_MS * 2);
      }
      const jobs = this.#unqueued.splice(0).map((call) => {
        const id = `job-${++this.#jobCount}`;
        this.#queued.set(id, call);
        return [id, this.pacer.jobFor(call.request)] as const;
      });
      if (jobs.length > 0) await session.add(jobs);
      if (!(await this.#collect(session))) await sleep(this.#queued.size > 0 ? BUSY_POLL_MS : IDLE_POLL_MS / 4);
    }
    await this.#finishSession(session);
  }

  async #collect(session: Session): Promise<boolean> {
    const outcomes = this.#queued.size > 0 ? await session.collect() : [];
    for (const [id, outcome] of outcomes) this.#answer(id, outcome);
    this.#hasHeard ||= outcomes.length > 0;
    if (outcomes.length > 0 && this.#downSinceMs !== undefined) this.#recovered();
    return outcomes.length > 0;
  }

  async #beat(session: Session): Promise<boolean> {
    const { registry, options, clock } = this;
    const isStopping = options.isStopping();
    const heartbeats = await session.beat(isStopping ? 'stopping' : this.#runningPhase);
    if (!heartbeats) return false;
    if (this.#downSinceMs !== undefined && clock.nowMs() - this.#openedMs > RECOVERY_MS) this.#recovered();
    registry.update(heartbeats, clock.nowMs());
    this.pacer.workersChanged();
    if (registry.slots > 0) this.#lastWorkerSeenMs = clock.nowMs();
    const objections = registry.workers.flatMap(({ objection }) => objection ?? []);
    const withoutWorkersMs = clock.nowMs() - this.#lastWorkerSeenMs;
    if (withoutWorkersMs > JOIN_MS) options.onNoWorker(objections, withoutWorkersMs);
    if (this.#queued.size === 0) return true;

    const removed = await session.remove('failed');
    if (isStopping || registry.slots === 0) removed.push(...(await session.remove('waiting')));
    // A job may have been done just before it was taken out.
    while (removed.length > 0 && (await this.#collect(session)));
    for (const { id, wasStarted } of removed) this.#answer(id, wasStarted ? WORKER_LOST : UNSTARTED);
    // Only a living worker notices that another's jobs have stalled.
    if (registry.workers.length === objections.length) {
      while (await this.#collect(session));
      for (const id of this.#queued.keys()) this.#answer(id, WORKER_LOST);
    }
    return true;
  }

  #recovered(): void {
    this.#downSinceMs = undefined;
    this.options.onRedisBack();
  }

  #answer(id: string, outcome: JobResult): void {
    const call = this.#queued.get(id);
    this.#queued.delete(id);
    if (call) this.#resolve(call, outcome);
  }

  #resolve({ request, resolve }: QueuedSend, outcome: JobResult): void {
    this.pacer.hear(request, outcome, this.clock.nowMs());
    if (outcome.kind === 'returned') {
      resolve({ sent: false, reply: undefined, fault: undefined, withdrawn: true });
      return;
    }
    const { sent, reply, fault, tookMs } = outcome;
    resolve({ sent, reply: reply && { ...reply, body: Buffer.from(reply.body, 'base64') }, fault, tookMs });
  }

  async #finishSession(session: Session): Promise<void> {
    const { redis, registry, clock } = this;
    const deadlineMs = clock.nowMs() + LEAVE_MS;
    do {
      registry.update((await session.beat('finished')) ?? new Map(), clock.nowMs());
      if (registry.workers.length > 0) await sleep(IDLE_POLL_MS);
    } while (registry.workers.length > 0 && clock.nowMs() < deadlineMs);
    await session.purge();
    for (const key of this.#ending === 'finished' ? registry.budgetKeys : []) {
      const state: StoredBudget | null = JSON.parse((await redis.hget(key, 'json')) ?? 'null');
      // Another batch that is drawing on it puts it back from its own copy.
      if (!state?.outlivesBatch) await redis.unlink(key);
    }
  }
}
