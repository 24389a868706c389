import type { Request } from '../exchange.js';
import type { HostHealth } from '../health/host-health.js';
import type { HealthTicket, HealthVerdict } from '../health/observations.js';
import type { SendResult } from '../http/sender.js';
import type { AttemptRecord } from '../journal/records.js';
import { assess } from '../judge/assess.js';
import type { Permit } from '../pacing/pacer.js';
import { type Decision, decide } from '../retry/decide.js';
import { type Exchange, mayRepeat } from '../scripts/task.js';
import { readShouldRetry } from '../signals/read-signals.js';
import type { ActiveTask } from './active-task.js';
import type { EngineOptions, EnginePorts } from './ports.js';

/** After a healthy run, a throttle is more likely a block that will end than a fault of the row. */
const PATIENCE_WITH_THROTTLES_MS = 120_000;

/** Leave to send, from the pacer and the watch on the host. */
export interface SendPermit {
  readonly permit: Permit;
  readonly ticket: HealthTicket;
}

/** A request that has been sent, and has come back. */
export interface SentRequest extends SendPermit {
  readonly request: Request;
  readonly result: SendResult;
  /** When the sender was given it. */
  readonly handedMs: number;
  readonly lacksProbeRows: boolean;
}

export interface Attempt {
  readonly exchange: Exchange & { readonly sentMs: number; readonly endedMs: number };
  readonly serial: number;
  readonly verdict: HealthVerdict;
  readonly decision: Decision;
  /** Lacks only what the script will make of it. */
  readonly record: { -readonly [Key in keyof AttemptRecord]: AttemptRecord[Key] };
}

/** Reads what an attempt brought, tells the pacer and the watch on the host, and decides what is next. */
export function review(
  active: ActiveTask,
  { request, result, permit, ticket, handedMs, lacksProbeRows }: SentRequest,
  { clock, random, journal }: EnginePorts,
  health: HostHealth,
  options: EngineOptions,
): Attempt {
  const { hop, last, history } = active;
  const { lane, policy, redirectedFrom } = hop;
  const { reply, sent } = result;
  const status = reply?.status;
  const endedMs = clock.nowMs();
  const wallMs = clock.wallMs();
  const tookMs = result.tookMs ?? endedMs - handedMs;
  const sentMs = endedMs - tookMs;
  const isCreate = request.effect === 'create';
  const repeatable = mayRepeat(hop);
  const hostSpeaksJson = journal.ledger.jsonHosts.has(lane.host);
  const assessment = assess(result, {
    request,
    policy,
    mayRepeat: repeatable,
    tookMs,
    wallMs,
    redirectedFrom,
    wasInDoubt: active.doubtful,
    hostSpeaksJson,
  });
  const { kind, signals, fault } = assessment;

  const permanent = result.fault?.permanent === true;
  const retryAfterMs = signals?.retryAfterMs ?? null;
  const isSpent = kind === 'throttled' && signals?.quotas.some(({ remaining }) => remaining === 0) === true;
  const namesWait = Boolean(retryAfterMs) || isSpent;
  const isQuery = hop.entries.length === 0;
  const verdict = health.attempted(
    { lane, ticket, sentMs, isCreate, isQuery, kind, status, fault, permanent, namesWait, lacksProbeRows },
    history,
    endedMs,
  );
  const { blame = 'unclear' } = verdict;
  const heard = reply && signals ? { status: reply.status, signals } : sent ? 'lost' : 'unsent';
  // A spent counter shows that the wait is the quota's, whatever the row has met before.
  permit.settle(blame === 'row' && !(retryAfterMs && isSpent) ? 'row-at-fault' : heard, endedMs);

  const inDoubt = isCreate && assessment.acted === 'maybe';
  active.doubtful ||= inDoubt;
  active.leansOnKey ||= inDoubt;
  if ((blame !== 'host' && !verdict.isPardoned) || active.failures === 0) active.failures += 1;
  const mayBeBlocked = kind === 'throttled' && blame === 'unclear' && lane.site.okRows > 0;
  const patienceMs = policy.maxAttempts === undefined ? Math.min(PATIENCE_WITH_THROTTLES_MS, options.maxWaitMs) : 0;
  const facts = {
    kind,
    status,
    mayRepeat: repeatable,
    hopeless: permanent || (reply !== undefined && kind !== 'answered' && readShouldRetry(reply.headers) === false),
    blame,
    failures: active.failures,
    isPatient: mayBeBlocked && patienceMs > 0 && sentMs - (history.refusal?.sinceMs ?? sentMs) < patienceMs,
    retryAfterMs,
    previousWaitMs: last?.waitMs ?? 0,
  };
  const maxAttempts = policy.maxAttempts ?? options.maxAttempts;
  const decision = decide(facts, { maxAttempts, backoff: options.backoff }, random);
  const error = decision.action === 'answer' ? undefined : fault;
  const { doubtful, lost } = active;
  if (kind === 'doubtful') active.lost = fault;

  const record: Attempt['record'] = {
    type: 'attempt',
    entries: hop.entries,
    atMs: wallMs - Math.round(tookMs),
    durationMs: Math.round(tookMs),
    host: lane.host,
    scope: lane.keyed ? lane.scope : undefined,
    route: lane.route,
    url: request.shownOrigin + request.shownPath,
    cost: hop.cost === 1 ? undefined : hop.cost,
    tokens: hop.tokens || undefined,
    status,
    error,
    firstJson: (assessment.isJson && !hostSpeaksJson) || undefined,
    unsent: sent ? undefined : true,
    throttled: signals?.throttled || undefined,
    doubtful: inDoubt || undefined,
    retry: last && { waitedMs: Math.round(sentMs - last.endedMs), source: last.source },
    follows: last ? undefined : hop.follows,
    amounts: reply && policy.measure?.(reply),
    applied: undefined,
    answers: undefined,
    thrift: undefined,
  };
  const exchange = {
    request,
    reply,
    fault: error,
    assessment,
    doubtful,
    lost,
    sentMs,
    endedMs,
    retryAfterMs: retryAfterMs ?? undefined,
  };
  return { exchange, serial: ticket.serial, verdict, decision, record };
}
