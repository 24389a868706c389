import type { Rate } from '../../text/units.js';
import { SECOND_MS } from '../ask.js';
import { type History, totalAt } from './history.js';
import type { Episode } from './refusals.js';

/** People choose round periods, so those are tried first. */
export const ROUND_PERIODS_MS = [1, 1.4, 2, 3, 4, 5, 7, 10, 15, 20, 30, 45, 60, 120, 300, 600, 900, 1800, 3600].map(
  (seconds) => seconds * SECOND_MS,
);

/** Counts within this ratio are alike, since jitter and other programs blur them. */
const ALIKE = 0.9;

/**
 * The window that an episode shows: it held what was accepted, and reopened one period after it began to fill. A fixed
 * window may have begun before our first request, but not while the server was still closed the time before.
 */
function wholeWindow({ accepted, sinceMs, closedMs, openMs }: Episode, last: Episode | null): Rate {
  const shortestMs = closedMs - sinceMs;
  const longestMs = openMs - (last?.closedMs ?? sinceMs);
  const wholeMs = Math.max(1, Math.ceil(shortestMs / SECOND_MS)) * SECOND_MS;
  const fits = (ms: number): boolean => ms >= shortestMs && ms <= longestMs;
  const roundMs = ROUND_PERIODS_MS.find((ms) => ms % SECOND_MS === 0 && fits(ms));
  return { count: accepted, windowMs: roundMs ?? (fits(wholeMs) ? wholeMs : openMs - sinceMs) };
}

/**
 * The successes may have spanned several windows. Then a shorter period, counted back from the reopening, holds as many
 * as the period before it did, and allows about as much as the whole.
 */
export function fitWindow(history: History, episode: Episode, last: Episode | null): Rate {
  const { total, openMs, closedMs, isTimed, jitterMs } = episode;
  const whole = wholeWindow(episode, last);
  // A named wait is rounded up, and so says better when the window was still closed than when it opened.
  const edgeMs = isTimed ? closedMs : openMs - 2 * jitterMs;
  for (const windowMs of ROUND_PERIODS_MS.filter((ms) => ms % SECOND_MS === 0 && ms < whole.windowMs)) {
    const before = totalAt(history, edgeMs - windowMs);
    const count = total - before;
    const isFullest = count >= ALIKE * (before - totalAt(history, edgeMs - 2 * windowMs));
    if (isFullest && count / windowMs >= (ALIKE * whole.count) / whole.windowMs) return { count, windowMs };
  }
  return whole;
}
