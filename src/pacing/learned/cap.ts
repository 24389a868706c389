/** A cap on requests in flight: kept for a while, then raised by one at a time until the server objects. */
export interface Cap {
  readonly level: number;
  /** Successes before raising it. */
  readonly hold: number;
}

/** The most requests that were in flight beside an accepted one, and how often. */
export interface Crowding {
  top: number;
  times: number;
}

const FIRST_HOLD = 60;
const LONGEST_HOLD = 400;
/** A test that costs a pause is put off until that is a small share of the time. */
const TIME_PER_PAUSE = 30;
/** Each new level is tried for this many rounds. */
const ROUNDS_PER_LEVEL = 3;
/** A level that was accepted this often is no cap. */
const ACCEPTED_OFTEN = 4;

export function noteAccepted(crowding: Crowding, level: number): void {
  if (level > crowding.top) Object.assign(crowding, { top: level, times: 0 });
  if (level === crowding.top) crowding.times += 1;
}

/** The refusals began just as more requests were in flight than before. */
export function wasCrowded({ top, times }: Crowding, level: number): boolean {
  return level > 0 && (level > top || (level >= top - 1 && times < ACCEPTED_OFTEN));
}

export function levelAfter({ level, hold }: Cap, accepted: number): number {
  return level + Math.max(0, Math.ceil((accepted - hold) / (ROUNDS_PER_LEVEL * level)));
}

/** `pausedRounds` is how many round trips the wall cost. */
export function nextCap(cap: Cap | null, level: number, pausedRounds: number): Cap {
  if (cap?.level !== level) return { level, hold: Math.max(FIRST_HOLD, pausedRounds * level) };
  return { level, hold: Math.max(Math.min(LONGEST_HOLD, cap.hold * 2), TIME_PER_PAUSE * pausedRounds * level) };
}
