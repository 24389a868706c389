import type { Clock } from '../clock.js';
import type { Journal } from '../journal/journal.js';
import { needsExactTimer, type WaitSource } from '../waits.js';
import type { ActiveTask } from './active-task.js';
import type { LaneHold } from './lane-queues.js';

/** For timers that fire late. */
const SLACK_MS = 2;
const MAX_LEAD_MS = 100;
/** A kill turns an open intent into an `unknown` row, so none is left open for longer than this past its sync. */
const MAX_LINGER_MS = 30;

interface OpenIntents {
  open: number;
  /** How many intents may be open at once. It grows only while the sync, and not the quota, is what holds rows back. */
  depth: number;
  source: WaitSource | undefined;
}

/** Puts a write's intent on disk just before its turn comes, and withdraws it if the turn does not come after all. */
export class Intents {
  readonly #pipelines = new Map<string, OpenIntents>();
  #syncMs = 1;

  constructor(
    readonly journal: Journal,
    readonly clock: Clock,
    readonly concurrency: number,
  ) {}

  /** What keeps an intent from being written now, given what holds its request. */
  hold({ hop: { lane } }: ActiveTask, hold: LaneHold | undefined, nowMs: number): LaneHold | undefined {
    if (hold && hold.untilMs - this.#leadMs > nowMs) return { ...hold, untilMs: hold.untilMs - this.#leadMs };
    const pipeline = this.#pipelines.get(lane.scope);
    if (!pipeline || pipeline.open < pipeline.depth) return undefined;
    return { owner: lane.scope, gate: 'intents', untilMs: Number.POSITIVE_INFINITY, source: pipeline.source };
  }

  /** Writes the intent, and once it is safe on disk and `holdOf` finds nothing, calls `takePermit`. Else withdraws it. */
  async commit<SendPermit>(
    active: ActiveTask,
    holdOf: (nowMs: number) => LaneHold | undefined,
    takePermit: (nowMs: number) => SendPermit,
  ): Promise<SendPermit | undefined> {
    const { journal, clock } = this;
    const { lane, entries, request, keyTag, key } = active.hop;
    const pipeline = this.#pipelines.get(lane.scope) ?? { open: 0, depth: 1, source: undefined };
    this.#pipelines.set(lane.scope, pipeline);
    pipeline.open += 1;
    const writtenMs = clock.nowMs();
    journal.append({
      type: 'intent',
      entries,
      atMs: clock.wallMs(),
      effect: request.effect === 'set' ? 'set' : 'create',
      keyTag,
      key,
    });
    await journal.log.sync();
    const syncedMs = clock.nowMs();
    this.#syncMs += (syncedMs - writtenMs - this.#syncMs) / 8;

    let nowMs = syncedMs;
    let hold = holdOf(nowMs);
    pipeline.source = hold?.source;
    while (hold && hold.untilMs < syncedMs + this.#leadMs + MAX_LINGER_MS) {
      const { untilMs, source } = hold;
      await new Promise<void>((resolve) => clock.after(untilMs - nowMs, resolve, needsExactTimer(source)));
      nowMs = clock.nowMs();
      hold = holdOf(nowMs);
    }
    pipeline.open -= 1;
    if (pipeline.open === 0 && lane.scopeBacklog.requests <= 1) this.#pipelines.delete(lane.scope);
    if (hold) {
      pipeline.depth = 1;
      journal.append({ type: 'withdraw', entries });
      return undefined;
    }
    const permit = takePermit(nowMs);
    const nextIsDue = nowMs === syncedMs && (holdOf(nowMs)?.untilMs ?? 0) <= nowMs + this.#syncMs;
    pipeline.depth = nextIsDue ? Math.min(pipeline.depth + 1, this.concurrency) : Math.max(1, pipeline.depth - 1);
    return permit;
  }

  get #leadMs(): number {
    return Math.min(this.#syncMs * 1.5 + SLACK_MS, MAX_LEAD_MS);
  }
}
