import { type Evidence, type Suspect, suspectsFor } from './suspects.js';

/** The limiter to plan for. */
export interface Estimate {
  readonly kind: Suspect['kind'];
  readonly count: number;
  readonly periodMs: number;
  /** By what share the real rate may well be higher. */
  readonly doubt: number;
  /** The walls that it explains, and from when. */
  readonly walls: Evidence['walls'];
  readonly sinceMs: number;
}

/** A pause may be a penalty or an outage, whose length says nothing of the limit. */
const PENALTY_ODDS = 0.005;
const UNLIKE_PENALTY_ODDS = 0.1;
const SHORTEST_PENALTY_MS = 900;
const USUAL_PENALTY_MS = 60_000;
/** When a limit changes, its period mostly stays. */
const SAME_PERIOD_ODDS = 30;
const SAME_PERIOD_RATIO = 1.4;
/** The shares of the suspects, by weight, that are slower than the estimate and than the top of its doubt. */
const ESTIMATE_SHARE = 0.35;
const DOUBT_SHARE = 0.87;
/** Among suspects whose rates are this close, the likeliest kind is taken. */
const SAME_RATE = 0.03;

export function perMsOf({ count, periodMs }: Pick<Suspect, 'count' | 'periodMs'>): number {
  return count / periodMs;
}

function weighted(suspects: readonly Suspect[], odds: (suspect: Suspect) => number): Suspect[] {
  return suspects.map((suspect) => ({ ...suspect, weight: suspect.weight * odds(suspect) }));
}

function weightOf(suspects: readonly Suspect[]): number {
  return suspects.reduce((sum, { weight }) => sum + weight, 0);
}

function withPenalties(evidence: Evidence): Suspect[] {
  const suspects = suspectsFor(evidence);
  const pausesMs = evidence.walls.map(({ firstMs, dryMs }) => dryMs - firstMs);
  const longestMs = Math.max(...pausesMs);
  if (longestMs < SHORTEST_PENALTY_MS) return suspects;
  // A penalty is the same each time, and seldom long.
  const unlike = pausesMs.filter((ms) => ms < longestMs / 2 - SHORTEST_PENALTY_MS).length;
  const odds = PENALTY_ODDS * Math.min(1, USUAL_PENALTY_MS / longestMs) * UNLIKE_PENALTY_ODDS ** unlike;
  const walls = evidence.walls.map((wall) => ({ ...wall, dryMs: wall.firstMs }));
  return [...suspects, ...weighted(suspectsFor({ ...evidence, walls }), () => odds)];
}

function atShare(slowestFirst: readonly Suspect[], share: number): number {
  let left = weightOf(slowestFirst) * share;
  for (const suspect of slowestFirst) {
    left -= suspect.weight;
    if (left <= 0) return perMsOf(suspect);
  }
  return 0;
}

/** Undefined if no limiter explains even the last wall. If none explains them all, the limit has changed. */
export function estimateFrom(evidence: Evidence, knownPeriodMs: number): Estimate | undefined {
  const { walls, sinceMs } = evidence;
  const isKnown = ({ periodMs }: Suspect): boolean =>
    periodMs < knownPeriodMs * SAME_PERIOD_RATIO && periodMs > knownPeriodMs / SAME_PERIOD_RATIO;
  const suspects = weighted(withPenalties(evidence), (suspect) => (isKnown(suspect) ? SAME_PERIOD_ODDS : 1));
  suspects.sort((one, other) => perMsOf(one) - perMsOf(other));
  const perMs = atShare(suspects, ESTIMATE_SHARE);
  const near = suspects.filter((suspect) => Math.abs(perMsOf(suspect) / perMs - 1) < SAME_RATE);
  const oddsOf = (one: Suspect): number =>
    weightOf(
      near.filter(({ kind, periodMs }) => kind === one.kind && (kind === 'bucket' || periodMs === one.periodMs)),
    );
  const [best] = near
    .map((suspect) => ({ ...suspect, weight: oddsOf(suspect) }))
    .sort(
      (one, other) => other.weight - one.weight || Math.abs(perMsOf(one) - perMs) - Math.abs(perMsOf(other) - perMs),
    );
  if (best) {
    const { kind, count, periodMs, spare } = best;
    return {
      kind,
      count,
      periodMs,
      doubt: Math.max(spare, atShare(suspects, DOUBT_SHARE) / perMs - 1),
      walls,
      sinceMs,
    };
  }
  const later = sinceMs < (walls[0]?.firstMs ?? 0) ? walls : walls.slice(1);
  return later[0] && estimateFrom({ ...evidence, walls: later, sinceMs: later[0].firstMs }, knownPeriodMs);
}
