import type { Hold } from '../../pacing/pacer.js';
import { TURN_GATE } from './booking.js';
import { type BudgetState, countAhead, HEARTBEAT_MS, othersIn } from './state.js';

/** How often to look while only another process's reply can end the wait, and while one might shorten it. */
export const POLL_MS = 10;
const SLOW_POLL_MS = 60;
const POLLS_PER_WAIT = 32;
/** A longer gap may be a pause, which says nothing of the turns after it. */
const LONGEST_STEADY_GAP_MS = 100;

/** When another round is worth it, for a member's lane that is held. */
export function nextPollMs(state: BudgetState, id: string, hold: Hold, leadMs: number, nowMs: number): number {
  const { untilMs } = hold;
  // The first in line books early, the second stands by in case it does not, and the rest sleep through their turns.
  const ahead = countAhead(state, id, untilMs);
  const gapMs = untilMs - Math.max(...Object.values(state.members).map(({ servedMs }) => servedMs));
  const turnsMs = gapMs < LONGEST_STEADY_GAP_MS ? Math.max(0, ahead - 1) * Math.max(0, gapMs) : 0;
  const dueMs = ahead > 0 || hold.gate === TURN_GATE ? untilMs + turnsMs : untilMs - leadMs;
  if (turnsMs > 0) return Math.min(dueMs, nowMs + HEARTBEAT_MS);
  const mayHearReply = othersIn(state, id).some((other) => other.inFlight > 0);
  const pollMs = Number.isFinite(untilMs) ? Math.max(SLOW_POLL_MS, (untilMs - nowMs) / POLLS_PER_WAIT) : POLL_MS;
  return Math.min(dueMs, nowMs + HEARTBEAT_MS, mayHearReply ? nowMs + pollMs : dueMs);
}
