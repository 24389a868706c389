import { CLOCK_GRAIN_MS, clamp, NEVER, type Weight } from './ask.js';
import type { Backlog as Tally } from './pacer.js';

/** What has been sent under some limits, what is still in flight, and how long replies take. */
export interface Traffic {
  sent: Tally;
  /** In flight, in two generations, so that a dead process's requests can be forgotten: see `forgetOldest`. */
  young: Tally;
  old: Tally;
  generation: number;
  lastSentMs: number;
  replies: number;
  fastestMs: number;
  typicalMs: number;
}

/** One request's place in the traffic. */
export interface SentRequest extends Weight {
  /** From 1, in the order of sending. */
  readonly number: number;
  readonly sentMs: number;
  readonly generation: number;
  /** The totals sent, this request included. */
  readonly through: Weight;
  /** What else was in flight when it left. */
  readonly beside: Readonly<Tally>;
  /** The ids of the limits that it went in spite of, as a trial. */
  defies?: readonly string[];
}

/** Until there are this many replies, the fastest may still include a handshake. */
const REPLIES_TO_KNOW_LATENCY = 3;
/** Leaves room for a request and a reply that are each faster than any pair so far. */
const LEAD_SHARE_OF_FASTEST = 0.8;
/** The typical latency is a mean over about this many replies. */
const LATENCY_MEMORY = 10;
/** Latencies that differ by more do so because of the server's work, which comes after it has counted the request. */
export const MOST_JITTER_MS = 250;
/** A request that was sent alone keeps the next waiting this long at most, or two round trips: it may hang. */
export const PATIENCE_MS = 2000;

const nothing = (): Tally => ({ requests: 0, cost: 0, tokens: 0 });

export function newTraffic(): Traffic {
  const [sent, young, old] = [nothing(), nothing(), nothing()];
  return { sent, young, old, generation: 0, lastSentMs: -NEVER, replies: 0, fastestMs: NEVER, typicalMs: 0 };
}

function add(tally: Tally, weight: Weight, times: number): void {
  tally.requests += times;
  tally.cost += weight.cost * times;
  tally.tokens += weight.tokens * times;
}

export function inFlight(traffic: Traffic, measure: keyof Tally = 'requests'): number {
  return traffic.young[measure] + traffic.old[measure];
}

/** Forgets the requests that were in flight at the last call and still are. */
export function forgetOldest(traffic: Traffic): void {
  Object.assign(traffic, { old: traffic.young, young: nothing(), generation: traffic.generation + 1 });
}

export function noteSent(traffic: Traffic, weight: Weight, nowMs: number): SentRequest {
  const { sent, generation } = traffic;
  const beside = { requests: inFlight(traffic), cost: inFlight(traffic, 'cost'), tokens: inFlight(traffic, 'tokens') };
  add(sent, weight, 1);
  add(traffic.young, weight, 1);
  traffic.lastSentMs = Math.max(traffic.lastSentMs, nowMs);
  const through = { cost: sent.cost, tokens: sent.tokens };
  const { cost, tokens } = weight;
  return { cost, tokens, number: sent.requests, sentMs: nowMs, generation, through, beside };
}

export function noteEnded(traffic: Traffic, request: SentRequest): void {
  const age = traffic.generation - request.generation;
  if (age <= 1) add(age === 0 ? traffic.young : traffic.old, request, -1);
}

export function noteLatency(traffic: Traffic, tookMs: number): void {
  traffic.replies += 1;
  traffic.fastestMs = Math.min(traffic.fastestMs, tookMs);
  traffic.typicalMs += (tookMs - traffic.typicalMs) / Math.min(LATENCY_MEMORY, traffic.replies);
}

export function isLatencyKnown(traffic: Traffic): boolean {
  return traffic.replies >= REPLIES_TO_KNOW_LATENCY;
}

/**
 * A server counts a request before its reply reaches us, and after the request has left. So a time that is reckoned
 * from a reply can be met by a request that leaves this much earlier.
 */
export function leadMs(traffic: Traffic): number {
  return isLatencyKnown(traffic) ? traffic.fastestMs * LEAD_SHARE_OF_FASTEST : 0;
}

/** How much two requests' times of travel may differ. */
export function jitterMs({ typicalMs, fastestMs }: Traffic): number {
  return clamp(typicalMs - fastestMs, 0, MOST_JITTER_MS) + CLOCK_GRAIN_MS / 2;
}

/** When a request may go that should go alone. */
export function aloneAtMs(traffic: Traffic): number {
  return inFlight(traffic) === 0 ? -NEVER : traffic.lastSentMs + Math.max(PATIENCE_MS, 2 * traffic.typicalMs);
}
