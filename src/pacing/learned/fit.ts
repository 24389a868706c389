import { SECOND_MS } from '../ask.js';
import { type History, totalAt, totalBefore } from '../history.js';
import { type Episode, isBrief, perMsBetween } from './refusals.js';

/**
 * Finds the limiters that would have refused what the server did, and nothing that it accepted. A limiter refuses when
 * its load is highest, so it explains a refusal if few of the accepted requests met as high a load.
 */

export interface Evidence {
  readonly history: History;
  /** Oldest first. */
  readonly episodes: readonly Episode[];
}

/** A window with no `edgeMs` slides. */
type WindowShape = { readonly kind: 'window'; readonly windowMs: number; readonly edgeMs?: number };
type BucketShape = { readonly kind: 'rate'; readonly perMs: number };
/** A limiter, but for its capacity. */
export type Shape = WindowShape | BucketShape | { readonly kind: 'cap'; readonly company: number };

export interface Fit {
  readonly shape: Shape;
  readonly capacity: number;
  /** The natural logarithm of how much likelier it makes the episodes than chance does. */
  readonly score: number;
  readonly explained: readonly Episode[];
}

/** People choose round periods. */
export const ROUND_PERIODS_MS = [1, 2, 3, 4, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600].map(
  (seconds) => seconds * SECOND_MS,
);
/** An unknown edge or rate is tried at this many values. */
const GRID_POINTS = 10;
/** A window that is filled at less than this many times its mean rate, and soon reopens, is as good as a bucket. */
const LEAST_FILL_SPEED = 1.5;
/** What a fixed window pays for its edge, so that a sliding one wins a near tie. */
const EDGE_SCORE = 0.2;
/** What a fit gains, at most, for being twice as fast as the best. */
const SCORE_PER_DOUBLING = 3.5;

const GRID = Array.from({ length: GRID_POINTS }, (_, index) => (index + 1 / 2) / GRID_POINTS);

export const idOf = (shape: Shape): string => (shape.kind === 'window' ? `window ${shape.windowMs}` : shape.kind);

/** When the window began that a request at `ms` falls in. */
export function windowStartMs({ windowMs, edgeMs }: WindowShape, ms: number): number {
  return edgeMs === undefined ? ms - windowMs : edgeMs + Math.floor((ms - edgeMs) / windowMs) * windowMs;
}

/** The load that each mark's request met, and that which a request met that left at `ms`, after `total` successes. */
function loadsOf(shape: WindowShape | BucketShape, history: History) {
  const { atMs, totals } = history;
  const loads: number[] = [];
  const loadAt = (ms: number, total: number, last = atMs.findLastIndex((markMs) => markMs <= ms)): number => {
    if (shape.kind === 'window') return total - totalBefore(history, windowStartMs(shape, ms));
    const added = last < 0 ? 0 : (loads[last] as number) + total - (totals[last] as number) + 1;
    return Math.max(0, added - shape.perMs * (ms - (atMs[last] ?? ms)));
  };
  for (const [index, ms] of atMs.entries()) loads.push(loadAt(ms, (totals[index] as number) - 1, index - 1));
  return { loads, loadAt };
}

/** Chance could put a refusal after any of the successes. A limiter puts it among those that were as `crowded`. */
const scoreOf = (accepted: number, crowded: number): number => Math.log((accepted + 2) / (crowded + 1));

/** What a shape pays for the choices that made it fit: 1 for a free number, and the luck of an edge that fell just so. */
function costOf(shape: WindowShape | BucketShape, explained: readonly Episode[], capacity: number): number {
  if (shape.kind === 'rate') return explained.length > 1 ? 1 : 2;
  const meanPerMs = capacity / shape.windowMs;
  // A bucket would have reopened sooner. A named wait hides that, and then it takes a burst to tell.
  const isTelling = ({ dryMs, closedMs, openMs, perMs, isTimed }: Episode): boolean =>
    dryMs * meanPerMs > 1 ||
    ((isTimed || (dryMs + openMs - closedMs) * meanPerMs > LEAST_FILL_SPEED) && perMs > LEAST_FILL_SPEED * meanPerMs);
  if (!explained.slice(-1).some(isTelling)) return Number.POSITIVE_INFINITY;
  const luck = Math.log(1 + shape.windowMs / Math.max(...explained.map(({ firstMs, openMs }) => openMs - firstMs)));
  return luck + (shape.edgeMs === undefined ? 0 : EDGE_SCORE) + Number(!ROUND_PERIODS_MS.includes(shape.windowMs));
}

function capFit(company: number, wanted: readonly Episode[]): Fit {
  const isExplained = (episode: Episode): boolean =>
    Math.abs(episode.company - company) <= 1 && (episode.crowded + 1) ** 2 < episode.accepted + 2;
  const explained = company > 0 ? wanted.filter(isExplained) : [];
  const score = explained.reduce((sum, { accepted, crowded }) => sum + scoreOf(accepted, crowded), -1);
  return { shape: { kind: 'cap', company }, capacity: company, score, explained };
}

/**
 * How well a shape explains the `wanted` episodes. Limits change, so the fit goes back only as many episodes as suits it
 * best. It scores 0 if it does not explain the `needed` one, or if the server has since taken more than its window holds.
 */
function fitOf(shape: Shape, { history, episodes }: Evidence, wanted: readonly Episode[], needed?: Episode): Fit {
  if (shape.kind === 'cap') return capFit(shape.company, wanted);
  const { atMs, totals } = history;
  const { loads, loadAt } = loadsOf(shape, history);
  // A window must have given something back by about when the server reopened. A bucket reopens within two gaps.
  const reopens = ({ firstMs, firstTotal, openMs, closedTotal, dryMs }: Episode): boolean =>
    shape.kind === 'rate'
      ? dryMs * shape.perMs < 2
      : loadAt(openMs + shape.windowMs / GRID_POINTS, closedTotal) < loadAt(firstMs, firstTotal);
  const met = wanted.filter(reopens).map((episode) => {
    const first = loadAt(episode.firstMs, episode.firstTotal);
    const closed = loadAt(episode.closedMs, episode.closedTotal);
    // The successes that met as high a load: just before it, in all, and in all against the last refusal's load.
    return { episode, first, closed, own: 0, crowded: 0, crowdedLast: 0, score: 0 };
  });
  let best: Fit = { shape, capacity: 0, score: 0, explained: [] };
  let [mark, accepted, least] = [atMs.length - 1, 0, Number.POSITIVE_INFINITY];
  for (let count = 1; count <= episodes.length; count++) {
    const sinceMs = episodes.at(-count - 1)?.openMs ?? (atMs[0] as number);
    for (; mark >= 0 && (atMs[mark] as number) >= sinceMs; mark--) {
      const [load, weight] = [loads[mark] as number, (totals[mark] as number) - (totals[mark - 1] ?? 0)];
      accepted += weight;
      least = Math.min(least, load);
      for (const each of met) {
        if (load >= each.first) each.crowded += weight;
        if (load >= each.first && each.episode === episodes.at(-count)) each.own += weight;
        if (load >= Math.min(each.first, each.closed)) each.crowdedLast += weight;
      }
    }
    const scoreAt = (own: number, crowded: number): number => scoreOf(accepted / count, Math.max(own, crowded / count));
    // A penalty outlasts the limit that set it off, so how an episode began counts twice as much as how long it lasted.
    for (const each of met)
      each.score = (2 * scoreAt(each.own, each.crowded) + scoreAt(each.own, each.crowdedLast)) / 3;
    const fitting = met.filter(({ episode, score }) => episode.openMs > sinceMs && score > scoreAt(0, 0) / 2);
    const explained = fitting.map(({ episode }) => episode);
    const last = fitting.at(-1);
    if (!last || (needed && last.episode !== needed)) continue;
    // An edge within a burst makes a window seem larger, and another program makes it seem smaller.
    const peaks = (shape.kind === 'rate' ? [last] : fitting).map(({ first, closed }) => Math.max(first, closed));
    const median = peaks.sort((one, other) => one - other)[(peaks.length - 1) >> 1] as number;
    const capacity = Math.max(1, median - (shape.kind === 'rate' ? least : 0));
    const score = fitting.reduce((sum, each) => sum + each.score, -costOf(shape, explained, capacity));
    const isBeyond = (load: number, at: number) => load >= capacity && (atMs[at] as number) >= last.episode.openMs;
    if (score > best.score && !(shape.kind === 'window' && loads.some(isBeyond)))
      best = { shape, capacity, score, explained };
  }
  return best;
}

/** Of equals, the first. */
function bestOf(fits: readonly Fit[]): Fit | undefined {
  return fits.reduce<Fit | undefined>((best, fit) => (fit.score > (best?.score ?? 0) ? fit : best), undefined);
}

/** A sliding window of this length, and fixed ones with an edge where the server has been seen to reopen. */
function windowShapes(windowMs: number, episodes: readonly Episode[]): Shape[] {
  const { closedMs, openMs } = episodes.at(-1) as Episode;
  const edges = GRID.map((share) => closedMs + share * Math.min(windowMs, openMs - closedMs));
  const edgesMs = [undefined, ...edges, ...episodes.map((episode) => episode.openMs)];
  return edgesMs.map((edgeMs) => ({ kind: 'window', windowMs, edgeMs }));
}

/** A bucket is empty at each episode, so what it took between two is what came back, or less if it overflowed. */
function bucketFit(evidence: Evidence, last: Episode): Fit | undefined {
  const { history, episodes } = evidence;
  const between = episodes.map((earlier) => perMsBetween(earlier, last)).filter(Boolean);
  const reopened = (totalAt(history, last.openMs) - last.firstTotal) / (last.openMs - last.firstMs);
  const slowest = between.length > 0 ? Math.min(...between) : reopened;
  const range = Math.max(1, last.perMs / slowest);
  const fitAt = (perMs: number): Fit => fitOf({ kind: 'rate', perMs }, evidence, episodes, last);
  return bestOf([...between, ...GRID.map((share) => slowest * range ** share)].map(fitAt));
}

/** Pauses make a server look slow, so a faster fit gets a bonus: if it is wrong, one refusal shows that. */
function favouringSpeed(candidates: readonly Fit[], episodes: readonly Episode[]): Fit | undefined {
  const last = episodes.at(-1) as Episode;
  const perMsOf = ({ shape, capacity }: Fit): number =>
    shape.kind === 'window' ? capacity / shape.windowMs : shape.kind === 'rate' ? shape.perMs : 0;
  const best = bestOf(candidates);
  const hasClosed = best?.shape.kind === 'rate' && episodes.some(({ dryMs }) => dryMs > SECOND_MS);
  if (!best || best.shape.kind === 'cap' || !(hasClosed || isBrief(last))) return best;
  // A window that is shorter than the closure cannot be why the server looked slow.
  const isRival = ({ shape, score }: Fit): boolean =>
    score > 0 && (shape.kind !== 'window' || shape.windowMs > last.dryMs);
  const bonusOf = (fit: Fit): number => SCORE_PER_DOUBLING * Math.min(1, Math.log2(perMsOf(fit) / perMsOf(best)));
  return bestOf([best, ...candidates.filter(isRival).map((fit) => ({ ...fit, score: fit.score + bonusOf(fit) }))]);
}

/** The limiter that best explains the last episode, and those of the `known` ones that explain what it leaves. */
export function fitAll(evidence: Evidence, earlier: readonly Pick<Fit, 'shape'>[], stands: boolean): Fit[] {
  const known = earlier.map(({ shape }) => shape);
  const { history, episodes } = evidence;
  const last = episodes.at(-1) as Episode;
  const filledMs = episodes.at(-2)?.openMs ?? history.atMs[0] ?? 0;
  const oddMs = [Math.ceil((last.closedMs - filledMs) / SECOND_MS) * SECOND_MS, Math.ceil(last.openMs - filledMs)];
  const longestMs = Math.max(SECOND_MS, 2 * (last.openMs - (history.atMs[0] ?? 0)));
  const knownMs = known.map((shape) => (shape.kind === 'window' ? shape.windowMs : 0));
  const periodsMs = [...ROUND_PERIODS_MS, ...knownMs, ...oddMs].filter((ms) => ms >= SECOND_MS && ms <= longestMs);
  const windows = [...new Set(periodsMs)].flatMap((windowMs) => windowShapes(windowMs, episodes));
  const fits = windows.map((shape) => fitOf(shape, evidence, episodes, last));
  const isEnough = ({ explained, shape }: Fit): boolean =>
    explained.includes(last) && (!stands || explained.length >= (shape.kind === 'rate' ? 3 : 2));
  const candidates = fits.concat(bucketFit(evidence, last) ?? [], capFit(last.company, episodes));
  const best = favouringSpeed(candidates.filter(isEnough), episodes);
  const chosen = best ? [best] : [];
  for (const shape of known) {
    if (best ? idOf(shape) === idOf(best.shape) : shape.kind === 'rate' && !stands) continue;
    const wanted = episodes.filter((episode) => chosen.every(({ explained }) => !explained.includes(episode)));
    const alike = shape.kind === 'window' ? windowShapes(shape.windowMs, episodes) : [];
    const fit = bestOf([...alike, shape].map((each) => fitOf(each, evidence, wanted)));
    if (fit) chosen.push(fit);
  }
  return chosen;
}
