import type { Backlog } from './pacer.js';
import { clamp, NEVER, PATIENCE_MS, type Weight } from './step.js';

type Tally = Backlog;

/** What has been sent under one limit, what is still in flight, and how long replies take. */
export interface Traffic {
  sent: Tally;
  /** In flight, in two generations: those sent since the last turn, and those before it, which the next turn forgets. */
  young: Tally;
  old: Tally;
  turns: number;
  lastSentMs: number;
  replies: number;
  fastestMs: number;
  typicalMs: number;
}

/** One request's place in the traffic. */
export interface Flight extends Weight {
  /** From 1, in the order of sending. */
  readonly number: number;
  readonly sentMs: number;
  readonly turn: number;
  /** Totals sent, this request included. */
  readonly through: Weight;
  /** What else was in flight when it left. */
  readonly beside: Readonly<Tally>;
}

/** Until there are this many, the fastest reply may still include a handshake. */
const REPLIES_TO_KNOW_LATENCY = 3;
/** Leaves room for a request and a reply that are each faster than any pair so far. */
const LEAD_SHARE_OF_FASTEST = 0.8;
const LATENCY_SMOOTHING = 0.1;
const LEAST_JITTER_MS = 1.5;
const MOST_JITTER_MS = 250;

const nothing = (): Tally => ({ requests: 0, cost: 0, tokens: 0 });

export function newTraffic(): Traffic {
  return {
    sent: nothing(),
    young: nothing(),
    old: nothing(),
    turns: 0,
    lastSentMs: -NEVER,
    replies: 0,
    fastestMs: NEVER,
    typicalMs: 0,
  };
}

function add(tally: Tally, weight: Weight, times: number): void {
  tally.requests += times;
  tally.cost += weight.cost * times;
  tally.tokens += weight.tokens * times;
}

export function inFlight(traffic: Traffic, measure: keyof Tally = 'requests'): number {
  return traffic.young[measure] + traffic.old[measure];
}

/** Forgets the requests that were in flight at the last turn and still are. */
export function turn(traffic: Traffic): void {
  Object.assign(traffic, { old: traffic.young, young: nothing(), turns: traffic.turns + 1 });
}

export function depart(traffic: Traffic, weight: Weight, nowMs: number): Flight {
  const { sent } = traffic;
  const beside = { requests: inFlight(traffic), cost: inFlight(traffic, 'cost'), tokens: inFlight(traffic, 'tokens') };
  add(sent, weight, 1);
  add(traffic.young, weight, 1);
  traffic.lastSentMs = Math.max(traffic.lastSentMs, nowMs);
  const { cost, tokens } = weight;
  const through = { cost: sent.cost, tokens: sent.tokens };
  return { cost, tokens, number: sent.requests, sentMs: nowMs, turn: traffic.turns, through, beside };
}

export function land(traffic: Traffic, flight: Flight): void {
  const age = traffic.turns - flight.turn;
  if (age < 2) add(age === 0 ? traffic.young : traffic.old, flight, -1);
}

export function timeReply(traffic: Traffic, flight: Flight, nowMs: number): void {
  const tookMs = nowMs - flight.sentMs;
  traffic.replies += 1;
  traffic.fastestMs = Math.min(traffic.fastestMs, tookMs);
  traffic.typicalMs += (tookMs - traffic.typicalMs) * Math.max(LATENCY_SMOOTHING, 1 / traffic.replies);
}

/**
 * A server counts a request before its reply reaches us, and after the request has left. So a time that is reckoned
 * from a reply can be met by a request that leaves this much earlier.
 */
export function leadMs(traffic: Traffic): number {
  return traffic.replies < REPLIES_TO_KNOW_LATENCY ? 0 : traffic.fastestMs * LEAD_SHARE_OF_FASTEST;
}

/** How much two requests' times of travel may differ. A slow reply is mostly the server's work, which comes after. */
export function jitterMs({ typicalMs, fastestMs }: Traffic): number {
  return clamp(typicalMs - fastestMs, 0, MOST_JITTER_MS) + LEAST_JITTER_MS;
}

/** When a request may go that should go alone. One that hangs must not stop everything. */
export function aloneAtMs(traffic: Traffic): number {
  return inFlight(traffic) === 0 ? -NEVER : traffic.lastSentMs + Math.max(PATIENCE_MS, 2 * traffic.typicalMs);
}
