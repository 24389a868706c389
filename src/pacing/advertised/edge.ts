import { CLOCK_GRAIN_MS, isKnown, NEVER, SECOND_MS } from '../ask.js';

/**
 * When a window ends. Resets are rounded and replies take time, so one reply gives only an interval. The intervals of
 * one window close in on its edge, and two edges bound the period, which carries the knowledge to the next window.
 */
export interface Edge extends Interval {
  /** When the first reply from this window came. */
  openedMs: number;
  /** The earliest that the previous window can have ended. */
  previousMs: number;
  /** How many windows have ended. */
  ended: number;
  /** Bounds on the period. */
  shortestMs: number;
  longestMs: number;
  statedPeriodMs: number | null;
}

export interface Interval {
  earliestMs: number;
  latestMs: number;
}

const UNKNOWN_PERIOD = { previousMs: -NEVER, ended: 0, shortestMs: 0, longestMs: NEVER };

export function newEdge(seen: Interval, statedPeriodMs: number | null, nowMs: number): Edge {
  const edge = { ...seen, ...UNKNOWN_PERIOD, openedMs: nowMs, statedPeriodMs };
  narrow(edge, seen);
  return edge;
}

/** The stated period unless replies belie it; else the least whole second that the bounds allow: at first, the only one. */
export function periodMs(edge: Edge): number | null {
  const shortestMs = edge.shortestMs - CLOCK_GRAIN_MS;
  if (edge.statedPeriodMs !== null && edge.statedPeriodMs >= shortestMs) return edge.statedPeriodMs;
  const wholeMs = Math.max(1, Math.ceil(shortestMs / SECOND_MS)) * SECOND_MS;
  return wholeMs <= edge.longestMs && (edge.ended > 0 || wholeMs + SECOND_MS > edge.longestMs) ? wholeMs : null;
}

/**
 * With a lead, when a request may leave to be counted after the edge. A reset gets no lead: the server may have
 * reckoned it just before replying, long after it counted the request.
 */
export function latestEndMs(edge: Edge, leadMs = 0): number {
  return Math.min(edge.latestMs, edge.openedMs + (periodMs(edge) ?? edge.longestMs) - leadMs);
}

export function earliestEndMs(edge: Edge): number {
  const carriedMs = edge.previousMs + (periodMs(edge) ?? edge.shortestMs);
  return Math.min(Math.max(edge.earliestMs, carriedMs), latestEndMs(edge));
}

/** Adds what another reply from the same window says. */
export function narrow(edge: Edge, seen: Interval): void {
  edge.earliestMs = Math.max(edge.earliestMs, seen.earliestMs);
  edge.latestMs = Math.min(edge.latestMs, seen.latestMs);
  if (edge.earliestMs > edge.latestMs + CLOCK_GRAIN_MS) Object.assign(edge, seen);
  edge.shortestMs = Math.max(edge.shortestMs, edge.earliestMs - edge.openedMs);
  edge.longestMs = Math.min(edge.longestMs, edge.latestMs - edge.previousMs);
  // The period has changed, or a penalty has moved the edge.
  if (edge.shortestMs > edge.longestMs + CLOCK_GRAIN_MS) Object.assign(edge, UNKNOWN_PERIOD);
}

/** Moves on to the window of a reply that has just come. */
export function turnOver(edge: Edge, seen: Interval, nowMs: number): void {
  const previousMs = Math.min(earliestEndMs(edge), nowMs);
  edge.longestMs = Math.min(edge.longestMs, nowMs - edge.previousMs);
  // An edge that was missed makes the period seem twice as long, until a window's resets allow half of it.
  if (isKnown(seen.latestMs) && edge.earliestMs - edge.openedMs <= (periodMs(edge) ?? 0) / 2) edge.shortestMs = 0;
  Object.assign(edge, seen, { previousMs, openedMs: nowMs, ended: edge.ended + 1 });
  narrow(edge, seen);
}
