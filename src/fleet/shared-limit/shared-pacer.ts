import type { Clock, Random } from '../../clock.js';
import { SheddingMap } from '../../collections/shedding-map.js';
import { createPacer } from '../../pacing/create-pacer.js';
import type { Demand, Feedback, Hold, Lane, LimitView, Pacer, Permit } from '../../pacing/pacer.js';
import type { Signals } from '../../signals/signals.js';
import { digest } from '../../text/digest.js';
import { Budget, type BudgetOptions, type ProcessContext } from './budget.js';
import { BUDGET_PREFIX, type Store } from './store.js';

const BUDGETS_SHOWN = 8;
const FULL: Hold = { owner: 'leases', gate: 'full', untilMs: Number.POSITIVE_INFINITY, source: 'redis' };
const NO_SIGNALS: Signals = {
  throttled: false,
  outOfCredit: false,
  retryable: false,
  keyInProgress: false,
  retryAfterMs: null,
  quotas: [],
};

export interface SharedPacingOptions extends BudgetOptions {
  /** `--budget`. */
  readonly budgetName: string | undefined;
  /** Redis has gone away, and this is one of `count` processes. */
  onRedisDown(cause: unknown, count: number): void;
  onRedisBack(): void;
}

/** A scope is a digest, so the key gives away no host and no credential. */
function budgetKey({ scope, keyed }: Pick<Lane, 'scope' | 'keyed'>, name: string | undefined): string {
  return BUDGET_PREFIX + (name === undefined ? scope : digest(`budget ${name} ${keyed ? scope : ''}`).slice(0, 16));
}

/** Paces by budgets that other processes draw on too. A request goes only once its permit is in the store. */
export class SharedPacer implements Pacer {
  onChange?: (owner: string) => void;
  readonly #options: SharedPacingOptions;
  readonly #clock: Clock;
  readonly #process: ProcessContext;
  /** Keeps what is this process's alone: its hours, its earlier pauses, and a host's stated limits over all its budgets. */
  readonly #own: Pacer;
  readonly #budgets = new SheddingMap<Budget>((budget) => budget.isIdle);
  readonly #keyOfLane = new WeakMap<Lane, string>();
  readonly #recent = new Set<Budget>();
  #isRedisDown = false;
  #isAnyWithoutSlot = false;

  constructor(options: SharedPacingOptions, store: Store, clock: Clock, random: Random) {
    this.#options = options;
    this.#clock = clock;
    this.#own = createPacer(options, clock, random);
    this.#process = {
      store,
      random,
      freeSlots: options.concurrency,
      changed: (lanes) => {
        for (const { scope } of lanes) this.onChange?.(scope);
        if (!this.#isAnyWithoutSlot || this.#process.freeSlots <= 0) return;
        this.#isAnyWithoutSlot = false;
        this.onChange?.(FULL.owner);
      },
      onConnection: (failure) => {
        if (failure && !this.#isRedisDown) options.onRedisDown(failure.cause, failure.count);
        if (!failure && this.#isRedisDown) options.onRedisBack();
        this.#isRedisDown = failure !== undefined;
      },
    };
  }

  get budgetKeys(): string[] {
    return [...this.#budgets.keys()];
  }

  hold(demand: Demand, nowMs: number): Hold | undefined {
    const budget = this.#budgetOf(demand.lane);
    const own = this.#own.hold(demand, nowMs);
    if (own) return own;
    const offsetMs = this.#offsetMs;
    const hold = budget.hold(demand, nowMs + offsetMs);
    this.#isAnyWithoutSlot ||= hold === 'full';
    return hold === 'full' ? FULL : hold && { ...hold, owner: demand.lane.scope, untilMs: hold.untilMs - offsetMs };
  }

  take(demand: Demand, nowMs: number): Permit {
    const budget = this.#budgetOf(demand.lane);
    const settle = budget.take(demand, nowMs + this.#offsetMs);
    const ownPermit = this.#budgets.size > 1 ? this.#own.take(demand, nowMs) : undefined;
    this.#recent.add(budget);
    const [oldest] = this.#recent;
    if (oldest && this.#recent.size > BUDGETS_SHOWN) this.#recent.delete(oldest);
    return {
      settle: (feedback: Feedback, endMs: number) => {
        settle(feedback, endMs + this.#offsetMs);
        ownPermit?.settle(typeof feedback === 'string' ? feedback : { status: 200, signals: NO_SIGNALS }, endMs);
      },
    };
  }

  limits(nowMs: number): LimitView[] {
    return [...this.#recent].flatMap((budget) => budget.limits(nowMs + this.#offsetMs));
  }

  timeNeededMs(lanes: readonly Lane[], nowMs: number): number {
    const lanesOf = new Map<Budget, Lane[]>();
    for (const lane of lanes) {
      const budget = this.#budgetOf(lane);
      lanesOf.set(budget, [...(lanesOf.get(budget) ?? []), lane]);
    }
    let neededMs = this.#own.timeNeededMs(lanes, nowMs);
    for (const [budget, its] of lanesOf)
      neededMs = Math.max(neededMs, budget.timeNeededMs(its, nowMs + this.#offsetMs));
    return neededMs;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#budgets.values()].map((budget) => budget.close()));
  }

  get #offsetMs(): number {
    return this.#process.store.clock.nowMs() - this.#clock.nowMs();
  }

  #budgetOf(lane: Lane): Budget {
    const key = this.#keyOfLane.get(lane) ?? budgetKey(lane, this.#options.budgetName);
    this.#keyOfLane.set(lane, key);
    return this.#budgets.obtain(key, () => new Budget(key, this.#options, this.#process));
  }
}
