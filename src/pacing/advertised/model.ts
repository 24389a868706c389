import { COST_SLACK } from '../../limits/algorithm.js';
import { clamp } from '../ask.js';
import type { Traffic } from '../traffic.js';
import type { Reading } from './reading.js';

/** What all the models of a counter share. */
export interface Scale {
  /** If replies give none, the most that they have shown. */
  limit: number;
  /** The window that the headers state, or else the longest reset so far, or the period. 0 if none is known. */
  windowMs: number;
}

/**
 * One way for a quota to come back. No header says which way it is, so every model follows every counter, and the one
 * that has predicted it best is obeyed. Amounts are in the server's units, and leave out the requests in flight.
 */
export interface Model<State> {
  /** What a request that is counted at `atMs` would find. */
  left(state: State, scale: Scale, atMs: number): number;
  /** By how much a reply shows more than the model allows or, if negative, less. Its request took `amount`. */
  misfit(state: State, scale: Scale, reading: Reading, amount: number): number;
  /** When a request can leave and find `needed` left. NEVER if only a reply can tell. */
  readyMs(state: State, scale: Scale, needed: number, traffic: Traffic): number;
  /** Counts a request that has been answered. */
  charge(state: State, scale: Scale, amount: number, arrival: Reading['arrival']): void;
  /** Takes in what its reply said. */
  correct(state: State, scale: Scale, reading: Reading): void;
}

/** How far a reply's count lies outside these bounds, once overtaking and rounding are allowed for. */
export function outside({ remaining, overlap }: Reading, least: number, most: number): number {
  const lowest = Math.floor(least - overlap + COST_SLACK);
  return remaining - clamp(remaining, lowest, Math.max(0, lowest, Math.ceil(most + overlap - COST_SLACK)));
}
