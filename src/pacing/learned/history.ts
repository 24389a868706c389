import { NEVER } from '../step.js';

/** When accepted requests were sent: the running total at some of those times, and evenly spaced between them. */
export interface History {
  atMs: number[];
  totals: number[];
}

/** A run of refusals. */
export interface Wall {
  /** When the first refused request left. */
  readonly firstMs: number;
  /** The server is known to have been refusing until then. */
  readonly dryMs: number;
  /** When the request left that got through again. */
  readonly openMs: number;
  /** How many had been accepted before that one. */
  readonly total: number;
}

const MOST_MARKS = 320;
const MARKS_AFTER_THINNING = 220;
/** Thinning first allows a mark to be off by this share of its age, and doubles that until enough have gone. */
const FIRST_BLUR = 0.0005;

/** The last index whose value is at most `bound`, or -1. */
function lastUpTo(values: readonly number[], bound: number): number {
  let low = 0;
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((values[middle] as number) <= bound) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

function interpolate(
  from: readonly number[],
  to: readonly number[],
  before: number,
  after: number,
  at: number,
): number {
  const [start = 0, end = 0, low = 0, high = 0] = [from[before], from[after], to[before], to[after]];
  return low + ((high - low) * (at - start)) / (end - start);
}

export function totalOf({ totals }: History): number {
  return totals.at(-1) ?? 0;
}

export function totalAt({ atMs, totals }: History, ms: number): number {
  const index = lastUpTo(atMs, ms);
  if (index < 0) return (totals[0] ?? 1) - 1;
  if (index === atMs.length - 1) return totals[index] as number;
  return Math.floor(interpolate(atMs, totals, index, index + 1, ms) + 1e-9);
}

/** When the `nth` accepted request was sent. NEVER if there has been none. */
export function sentMsOf({ atMs, totals }: History, nth: number): number {
  const index = lastUpTo(totals, nth);
  if (index < 0) return atMs[0] ?? NEVER;
  if (totals[index] === nth) return atMs[index] as number;
  return index === totals.length - 1 ? NEVER : interpolate(totals, atMs, index, index + 1, nth);
}

/** Drops the marks that their neighbours imply. Never two in a row, so that errors do not add up. */
function thin(history: History, blur: number): void {
  const { atMs, totals } = history;
  const lastMs = atMs.at(-1) ?? 0;
  let kept = 1;
  let hasDropped = false;
  for (let index = 1; index < atMs.length; index++) {
    const ms = atMs[index] as number;
    const total = totals[index] as number;
    const mayDrop: boolean = !hasDropped && index < atMs.length - 1;
    hasDropped =
      mayDrop && Math.abs(interpolate(totals, atMs, kept - 1, index + 1, total) - ms) <= blur * (lastMs - ms);
    if (hasDropped) continue;
    atMs[kept] = ms;
    totals[kept++] = total;
  }
  atMs.length = totals.length = kept;
}

export function record(history: History, sentMs: number): void {
  const { atMs, totals } = history;
  // Replies overtake each other.
  let index = atMs.length;
  for (; index > 0 && (atMs[index - 1] as number) > sentMs; index--) {
    atMs[index] = atMs[index - 1] as number;
    totals[index] = (totals[index - 1] as number) + 1;
  }
  atMs[index] = sentMs;
  totals[index] = (totals[index - 1] ?? 0) + 1;
  if (atMs.length < MOST_MARKS) return;
  for (let blur = FIRST_BLUR; atMs.length > MARKS_AFTER_THINNING; blur *= 2) thin(history, blur);
}

export function forgetBefore(history: History, ms: number): void {
  const count = Math.max(0, lastUpTo(history.atMs, ms));
  history.atMs.splice(0, count);
  history.totals.splice(0, count);
}
