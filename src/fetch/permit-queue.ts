import type { Clock } from '../clock.js';
import type { Demand, Hold, Lane, Pacer, Permit } from '../pacing/pacer.js';
import type { WaitSource } from '../waits.js';

export interface Patience {
  /** How much longer the caller will wait behind this hold. Below 0, it gives up. */
  leftMs(hold: Hold, nowMs: number): number;
  /** Ends the wait at once, with its reason as the rejection. */
  readonly signal?: AbortSignal | undefined;
  /** Called as the permit is taken, before the pacer is asked about the next caller. */
  onPermit?(): void;
}

/** A permit, with what it last had to wait for; or the hold at which the caller gave up. */
export type Turn = { readonly permit: Permit; readonly waitedFor: WaitSource | undefined } | { readonly hold: Hold };

interface Waiter {
  readonly demand: Demand;
  readonly patience: Patience;
  readonly resolve: (turn: Turn) => void;
  waitedFor?: WaitSource;
}

/** Hands out a pacer's permits to callers that have no engine and no journal: workers, and `pacedFetch`. */
export class PermitQueue {
  readonly #pacer: Pacer;
  readonly #clock: Clock;
  /** Each lane's waiters in order. Only the first asks the pacer. */
  readonly #waiters = new Map<Lane, Set<Waiter>>();
  #freeSlots: number;
  #cancelTimer: (() => void) | undefined;

  constructor(pacer: Pacer, clock: Clock, concurrency = Number.POSITIVE_INFINITY) {
    this.#pacer = pacer;
    this.#clock = clock;
    this.#freeSlots = concurrency;
    pacer.onChange = this.#serve;
  }

  waitingIn(lane: Lane): number {
    return this.#waiters.get(lane)?.size ?? 0;
  }

  acquire(demand: Demand, patience: Patience): Promise<Turn> {
    const { signal } = patience;
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = (): void => {
        waiters.delete(waiter);
        reject(signal?.reason);
        this.#serve();
      };
      const waiter: Waiter = {
        demand,
        patience,
        resolve(turn) {
          signal?.removeEventListener('abort', abort);
          resolve(turn);
        },
      };
      const waiters = this.#waiters.get(demand.lane) ?? new Set();
      this.#waiters.set(demand.lane, waiters.add(waiter));
      signal?.addEventListener('abort', abort, { once: true });
      // Calls that are made together are all in the backlog before the first is paced.
      if (waiters.size === 1) queueMicrotask(this.#serve);
    });
  }

  readonly #serve = (): void => {
    this.#cancelTimer?.();
    const nowMs = this.#clock.nowMs();
    let wakeMs = Number.POSITIVE_INFINITY;
    for (const [lane, waiters] of this.#waiters) {
      wakeMs = Math.min(wakeMs, this.#serveLane(waiters, nowMs));
      if (waiters.size === 0) this.#waiters.delete(lane);
    }
    this.#cancelTimer = Number.isFinite(wakeMs) ? this.#clock.after(wakeMs - nowMs, this.#serve) : undefined;
  };

  /** Returns when the lane is worth another look, if no reply comes first. */
  #serveLane(waiters: Set<Waiter>, nowMs: number): number {
    for (const waiter of waiters) {
      if (this.#freeSlots === 0) break;
      const hold = this.#pacer.hold(waiter.demand, nowMs);
      const leftMs = hold ? waiter.patience.leftMs(hold, nowMs) : 0;
      if (hold && leftMs >= 0) {
        if (hold.source !== 'redis') waiter.waitedFor = hold.source;
        return Math.min(hold.untilMs, hold.recheckMs ?? hold.untilMs, nowMs + leftMs + 1);
      }
      waiters.delete(waiter);
      waiter.resolve(hold ? { hold } : { permit: this.#take(waiter.demand, nowMs), waitedFor: waiter.waitedFor });
      if (!hold) waiter.patience.onPermit?.();
    }
    return Number.POSITIVE_INFINITY;
  }

  #take(demand: Demand, nowMs: number): Permit {
    const permit = this.#pacer.take(demand, nowMs);
    this.#freeSlots -= 1;
    return {
      settle: (feedback, endMs) => {
        permit.settle(feedback, endMs);
        this.#freeSlots += 1;
        this.#serve();
      },
    };
  }
}
