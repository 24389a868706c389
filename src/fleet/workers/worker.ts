import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { messageOf } from '../../errors.js';
import { plainText } from '../../text/plain-text.js';
import { counted } from '../../text/units.js';
import type { Allowance, PacedSender } from './paced-sender.js';
import { type BatchSpec, BEAT_MS, type Heartbeat, keysOf, PROTOCOL, purge, SESSIONS_KEY } from './protocol.js';
import { QueueConsumer } from './queue-consumer.js';

/** How many beats a sender is kept for after its session, in case the batch goes on in another. */
const IDLE_BEATS = 240;

export interface WorkOptions {
  readonly allowance: Allowance;
  readonly concurrency: number;
  openPacedSender(spec: BatchSpec, retryNow: boolean): PacedSender;
  say(line: string): void;
  warn(line: string): void;
  onRedisDown(cause: unknown): void;
  onRedisBack(): void;
}

/** Why this worker can do nothing for a batch. */
function objectionTo(
  { protocol, origins, standIns }: BatchSpec,
  { origins: allowed, env }: Allowance,
): string | undefined {
  if (protocol !== PROTOCOL) return 'it is another release of ratebatch than the coordinator. Install the same on both';
  const lacking = Object.keys(standIns.words).filter((name) => !Object.hasOwn(env, name));
  const [origin] = origins;
  const flags = [
    ...(origin === undefined || origins.some((one) => allowed.has(one)) ? [] : [`--allow-origin ${origin}`]),
    ...lacking.map((name) => `--allow-env ${name}`),
  ];
  return flags.length > 0 ? `it was not started with ${flags.join(' ')}` : undefined;
}

/** The worker: at each beat it finds the open sessions, joins the new ones, and leaves those that are over. */
export class Worker {
  readonly #id = randomUUID();
  /** A text in place of a consumer is the reason not to work one. */
  readonly #sessions = new Map<string, QueueConsumer | string>();
  readonly #endings = new Map<string, Promise<void>>();
  readonly #senders = new Map<string, { readonly sender: PacedSender; usedBeat: number }>();
  #beat = 0;
  #isLeaving = false;

  constructor(
    readonly redis: Redis,
    readonly options: WorkOptions,
  ) {}

  /** Resolves after `leave`, once the requests in flight have finished. */
  async run(): Promise<void> {
    let isDown = false;
    while (!this.#isLeaving || this.#sessions.size > 0) {
      this.#beat += 1;
      try {
        await this.#look();
        if (isDown) this.options.onRedisBack();
        isDown = false;
      } catch (error) {
        if (!isDown) this.options.onRedisDown(error);
        isDown = true;
        for (const name of this.#sessions.keys()) this.#end(name);
      }
      await Promise.race([sleep(BEAT_MS), ...this.#endings.values()]);
    }
    await Promise.all(this.#endings.values());
    await Promise.all([...this.#senders.keys()].map((invocation) => this.#retire(invocation)));
  }

  leave(): void {
    this.#isLeaving = true;
    for (const name of this.#sessions.keys()) this.#end(name);
  }

  async #look(): Promise<void> {
    const { redis } = this;
    for (const name of new Set([...this.#sessions.keys(), ...(await redis.smembers(SESSIONS_KEY))])) {
      const phase = await redis.hget(keysOf(name).session, 'phase');
      const isOpen = phase !== null && phase !== 'finished';
      if (isOpen && !this.#sessions.has(name)) await this.#join(name, phase === 'retry-now');
      await this.#leaveIfRefused(name);
      const consumer = this.#sessions.get(name);
      if (consumer === undefined) {
        if (phase === null) await purge(redis, name);
        continue;
      }
      if (phase === 'stopping' && consumer instanceof QueueConsumer) consumer.recall();
      if (phase !== null)
        await redis.hset(keysOf(name).workers, this.#id, JSON.stringify(this.#heartbeat(name, consumer)));
      if (!isOpen) this.#end(name, phase === 'finished');
    }
    await this.#retireIdle();
  }

  /** Redis may refuse a consumer and still answer the beat: its ACL, its memory or its count of clients. */
  async #leaveIfRefused(name: string): Promise<void> {
    const consumer = this.#sessions.get(name);
    if (!(consumer instanceof QueueConsumer) || !consumer.refusal || this.#endings.has(name)) return;
    const objection = `Redis refuses it: ${consumer.refusal}`;
    this.options.warn(`This worker leaves ${plainText(consumer.spec.label)} to others, since ${objection}.`);
    await consumer.end();
    if (!this.#endings.has(name)) this.#sessions.set(name, objection);
  }

  #heartbeat(name: string, consumer: QueueConsumer | string): Heartbeat {
    const beat = this.#beat;
    if (typeof consumer === 'string')
      return { beat, slots: 0, objection: consumer, limits: [], timeNeededMs: 0, budgetKeys: [] };
    return { beat, slots: this.#endings.has(name) ? 0 : this.options.concurrency, ...consumer.sender.outlook };
  }

  async #join(name: string, retryNow: boolean): Promise<void> {
    const { redis, options } = this;
    const json = await redis.hget(keysOf(name).session, 'terms');
    if (json === null || this.#isLeaving) return;
    let consumer: QueueConsumer | string;
    let label = name;
    try {
      const spec: BatchSpec = JSON.parse(json);
      label = plainText(spec.label);
      consumer =
        objectionTo(spec, options.allowance) ??
        new QueueConsumer(redis, name, spec, this.#senderFor(spec, retryNow), options.concurrency);
    } catch (error) {
      consumer = `it cannot read the batch's spec: ${messageOf(error)}`;
    }
    this.#sessions.set(name, consumer);
    if (typeof consumer === 'string')
      options.warn(`This worker leaves ${label} to others, since ${plainText(consumer, 500)}.`);
    else options.say(`Working on ${label}.`);
  }

  #senderFor(spec: BatchSpec, retryNow: boolean): PacedSender {
    const sender = this.#senders.get(spec.invocation)?.sender ?? this.options.openPacedSender(spec, retryNow);
    this.#senders.set(spec.invocation, { sender, usedBeat: this.#beat });
    return sender;
  }

  async #retire(invocation: string): Promise<void> {
    const kept = this.#senders.get(invocation);
    this.#senders.delete(invocation);
    await kept?.sender.close();
  }

  async #retireIdle(): Promise<void> {
    const busy = [...this.#sessions.values()].map(
      (consumer) => consumer instanceof QueueConsumer && consumer.spec.invocation,
    );
    for (const [invocation, kept] of this.#senders) {
      if (busy.includes(invocation)) kept.usedBeat = this.#beat;
      else if (this.#beat > kept.usedBeat + IDLE_BEATS) await this.#retire(invocation);
    }
  }

  #end(name: string, isFinished = false): void {
    if (this.#endings.has(name)) return;
    const ending = this.#leaveSession(name, isFinished).finally(() => this.#endings.delete(name));
    this.#endings.set(name, ending);
  }

  async #leaveSession(name: string, isFinished: boolean): Promise<void> {
    const { redis } = this;
    const consumer = this.#sessions.get(name);
    if (consumer instanceof QueueConsumer) {
      await consumer.end();
      if (isFinished) await this.#retire(consumer.spec.invocation);
      this.options.say(`Sent ${counted(consumer.sentCount, 'request')} for ${plainText(consumer.spec.label)}.`);
    }
    this.#sessions.delete(name);
    try {
      await redis.hdel(keysOf(name).workers, this.#id);
      // BullMQ may have written since the coordinator cleared up.
      if (!(await redis.exists(keysOf(name).session))) await purge(redis, name);
    } catch {
      // The next beat says that Redis is away, and a later one clears up.
    }
  }
}
