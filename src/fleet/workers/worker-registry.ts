import type { Heartbeat } from './protocol.js';

/** A worker whose word has not changed for this long is taken for dead. No two clocks need agree for that. */
const SILENCE_MS = 6000;

/** The workers of a session, as the coordinator knows them. */
export class WorkerRegistry {
  /** Each budget that any worker has drawn on. */
  readonly budgetKeys = new Set<string>();
  /** The living. */
  workers: readonly Heartbeat[] = [];
  #heard = new Map<string, { readonly beat: number; readonly atMs: number }>();

  /** How many requests they can have in flight. */
  get slots(): number {
    return this.workers.reduce((sum, { slots }) => sum + slots, 0);
  }

  update(heartbeats: ReadonlyMap<string, Heartbeat>, nowMs: number): void {
    const heard = [...heartbeats].map(([id, heartbeat]) => {
      const last = this.#heard.get(id);
      return { id, heartbeat, beat: heartbeat.beat, atMs: last?.beat === heartbeat.beat ? last.atMs : nowMs };
    });
    this.#heard = new Map(heard.map((one) => [one.id, one]));
    this.workers = heard.filter(({ atMs }) => atMs > nowMs - SILENCE_MS).map(({ heartbeat }) => heartbeat);
    for (const key of this.workers.flatMap(({ budgetKeys }) => budgetKeys)) this.budgetKeys.add(key);
  }
}
