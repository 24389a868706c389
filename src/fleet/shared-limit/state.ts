import { randomUUID } from 'node:crypto';
import { forgetLostRequests, type PacingStates } from '../../pacing/create-pacer.js';
import { newScope } from '../../pacing/scope.js';

/** All that processes share of one budget. Times are on Redis's clock. */
export interface BudgetState extends PacingStates {
  /** Changes when the state is replaced and not carried on. A permit means nothing under another id. */
  stateId: string;
  /** The time of the last step. Permits are booked a little ahead, and no step may go back before them. */
  lastStepMs: number;
  sweptMs: number;
  /** The end of the longest window or pause so far. */
  usefulUntilMs: number;
  /** A process other than a worker has drawn on it, so it does not end with a distributed batch. */
  outlivesBatch: boolean;
  members: Record<string, Member>;
}

/** A process that has requests to send or in flight. */
export interface Member {
  readonly seenMs: number;
  /** When it was last given a permit. */
  readonly servedMs: number;
  /** How many it has been given, counted from about where the others stood when it came. */
  readonly servedCount: number;
  /** What it is waiting for: a time, or a reply to anyone. */
  readonly awaits: number | 'reply' | null;
  /** Its open permits. */
  readonly inFlight: number;
  /** When the oldest of them was booked for. */
  readonly busySinceMs: number;
  readonly backlog: number;
}

export const HEARTBEAT_MS = 1000;
/** A process that has not been heard of for this long has ended. */
export const SILENCE_MS = 4 * HEARTBEAT_MS;
/** Members reckon one turn differently, by their requests' weights and by when they last looked. */
const SAME_TURN_MS = 50;

export function newBudgetState(): BudgetState {
  return {
    scope: newScope(),
    stated: {},
    stateId: randomUUID(),
    lastStepMs: 0,
    sweptMs: 0,
    usefulUntilMs: 0,
    outlivesBatch: false,
    members: {},
  };
}

/** In place, because the pacer and its permits hold on to `scope` and `stated`. */
export function overwriteState(state: BudgetState, { scope, stated, ...rest }: BudgetState): void {
  Object.assign(state.scope, scope);
  for (const gate in state.stated) if (!(gate in stated)) delete state.stated[gate];
  Object.assign(state.stated, stated);
  Object.assign(state, rest);
}

export function othersIn(state: BudgetState, id: string): Member[] {
  return Object.entries(state.members).flatMap(([name, member]) => (name === id ? [] : [member]));
}

/**
 * Drops the members that have gone silent, and then their requests in flight. Those are counted in two generations:
 * once no living member has a request from before the last turn, all that is left in the older one is the dead's.
 */
export function dropSilentMembers(state: BudgetState, nowMs: number): void {
  const living = Object.entries(state.members).filter(([, { seenMs }]) => seenMs > nowMs - SILENCE_MS);
  state.members = Object.fromEntries(living);
  const isOld = ({ inFlight, busySinceMs }: Member): boolean => inFlight > 0 && busySinceMs <= state.sweptMs;
  if (nowMs < state.sweptMs + HEARTBEAT_MS || living.some(([, member]) => isOld(member))) return;
  forgetLostRequests(state);
  state.sweptMs = Math.max(nowMs, state.lastStepMs);
}

/** A member that has fallen behind is owed no more than two such runs, however long it has been idle. */
export function servedCountAfter(state: BudgetState, id: string, count: number): number {
  const own = state.members[id]?.servedCount ?? 0;
  const most = Math.max(0, ...othersIn(state, id).map(({ servedCount }) => servedCount));
  return count === 0 ? own : Math.max(own, most - 2 * count) + count;
}

/** The member that has had fewest permits goes first, and then the one that has waited longest. */
function isAhead(other: Member, own: Member | undefined): boolean {
  return own !== undefined && (other.servedCount - own.servedCount || other.servedMs - own.servedMs) < 0;
}

/** How many members that are ahead of this one wait for a turn at `atMs`. */
export function countAhead(state: BudgetState, id: string, atMs: number): number {
  const own = state.members[id];
  return othersIn(state, id).filter(
    (other) => typeof other.awaits === 'number' && other.awaits <= atMs + SAME_TURN_MS && isAhead(other, own),
  ).length;
}

/** Whether a member that waits for a place under a cap has fewer of them than this one, or as many and is ahead. */
export function isOthersPlace(state: BudgetState, id: string, inFlight: number): boolean {
  const own = state.members[id];
  return othersIn(state, id).some(
    (other) =>
      other.awaits === 'reply' && (other.inFlight === inFlight ? isAhead(other, own) : other.inFlight < inFlight),
  );
}

/** How many requests all the members will send for each of this one's, when they take turns until it is done. */
export function loadFactor(state: BudgetState, id: string, backlog: number): number {
  return othersIn(state, id).reduce((sum, other) => sum + Math.min(1, other.backlog / Math.max(1, backlog)), 1);
}
