import type { IncomingHttpHeaders } from 'node:http';
import type { Clock } from '../clock.js';
import { withoutQuery } from '../lanes/route-pattern.js';
import { chatCompletion, isChatCompletion } from './chat-completion.js';
import { quotaHeaders } from './dialects.js';
import type { Limiter, LimiterReading } from './limiter.js';
import type { SandboxAnswer, SandboxOptions, SandboxRequest } from './options.js';
import type { Charge, Policy } from './policy.js';
import { Replays, replayId } from './replays.js';
import { LIMITER_UNAVAILABLE, stateOf, tightestFirst, tooManyRequests } from './verdict.js';

export interface Incoming extends SandboxRequest {
  readonly headers: IncomingHttpHeaders;
  readonly address: string;
  /** A digest of the method, the path and the whole body. */
  readonly payload: string;
}

export interface SandboxStats {
  /** Got past the limiter, whatever happened next. */
  accepted: number;
  /** Turned away by it: a 429, or a 503 when failing closed. */
  refused: number;
  /** Accepted under an idempotency key that was in use already, and so not carried out. */
  duplicates: number;
  /** Met with the counters out of reach. */
  limiterErrors: number;
}

const REHEARSED_FAILURE: SandboxAnswer = {
  status: 500,
  body: { error: 'internal_error', message: 'A rehearsed failure. Nothing was done.' },
};

/** What happens to a request, from the limiter to the answer. It knows no sockets. */
export class Api {
  readonly stats: SandboxStats = { accepted: 0, refused: 0, duplicates: 0, limiterErrors: 0 };
  readonly #replays = new Replays();
  readonly #cancelTimers = new Set<() => void>();
  readonly #options: SandboxOptions;
  readonly #policy: Policy;
  readonly #limiter: Limiter;
  readonly #clock: Clock;
  #lastId = 0;

  constructor(options: SandboxOptions, policy: Policy, limiter: Limiter, clock: Clock) {
    this.#options = options;
    this.#policy = policy;
    this.#limiter = limiter;
    this.#clock = clock;
  }

  async answer(request: Incoming): Promise<SandboxAnswer | 'dropped'> {
    if (withoutQuery(request.path) === '/_stats') return { status: 200, body: this.stats };

    const charge = this.#policy(request.method, request.path, request.headers, request.address);
    const readings = await this.#limiter.charge(charge.counters, charge.cost).catch(() => undefined);
    if (readings) return this.#judge(request, charge, tightestFirst(readings));
    this.stats.limiterErrors++;
    if (charge.fail === 'open') return this.#judge(request, charge, []);
    this.stats.refused++;
    return LIMITER_UNAVAILABLE;
  }

  /** Requests that are still waiting are never answered. */
  close(): void {
    for (const cancel of this.#cancelTimers) cancel();
    this.#limiter.close();
  }

  async #judge(
    request: Incoming,
    charge: Charge,
    readings: readonly LimiterReading[],
  ): Promise<SandboxAnswer | 'dropped'> {
    const { dialect = 'ietf', dropRate, latencyMs } = this.#options;
    const readAtMs = this.#clock.nowMs();
    const refusal = readings.find(({ waitMs }) => waitMs > 0);
    let answer: SandboxAnswer;
    if (refusal) {
      this.stats.refused++;
      await this.#sleep(latencyMs);
      answer = tooManyRequests(refusal, charge.cost, this.#clock.nowMs() - readAtMs);
    } else {
      this.stats.accepted++;
      await this.#sleep(Math.max(0, ...readings.map(({ delayMs }) => delayMs)));
      answer = await this.#carryOutOnce(request, charge.caller);
      if (this.#happens(dropRate)) return 'dropped';
    }
    const states = readings.map((reading) => stateOf(reading, this.#clock.nowMs() - readAtMs));
    const quota = quotaHeaders(dialect, states, refusal !== undefined, this.#clock.wallMs());
    return { ...answer, headers: { ...quota, ...answer.headers } };
  }

  async #carryOutOnce(request: Incoming, caller: string): Promise<SandboxAnswer> {
    const key = request.headers['idempotency-key'];
    if (!key) return this.#carryOut(request);
    const id = replayId(caller, String(key));
    const repeat = this.#replays.repeat(id, request.payload);
    if (!repeat) return this.#replays.first(id, request.payload, () => this.#carryOut(request));
    this.stats.duplicates++;
    await this.#sleep(this.#options.latencyMs);
    return repeat;
  }

  async #carryOut({ method, path, body }: Incoming): Promise<SandboxAnswer> {
    const { latencyMs, failRate, respond, dialect } = this.#options;
    await this.#sleep(latencyMs);
    if (this.#happens(failRate)) return REHEARSED_FAILURE;
    if (dialect === 'openai' && isChatCompletion(method, path))
      return chatCompletion(body, ++this.#lastId, this.#clock.wallMs());
    // The query is left out, since it may hold a credential.
    const usual = (): object => ({ id: ++this.#lastId, method, path: withoutQuery(path) });
    return respond?.({ method, path, body }) ?? { status: 200, body: usual() };
  }

  #happens(share = 0): boolean {
    return share > 0 && (this.#options.random ?? Math.random)() < share;
  }

  async #sleep(delayMs = 0): Promise<void> {
    if (delayMs === 0) return;
    await new Promise<void>((resolve) => {
      const cancel = this.#clock.after(delayMs, () => {
        this.#cancelTimers.delete(cancel);
        resolve();
      });
      this.#cancelTimers.add(cancel);
    });
  }
}
