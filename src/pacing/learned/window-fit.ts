import type { Rate } from '../../text/units.js';
import { SECOND_MS } from '../ask.js';
import { type History, totalAt } from './history.js';
import type { Episode } from './refusals.js';

/** People choose round periods, so those are tried first. */
export const ROUND_PERIODS_MS = [1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 45, 60, 120, 300, 600, 900, 1800, 3600].map(
  (seconds) => seconds * SECOND_MS,
);
/** Counts within this ratio are alike, since jitter and other programs blur them. */
const ALIKE = 0.9;

const perMs = ({ count, windowMs }: Rate): number => count / windowMs;

/**
 * The window that held all that was accepted since the server was last closed, and reopened one period after it began
 * to fill. A fixed window may have begun before our first request, but not while the server was still closed.
 */
function wholeWindow(history: History, { total, closedMs, openMs }: Episode, last: Episode | null): Rate {
  const sinceMs = last?.openMs ?? history.atMs[0] ?? 0;
  const shortestMs = closedMs - sinceMs;
  const fits = (ms: number): boolean => ms >= shortestMs && ms <= openMs - (last?.closedMs ?? sinceMs);
  const windowMs = [...ROUND_PERIODS_MS, Math.ceil(shortestMs / SECOND_MS) * SECOND_MS].find(fits) ?? openMs - sinceMs;
  return { count: Math.max(1, total - (last?.total ?? 0)), windowMs };
}

/** The windows that an episode shows. `last` is the one before in which the server was closed. */
export function fitWindows(history: History, episode: Episode, last: Episode | null): Rate[] {
  const { total, openMs, closedMs, isTimed, jitterMs } = episode;
  const whole = wholeWindow(history, episode, last);
  // A named wait is rounded up, and so says better when the window was still closed than when it opened.
  const edgeMs = isTimed ? closedMs : openMs - 2 * jitterMs;
  // Counted back from the reopening, the true period holds as many as the period before it did.
  const fullest = ROUND_PERIODS_MS.flatMap((windowMs) => {
    const before = totalAt(history, edgeMs - windowMs);
    const count = total - before;
    return count >= ALIKE * (before - totalAt(history, edgeMs - 2 * windowMs)) ? [{ count, windowMs }] : [];
  });
  // The successes may have spanned several windows.
  const shorter = fullest.find(
    (rate) => rate.windowMs * (isTimed ? 3 : 1.4) < whole.windowMs && perMs(rate) >= ALIKE * perMs(whole),
  );
  if (shorter) return [shorter];
  // Or a shorter limit has divided them, and this one reaches back past it, to a request that began to fill it.
  const longer = ROUND_PERIODS_MS.flatMap((windowMs) => {
    const before = totalAt(history, closedMs - windowMs - jitterMs);
    const rate = { count: total - before, windowMs };
    const hasMadeRoom = totalAt(history, openMs - windowMs + jitterMs) > before;
    return windowMs > whole.windowMs && hasMadeRoom && perMs(rate) * ALIKE ** 2 > perMs(whole) ? [rate] : [];
  });
  return [whole, ...longer.sort((one, other) => perMs(other) - perMs(one)).slice(0, 1)];
}
