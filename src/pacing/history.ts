import { TIME_SLACK_MS } from '../limits/algorithm.js';
import { firstIndex } from '../limits/sliding-window.js';

/** When accepted requests were sent: the running total at some of those times, oldest first. */
export interface History {
  atMs: number[];
  totals: number[];
}

/** Keeps the state to a few kilobytes, however long the run. */
const MOST_MARKS = 300;

/** How many had been sent by then. Those whose marks were dropped are taken to have gone evenly. */
export function totalAt({ atMs, totals }: History, ms: number): number {
  const next = firstIndex(atMs, (markMs) => markMs > ms);
  if (next === 0) return 0;
  const [fromMs, total] = [atMs[next - 1] as number, totals[next - 1] as number];
  if (next === atMs.length) return total;
  return total + Math.floor((((totals[next] as number) - total) * (ms - fromMs)) / ((atMs[next] as number) - fromMs));
}

export const totalBefore = (history: History, ms: number): number => totalAt(history, ms - TIME_SLACK_MS);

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
  for (let share = 1 / MOST_MARKS; atMs.length > MOST_MARKS / 2; share *= Math.SQRT2) thin(history, share);
}
