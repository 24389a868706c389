import type { Clock } from '../../clock.js';
import type { Reply } from '../../exchange.js';
import { PermitQueue } from '../../fetch/permit-queue.js';
import type { Sender, SendLimits } from '../../http/sender.js';
import { assess } from '../../judge/assess.js';
import type { ReplyPolicy } from '../../judge/policy.js';
import { scopeOf } from '../../lanes/lanes.js';
import type { Backlog, Hold, Lane, StatedLimits } from '../../pacing/pacer.js';
import type { Env } from '../../request/template.js';
import { isCredentialName } from '../../secrets/credentials.js';
import { MASK } from '../../secrets/mask.js';
import type { SharedPacer, SharedPacingOptions } from '../shared-limit/shared-pacer.js';
import type { Heartbeat, JobResult, RequestJob, SentJob } from './protocol.js';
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
  readonly policy: ReplyPolicy & SendLimits;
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
  readonly #permits: PermitQueue;
  readonly #scopeBacklogs = new Map<string, Backlog>();
  readonly #stated = new Map<string, StatedLimits>();

  constructor(options: PacedSenderOptions) {
    this.#options = options;
    this.#pacer = options.openPacer({
      statedFor: (origin) => this.#stated.get(origin) as StatedLimits,
      readyIn: (lane) => Math.max(1, this.#permits.waitingIn(lane)),
    });
    this.#permits = new PermitQueue(this.#pacer, options.clock);
  }

  get outlook(): Pick<Heartbeat, 'limits' | 'timeNeededMs' | 'budgetKeys'> {
    const nowMs = this.#options.clock.nowMs();
    return {
      limits: this.#pacer.limits(nowMs),
      timeNeededMs: this.#pacer.timeNeededMs([...this.#lanes.values()], nowMs),
      budgetKeys: this.#pacer.budgetKeys,
    };
  }

  /** A request that has not left when `recall` is aborted goes back. */
  async deliver(job: RequestJob, standIns: StandIns, recall: AbortSignal): Promise<JobResult> {
    const { allowance, sender, keyHeader, policy, clock } = this.#options;
    const { origin, shownOrigin, path } = job.request;
    if (!allowance.origins.has(origin) || !path.startsWith('/')) {
      const message = `the worker may not send to ${shownOrigin}. Start the workers with --allow-origin ${shownOrigin}`;
      return { kind: 'sent', sent: false, fault: { code: 'origin-not-allowed', message, permanent: true } };
    }
    const filled = fillIn(job.request, standIns, allowance.env, keyHeader);
    const lane = this.#laneOf(job, filled.credential);
    const receivedMs = clock.nowMs();
    const leftMs = (hold: Hold, nowMs: number): number => receivedMs + PATIENCE_MS - nowMs - sureWaitMs(hold, nowMs);
    const turn = await this.#permits
      .acquire({ lane, cost: job.cost, tokens: job.tokens }, { leftMs, signal: recall })
      .catch((error: unknown) => (recall.aborted ? undefined : Promise.reject(error)));
    if (!turn) return { kind: 'returned', source: 'workers', forMs: 0 };
    if ('hold' in turn)
      return { kind: 'returned', source: turn.hold.source, forMs: sureWaitMs(turn.hold, clock.nowMs()) };

    const sentMs = clock.nowMs();
    const { request } = filled;
    const result = await sender.send(request, policy);
    const { sent, reply, fault } = result;
    const nowMs = clock.nowMs();
    const { signals } = assess(result, {
      request,
      policy,
      mayRepeat: true,
      tookMs: nowMs - sentMs,
      wallMs: clock.wallMs(),
    });
    const heard = reply && signals && { status: reply.status, signals };
    turn.permit.settle(heard ?? (sent ? 'lost' : 'unsent'), nowMs);
    return {
      kind: 'sent',
      sent,
      reply: reply && withoutCredentials(reply, filled),
      fault: fault && { ...fault, message: filled.hide(fault.message) },
      tookMs: nowMs - sentMs,
      waited: turn.waitedFor && { source: turn.waitedFor, ms: sentMs - receivedMs },
    };
  }

  async close(): Promise<void> {
    await Promise.all([this.#pacer.close(), this.#options.sender.close()]);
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

/** How long a hold lasts at least. Another's reply may cut a wait for the first one short. */
function sureWaitMs({ untilMs, source }: Hold, nowMs: number): number {
  return Number.isFinite(untilMs) && source !== 'first-reply' ? untilMs - nowMs : 0;
}

function withoutCredentials({ status, headers, body, truncated }: Reply, { request, hide }: Filled): SentJob['reply'] {
  const shown = Object.entries(headers).map(([name, value]) => [name, isCredentialName(name) ? MASK : hide(value)]);
  const bytes = request.secrets.length > 0 ? Buffer.from(hide(body.toString('latin1')), 'latin1') : body;
  return { status, headers: Object.fromEntries(shown), body: bytes.toString('base64'), truncated };
}
