import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Job, Worker } from 'bullmq';
import type { Redis } from 'ioredis';
import { connectReason } from '../redis.js';
import type { PacedSender } from './paced-sender.js';
import { type BatchSpec, keysOf, QUEUE_PREFIX, type RequestJob } from './protocol.js';

/** A dead worker's jobs are given up after these two together. */
const LOCK_MS = 5000;
const STALL_CHECK_MS = 1000;
const CLOSE_MS = 1000;

/** A worker's end of one session's queue. */
export class QueueConsumer {
  sentCount = 0;
  /** Why Redis refuses this consumer, which then takes no more jobs. */
  refusal: string | undefined;
  /** Jobs that have not left go back to the coordinator. */
  readonly #recall = new AbortController();
  readonly #worker: Worker<RequestJob>;
  readonly #inHand = new Set<Promise<void>>();

  constructor(
    readonly redis: Redis,
    readonly name: string,
    readonly spec: BatchSpec,
    readonly sender: PacedSender,
    concurrency: number,
  ) {
    setMaxListeners(0, this.#recall.signal);
    const work = (job: Job<RequestJob>): Promise<void> => {
      const done = this.#work(job).finally(() => this.#inHand.delete(done));
      this.#inHand.add(done);
      return done;
    };
    this.#worker = new Worker(name, work, {
      // BullMQ waits on its connections for as long as it takes.
      connection: redis.duplicate({
        lazyConnect: false,
        enableOfflineQueue: true,
        maxRetriesPerRequest: null,
        commandTimeout: undefined,
        socketTimeout: undefined,
      }),
      prefix: QUEUE_PREFIX,
      // It needs INFO, which many ACLs deny.
      skipVersionCheck: true,
      concurrency,
      lockDuration: LOCK_MS,
      stalledInterval: STALL_CHECK_MS,
      runRetryDelay: STALL_CHECK_MS,
      // A stalled job fails, and is not run again behind the journal's back.
      maxStalledCount: 0,
    });
    let isConnected = false;
    // A lost connection is for the worker's own beat to find. After a refusal, BullMQ would try again without a pause.
    const refuse = (error: Error): void => {
      if (this.refusal || (isConnected && error.name !== 'ReplyError')) return;
      this.refusal = connectReason(error);
      void this.#worker.pause(true);
    };
    this.#worker.on('error', refuse);
    this.#worker.waitUntilReady().then(() => {
      isConnected = true;
    }, refuse);
  }

  recall(): void {
    this.#recall.abort();
  }

  /** Lets the requests in flight finish. */
  async end(): Promise<void> {
    this.recall();
    await this.#worker.pause(true);
    while (this.#inHand.size > 0) await Promise.allSettled(this.#inHand);
    // With Redis away, BullMQ would wait for it.
    await Promise.race([this.#worker.close(), sleep(CLOSE_MS, undefined, { ref: false })]);
    // Its errors are those of connections that we are cutting.
    this.#worker.disconnect().catch(() => {});
    (this.#worker.opts.connection as Redis).disconnect();
  }

  async #work({ id, data }: Job<RequestJob>): Promise<void> {
    const outcome = await this.sender.deliver(data, this.spec.standIns, this.#recall.signal);
    if (outcome.kind === 'sent' && outcome.sent) this.sentCount += 1;
    await this.redis.rpush(keysOf(this.name).outcomes, JSON.stringify([id, outcome]));
  }
}
