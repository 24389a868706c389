import type { Clock } from '../clock.js';
import type { Journal } from '../journal/journal.js';
import { needsExactTimer, type WaitSource } from '../waits.js';
import type { ActiveTask } from './active-task.js';
import type { Hold } from './lane-queues.js';

/** For timers that fire late. */
const SLACK_MS = 2;
const MAX_LEAD_MS = 100;
/** A kill turns an open intent into an `unknown` row, so none is left open for longer than this past its sync. */
const MAX_LINGER_MS = 30;

interface Pipeline {
  open: number;
  /** How many intents may be open at once. It grows only while the sync, and not the quota, is what holds rows back. */
  depth: number;
  source: WaitSource | undefined;
}

/** Puts a change's intent on disk just before its turn comes, and withdraws it if the turn does not come after all. */
export class Intents {
  readonly #pipelines = new Map<string, Pipeline>();
  #syncMs = 1;

  constructor(
    readonly journal: Journal,
    readonly clock: Clock,
    readonly concurrency: number,
  ) {}

  /** What keeps an intent from being written now, given what holds its request. */
  hold({ hop: { lane } }: ActiveTask, obstacle: Hold | undefined, nowMs: number): Hold | undefined {
    if (obstacle && obstacle.untilMs - this.#leadMs > nowMs)
      return { ...obstacle, untilMs: obstacle.untilMs - this.#leadMs };
    const pipeline = this.#pipelines.get(lane.scope);
    if (!pipeline || pipeline.open < pipeline.depth) return undefined;
    return { owner: lane.scope, gate: 'intents', untilMs: Number.POSITIVE_INFINITY, source: pipeline.source };
  }

  /** Writes the intent, and once it is safe on disk and `holdOf` finds nothing, calls `depart`. Else withdraws it. */
  async commit<SendPermit>(
    active: ActiveTask,
    holdOf: (nowMs: number) => Hold | undefined,
    depart: (nowMs: number) => SendPermit,
  ): Promise<SendPermit | undefined> {
    const { journal, clock } = this;
    const { entries } = active.task;
    const { lane, keyTag } = active.hop;
    const pipeline = this.#pipelines.get(lane.scope) ?? { open: 0, depth: 1, source: undefined };
    this.#pipelines.set(lane.scope, pipeline);
    pipeline.open += 1;
    const writtenMs = clock.nowMs();
    journal.append({ type: 'intent', entries, atMs: clock.wallMs(), keyTag });
    await journal.log.sync();
    const syncedMs = clock.nowMs();
    this.#syncMs += (syncedMs - writtenMs - this.#syncMs) / 8;

    let nowMs = syncedMs;
    let obstacle = holdOf(nowMs);
    pipeline.source = obstacle?.source;
    while (obstacle && obstacle.untilMs < syncedMs + this.#leadMs + MAX_LINGER_MS) {
      const { untilMs, source } = obstacle;
      await new Promise<void>((resolve) => clock.after(untilMs - nowMs, resolve, needsExactTimer(source)));
      nowMs = clock.nowMs();
      obstacle = holdOf(nowMs);
    }
    pipeline.open -= 1;
    if (obstacle) {
      pipeline.depth = 1;
      journal.append({ type: 'withdraw', entries });
      return undefined;
    }
    const departure = depart(nowMs);
    const nextIsDue = nowMs === syncedMs && (holdOf(nowMs)?.untilMs ?? 0) <= nowMs + this.#syncMs;
    pipeline.depth = nextIsDue ? Math.min(pipeline.depth + 1, this.concurrency) : Math.max(1, pipeline.depth - 1);
    return departure;
  }

  get #leadMs(): number {
    return Math.min(this.#syncMs * 1.5 + SLACK_MS, MAX_LEAD_MS);
  }
}
