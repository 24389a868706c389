import { SECOND_MS } from '../ask.js';

/** When accepted requests were sent: the running total at some of those times, oldest first. */
export interface History {
  atMs: number[];
  totals: number[];
}

/** Keeps the state to a few kilobytes, however long the run. */
const MOST_MARKS = 400;

/** The last index whose time is at most `ms`, or -1. */
function lastUpTo({ atMs }: History, ms: number): number {
  return atMs.findLastIndex((markMs) => markMs <= ms);
}

/** How many had been sent by then. */
export function totalAt(history: History, ms: number): number {
  return history.totals[lastUpTo(history, ms)] ?? 0;
}

/** When the last of those was sent, if any was. */
export function lastSentBy(history: History, ms: number): number | undefined {
  return history.atMs[lastUpTo(history, ms)];
}

/** When sending last began again after a real pause, at `fromMs` or later. */
export function lastBurstMs({ atMs }: History, fromMs: number): number {
  const recent = atMs.filter((ms) => ms >= fromMs);
  const gaps = recent.map((ms, index) => ms - (recent[index - 1] ?? ms));
  const longestMs = Math.max(SECOND_MS / 2, ...gaps);
  return (
    recent[
      Math.max(
        0,
        gaps.findLastIndex((ms) => ms > longestMs / 2),
      )
    ] ?? fromMs
  );
}

/** Drops each mark whose neighbours are closer together than `share` of their age. So the ends of pauses stay. */
function thin({ atMs, totals }: History, share: number): void {
  const newestMs = atMs.at(-1) ?? 0;
  let kept = 1;
  for (let index = 1; index < atMs.length; index++) {
    const nextMs = atMs[index + 1];
    if (nextMs !== undefined && nextMs - (atMs[kept - 1] as number) <= share * (newestMs - nextMs)) continue;
    atMs[kept] = atMs[index] as number;
    totals[kept++] = totals[index] as number;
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
  for (let share = 1 / MOST_MARKS; atMs.length > MOST_MARKS * 0.7; share *= 2) thin(history, share);
}
