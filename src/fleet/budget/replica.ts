import { randomUUID } from 'node:crypto';
import { type BudgetState, HEARTBEAT_MS, loadState, newBudgetState } from './state.js';
import type { Store, Stored } from './store.js';

/** What has been learned stays of use for a while after the last window has ended. */
const KEEP_MS = 600_000;
/** Differs from any version, and from none. */
const UNKNOWN_VERSION = '?';

/** This process's copy of a budget. Steps change it in place, and `commit` tells whether they stand. */
export class Replica {
  readonly state = newBudgetState();
  readonly id = randomUUID().slice(0, 8);
  /** Goes up whenever the permits given so far have come to mean nothing to the state. */
  generation = 0;
  readonly #store: Store;
  readonly #key: string;
  #agreed: Stored = { version: '', json: JSON.stringify(this.state) };
  #writeCount = 0;

  constructor(store: Store, key: string) {
    this.#store = store;
    this.#key = key;
  }

  /** If another process has come first, the steps are undone, and have to be taken again on its state. */
  async commit(isChanged: boolean, claimMs: number): Promise<boolean> {
    const keepMs = KEEP_MS + Math.max(0, this.state.matterUntilMs - this.#store.clock.nowMs());
    const write = isChanged
      ? { version: `${this.id} ${++this.#writeCount}`, json: JSON.stringify(this.state), keepMs, claimMs }
      : undefined;
    const stored = await this.#store.swap(this.#key, this.id, this.#agreed.version, write);
    if (!stored) this.#agreed = write ?? this.#agreed;
    else if (stored.json) this.#adopt(stored);
    else {
      // The key has expired or been lost, and our copy is the best that there is.
      this.#adopt(this.#agreed);
      this.#offer(stored.version);
    }
    return !stored;
  }

  /** After an outage. Our copy has allowed for the others' spending, so it stands unless one of them is back first. */
  async rejoin(aloneSinceMs: number): Promise<void> {
    const stored = await this.#store.swap(this.#key, this.id, UNKNOWN_VERSION);
    const state: BudgetState | undefined = stored?.json ? JSON.parse(stored.json) : undefined;
    if (!stored || !state || state.steppedMs < aloneSinceMs + HEARTBEAT_MS) this.#offer(stored?.version ?? '');
    else {
      this.#adopt(stored);
      this.generation += 1;
    }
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
