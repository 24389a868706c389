import { NEVER } from '../step.js';
import type { Flight } from '../traffic.js';

/** The requests from one recovery to the next: a run of successes, then a wall of refusals. All learning is from these. */
export interface Stint {
  /** When its first success left, and when the reply came. */
  startMs: number;
  startReplyMs: number;
  accepted: number;
  /** The most requests that were in flight beside an accepted one, and how often. */
  topLevel: number;
  topLevelCount: number;
  wall: Wall | null;
}

export interface Wall {
  /** Requests up to this number left before we knew of it. */
  readonly lastUnaware: number;
  /** When the first and the last refused request left. */
  readonly firstMs: number;
  lastMs: number;
  /** The server is known to have accepted nothing until then. */
  dryUntilMs: number;
  refusals: number;
  /** The fewest requests in flight beside a refused one. */
  level: number;
  /** The server named a wait. */
  isTimed: boolean;
  /** It came as 503, which may as well be an outage. */
  readonly isCapacity: boolean;
}

/** A stint that has ended, because a request got through its wall. */
export interface Lesson extends Stint {
  readonly wall: Wall;
  /** From its first success to the next stint's. */
  readonly spanMs: number;
  readonly latencyMs: number;
}

/** A level that was accepted this often is not a cap on concurrency. */
const ACCEPTED_OFTEN = 4;
/** A bucket would have given this many requests in the time that nothing came back. */
const DRY_REQUESTS = 3;
const DRY_SHARE_OF_SPAN = 0.4;
const SHORTEST_DRY_MS = 90;

export function newStint(): Stint {
  return { startMs: NEVER, startReplyMs: NEVER, accepted: 0, topLevel: 0, topLevelCount: 0, wall: null };
}

export function countAccepted(stint: Stint, flight: Flight, nowMs: number): void {
  if (stint.accepted === 0) {
    stint.startMs = flight.sentMs;
    stint.startReplyMs = nowMs;
  }
  stint.accepted += 1;
  const level = flight.beside.requests;
  if (level > stint.topLevel) stint.topLevelCount = 0;
  if (level >= stint.topLevel) {
    stint.topLevel = level;
    stint.topLevelCount += 1;
  }
}

/** Nothing came back for a while, and then it did: the mark of a window, a penalty or an outage. */
export function wasDry({ wall, accepted, spanMs }: Lesson): boolean {
  const dryMs = wall.dryUntilMs - wall.firstMs;
  return dryMs >= SHORTEST_DRY_MS && dryMs / spanMs >= Math.min(DRY_SHARE_OF_SPAN, DRY_REQUESTS / accepted);
}

/** The refusals began just as more requests were in flight than before. */
export function wasCrowded({ wall, topLevel, topLevelCount }: Lesson): boolean {
  return wall.level > 0 && (wall.level > topLevel || (wall.level === topLevel && topLevelCount < ACCEPTED_OFTEN));
}
