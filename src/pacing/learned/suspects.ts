import { NEVER } from '../step.js';
import { type History, sentMsOf, totalAt, type Wall } from './history.js';

/**
 * Lists the limiters that would have accepted and refused just what the server did. Each is replayed over the history:
 * the most that it ever held is a floor for its limit, and what it held at each refusal is a ceiling.
 */
export interface Suspect {
  readonly kind: 'bucket' | 'sliding' | 'fixed' | 'first-request';
  /** For a bucket, its size and the time that it takes to fill. */
  readonly count: number;
  readonly periodMs: number;
  /** By what share a window's count may be higher. */
  readonly spare: number;
  /** How likely it is, beside the others. */
  readonly weight: number;
}

export interface Evidence {
  readonly history: History;
  readonly walls: readonly Wall[];
  /** What was accepted before this may have been under another limit. */
  readonly sinceMs: number;
  /** How much two requests' times of travel may differ. */
  readonly jitterMs: number;
}

/** The limit is at least `floor` and under `ceiling`. */
interface Bounds {
  floor: number;
  ceiling: number;
  /** By how much jitter may have made each seem otherwise. */
  blur: number;
}

/** A bucket's are for each e-fold of its rate. */
const KIND_ODDS = { bucket: 0.1, sliding: 0.15, fixed: 0.25, 'first-request': 0.15 };
/** Periods in seconds, by how often people choose them. */
const PERIOD_ODDS: ReadonlyArray<readonly [number, readonly number[]]> = [
  [0.2, [1, 60]],
  [0.05, [2, 3, 5, 10, 15, 30, 300, 900, 3600]],
  [0.01, [0.5, 4, 6, 20, 120, 600, 1800]],
];
const ODD_PERIOD_ODDS = 0.003;
/** A wall that stood for less than this share of a window speaks against it. */
const BRIEF_SHARE_OF_PERIOD = 0.3;
const BRIEF_WALL_ODDS = 0.05;
const PHASES_TRIED = 24;
const WINDOWS_REPLAYED_PER_WALL = 40;
const INSTANT_MS = 0.01;
/** What other programs spend makes a window's count seem to vary by about this share. */
const RIVALS_BLUR = 0.02;
/** And now and then by up to this share. */
const RIVALS_REACH = 0.3;
const RIVALS_ODDS = 0.004;
const SLOWEST_PER_MS = 1e-8;
const FASTEST_PER_MS = 1e3;
/** Rates are tried this finely where they begin or cease to fit, and this coarsely elsewhere. */
const FINE_RATIO = 1.004;
const FINEST_RATIO = 1.0003;
const COARSE_RATIO = 1.2;
const LONGEST_FILL_MS = 3_600_000;
/** A bucket of one, which allows no burst, is as likely as all the sizes up to about this. */
const NO_BURST_ODDS = 2;
/** The history is thinned, so it may be off by this part of a request. */
const MOST_HISTORY_BLUR = 0.5;

/** How many limits fit between the bounds. Bounds that cross may still be right, but ever less likely. */
function roomIn({ floor, ceiling, blur }: Bounds): number {
  const room = ceiling - floor;
  const reach = 1.5 * blur;
  return room >= reach ? room : room <= -reach ? 0 : reach * ((room + reach) / (2 * reach)) ** 4;
}

function suspect(kind: Suspect['kind'], bounds: Bounds, periodMs: number, odds: number): Suspect[] {
  const count = Math.max(1, Math.min(bounds.floor, bounds.ceiling - (kind === 'bucket' ? 0.5 : 1)));
  const spare = kind === 'bucket' ? 0 : Math.max(0, bounds.ceiling - 1 - count) / count / 2;
  const mayHaveRivals = kind !== 'bucket' && bounds.ceiling - 1 > bounds.floor * (1 - RIVALS_REACH);
  const room = Math.max(roomIn(bounds), mayHaveRivals ? RIVALS_ODDS : 0);
  const weight = (KIND_ODDS[kind] * odds * room) / bounds.ceiling;
  return room > 1e-6 && bounds.ceiling > 1 ? [{ kind, count, periodMs, spare, weight }] : [];
}

/** A request that left just after a refused one may have arrived before it. */
function totalAtWall({ history, jitterMs }: Evidence, wall: Wall): number {
  return Math.min(wall.total, totalAt(history, wall.dryMs + jitterMs));
}

function raiseFloor(bounds: Bounds, held: number): void {
  if (held > bounds.floor) Object.assign(bounds, { floor: held, blur: held * RIVALS_BLUR });
}

function replaySliding(evidence: Evidence, periodMs: number): Bounds {
  const { history, walls, sinceMs, jitterMs } = evidence;
  const heldAt = (wall: Wall): number => {
    const gone = totalAt(history, wall.dryMs - periodMs - jitterMs);
    const hasMadeRoom = totalAt(history, wall.openMs - periodMs + jitterMs) > gone;
    return hasMadeRoom ? totalAtWall(evidence, wall) - gone : -NEVER;
  };
  const bounds = { floor: 1, ceiling: Math.min(...walls.map(heldAt)) + 1, blur: 0 };
  const spanMs = periodMs - jitterMs;
  const lastMs = history.atMs.at(-1) ?? 0;
  for (const ms of history.atMs) {
    if (bounds.ceiling < bounds.floor / 2) break;
    for (const endMs of [ms, Math.min(lastMs, ms + spanMs - INSTANT_MS)]) {
      if (endMs >= sinceMs) raiseFloor(bounds, totalAt(history, endMs) - totalAt(history, endMs - spanMs));
    }
  }
  return bounds;
}

function replayWindows(evidence: Evidence, periodMs: number, firstMs: number, opensOnRequest: boolean): Bounds {
  const { history, walls, sinceMs, jitterMs } = evidence;
  const bounds = { floor: 1, ceiling: NEVER, blur: 0 };
  // An edge of the clock's is met by one request's jitter, an edge that a request set by two.
  const slackMs = opensOnRequest ? jitterMs : jitterMs / 2;
  let startMs = firstMs;
  for (const wall of walls) {
    startMs += Math.max(0, Math.floor((wall.firstMs - startMs) / periodMs) - WINDOWS_REPLAYED_PER_WALL) * periodMs;
    for (let isPast = false; !isPast; ) {
      const endMs = startMs + periodMs;
      const total = totalAt(history, endMs - slackMs);
      if (endMs > sinceMs)
        raiseFloor(bounds, total - totalAt(history, startMs + (opensOnRequest ? -INSTANT_MS : slackMs)));
      const nextMs = opensOnRequest ? sentMsOf(history, total + 1) : endMs;
      isPast = wall.dryMs < nextMs + slackMs;
      if (isPast) {
        const endsWall = wall.dryMs <= endMs + slackMs && wall.openMs >= endMs - slackMs;
        const held = totalAtWall(evidence, wall) - totalAt(history, startMs - slackMs);
        bounds.ceiling = Math.min(bounds.ceiling, endsWall ? held + 1 : 0);
      }
      startMs = nextMs;
    }
    if (bounds.ceiling < bounds.floor / 2) break;
  }
  return bounds;
}

function windowSuspects(evidence: Evidence, last: Wall, periodMs: number, periodOdds: number): Suspect[] {
  const { history, walls, jitterMs } = evidence;
  // With jitter allowed for, some window fits any even flow. It is a real pause that speaks for one.
  const isBrief = ({ firstMs, dryMs }: Wall): boolean => dryMs - firstMs < 5 * jitterMs;
  const brief = walls.filter(
    (wall) => isBrief(wall) && wall.openMs - wall.firstMs < periodMs * BRIEF_SHARE_OF_PERIOD + 3 * jitterMs,
  );
  if (brief.length > 1) return [];
  const odds = periodOdds * BRIEF_WALL_ODDS ** brief.length;
  const fromMs = history.atMs[0] ?? 0;
  // A fixed window must have ended while the last wall stood.
  const doubtMs = Math.min(periodMs, last.openMs - last.firstMs + jitterMs, last.openMs - last.dryMs + 2 * jitterMs);
  const fixed = Array.from({ length: PHASES_TRIED }, (_, phase) => {
    const edgeMs = last.dryMs - jitterMs / 2 + (doubtMs * (phase + 0.5)) / PHASES_TRIED;
    const firstMs = edgeMs - Math.ceil((edgeMs - fromMs) / periodMs) * periodMs;
    const bounds = replayWindows(evidence, periodMs, firstMs, false);
    return suspect('fixed', bounds, periodMs, (odds * doubtMs) / periodMs / PHASES_TRIED);
  });
  return [
    ...fixed.flat(),
    ...suspect('first-request', replayWindows(evidence, periodMs, fromMs, true), periodMs, odds),
    ...suspect('sliding', replaySliding(evidence, periodMs), periodMs, odds),
  ];
}

function replayBucket(evidence: Evidence, perMs: number): Bounds {
  const { history, walls, sinceMs, jitterMs } = evidence;
  const { atMs, totals } = history;
  const bounds = { floor: 1, ceiling: NEVER, blur: perMs * jitterMs };
  let held = 1;
  let next = 0;
  for (let index = 0; index < atMs.length; index++) {
    const ms = atMs[index] as number;
    const total = totals[index] as number;
    if (index > 0) {
      held = Math.max(1, held + total - (totals[index - 1] as number) - perMs * (ms - (atMs[index - 1] as number)));
    }
    if (ms >= sinceMs) bounds.floor = Math.max(bounds.floor, held);
    for (let wall = walls[next]; wall && wall.dryMs < (atMs[index + 1] ?? NEVER); wall = walls[++next]) {
      const more = totalAtWall(evidence, wall) - total;
      const atWall = Math.max(Math.min(1, more), held + more - perMs * (wall.dryMs - ms));
      bounds.ceiling = Math.min(bounds.ceiling, atWall + 1);
    }
  }
  bounds.blur += Math.min(MOST_HISTORY_BLUR, (bounds.floor - 1) / 20);
  return bounds;
}

/** A faster bucket holds less at all times, so the two ends of a range of rates can rule it all out. */
function bucketSuspects(
  evidence: Evidence,
  slow: Bounds,
  fast: Bounds,
  slowPerMs: number,
  fastPerMs: number,
): Suspect[] {
  if (roomIn({ ...fast, ceiling: slow.ceiling }) <= 0) return [];
  const ratio = fastPerMs / slowPerMs;
  const perMs = Math.sqrt(slowPerMs * fastPerMs);
  const bounds = replayBucket(evidence, perMs);
  const [least = 0, , most = 0] = [slow, bounds, fast].map(roomIn).sort((one, other) => one - other);
  const isEven = least > most / 2;
  if (ratio > COARSE_RATIO || (ratio > (most > 0 ? FINE_RATIO : FINEST_RATIO) && !isEven)) {
    return [
      ...bucketSuspects(evidence, slow, bounds, slowPerMs, perMs),
      ...bucketSuspects(evidence, bounds, fast, perMs, fastPerMs),
    ];
  }
  // More than one request in each moment of jitter would fit any refusal.
  if (bounds.blur > Math.min(bounds.floor, bounds.ceiling)) return [];
  const sharpness = Math.min(1, bounds.floor / (3 * bounds.blur)) ** (2 * evidence.walls.length);
  const hasNoBurst = bounds.floor < 1 + bounds.blur / 2 && bounds.blur < 0.5;
  const sizeOdds = hasNoBurst ? 1 + (NO_BURST_ODDS * bounds.ceiling) / Math.max(1e-6, roomIn(bounds)) : 1;
  const odds = sizeOdds * sharpness * Math.log(ratio) * Math.min(1, (LONGEST_FILL_MS * perMs) / bounds.floor);
  return suspect('bucket', bounds, 0, odds).map((found) => ({ ...found, periodMs: found.count / perMs }));
}

/** The time between the last two recoveries may be a period that is not a usual one. */
function oddPeriodsMs(walls: readonly Wall[], history: History): number[] {
  const spanMs = (walls.at(-1)?.openMs ?? 0) - (walls.at(-2)?.openMs ?? history.atMs[0] ?? 0);
  const wholeMs = Math.floor(spanMs / 1000) * 1000;
  return [wholeMs - 1000, wholeMs - 500, wholeMs, wholeMs + 500, wholeMs + 1000].filter((ms) => ms > 0);
}

export function suspectsFor(evidence: Evidence): Suspect[] {
  const last = evidence.walls.at(-1);
  if (last === undefined) return [];
  const periods = new Map(oddPeriodsMs(evidence.walls, evidence.history).map((ms) => [ms, ODD_PERIOD_ODDS]));
  for (const [odds, usual] of PERIOD_ODDS) for (const seconds of usual) periods.set(seconds * 1000, odds);
  const [slow, fast] = [replayBucket(evidence, SLOWEST_PER_MS), replayBucket(evidence, FASTEST_PER_MS)];
  return [
    ...[...periods].flatMap(([periodMs, odds]) => windowSuspects(evidence, last, periodMs, odds)),
    ...bucketSuspects(evidence, slow, fast, SLOWEST_PER_MS, FASTEST_PER_MS),
  ];
}
