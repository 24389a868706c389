import { SECOND_MS } from '../ask.js';
import { type History, totalAt } from '../history.js';
import { jitterMs, type Traffic } from '../traffic.js';

/** Refusals, from the first until a request that knew of them gets through. Times are when requests left. */
export interface RefusalRun {
  readonly firstMs: number;
  /** Until when the server is known to have been refusing. */
  closedMs: number;
  /** When the last refusal came, and how many requests had left by then. */
  heardMs: number;
  sentByThen: number;
  /** Refusals of requests that went alone, to see whether it was over. */
  probes: number;
  isLone: boolean;
  /** The server named a wait. */
  isTimed: boolean;
  /** An advertised counter accounts for it. */
  readonly isExplained: boolean;
  /** The limits that its first request was a trial of. */
  readonly defied: readonly string[];
}

export type Episode = Readonly<ReturnType<typeof episodeOf>>;

/** How many of the successes since the last run had 0, 1, 2... others in flight, and the fewest beside a refusal. */
export interface Company {
  counts: number[];
  refusedAt: number;
}

/** Its named wait was the shortest there is, so the server may have reopened long before. */
export const isBrief = ({ isTimed, firstMs, openMs }: Episode): boolean => isTimed && openMs - firstMs < 2 * SECOND_MS;

export const perMsBetween = (from: Pick<Episode, 'closedMs' | 'closedTotal'>, to: Episode, leastMs = 0): number =>
  (to.closedTotal - from.closedTotal) / Math.max(leastMs, to.closedMs - from.closedMs);

const sum = (counts: readonly number[]): number => counts.reduce((total, count) => total + (count ?? 0), 0);

/** A run that has ended with a request that left at `openMs`, and the successes that led up to it. */
export function episodeOf(run: RefusalRun, openMs: number, history: History, company: Company, traffic: Traffic) {
  const { firstMs, closedMs, probes } = run;
  const lastBefore = (ms: number): number => history.atMs.findLast((atMs) => atMs < ms) ?? ms;
  const fromMs = Math.min(firstMs - 2 * traffic.typicalMs - 1, lastBefore(firstMs));
  return {
    ...run,
    openMs,
    /** How many had been accepted by `firstMs` and by `closedMs`. */
    firstTotal: totalAt(history, firstMs),
    closedTotal: totalAt(history, closedMs),
    /** For how long the server is sure to have taken nothing. */
    dryMs: closedMs - lastBefore(openMs) - jitterMs(traffic),
    /** Successes since the run before, and how fast the last of them went. */
    accepted: sum(company.counts),
    perMs: (totalAt(history, firstMs) - totalAt(history, fromMs) + 1) / (firstMs - fromMs),
    /** The fewest in flight beside a refused request, if one fewer got through, and the successes that had as many. */
    company: company.counts[company.refusedAt - 1] ? company.refusedAt : 0,
    crowded: sum(company.counts.slice(probes > 0 ? 0 : company.refusedAt)),
  };
}
