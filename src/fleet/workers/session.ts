import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq';
import type { Redis } from 'ioredis';
import { checkWritable } from '../redis.js';
import {
  type BatchSpec,
  BEAT_MS,
  type Heartbeat,
  type JobResult,
  keysOf,
  type Phase,
  purge,
  QUEUE_PREFIX,
  type RequestJob,
  SESSIONS_KEY,
} from './protocol.js';

/** Workers leave a batch whose coordinator has been silent for this long. */
const SESSION_LIFE_MS = 15_000;
const OUTCOMES_PER_READ = 500;

/** The coordinator's end of one queue. After any error, it is not to be used again. */
export class Session {
  readonly #redis: Redis;
  readonly #name: string;
  readonly #keys: ReturnType<typeof keysOf>;
  readonly #queue: Queue<RequestJob>;

  private constructor(redis: Redis, name: string) {
    this.#redis = redis;
    this.#name = name;
    this.#keys = keysOf(name);
    this.#queue = new Queue(name, {
      connection: redis,
      prefix: QUEUE_PREFIX,
      skipWaitingForReady: true,
      skipVersionCheck: true,
      // Outcomes come by a list of their own, so neither events nor finished jobs need be kept.
      streams: { events: { maxLen: 1 } },
      defaultJobOptions: { removeOnComplete: true },
    });
    // Each also reaches us as a command that fails.
    this.#queue.on('error', () => {});
  }

  /** Ends the batch's earlier sessions, and begins another. */
  static async open(redis: Redis, batchId: string, spec: BatchSpec, phase: Phase): Promise<Session> {
    await checkWritable(redis);
    const earlier = (await redis.smembers(SESSIONS_KEY)).filter((name) => name.startsWith(`${batchId}-`));
    for (const name of earlier) await purge(redis, name);
    // Their workers have to notice first, or an old job could overtake a later row of its group.
    if (earlier.length > 0) await sleep(2 * BEAT_MS);
    const name = `${batchId}-${randomUUID().slice(0, 8)}`;
    const { session } = keysOf(name);
    await redis
      .multi()
      .hset(session, { terms: JSON.stringify(spec), phase })
      .pexpire(session, SESSION_LIFE_MS)
      .sadd(SESSIONS_KEY, name)
      .exec();
    return new Session(redis, name);
  }

  async add(jobs: readonly (readonly [id: string, job: RequestJob])[]): Promise<void> {
    await this.#queue.addBulk(jobs.map(([jobId, data]) => ({ name: 'request', data, opts: { jobId } })));
  }

  async collect(): Promise<[id: string, outcome: JobResult][]> {
    const texts = await this.#redis.lpop(this.#keys.outcomes, OUTCOMES_PER_READ);
    return (texts ?? []).map((text) => JSON.parse(text));
  }

  /** Renews the session, and gives each worker's last word. Gives nothing if the session has gone. */
  async beat(phase: Phase): Promise<Map<string, Heartbeat> | undefined> {
    if (!(await this.#redis.pexpire(this.#keys.session, SESSION_LIFE_MS))) return undefined;
    const [, workers] = await Promise.all([
      this.#redis.hset(this.#keys.session, { phase }),
      this.#redis.hgetall(this.#keys.workers),
    ]);
    return new Map(Object.entries(workers).map(([id, json]) => [id, JSON.parse(json)]));
  }

  /** Takes jobs out of the queue: those whose worker died, or those that wait. Tells whether a worker ever had each. */
  async remove(state: 'failed' | 'waiting'): Promise<{ id: string; wasStarted: boolean }[]> {
    const jobs = (await this.#queue.getJobs([state])).filter(Boolean);
    const removals = jobs.map(async ({ id = '', attemptsStarted }) =>
      (await this.#queue.remove(id)) === 1 ? [{ id, wasStarted: attemptsStarted > 0 }] : [],
    );
    return (await Promise.all(removals)).flat();
  }

  async purge(): Promise<void> {
    await purge(this.#redis, this.#name);
  }

  /** Leaves the connection open. */
  async close(): Promise<void> {
    await this.#queue.close();
  }
}
