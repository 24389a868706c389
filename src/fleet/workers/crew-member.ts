import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { messageOf } from '../../errors.js';
import { plainText } from '../../text/plain-text.js';
import { counted } from '../../text/units.js';
import type { Allowance, Courier } from './courier.js';
import { BEAT_MS, keysOf, PROTOCOL, type Presence, purge, SESSIONS_KEY, type Terms } from './protocol.js';
import { Shift } from './shift.js';

/** How many beats a courier is kept for after its session, in case the batch goes on in another. */
const IDLE_BEATS = 240;

export interface WorkOptions {
  readonly allowance: Allowance;
  readonly concurrency: number;
  openCourier(terms: Terms, retryNow: boolean): Courier;
  say(line: string): void;
  warn(line: string): void;
  onRedisDown(cause: unknown): void;
  onRedisBack(): void;
}

/** Why this worker can do nothing for a batch. */
function objectionTo({ protocol, origins, standIns }: Terms, { origins: allowed, env }: Allowance): string | undefined {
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
export class CrewMember {
  readonly #id = randomUUID();
  /** A text in place of a shift is the reason not to work one. */
  readonly #sessions = new Map<string, Shift | string>();
  readonly #endings = new Map<string, Promise<void>>();
  readonly #couriers = new Map<string, { readonly courier: Courier; usedBeat: number }>();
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
    await Promise.all([...this.#couriers.keys()].map((invocation) => this.#retire(invocation)));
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
      const shift = this.#sessions.get(name);
      if (shift === undefined) {
        if (phase === null) await purge(redis, name);
        continue;
      }
      if (phase === 'stopping' && shift instanceof Shift) shift.recall();
      if (phase !== null) await redis.hset(keysOf(name).workers, this.#id, JSON.stringify(this.#presence(name, shift)));
      if (!isOpen) this.#end(name, phase === 'finished');
    }
    await this.#retireIdle();
  }

  #presence(name: string, shift: Shift | string): Presence {
    const beat = this.#beat;
    if (typeof shift === 'string')
      return { beat, slots: 0, objection: shift, limits: [], timeNeededMs: 0, budgetKeys: [] };
    return { beat, slots: this.#endings.has(name) ? 0 : this.options.concurrency, ...shift.courier.outlook };
  }

  async #join(name: string, retryNow: boolean): Promise<void> {
    const { redis, options } = this;
    const json = await redis.hget(keysOf(name).session, 'terms');
    if (json === null || this.#isLeaving) return;
    let shift: Shift | string;
    let label = name;
    try {
      const terms: Terms = JSON.parse(json);
      label = plainText(terms.label);
      shift =
        objectionTo(terms, options.allowance) ??
        new Shift(redis, name, terms, this.#courierFor(terms, retryNow), options.concurrency);
    } catch (error) {
      shift = `it cannot read the batch's terms: ${messageOf(error)}`;
    }
    this.#sessions.set(name, shift);
    if (typeof shift === 'string')
      options.warn(`This worker leaves ${label} to others, since ${plainText(shift, 500)}.`);
    else options.say(`Working on ${label}.`);
  }

  #courierFor(terms: Terms, retryNow: boolean): Courier {
    const courier = this.#couriers.get(terms.invocation)?.courier ?? this.options.openCourier(terms, retryNow);
    this.#couriers.set(terms.invocation, { courier, usedBeat: this.#beat });
    return courier;
  }

  async #retire(invocation: string): Promise<void> {
    const kept = this.#couriers.get(invocation);
    this.#couriers.delete(invocation);
    await kept?.courier.close();
  }

  async #retireIdle(): Promise<void> {
    const busy = [...this.#sessions.values()].map((shift) => shift instanceof Shift && shift.terms.invocation);
    for (const [invocation, kept] of this.#couriers) {
      if (busy.includes(invocation)) kept.usedBeat = this.#beat;
      else if (this.#beat > kept.usedBeat + IDLE_BEATS) await this.#retire(invocation);
    }
  }

  #end(name: string, isFinished = false): void {
    if (this.#endings.has(name)) return;
    const ending = this.#windUp(name, isFinished).finally(() => this.#endings.delete(name));
    this.#endings.set(name, ending);
  }

  async #windUp(name: string, isFinished: boolean): Promise<void> {
    const { redis } = this;
    const shift = this.#sessions.get(name);
    if (shift instanceof Shift) {
      await shift.end();
      if (isFinished) await this.#retire(shift.terms.invocation);
      this.options.say(`Sent ${counted(shift.sentCount, 'request')} for ${plainText(shift.terms.label)}.`);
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
