import { randomUUID } from 'node:crypto';
import { HEARTBEAT_MS, newBudgetState, othersIn, overwriteState, SILENCE_MS } from './state.js';
import { PROBE_VERSION, type Store, type Stored } from './store.js';
import { type StoredBudget, withOwnState } from './stored-format.js';

/** What has been learned stays of use for a while after the last window has ended. */
const KEEP_MS = 600_000;
const RETRY_MS = 500;
/** Processes find Redis again one by one. Until all have had the time to, each still keeps to its share. */
const REJOIN_MS = 3000;

/** Redis has failed to answer one of `count` processes, or with nothing, is back. */
export type OnConnection = (failure?: { readonly cause: unknown; readonly count: number }) => void;

/** This process's copy of a budget. Steps change it in place, and `commit` tells whether they stand. */
export class LocalCopy {
  readonly state = newBudgetState();
  readonly id = randomUUID().slice(0, 8);
  /** Goes up whenever the permits given so far have come to mean nothing to the state. */
  generation = 0;
  /** Redis is away, so steps stand without a commit. */
  isOffline = false;
  isClosed = false;
  /** The last version that all agree on. Its JSON is parsed again to undo steps. */
  #agreed: Stored = { version: '', json: JSON.stringify({ format2: this.state }) };
  /** What that version holds beside our state. */
  #beside: StoredBudget = {};
  /** A release has the budget to itself until it has been idle this long. */
  #handoverMs = SILENCE_MS;
  #writeCount = 0;
  #outage = { count: 1, untilMs: 0 };

  constructor(
    readonly store: Store,
    readonly key: string,
    readonly onConnection: OnConnection,
  ) {}

  /** Among how many the limits have to be divided: 1, but during an outage and just after. */
  sharersAt(nowMs: number): number {
    return nowMs < this.#outage.untilMs ? this.#outage.count : 1;
  }

  get otherReleaseUntilMs(): number {
    return this.isOffline ? 0 : (this.#beside.steppedMs ?? 0) + this.#handoverMs;
  }

  /** What one release has spent under a stated limit must have left its window before the other begins. */
  allowFor(statedSpanMs: number): void {
    this.#handoverMs = Math.max(this.#handoverMs, statedSpanMs);
  }

  /** If another process has come first, the steps are undone, and have to be taken again on its state. */
  async commit(isChanged: boolean, claimMs: number): Promise<boolean> {
    const keepMs = KEEP_MS + Math.max(0, this.state.usefulUntilMs - this.store.clock.nowMs());
    const write = isChanged
      ? { version: `${this.id} ${++this.#writeCount}`, json: this.#json(), keepMs, claimMs }
      : undefined;
    let stored: Stored | undefined;
    try {
      stored = await this.store.swap(this.key, this.id, this.#agreed.version, write);
    } catch (error) {
      void this.#goOffline(error);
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
  async #goOffline(cause: unknown): Promise<void> {
    const { clock } = this.store;
    const sinceMs = clock.nowMs();
    const count = Math.max(1 + othersIn(this.state, this.id).length, this.sharersAt(sinceMs));
    this.#outage = { count, untilMs: Number.POSITIVE_INFINITY };
    this.isOffline = true;
    this.state.members = {};
    this.onConnection({ cause, count });
    let stored: Stored | undefined;
    while (!stored && !this.isClosed) {
      await new Promise<void>((resolve) => clock.after(RETRY_MS, resolve));
      stored = await this.store.swap(this.key, this.id, PROBE_VERSION).catch(() => undefined);
    }
    if (!stored || this.isClosed) return;
    const { format2: theirs, ...beside }: StoredBudget = JSON.parse(stored.json || '{}');
    this.#beside = beside;
    if (theirs && theirs.lastStepMs > sinceMs + HEARTBEAT_MS) this.#adopt(stored);
    else {
      // Nobody else is back. Our count of the stated limits has allowed for them, but what one process has made of the
      // server from a part of the traffic is worth less than what all had learned before.
      const { format2: { scope } = this.state }: StoredBudget = JSON.parse(this.#agreed.json);
      overwriteState(this.state, { ...this.state, scope });
      this.#offer(stored.version);
    }
    this.generation += 1;
    this.isOffline = false;
    this.#outage.untilMs = clock.nowMs() + REJOIN_MS;
    this.onConnection();
  }

  #adopt(stored: Stored): void {
    const { stateId } = this.state;
    const { format2, ...beside }: StoredBudget = JSON.parse(stored.json);
    this.#beside = beside;
    overwriteState(this.state, format2 ?? newBudgetState());
    if (this.state.stateId !== stateId) this.generation += 1;
    this.#agreed = stored;
  }

  /** Makes our copy what the next write puts in place of that version. */
  #offer(version: string): void {
    Object.assign(this.state, { stateId: randomUUID(), members: {} });
    this.#agreed = { version, json: this.#json() };
  }

  #json(): string {
    return JSON.stringify(withOwnState(this.#beside, this.state, this.state.lastStepMs + this.#handoverMs));
  }
}
