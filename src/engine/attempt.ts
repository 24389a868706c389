import type { Fault, Reply, Request } from '../exchange.js';
import type { HostHealth } from '../health/host-health.js';
import type { SendResult } from '../http/sender.js';
import type { AttemptRecord } from '../journal/records.js';
import { statusFault, storeReply } from '../judge/stored-reply.js';
import type { Permit } from '../pacing/pacer.js';
import { type AttemptKind, classify } from '../retry/classify.js';
import { type Decision, decide } from '../retry/decide.js';
import { mayRepeat } from '../scripts/task.js';
import { scrub } from '../secrets/secrets.js';
import { readShouldRetry, readSignals } from '../signals/read-signals.js';
import type { ActiveTask } from './active-task.js';
import type { EngineOptions, EnginePorts } from './ports.js';

/** Leave to send, from the pacer and the breaker. */
export interface SendPermit {
  readonly permit: Permit;
  readonly isProbe: boolean;
}

export interface Attempt {
  readonly request: Request;
  readonly reply: Reply | undefined;
  /** Absent when all went well, and the reply is the server's final word. */
  readonly fault: Fault | undefined;
  readonly kind: AttemptKind;
  readonly decision: Decision;
  /** Lacks only the answers. */
  readonly record: AttemptRecord;
}

/**
 * Sends a hop once, tells the pacer and the watch on the host what came of it, and decides what is next.
 * Gives nothing if the sender gave the request back untried.
 */
export async function attempt(
  active: ActiveTask,
  departure: SendPermit,
  ports: EnginePorts,
  health: HostHealth,
  options: EngineOptions,
): Promise<Attempt | undefined> {
  const { clock, sender, random } = ports;
  const { hop, last } = active;
  const request = hop.sign?.(hop.request) ?? hop.request;
  const handedMs = clock.nowMs();
  const handedWallMs = clock.wallMs();
  const result = await sender.send(request, hop.download);
  const nowMs = clock.nowMs();
  if (result.withdrawn) {
    departure.permit.settle('unsent', nowMs);
    health.land(hop.lane, departure.isProbe);
    return undefined;
  }
  const sentMs = result.tookMs === undefined ? handedMs : nowMs - result.tookMs;
  const atMs = handedWallMs + Math.round(sentMs - handedMs);

  const { reply, sent } = result;
  const status = reply?.status;
  const signals = reply && readSignals(reply, clock.wallMs(), options.throttleIf);
  const kind = classify(result, mayRepeat(hop), signals, options);
  const fault = kind === 'answered' && status !== 401 ? undefined : faultOf(result, kind, request);
  const permanent = result.fault?.permanent === true;
  const excused = health.observe(active, { kind, status, fault, permanent, sentMs, isProbe: departure.isProbe }, nowMs);
  // A bare refusal of a row that is refused while others are served says nothing of the quota.
  const isOwnThrottle =
    kind === 'throttled' &&
    active.throttle?.suspect === true &&
    signals?.retryAfterMs === null &&
    signals.quotas.length === 0;
  const heard = reply && signals && !isOwnThrottle ? { status: reply.status, signals } : undefined;
  departure.permit.settle(heard ?? (sent ? 'lost' : 'unsent'), nowMs);

  const inDoubt = hop.keyTag !== 0 && (kind === 'doubtful' || kind === 'in-progress');
  active.doubtful ||= inDoubt;
  active.leansOnKey ||= inDoubt;
  if (!excused || active.strikes === 0) active.strikes += 1;
  const hopeless = permanent || (reply !== undefined && readShouldRetry(reply.headers) === false);
  const retryAfterMs = signals?.retryAfterMs ?? null;
  const { strikes } = active;
  const previousWaitMs = last?.waitMs ?? 0;
  const decision = decide(
    {
      kind,
      status,
      safe: mayRepeat(hop),
      hopeless,
      excused,
      isOwnThrottle,
      strikes,
      retryAfterMs,
      previousWaitMs,
    },
    options,
    random,
  );

  const record: AttemptRecord = {
    type: 'attempt',
    entries: active.task.entries,
    atMs,
    durationMs: Math.round(nowMs - sentMs),
    host: hop.lane.host,
    route: hop.lane.route,
    url: request.shownOrigin + request.shownPath,
    cost: hop.cost === 1 ? undefined : hop.cost,
    tokens: hop.tokens || undefined,
    status,
    error: decision.action === 'answer' ? undefined : fault,
    unsent: sent ? undefined : true,
    throttled: signals?.throttled || undefined,
    doubtful: inDoubt || undefined,
    retry: last && { waitedMs: Math.round(sentMs - last.endedMs), source: last.source },
    follows: last ? undefined : hop.follows,
    applied: undefined,
    answers: undefined,
    thrift: undefined,
  };
  return { request, reply, fault: record.error, kind, decision, record };
}

function faultOf({ reply, fault }: SendResult, kind: AttemptKind, { secrets }: Request): Fault {
  if (fault && (!reply || reply.status < 400)) return { code: fault.code, message: scrub(fault.message, secrets) };
  const { code, message } = statusFault(reply ? storeReply(reply, secrets, []) : { status: 0 });
  return { code: kind === 'throttled' || kind === 'out-of-credit' ? kind : code, message };
}
