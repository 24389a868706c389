import { randomUUID } from 'node:crypto';
import { type BudgetState, HEARTBEAT_MS, loadState, newBudgetState, othersIn } from './state.js';
import type { Store, Stored } from './store.js';

/** What has been learned stays of use for a while after the last window has ended. */
const KEEP_MS = 600_000;
const RETRY_MS = 500;
/** Processes find Redis again one by one. Until all have had the time to, each still keeps to its share. */
const REJOIN_MS = 3000;
/** Differs from any version, and from none. */
const UNKNOWN_VERSION = '?';

/** Redis has failed to answer one of `count` processes, or with nothing, is back. */
export type OnReach = (failure?: { readonly cause: unknown; readonly count: number }) => void;

/** This process's copy of a budget. Steps change it in place, and `commit` tells whether they stand. */
export class Replica {
  readonly state = newBudgetState();
  readonly id = randomUUID().slice(0, 8);
  /** Goes up whenever the permits given so far have come to mean nothing to the state. */
  generation = 0;
  /** Redis is away, so steps stand without a commit. */
  isAlone = false;
  isClosed = false;
  #agreed: Stored = { version: '', json: JSON.stringify(this.state) };
  #writeCount = 0;
  #outage = { count: 1, untilMs: 0 };

  constructor(
    readonly store: Store,
    readonly key: string,
    readonly onReach: OnReach,
  ) {}

  /** Among how many the limits have to be divided: 1, but during an outage and just after. */
  sharersAt(nowMs: number): number {
    return nowMs < this.#outage.untilMs ? this.#outage.count : 1;
  }

  /** If another process has come first, the steps are undone, and have to be taken again on its state. */
  async commit(isChanged: boolean, claimMs: number): Promise<boolean> {
    const keepMs = KEEP_MS + Math.max(0, this.state.matterUntilMs - this.store.clock.nowMs());
    const write = isChanged
      ? { version: `${this.id} ${++this.#writeCount}`, json: JSON.stringify(this.state), keepMs, claimMs }
      : undefined;
    let stored: Stored | undefined;
    try {
      stored = await this.store.swap(this.key, this.id, this.#agreed.version, write);
    } catch (error) {
      void this.#goAlone(error);
      return true;
    }
    if (!stored) this.#agreed = write ?? this.#agreed;
    else if (stored.json) this.#adopt(stored);
    else {
      // The key has expired or been lost, and our copy is the best that there is.
      this.#adopt(this.#agreed);
      this.#offer(stored.version);
    }
    return !stored;
  }

  /** Ends when Redis is back. */
  async #goAlone(cause: unknown): Promise<void> {
    const { clock } = this.store;
    const sinceMs = clock.nowMs();
    const count = Math.max(1 + othersIn(this.state, this.id).length, this.sharersAt(sinceMs));
    this.#outage = { count, untilMs: Number.POSITIVE_INFINITY };
    this.isAlone = true;
    this.state.members = {};
    this.onReach({ cause, count });
    let stored: Stored | undefined;
    while (!stored && !this.isClosed) {
      await new Promise<void>((resolve) => clock.after(RETRY_MS, resolve));
      stored = await this.store.swap(this.key, this.id, UNKNOWN_VERSION).catch(() => undefined);
    }
    if (!stored || this.isClosed) return;
    const theirs: BudgetState | undefined = stored.json ? JSON.parse(stored.json) : undefined;
    if (theirs && theirs.steppedMs > sinceMs + HEARTBEAT_MS) this.#adopt(stored);
    else {
      // Nobody else is back. Our count of the stated limits has allowed for them, but what one process has made of the
      // server from a part of the traffic is worth less than what all had learned before.
      const { scope }: BudgetState = JSON.parse(this.#agreed.json);
      loadState(this.state, { ...this.state, scope });
      this.#offer(stored.version);
    }
    this.generation += 1;
    this.isAlone = false;
    this.#outage.untilMs = clock.nowMs() + REJOIN_MS;
    this.onReach();
  }

  #adopt(stored: Stored): void {
    const { lineage } = this.state;
    loadState(this.state, JSON.parse(stored.json));
    if (this.state.lineage !== lineage) this.generation += 1;
    this.#agreed = stored;
  }

  /** Makes our copy what the next write puts in place of that version. */
  #offer(version: string): void {
    Object.assign(this.state, { lineage: randomUUID(), members: {} });
    this.#agreed = { version, json: JSON.stringify(this.state) };
  }
}
