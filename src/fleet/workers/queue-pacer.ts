import type { Request } from '../../exchange.js';
import type { Backlog, Demand, Hold, Lane, LimitView, Pacer, Permit, StatedLimits } from '../../pacing/pacer.js';
import type { WaitSource } from '../../waits.js';
import type { JobResult, RequestJob } from './protocol.js';
import type { WorkerRegistry } from './worker-registry.js';

/** A job in the queue for each that is running, so that no worker waits for us. */
const JOBS_PER_SLOT = 2;
const FIRST_WINDOW = 16;
/** A request that waited less than this for its permit shows that its lane could take more. */
const SHORT_WAIT_MS = 250;
/** A held lane is fed again this early, since a job takes a moment to reach a worker. */
const EARLY_MS = 100;
const WORKERS: Hold = { owner: 'workers', gate: 'slots', untilMs: Number.POSITIVE_INFINITY, source: 'workers' };

interface Flow {
  /** How many of the lane's jobs may be out, and how many are. */
  window: number;
  out: number;
  heldUntilMs: number;
  /** What the workers last had to wait for. */
  source: WaitSource;
}

/**
 * The coordinator's pacer. The workers do the pacing; this hands them only what they can send soon, so that a waiting
 * row stays in the file, `pending`, and not in the queue.
 */
export class QueuePacer implements Pacer {
  onChange?: (owner: string) => void;
  readonly #flows = new WeakMap<Lane, Flow>();
  readonly #demands = new WeakMap<object, Demand>();
  #out = 0;

  constructor(
    /** Knows the hours, and the pauses of earlier invocations. */
    readonly own: Pacer,
    readonly registry: WorkerRegistry,
    readonly statedFor: (origin: string) => StatedLimits,
  ) {}

  hold(demand: Demand, nowMs: number): Hold | undefined {
    const { lane } = demand;
    const { window, out, heldUntilMs, source } = this.#flowOf(lane);
    const held = (untilMs: number): Hold => ({
      owner: lane.scope,
      gate: `${lane.route} ${lane.model}`,
      untilMs,
      source,
    });
    const own = this.own.hold(demand, nowMs);
    if (own) return own;
    if (heldUntilMs > nowMs) return held(heldUntilMs);
    if (this.registry.slots === 0) return WORKERS;
    if (out >= window) return held(Number.POSITIVE_INFINITY);
    return this.#out >= JOBS_PER_SLOT * this.registry.slots ? { ...WORKERS, source } : undefined;
  }

  /** The engine's demands are its hops, and it sends each one's request as it is. */
  take(demand: Demand & { readonly request?: Request }): Permit {
    const flow = this.#flowOf(demand.lane);
    this.#demands.set(demand.request ?? demand, demand);
    flow.out += 1;
    this.#out += 1;
    return {
      settle: () => {
        flow.out -= 1;
        this.#out -= 1;
        this.workersChanged();
      },
    };
  }

  limits(): LimitView[] {
    return [...(this.registry.workers.find(({ limits }) => limits.length > 0)?.limits ?? [])];
  }

  timeNeededMs(lanes: readonly Lane[], nowMs: number): number {
    return Math.max(this.own.timeNeededMs(lanes, nowMs), ...this.registry.workers.map((one) => one.timeNeededMs));
  }

  workersChanged(): void {
    this.onChange?.(WORKERS.owner);
  }

  /** For a request whose permit has been taken. */
  jobFor(request: Request): RequestJob {
    const { lane, cost, tokens } = this.#demandOf(request);
    const { secrets: _, ...sendable } = request;
    const workerCount = Math.max(1, this.registry.workers.length);
    const partOf = (backlog: Readonly<Backlog>): Backlog => ({
      requests: (backlog.requests + this.#out) / workerCount,
      cost: (backlog.cost + this.#out * cost) / workerCount,
      tokens: (backlog.tokens + this.#out * tokens) / workerCount,
    });
    return {
      request: sendable,
      lane: {
        route: lane.route,
        model: lane.model,
        partition: lane.partition,
        cap: lane.cap,
        scope: lane.keyed ? lane.scope : undefined,
      },
      stated: this.statedFor(lane.origin),
      cost,
      tokens,
      backlog: partOf(lane.backlog),
      scopeBacklog: partOf(lane.scopeBacklog),
    };
  }

  /** Before its permit is settled. */
  hear(request: Request, outcome: JobResult, nowMs: number): void {
    const flow = this.#flowOf(this.#demandOf(request).lane);
    if (outcome.kind === 'returned') {
      flow.window = Math.max(1, Math.min(flow.window, flow.out) - 1);
      flow.heldUntilMs = Math.max(flow.heldUntilMs, nowMs + outcome.forMs - EARLY_MS);
      flow.source = outcome.source;
      return;
    }
    flow.source = outcome.waited?.source ?? 'workers';
    if ((outcome.waited?.ms ?? 0) < SHORT_WAIT_MS)
      flow.window = Math.min(flow.window + 2, JOBS_PER_SLOT * this.registry.slots + 1);
  }

  #demandOf(request: Request): Demand {
    const demand = this.#demands.get(request);
    if (!demand) throw new Error('a request was sent without a permit');
    return demand;
  }

  #flowOf(lane: Lane): Flow {
    const flow = this.#flows.get(lane) ?? { window: FIRST_WINDOW, out: 0, heldUntilMs: 0, source: 'workers' };
    this.#flows.set(lane, flow);
    return flow;
  }
}
