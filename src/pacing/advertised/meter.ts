import type { SlidingState } from '../../limits/sliding-window.js';
import type { Weight } from '../step.js';
import type { Edge } from './edge.js';

/**
 * Our copy of one advertised quota. Sending lowers the balance, the model of its kind says when it rises again, and
 * each reply corrects it. Amounts are in the server's units.
 */
export interface Meter {
  readonly id: string;
  readonly name: string;
  readonly unit: string;
  /** Which of a request's weights it counts. */
  readonly measure: keyof Weight;
  /** If replies give none, the most that they have shown. */
  limit: number;
  /** How the quota comes back: all at an edge, each unit a window after it was spent, or evenly. */
  kind: 'window' | 'sliding' | 'bucket';
  balance: number;
  balanceAtMs: number;
  /** The reply to the latest-sent request so far. */
  last: { number: number; sentMs: number; remaining: number; through: number; beside: number; resetMs: number | null };
  /** Replies in a row that left this quota out. */
  missed: number;

  /** Whether the counter has moved just as our own weights say. Other programs or unknown costs end that. */
  isExact: boolean;
  /** The server's units for each of ours. It takes in what other programs spend meanwhile. */
  scale: number;
  /** Fading sums over recent replies: our weight sent, the counter's fall, and the time. */
  recent: { weight: number; fall: number; ms: number };
  /** When the next request is due, if the quota is being spread. */
  dueMs: number;
  /** When the counter was last seen to rise. */
  roseMs: number;

  edge: Edge;
  /** How many edges have been seen to give everything back. */
  edgesSeen: number;
  /** Sent after the edge must have passed, with no reply to confirm it yet. */
  pastEdge: number;
  /** Added to resets, once the server has proved to round them down. */
  lateMs: number;
  /** The first reply showed nothing spent but our own request. */
  readonly wasUntouched: boolean;

  /** What we have spent over the last window. */
  log: SlidingState;
  longestResetMs: number;
  /** What others have spent over it. */
  foreign: number;
  /** Until then, the log is not believed. */
  logDoubtedUntilMs: number;
  /** How often it has been believed, and has led to a refusal. */
  logFailures: number;
  /** Its reset is the edge of a window, but the last window's count fades out over the next. */
  fades: boolean;

  /** Its reset is when the bucket will be full. */
  fillsByReset: boolean;
  /** The refill, as stated or as resets imply it. 0 if it has to be measured. */
  refillPerMs: number;
  /** Rounded resets give only a floor for the refill, until the bucket is well down. */
  isRefillSure: boolean;
}

/** What a request takes from the quota. One that outweighs it all goes when the quota is whole. */
export function amountOf(meter: Meter, weight: Weight): number {
  return Math.min(meter.limit, weight[meter.measure] * meter.scale);
}

/** The longest that a quota is left alone when nothing says when it will return. */
const LONGEST_QUIET_MS = 600_000;
const SHORTEST_QUIET_MS = 200;

/** With no reset and no known refill, only a request can show a return. Each waits half as long as all before it. */
export function nextLookMs(meter: Meter, lastSentMs: number): number {
  return lastSentMs + Math.min(LONGEST_QUIET_MS, Math.max(SHORTEST_QUIET_MS, (lastSentMs - meter.roseMs) / 2));
}

/** What is kept back for those looks, so that they are not refused. */
export function keptForLooks(meter: Meter, amount: number): number {
  return Math.min(6, Math.floor(meter.limit / amount / 4)) * amount;
}
