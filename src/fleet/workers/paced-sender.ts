import pLimit, { type LimitFunction } from 'p-limit';
import type { Clock } from '../../clock.js';
import type { Reply } from '../../exchange.js';
import type { Sender } from '../../http/sender.js';
import { scopeOf } from '../../lanes/lanes.js';
import type { Backlog, Demand, Lane, Permit, StatedLimits } from '../../pacing/pacer.js';
import type { Env } from '../../request/template.js';
import { isCredentialName, MASK } from '../../secrets/secrets.js';
import { readSignals } from '../../signals/read-signals.js';
import type { WaitSource } from '../../waits.js';
import type { SharedPacer, SharedPacingOptions } from '../shared-limit/shared-pacer.js';
import type { Heartbeat, JobResult, RequestJob, Returned, Sent } from './protocol.js';
import { type Filled, fillIn, type StandIns } from './stand-ins.js';

/** A job that would wait longer than this goes back, so that it holds no slot and its row is `pending` again. */
const PATIENCE_MS = 1500;

/** What a worker's owner allows. Nothing in Redis can widen it. */
export interface Allowance {
  readonly origins: ReadonlySet<string>;
  /** Only the variables of `--allow-env`. */
  readonly env: Env;
}

export interface PacedSenderOptions {
  readonly allowance: Allowance;
  readonly sender: Sender & { close(): unknown };
  readonly keyHeader: string;
  readonly throttleIf: ((reply: Reply) => boolean) | undefined;
  readonly clock: Clock;
  openPacer(own: Pick<SharedPacingOptions, 'statedFor' | 'readyIn'>): SharedPacer;
}

interface WorkerLane extends Lane {
  readonly backlog: Backlog;
  readonly scopeBacklog: Backlog;
}

/** Paces and sends a worker's requests. It outlasts a session, so that what it knows of the limits survives Redis. */
export class PacedSender {
  readonly #options: PacedSenderOptions;
  readonly #pacer: SharedPacer;
  readonly #lanes = new Map<string, WorkerLane>();
  /** Only the first of a lane's requests asks the pacer. */
  readonly #turns = new Map<Lane, LimitFunction>();
  readonly #scopeBacklogs = new Map<string, Backlog>();
  readonly #stated = new Map<string, StatedLimits>();
  readonly #sleepers = new Set<() => void>();

  constructor(options: PacedSenderOptions) {
    this.#options = options;
    this.#pacer = options.openPacer({
      statedFor: (origin) => this.#stated.get(origin) as StatedLimits,
      readyIn: (lane) => 1 + (this.#turns.get(lane)?.pendingCount ?? 0),
    });
    this.#pacer.onChange = () => this.wake();
  }

  get outlook(): Pick<Heartbeat, 'limits' | 'timeNeededMs' | 'budgetKeys'> {
    const nowMs = this.#options.clock.nowMs();
    return {
      limits: this.#pacer.limits(nowMs),
      timeNeededMs: this.#pacer.timeNeededMs([...this.#lanes.values()], nowMs),
      budgetKeys: this.#pacer.budgetKeys,
    };
  }

  /** `isRecalled` is asked until the request leaves. Call `wake` when it may have changed. */
  async deliver(job: RequestJob, standIns: StandIns, isRecalled: () => boolean): Promise<JobResult> {
    const { allowance, sender, keyHeader, throttleIf, clock } = this.#options;
    const { origin, shownOrigin, path } = job.request;
    if (!allowance.origins.has(origin) || !path.startsWith('/')) {
      const message = `the worker may not send to ${shownOrigin}. Start the workers with --allow-origin ${shownOrigin}`;
      return { kind: 'sent', sent: false, fault: { code: 'origin-not-allowed', message, permanent: true } };
    }
    const filled = fillIn(job.request, standIns, allowance.env, keyHeader);
    const lane = this.#laneOf(job, filled.credential);
    const turn = this.#turns.get(lane) ?? pLimit(1);
    this.#turns.set(lane, turn);
    const receivedMs = clock.nowMs();
    const demand = { lane, cost: job.cost, tokens: job.tokens };
    const leave = await turn(() => this.#awaitPermit(demand, receivedMs + PATIENCE_MS, isRecalled));
    if ('kind' in leave) return leave;

    const sentMs = clock.nowMs();
    const { sent, reply, fault } = await sender.send(filled.request);
    const nowMs = clock.nowMs();
    const heard = reply && { status: reply.status, signals: readSignals(reply, clock.wallMs(), throttleIf) };
    leave.permit.settle(heard ?? (sent ? 'lost' : 'unsent'), nowMs);
    this.wake();
    return {
      kind: 'sent',
      sent,
      reply: reply && withoutCredentials(reply, filled),
      fault: fault && { ...fault, message: filled.hide(fault.message) },
      tookMs: nowMs - sentMs,
      waited: leave.source && { source: leave.source, ms: sentMs - receivedMs },
    };
  }

  wake(): void {
    for (const wake of [...this.#sleepers]) wake();
  }

  async close(): Promise<void> {
    await Promise.all([this.#pacer.close(), this.#options.sender.close()]);
  }

  async #awaitPermit(
    demand: Demand,
    deadlineMs: number,
    isRecalled: () => boolean,
  ): Promise<{ permit: Permit; source: WaitSource | undefined } | Returned> {
    const { clock } = this.#options;
    let source: WaitSource | undefined;
    while (!isRecalled()) {
      const nowMs = clock.nowMs();
      const hold = this.#pacer.hold(demand, nowMs);
      if (!hold) return { permit: this.#pacer.take(demand, nowMs), source };
      if (hold.source !== 'redis') source = hold.source;
      // Another's reply may cut a wait short, unless the server has named it.
      const forMs = Number.isFinite(hold.untilMs) && hold.source !== 'first-reply' ? hold.untilMs - nowMs : 0;
      if (nowMs + forMs > deadlineMs) return { kind: 'returned', source: hold.source, forMs };
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          cancel();
          this.#sleepers.delete(wake);
          resolve();
        };
        const cancel = clock.after(Math.min(hold.untilMs, deadlineMs + 1) - nowMs, wake);
        this.#sleepers.add(wake);
      });
    }
    return { kind: 'returned', source: 'workers', forMs: 0 };
  }

  #laneOf({ request, lane: given, stated, backlog, scopeBacklog }: RequestJob, credential: string): Lane {
    const { origin } = request;
    const scope = given.scope ?? scopeOf(origin, { quotaKey: undefined, credential });
    const key = JSON.stringify([origin, scope, given]);
    const ofScope = Object.assign(this.#scopeBacklogs.get(scope) ?? {}, scopeBacklog);
    const keyed = given.scope !== undefined;
    const lane = this.#lanes.get(key) ?? {
      ...given,
      origin,
      host: request.shownOrigin,
      scope,
      keyed,
      backlog,
      scopeBacklog: ofScope,
    };
    Object.assign(lane.backlog, backlog);
    this.#scopeBacklogs.set(scope, ofScope);
    this.#stated.set(origin, stated);
    this.#lanes.set(key, lane);
    return lane;
  }
}

function withoutCredentials({ status, headers, body, truncated }: Reply, { request, hide }: Filled): Sent['reply'] {
  const shown = Object.entries(headers).map(([name, value]) => [name, isCredentialName(name) ? MASK : hide(value)]);
  const bytes = request.secrets.length > 0 ? Buffer.from(hide(body.toString('latin1'), 'latin1'), 'latin1') : body;
  return { status, headers: Object.fromEntries(shown), body: bytes.toString('base64'), truncated };
}
