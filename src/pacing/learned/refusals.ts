import { NEVER, SECOND_MS } from '../ask.js';
import { jitterMs, type SentRequest, type Traffic } from '../traffic.js';
import { type History, lastSentBy, totalAt } from './history.js';

/** Refusals, from the first until a request that knew of them gets through. */
export interface RefusalRun {
  /** When the first refused request left, and until when the server is known to have been refusing. */
  readonly firstMs: number;
  closedMs: number;
  /** When the first request left that was refused and was no trial. */
  probedFromMs: number;
  /** When the last refusal came, and how many requests had left by then. */
  heardMs: number;
  sentByThen: number;
  refusals: number;
  /** Refusals of requests that went alone, to see whether it was over. */
  probes: number;
  /** Successes of requests that left after the first refused one, and before we knew. */
  overtakers: number;
  /** The fewest requests in flight beside a refused one. */
  company: number;
  /** The server named a wait. */
  isTimed: boolean;
  /** An advertised counter accounts for it. */
  readonly isExplained: boolean;
  /** The limits that its first request was a trial of. */
  readonly defies: readonly string[];
}

/** A run that has ended, with the successes that led up to it. It is all that the estimators go by. */
export interface Episode extends Readonly<RefusalRun> {
  /** When the first of those successes left, and when the request that ended the run did. */
  readonly sinceMs: number;
  readonly openMs: number;
  /** Successes since the run before, and in all. */
  readonly accepted: number;
  readonly total: number;
  /** For how long the server is sure to have taken nothing. */
  readonly closedForMs: number;
  /** Requests sent since the last refusal came. */
  readonly sentSince: number;
  readonly jitterMs: number;
  readonly latencyMs: number;
}

/** A limit would have refused more of the requests that left just after, or for longer. */
export function isLone({ probes, refusals, overtakers, closedForMs }: Episode, perMs: number): boolean {
  return probes === 0 && refusals <= 1 + overtakers / 3 && closedForMs * perMs < 1;
}

export function newRun(history: History, { sentMs, defies = [] }: SentRequest, isExplained: boolean): RefusalRun {
  const overtakers = totalAt(history, NEVER) - totalAt(history, sentMs);
  const counts = {
    heardMs: sentMs,
    probedFromMs: NEVER,
    sentByThen: 0,
    refusals: 0,
    probes: 0,
    overtakers,
    company: NEVER,
  };
  return { firstMs: sentMs, closedMs: sentMs, ...counts, isTimed: false, isExplained, defies };
}

export function addRefusal(run: RefusalRun, { sentMs, beside, defies }: SentRequest, retryAfterMs: number): void {
  const roundedByMs = retryAfterMs % SECOND_MS === 0 ? SECOND_MS : 1;
  run.refusals += 1;
  if (!defies) run.probedFromMs = Math.min(run.probedFromMs, sentMs);
  run.closedMs = Math.max(run.closedMs, sentMs + Math.max(0, retryAfterMs - roundedByMs));
  run.company = Math.min(run.company, beside.requests);
  run.isTimed ||= retryAfterMs > 0;
}

export function episodeOf(
  run: RefusalRun,
  history: History,
  traffic: Traffic,
  sinceMs: number,
  openMs: number,
): Episode {
  const total = totalAt(history, openMs);
  const jitter = jitterMs(traffic);
  return {
    ...run,
    sinceMs,
    openMs,
    accepted: total - totalAt(history, sinceMs - 0.01),
    total,
    closedForMs: Math.max(0, run.closedMs - Math.max(run.firstMs, lastSentBy(history, openMs) ?? 0) - jitter),
    sentSince: traffic.sent.requests - run.sentByThen,
    jitterMs: jitter,
    latencyMs: Math.max(1, traffic.typicalMs),
  };
}
