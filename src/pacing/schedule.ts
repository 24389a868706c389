import type { PacingOptions } from './pacer.js';

type Hours = NonNullable<PacingOptions['onlyBetween']>;

const MINUTES_A_DAY = 1440;
const DAY_MS = MINUTES_A_DAY * 60_000;

/** The first time after `wallMs` that the local clock shows this minute. `Date` knows about summer time. */
function nextLocalMs(minute: number, wallMs: number): number {
  const today = new Date(wallMs);
  const on = (days: number): number =>
    new Date(today.getFullYear(), today.getMonth(), today.getDate() + days, 0, minute % MINUTES_A_DAY).getTime();
  return on(0) > wallMs ? on(0) : on(1);
}

/** The stretch of `--only-between` that is running, or else the next. */
function openHours({ fromMinute, toMinute }: Hours, wallMs: number): { fromMs: number; toMs: number } {
  const fromMs = nextLocalMs(fromMinute, wallMs);
  const toMs = nextLocalMs(toMinute, wallMs);
  return { fromMs: toMs <= fromMs ? wallMs : fromMs, toMs };
}

export const closedForMs = (hours: Hours, wallMs: number): number => openHours(hours, wallMs).fromMs - wallMs;

/** How long it takes to get `workMs` of open hours. */
export function timeWithinHoursMs(hours: Hours, workMs: number, wallMs: number): number {
  const { fromMs, toMs } = openHours(hours, wallMs);
  const restMs = workMs - (toMs - fromMs);
  if (restMs <= 0) return fromMs - wallMs + workMs;
  const dailyMs = ((hours.toMinute - hours.fromMinute + MINUTES_A_DAY) % MINUTES_A_DAY || MINUTES_A_DAY) * 60_000;
  return toMs - wallMs + restMs + Math.ceil(restMs / dailyMs) * (DAY_MS - dailyMs);
}
