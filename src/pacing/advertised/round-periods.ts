/** People choose round periods, so those are tried first. */
const ROUND_UNITS_MS = [3_600_000, 900_000, 300_000, 60_000, 30_000, 10_000, 5000, 2000, 1000];
/** The search steps by up to this share of the time so far. */
const STEP_SHARE = 0.4;

/** The next round time after `ms`. */
export function nextRoundMs(ms: number): number {
  const unitMs = ROUND_UNITS_MS.find((unit) => unit <= ms * STEP_SHARE) ?? 1000;
  return (Math.floor(ms / unitMs) + 1) * unitMs;
}
