/** A cap on requests in flight: kept for a while, then raised ever faster until the server objects. */
export interface Cap {
  readonly level: number;
  /** Successes before raising it. */
  hold: number;
}

const FIRST_HOLD = 60;
const LONGEST_HOLD = 400;
/** A test that costs a pause is put off until that is a small share of the time. Less so at first: it may be a stray. */
const TIME_PER_PAUSE = 30;
const TIME_PER_FIRST_PAUSE = 6;
/** The first new level is tried for this many rounds. */
const ROUNDS_PER_LEVEL = 4;

export function levelAfter({ level, hold }: Cap, accepted: number): number {
  return level + Math.ceil((Math.max(0, accepted - hold) / (ROUNDS_PER_LEVEL * level)) ** 2);
}

/** `pausedRounds` is how many round trips the server's wait lasted. */
export function nextCap(cap: Cap | null, level: number, pausedRounds: number): Cap {
  const lost = pausedRounds * level;
  if (cap?.level !== level) return { level, hold: Math.max(FIRST_HOLD, TIME_PER_FIRST_PAUSE * lost) };
  return { level, hold: Math.max(Math.min(LONGEST_HOLD, cap.hold * 2), TIME_PER_PAUSE * lost) };
}
