import type { Random } from '../clock.js';
import { backoffMs } from '../retry/backoff.js';
import type { Signals } from '../signals/signals.js';
import type { Meter } from './advertised/meter.js';
import { CONCURRENCY_UNIT, explainsRefusal, observeAll } from './advertised/meters.js';
import { type Arrival, type ClockOffset, newClockOffset, readClock } from './advertised/reading.js';
import { holdMeter, takeMeter } from './advertised/spend.js';
import { holdLearner, type Learner, learnAccepted, learnRefused, newLearner, takeLearner } from './learned/learner.js';
import { probeAtMs } from './learned/probe.js';
import { type Ask, later, NEVER, type Rules, type Wait, waitUntil } from './step.js';
import { aloneAtMs, depart, type Flight, inFlight, land, newTraffic, type Traffic, timeReply } from './traffic.js';

/** The requests that draw on the same quotas, and all that holds them back. The strictest limit wins. */
export interface Pool {
  traffic: Traffic;
  meters: Meter[];
  learner: Learner;
  offset: ClockOffset;
  /** An advertised cap on requests in flight. */
  cap: number;
  pause: Wait | null;
  /** Refusals in a row of requests that knew of the one before, and the last guessed wait. */
  strikes: number;
  backoffMs: number;
  /** Requests up to this number left before the last refusal came. */
  lastUnaware: number;
}

export interface Outcome {
  readonly status: number;
  readonly signals: Signals;
  readonly rules: Rules;
  readonly random: Random;
  readonly nowMs: number;
}

export function newPool(): Pool {
  return {
    traffic: newTraffic(),
    meters: [],
    learner: newLearner(),
    offset: newClockOffset(),
    cap: NEVER,
    pause: null,
    strikes: 0,
    backoffMs: 0,
    lastUnaware: 0,
  };
}

export function holdQuotas(pool: Pool, ask: Ask): Wait | undefined {
  let wait: Wait | undefined;
  for (const meter of pool.meters) wait = later(wait, holdMeter(meter, pool.traffic, ask));
  return wait;
}

export function holdPool(pool: Pool, ask: Ask): Wait | undefined {
  const { traffic, pause } = pool;
  const { nowMs } = ask;
  if (pause && pause.untilMs > nowMs) return pause;
  const wait = holdQuotas(pool, ask) ?? holdLearner(pool.learner, traffic, nowMs);
  if (wait) return wait;
  if (inFlight(traffic) >= pool.cap) return { untilMs: NEVER, source: 'quota' };
  return pool.strikes > 0 ? waitUntil(aloneAtMs(traffic), 'backoff', nowMs) : undefined;
}

export function takePool(pool: Pool, ask: Ask): Flight {
  for (const meter of pool.meters) takeMeter(meter, pool.traffic, ask);
  const flight = depart(pool.traffic, ask, ask.nowMs);
  takeLearner(pool.learner, pool.traffic, flight);
  return flight;
}

function pauseUntil(pool: Pool, wait: Wait): void {
  pool.pause = later(pool.pause ?? undefined, wait) ?? null;
}

/** The pause after a refusal that named no wait. One refusal of many sent together speaks for them all. */
function guessPause(pool: Pool, flight: Flight, isExplained: boolean, outcome: Outcome): Wait | undefined {
  const { signals, rules, random, nowMs } = outcome;
  if (isExplained) {
    const backlog = { requests: NEVER, cost: NEVER, tokens: NEVER };
    const wait = holdQuotas(pool, { cost: flight.cost, tokens: flight.tokens, backlog, rules, nowMs });
    if (wait && (wait.source === 'reset' || pool.strikes === 1)) return wait.source === 'reset' ? wait : undefined;
  }
  const spentMs = isExplained ? 0 : (signals.quotas.find((quota) => quota.remaining === 0)?.resetMs ?? 0);
  if (spentMs > 0) return { untilMs: nowMs + spentMs, source: 'reset' };
  const probeMs = probeAtMs(pool.learner, pool.traffic, rules.backoff, nowMs);
  // An outage looks the same as a 503 for speed. Its probes are the circuit breaker's to space.
  const longestMs = signals.throttled ? NEVER : nowMs + rules.backoff.baseMs;
  if (probeMs !== undefined) return { untilMs: Math.min(probeMs, longestMs), source: 'backoff' };
  if (!signals.throttled) return undefined;
  pool.backoffMs = backoffMs(rules.backoff, pool.strikes, pool.backoffMs, random);
  return { untilMs: nowMs + pool.backoffMs, source: 'backoff' };
}

function settleRefused(pool: Pool, arrival: Arrival, outcome: Outcome): void {
  const { flight, traffic, retryAfterMs, nowMs } = arrival;
  const { signals } = outcome;
  const isExplained = signals.throttled && explainsRefusal(pool.meters, signals, arrival);
  // A counter that shows 0 only because some other limit refused says nothing about its own.
  if (isExplained || signals.quotas.every((quota) => quota.remaining !== 0)) {
    pool.meters = observeAll(pool.meters, signals, arrival);
  }
  if (retryAfterMs) pauseUntil(pool, { untilMs: nowMs + retryAfterMs, source: 'retry-after' });
  const counts = isExplained || learnRefused(pool.learner, traffic, flight, signals);
  if (!counts || flight.number <= pool.lastUnaware) return;
  pool.strikes += 1;
  pool.lastUnaware = traffic.sent.requests;
  const pause = retryAfterMs ? undefined : guessPause(pool, flight, isExplained, outcome);
  if (pause) pauseUntil(pool, pause);
}

export function settlePool(pool: Pool, flight: Flight, outcome: Outcome): void {
  const { status, signals, nowMs } = outcome;
  const { traffic, offset } = pool;
  const refused = signals.throttled || status === 503 || status === 529;
  land(traffic, flight);
  if (signals.dateMs !== undefined) readClock(offset, signals.dateMs, flight.sentMs, nowMs);
  const arrival = { flight, traffic, offset, refused, retryAfterMs: signals.retryAfterMs, nowMs };
  // No pace cures an empty balance.
  if (refused && !signals.outOfCredit) settleRefused(pool, arrival, outcome);
  else if (!refused) {
    timeReply(traffic, flight, nowMs);
    if (flight.number > pool.lastUnaware) pool.strikes = 0;
    learnAccepted(pool.learner, traffic, flight, nowMs);
    if (signals.quotas.length + pool.meters.length > 0) pool.meters = observeAll(pool.meters, signals, arrival);
  }
  for (const { unit, limit } of signals.quotas) if (unit === CONCURRENCY_UNIT && limit) pool.cap = Math.ceil(limit);
}
