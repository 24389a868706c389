import { CLOCK_GRAIN_MS, NEVER } from '../ask.js';
import { leadMs, type Traffic } from '../traffic.js';
import { type Edge, earliestEndMs, latestEndMs, narrow, newEdge, turnOver } from './edge.js';
import { type Model, outside } from './model.js';
import type { Reading } from './reading.js';

export interface FixedState {
  edge: Edge;
  /** The lowest count that this window has shown. It includes every request that had been answered by then. */
  lowest: number;
  left: number;
  /** Spent after the edge must have passed, with no reply to show the new window yet. */
  pastEdge: number;
}

export function newFixed({ earliestMs, latestMs, remaining, quota, arrival }: Reading): FixedState {
  const edge = newEdge({ earliestMs, latestMs }, quota.windowMs, arrival.nowMs);
  return { edge, lowest: remaining, left: remaining, pastEdge: 0 };
}

/** From then on, a request is sure to meet the next window. */
export function reopensMs({ edge }: FixedState, traffic: Traffic): number {
  return latestEndMs(edge, leadMs(traffic)) + CLOCK_GRAIN_MS;
}

export function mayHaveEnded({ edge }: FixedState, nowMs: number): boolean {
  return nowMs >= earliestEndMs(edge) - CLOCK_GRAIN_MS;
}

/** The reply shows a later reset than this window's. */
export function hasResetMoved({ edge }: FixedState, { earliestMs, quota }: Reading): boolean {
  return quota.resetMs !== null && earliestMs > latestEndMs(edge) + CLOCK_GRAIN_MS;
}

/** All of the quota returns at once, at the window's edge. */
export const fixedModel: Model<FixedState> = {
  left: ({ edge, left, pastEdge }, { limit }, atMs) => (atMs >= latestEndMs(edge) ? limit - pastEdge : left),
  misfit(state, { limit }, reading, amount) {
    const { request, traffic, nowMs } = reading.arrival;
    const inThis = outside(reading, state.left - amount, state.left - amount);
    const inNext = outside(reading, limit - state.pastEdge - amount, limit - amount);
    if (request.sentMs >= reopensMs(state, traffic)) return inNext;
    return mayHaveEnded(state, nowMs) && Math.abs(inNext) < Math.abs(inThis) ? inNext : inThis;
  },
  readyMs: (state, _scale, needed, traffic) => (needed <= state.left ? -NEVER : reopensMs(state, traffic)),
  charge(state, _scale, amount, { request, traffic }) {
    if (request.sentMs >= reopensMs(state, traffic)) state.pastEdge += amount;
    else state.left -= amount;
  },
  correct(state, _scale, reading) {
    const { edge, lowest } = state;
    const { remaining, overlap, earliestMs, latestMs } = reading;
    const { refused, nowMs } = reading.arrival;
    const isPastEdge = state.pastEdge > 0 && !refused && remaining >= lowest;
    if (remaining > lowest + overlap || isPastEdge || hasResetMoved(state, reading)) {
      if (!mayHaveEnded(state, nowMs)) Object.assign(state, newFixed(reading));
      else turnOver(edge, { earliestMs, latestMs }, nowMs);
      Object.assign(state, { lowest: remaining, left: remaining, pastEdge: 0 });
      return;
    }
    narrow(edge, { earliestMs, latestMs });
    state.lowest = Math.min(lowest, remaining);
    // A count that has not moved may lack the requests that went beside it, as a stale one may. Then our own stands.
    const left = reading.isStale && !refused ? Math.min(state.left, state.lowest) : state.lowest;
    if (remaining !== lowest || refused || overlap === 0) Object.assign(state, { left, pastEdge: 0 });
  },
};
