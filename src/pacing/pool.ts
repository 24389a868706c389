import type { Random } from '../clock.js';
import { backoffMs } from '../retry/backoff.js';
import type { Signals } from '../signals/signals.js';
import { type Counters, explainsRefusal, followAll, newCounters, type Overruling } from './advertised/counters.js';
import { type Arrival, type ClockOffset, narrowOffset } from './advertised/reading.js';
import { returns } from './advertised/trust.js';
import { type Ask, later, NEVER, type Rules, type Wait, waitUntil } from './ask.js';
import { type CapLimit, CONCURRENCY_UNIT } from './enforce/cap.js';
import { counterEnforcer } from './enforce/counter.js';
import { type Limited, settleUnder, waitUnder } from './enforce/limits.js';
import { isClosed, type Learner, learnAccepted, learnRefused, newLearner, probeAtMs } from './learned/learner.js';
import { aloneAtMs, newTraffic, noteLatency, type SentRequest, type Traffic } from './traffic.js';

/** The requests that draw on the same quotas, and all that the server has shown of those. */
export interface Pool {
  traffic: Traffic;
  counters: Counters;
  /** An advertised cap on requests in flight. */
  cap: CapLimit | null;
  learner: Learner;
  offset: ClockOffset;
  /** A wait that the server named, or that a refusal backs. */
  pause: Wait | null;
  /** When to probe a server that refuses and names no wait, and the last such wait that was drawn at random. */
  probeMs: number;
  backoffMs: number;
}

export interface Outcome {
  readonly status: number;
  readonly signals: Signals;
  readonly rules: Rules;
  readonly random: Random;
  readonly nowMs: number;
  readonly overrule: (why: Overruling) => void;
}

export function newPool(): Pool {
  return {
    traffic: newTraffic(),
    counters: newCounters(),
    cap: null,
    learner: newLearner(),
    offset: { leastMs: -NEVER, mostMs: NEVER },
    pause: null,
    probeMs: 0,
    backoffMs: 0,
  };
}

export function limitsOf({ traffic, counters, cap, learner }: Pool): Limited {
  const { obeyed, nodes } = counters;
  const isSimple = nodes.length + learner.limits.length === 0 && cap === null;
  return { traffic, limits: isSimple ? obeyed : [...obeyed, ...nodes, ...learner.limits, ...(cap ? [cap] : [])] };
}

export function holdPool(pool: Pool, ask: Ask): Wait | undefined {
  const { traffic, pause, learner } = pool;
  const { nowMs } = ask;
  if (pause && pause.untilMs > nowMs) return pause;
  if (!isClosed(learner)) return waitUnder(limitsOf(pool), ask);
  // `Retry-After` outranks a reset: when it is over, the probe goes whatever the counters say.
  const isInvited = pause?.source === 'retry-after' && traffic.lastSentMs < pause.untilMs && !ask.rules.reserve;
  const wait = isInvited ? undefined : waitUnder(limitsOf(pool), ask);
  return later(wait, waitUntil(Math.max(pool.probeMs, aloneAtMs(traffic)), 'backoff', nowMs));
}

/** What the counters say of a refusal that named no wait. */
function pauseForReset(pool: Pool, request: SentRequest, isExplained: boolean, outcome: Outcome): Wait | undefined {
  const { signals, rules, nowMs } = outcome;
  const { obeyed, overruled } = pool.counters;
  if (isExplained && obeyed.length > 0) {
    const backlog = { requests: NEVER, cost: NEVER, tokens: NEVER };
    const ask = { cost: request.cost, tokens: request.tokens, backlog, rules, nowMs };
    // A reset that is still in doubt is not waited out in one go.
    const waits = obeyed.map((counter) => returns(counter.trust) && counterEnforcer.wait(counter, pool.traffic, ask));
    return waits.reduce<Wait | undefined>(
      (one, other) => later(one, other && other.source === 'reset' ? other : undefined),
      undefined,
    );
  }
  const spentMs =
    Object.keys(overruled).length > 0 ? 0 : signals.quotas.find((quota) => quota.remaining === 0)?.resetMs;
  return spentMs ? { untilMs: nowMs + spentMs, source: 'reset' } : undefined;
}

function settleRefused(pool: Pool, arrival: Arrival, outcome: Outcome): void {
  const { request, traffic, retryAfterMs, nowMs } = arrival;
  const { signals, rules, random } = outcome;
  const { learner, counters } = pool;
  const isExplained = signals.throttled && explainsRefusal(counters, signals.quotas, arrival);
  // A counter may show 0 only because some other limit refused.
  if (isExplained) followAll(counters, signals.quotas, arrival, outcome.overrule);
  const isNews = learnRefused(learner, traffic, request, { waitMs: retryAfterMs ?? 0, isExplained, nowMs });
  const pause: Wait | undefined = retryAfterMs
    ? { untilMs: nowMs + retryAfterMs, source: 'retry-after' }
    : isNews
      ? pauseForReset(pool, request, isExplained, outcome)
      : undefined;
  pool.pause = later(pool.pause ?? undefined, pause) ?? null;
  if (pause || !isNews || !learner.run) return;
  const probeMs = probeAtMs(learner, traffic, rules.backoff, nowMs);
  if (probeMs === undefined) pool.backoffMs = backoffMs(rules.backoff, learner.run.probes + 1, pool.backoffMs, random);
  // An outage looks the same as a 503 for speed. Its probes are the circuit breaker's to space.
  const longestMs = signals.throttled ? NEVER : probeMs === undefined ? nowMs : nowMs + rules.backoff.baseMs;
  pool.probeMs = Math.min(probeMs ?? nowMs + pool.backoffMs, longestMs);
}

export function settlePool(pool: Pool, request: SentRequest, outcome: Outcome): void {
  const { status, signals, nowMs } = outcome;
  const { traffic, counters } = pool;
  const { quotas, dateMs, retryAfterMs } = signals;
  const refused = signals.throttled || status === 503 || status === 529;
  if (!refused) noteLatency(traffic, nowMs - request.sentMs);
  settleUnder(limitsOf(pool), request, !refused, nowMs);
  if (dateMs !== undefined) narrowOffset(pool.offset, dateMs, request.sentMs, nowMs);
  const offset = dateMs === undefined ? undefined : pool.offset;
  const arrival = { request, traffic, history: pool.learner.history, offset, refused, retryAfterMs, nowMs };
  if (!refused) {
    learnAccepted(pool.learner, traffic, request, nowMs);
    if (quotas.length + counters.obeyed.length + counters.nodes.length > 0)
      followAll(counters, quotas, arrival, outcome.overrule);
    // No pace cures an empty balance.
  } else if (!signals.outOfCredit) settleRefused(pool, arrival, outcome);
  for (const { unit, limit } of quotas) {
    if (unit === CONCURRENCY_UNIT && limit)
      pool.cap = { kind: 'cap', id: 'advertised cap', basis: 'advertised', guard: null, count: Math.ceil(limit) };
  }
}
