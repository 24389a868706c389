import type { Random } from '../clock.js';
import { backoffMs } from '../retry/backoff.js';
import type { Signals } from '../signals/signals.js';
import { type Advertised, explainsRefusal, followAll, isIgnored, type Overruling } from './advertised/counters.js';
import { type Arrival, type ClockOffset, narrowOffset } from './advertised/reading.js';
import { returns } from './advertised/trust.js';
import { type Ask, later, NEVER, type Rules, type Wait, waitUntil } from './ask.js';
import { type CapLimit, CONCURRENCY_UNIT } from './enforce/cap.js';
import { counterEnforcer } from './enforce/counter.js';
import { guardsTried, type Limited, settleUnder, waitUnder } from './enforce/limits.js';
import { confirm, ROUNDING_LOSS_MS, repeatTrial } from './guard.js';
import { type Learner, learnAccepted, learnRefused, newLearner, probeAtMs } from './learned/learner.js';
import { aloneAtMs, newTraffic, noteLatency, type SentRequest, type Traffic } from './traffic.js';

/** The requests that draw on the same quotas, and all that the server has shown of those. */
export interface Pool {
  traffic: Traffic;
  counters: Advertised[];
  /** An advertised cap on requests in flight. */
  cap: CapLimit | null;
  learner: Learner;
  offset: ClockOffset;
  /** A wait that the server named, or that a refusal backs. */
  pause: Wait | null;
  /** When to probe a server that refuses and names no wait, and the last such wait that was drawn at random. */
  probeMs: number;
  backoffMs: number;
  /** The last reply was a refusal. */
  wasRefused: boolean;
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
  const offset = { leastMs: -NEVER, mostMs: NEVER };
  const calm = { pause: null, probeMs: 0, backoffMs: 0, wasRefused: false };
  return { traffic: newTraffic(), counters: [], cap: null, learner: newLearner(), offset, ...calm };
}

export function limitsOf({ traffic, counters, cap, learner }: Pool): Limited {
  const obeyed = counters.filter((counter) => !counter.isDormant && !isIgnored(counter));
  return { traffic, limits: [...obeyed, ...learner.limits, learner.pace, cap].filter((limit) => limit !== null) };
}

export function holdPool(pool: Pool, ask: Ask): Wait | undefined {
  const { traffic, pause, learner } = pool;
  const { nowMs } = ask;
  if (pause && pause.untilMs > nowMs) return pause;
  // The slot of a refused request stays empty until a success comes, or a limit would refuse each of them twice.
  const slotWait = pool.wasRefused ? waitUntil(aloneAtMs(traffic), 'backoff', nowMs) : undefined;
  if (learner.run === null) return later(waitUnder(limitsOf(pool), ask), slotWait);
  // `Retry-After` outranks a reset: when it is over, the probe goes whatever the counters say.
  const isInvited = pause?.source === 'retry-after' && traffic.lastSentMs < pause.untilMs && !ask.rules.reserve;
  const wait = isInvited ? undefined : waitUnder(limitsOf(pool), ask);
  return later(wait, waitUntil(Math.max(pool.probeMs, aloneAtMs(traffic)), 'backoff', nowMs));
}

/** What the counters say of a refusal that named no wait. */
function pauseForReset(pool: Pool, request: SentRequest, isExplained: boolean, outcome: Outcome): Wait | undefined {
  const { signals, rules, nowMs } = outcome;
  const obeyed = limitsOf(pool).limits.filter((limit) => limit.kind === 'counter');
  if (!isExplained || obeyed.length === 0) {
    const isSingle = (counter: Advertised): boolean => counter.kind === 'counter' && !isIgnored(counter);
    const spentMs = signals.quotas.find((quota) => quota.remaining === 0)?.resetMs;
    return spentMs && pool.counters.every(isSingle) ? { untilMs: nowMs + spentMs, source: 'reset' } : undefined;
  }
  const backlog = { requests: NEVER, cost: NEVER, tokens: NEVER };
  const ask = { cost: request.cost, tokens: request.tokens, backlog, rules, nowMs };
  // A reset that is still in doubt is not waited out in one go.
  const waits = obeyed.filter(({ trust }) => returns(trust)).map((one) => counterEnforcer.wait(one, pool.traffic, ask));
  return waits.filter((wait) => wait?.source === 'reset').reduce(later, undefined);
}

function settleRefused(pool: Pool, arrival: Arrival, outcome: Outcome): void {
  const { request, traffic, retryAfterMs, nowMs } = arrival;
  const { signals, rules, random } = outcome;
  const { learner, counters } = pool;
  const isExplained = signals.throttled && explainsRefusal(counters, signals.quotas, request);
  // A counter may show 0 only because some other limit refused.
  if (isExplained) followAll(counters, signals, arrival, outcome.overrule);
  const isNews = learnRefused(learner, traffic, request, { waitMs: retryAfterMs ?? 0, isExplained, nowMs });
  for (const guard of guardsTried(limitsOf(pool), request))
    if (learner.run) confirm(guard, retryAfterMs ? ROUNDING_LOSS_MS : 0, nowMs);
    else repeatTrial(guard);
  const named = waitUntil(nowMs + (retryAfterMs ?? 0), 'retry-after', nowMs);
  const pause = named ?? (isNews ? pauseForReset(pool, request, isExplained, outcome) : undefined);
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
  pool.wasRefused = refused;
  if (!refused) noteLatency(traffic, nowMs - request.sentMs);
  settleUnder(limitsOf(pool), request, !refused, nowMs);
  if (dateMs !== undefined) narrowOffset(pool.offset, dateMs, request.sentMs, nowMs);
  const offset = dateMs === undefined ? undefined : pool.offset;
  const arrival = { request, traffic, history: pool.learner.history, offset, refused, retryAfterMs, nowMs };
  if (!refused) {
    learnAccepted(pool.learner, traffic, request, nowMs);
    if (quotas.length + counters.length > 0) followAll(counters, signals, arrival, outcome.overrule);
    // No pace cures an empty balance.
  } else if (!signals.outOfCredit) settleRefused(pool, arrival, outcome);
  for (const { unit, limit } of quotas) {
    if (unit === CONCURRENCY_UNIT && limit)
      pool.cap = { kind: 'cap', id: 'advertised cap', basis: 'advertised', guard: null, count: Math.ceil(limit) };
  }
}
