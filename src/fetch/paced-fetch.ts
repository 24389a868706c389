import { type Clock, type Random, systemClock } from '../clock.js';
import { RatebatchError } from '../errors.js';
import { assess } from '../judge/assess.js';
import { type ReplyPolicy, replyPolicyOf } from '../judge/policy.js';
import { addBacklog, Lanes, type WorkLane } from '../lanes/lanes.js';
import { checkOptions, fieldOf } from '../options/check.js';
import { readSettings, type Settings } from '../options/settings.js';
import { createPacer } from '../pacing/create-pacer.js';
import type { Demand, Hold, Permit } from '../pacing/pacer.js';
import { usageOf } from '../request/body/body.js';
import { type Decision, decide } from '../retry/decide.js';
import { effectOfSilence, type Verdict } from '../retry/effect.js';
import { digestOf, isCredentialName } from '../secrets/credentials.js';
import { readShouldRetry } from '../signals/read-signals.js';
import type { Signals } from '../signals/signals.js';
import { formatDuration } from '../text/units.js';
import { type FetchCall, type FetchInput, neverConnected, peek, prepareCall, webUrlOf } from './fetch-call.js';
import { FETCH_OPTIONS, type PacedFetchOptions } from './options.js';
import { PermitQueue } from './permit-queue.js';

/** A call that is throttled this often, with others served between the times, is refused for its own sake. */
const THROTTLES_TO_BLAME = 3;
/** After a healthy start, and with no `maxAttempts` given, a block is sat out for this long. */
const PATIENCE_MS = 120_000;

type FetchAttempt = Verdict & { readonly signals?: Signals; readonly hopeless: boolean } & (
    | { readonly response: Response }
    | { readonly response?: undefined; readonly error: unknown }
  );

/** What has become of one call so far. */
interface CallHistory {
  failures: number;
  waitMs: number;
  firstFailureMs?: number;
  /** How often it was throttled though another call had been served since the time before. */
  singledOut: number;
  servedBefore: number;
}

/** A `fetch` whose calls share quotas, read from replies or learned, and are repeated only where that is safe. */
export function pacedFetch(options: PacedFetchOptions = {}): typeof fetch {
  return pacedFetchOn(options, systemClock, Math.random);
}

export function pacedFetchOn(
  { fetch: inner, ...options }: PacedFetchOptions,
  clock: Clock,
  random: Random,
): typeof fetch {
  const settings = readSettings(checkOptions(FETCH_OPTIONS, options, { spell: String, placeOf: fieldOf }), {});
  // The global one is looked up now, so that the result can take its place.
  const send = inner ?? globalThis.fetch;
  const paced = new PacedCalls(send, settings, clock, random);
  return async (input, init) => {
    const url = webUrlOf(input);
    return url ? paced.call(input, await prepareCall(url, input, init ?? {}, settings)) : send(input, init);
  };
}

class PacedCalls {
  readonly #lanes: Lanes;
  readonly #permits: PermitQueue;
  readonly #policy: ReplyPolicy;
  #servedCount = 0;

  constructor(
    readonly send: typeof fetch,
    readonly settings: Settings,
    readonly clock: Clock,
    readonly random: Random,
  ) {
    const pacer = createPacer({ ...settings, pauses: [], onPause() {} }, clock, random);
    this.#lanes = new Lanes(settings.routes);
    this.#permits = new PermitQueue(pacer, clock, settings.concurrency);
    this.#policy = replyPolicyOf(settings);
  }

  async call(input: FetchInput, call: FetchCall): Promise<Response> {
    const demand = this.#demandOf(call);
    const history: CallHistory = { failures: 0, waitMs: 0, singledOut: 0, servedBefore: 0 };
    for (let last: FetchAttempt | undefined; ; ) {
      const turn = await this.#awaitTurn(demand, history.waitMs, call.signal);
      if ('hold' in turn)
        return last ? outcomeOf(last) : Promise.reject(longWait(call, turn.hold.untilMs - this.clock.nowMs()));
      // Its connection is free only once the body has been read or given up.
      void Promise.allSettled([last?.response?.body?.cancel()]);
      last = await this.#attempt(input, call);
      const decision = this.#decide(last, call, history, turn.permit);
      if (decision.action !== 'again' || call.isOneShot || decision.waitMs > this.settings.maxWaitMs)
        return outcomeOf(last);
      history.waitMs = decision.waitMs;
    }
  }

  #demandOf({ request }: FetchCall): Demand & { readonly lane: WorkLane } {
    const { quotaKey, idempotent } = this.settings;
    const credentials = Object.entries(request.headers).filter(([name]) => isCredentialName(`x-${name}`));
    const credential = credentials.length > 0 ? digestOf(JSON.stringify(credentials)) : '';
    const { model, tokens } = usageOf(request.body);
    const lane = this.#lanes.laneFor(request, { quotaKey, credential, model, idempotent });
    return { lane, cost: this.#lanes.ruleFor(request)?.cost ?? 1, tokens };
  }

  async #awaitTurn(
    demand: Demand & { readonly lane: WorkLane },
    waitMs: number,
    signal: AbortSignal | undefined,
  ): ReturnType<PermitQueue['acquire']> {
    const { lane, cost, tokens } = demand;
    const leftMs = ({ source, untilMs }: Hold, nowMs: number): number => {
      const isServers = (source === 'retry-after' || source === 'reset') && Number.isFinite(untilMs);
      return isServers && untilMs - nowMs > this.settings.maxWaitMs ? -1 : Number.POSITIVE_INFINITY;
    };
    let isWaiting = true;
    const leaveBacklog = (): void => {
      if (isWaiting) addBacklog(lane, -1, cost, tokens);
      isWaiting = false;
    };
    addBacklog(lane, 1, cost, tokens);
    try {
      if (waitMs > 0) await sleep(this.clock, waitMs, signal);
      return await this.#permits.acquire(demand, { leftMs, signal, onPermit: leaveBacklog });
    } finally {
      leaveBacklog();
    }
  }

  async #attempt(input: FetchInput, call: FetchCall): Promise<FetchAttempt> {
    const { clock, settings } = this;
    const { request, url } = call;
    const sentMs = clock.nowMs();
    // A stream may rightly take long, so a timeout is only for the head of the reply, and only if one is given.
    const timeout = settings.flags.timeout === undefined ? undefined : new AbortController();
    const timeOut = (): void =>
      timeout?.abort(new DOMException(`No reply within ${formatDuration(settings.timeoutMs)}`, 'TimeoutError'));
    const cancelTimeout = timeout && clock.after(settings.timeoutMs, timeOut);
    const init = timeout
      ? { ...call.init, signal: AbortSignal.any([timeout.signal, call.signal ?? []].flat()) }
      : call.init;
    try {
      const response = await this.send.call(undefined, input, init).finally(cancelTimeout);
      const tookMs = clock.nowMs() - sentMs;
      const isStream = response.headers.get('content-type')?.includes('event-stream');
      const reply = await peek(response, !isStream && (response.status >= 400 || settings.throttleIf.length > 0));
      const circumstances = { request, policy: this.#policy, mayRepeat: false, tookMs, wallMs: clock.wallMs() };
      const { acted, kind, signals } = assess({ sent: true, reply, fault: undefined }, circumstances);
      // What was refused may be the GET that a write which was done has led to.
      const mayBeDone = response.redirected && request.effect === 'create';
      return { acted, kind, signals, response, hopeless: mayBeDone || readShouldRetry(reply.headers) === false };
    } catch (error) {
      // A TypeError with no cause is about the arguments.
      const isOurs = call.signal?.aborted || (error instanceof TypeError && error.cause === undefined);
      return { ...effectOfSilence(!neverConnected(error, url)), error, hopeless: isOurs };
    }
  }

  /** Tells the pacer what came of an attempt, and decides what is next. */
  #decide(attempt: FetchAttempt, { request }: FetchCall, history: CallHistory, permit: Permit): Decision {
    const { clock, settings } = this;
    const { kind, signals, response, hopeless } = attempt;
    const nowMs = clock.nowMs();
    if (kind === 'answered') this.#servedCount += 1;
    if (kind === 'throttled' && this.#servedCount > history.servedBefore) history.singledOut += 1;
    history.servedBefore = this.#servedCount;
    history.failures += 1;
    history.firstFailureMs ??= nowMs;
    const isAtFault = kind === 'throttled' && history.singledOut >= THROTTLES_TO_BLAME;
    const heard = response && signals ? { status: response.status, signals } : kind === 'unsent' ? 'unsent' : 'lost';
    permit.settle(isAtFault ? 'row-at-fault' : heard, nowMs);
    const mayBeBlock = kind === 'throttled' && !isAtFault && this.#servedCount > 0 && !settings.isMaxAttemptsGiven;
    const facts = {
      kind,
      status: response?.status,
      mayRepeat: request.effect !== 'create' || settings.idempotent,
      hopeless,
      blame: isAtFault ? ('row' as const) : ('unclear' as const),
      failures: history.failures,
      isPatient: mayBeBlock && nowMs - history.firstFailureMs < Math.min(PATIENCE_MS, settings.maxWaitMs),
      retryAfterMs: signals?.retryAfterMs ?? null,
      previousWaitMs: history.waitMs,
    };
    return decide(facts, settings, this.random);
  }
}

function outcomeOf(attempt: FetchAttempt): Response {
  if (attempt.response) return attempt.response;
  throw attempt.error;
}

function longWait({ url }: FetchCall, waitMs: number): RatebatchError {
  const message = `${url.origin} asks for a wait of ${formatDuration(waitMs)}, which is over maxWait. Nothing was sent.`;
  return new RatebatchError(message, { code: 'long-wait', option: 'maxWait' });
}

function sleep(clock: Clock, delayMs: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = (): void => {
      cancel();
      reject(signal?.reason);
    };
    const cancel = clock.after(delayMs, () => {
      signal?.removeEventListener('abort', abort);
      resolve();
    });
    signal?.addEventListener('abort', abort, { once: true });
  });
}
