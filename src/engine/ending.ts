import type { FailedRows } from '../health/account-watch.js';
import type { TaskEnding } from '../health/observations.js';
import type { Answer } from '../journal/records.js';
import type { Exchange } from '../scripts/task.js';
import type { ActiveTask } from './active-task.js';
import type { Attempt } from './attempt.js';

const NONE: readonly FailedRows[] = [];

/** What a task's last attempt and its answers say of the host. */
export function endingOf(active: ActiveTask, { exchange, serial }: Attempt, answers: readonly Answer[]): TaskEnding {
  const { hop } = active;
  const error = answers.every(({ outcome }) => outcome !== 'ok') ? answers[0]?.error : undefined;
  const reason = error && rejectionReason(exchange);
  // A write that was answered with a bare error is the only one that counts as made and yet may be the account's fault.
  const mayBeUndone = reason !== undefined && hop.request.effect !== 'read';
  return {
    lane: active.homeLane,
    lastSerial: serial,
    sentMs: exchange.sentMs,
    endedMs: exchange.endedMs,
    isCreate: (hop.redirectedFrom ?? hop.request).effect === 'create',
    gaveUp: exchange.fault !== undefined,
    failed: error ? failedRows(active, answers, mayBeUndone) : NONE,
    doubt: answers.find(({ outcome }) => outcome === 'unknown')?.error,
    rejection: error && reason && { reason, fault: error, canRenewToken: active.token !== undefined },
  };
}

function failedRows({ hop, task }: ActiveTask, answers: readonly Answer[], mayBeUndone: boolean): FailedRows[] {
  const rowEntries = new Set(task.entries);
  const stepEntries = hop.entries.filter((entry) => !rowEntries.has(entry));
  return answers
    .filter(({ outcome, applied }) => outcome === 'failed' && (!applied || mayBeUndone))
    .map(({ entries }) => ({ entries, stepEntries }));
}

function rejectionReason({
  reply,
  fault,
  assessment,
}: Exchange): NonNullable<TaskEnding['rejection']>['reason'] | undefined {
  if (assessment?.kind === 'out-of-credit') return 'out-of-credit';
  if (fault) return undefined;
  if (reply?.status === 401) return 'unauthorized';
  const isForbidden = reply?.status === 403 || assessment?.problem === 'login-page' || assessment?.isBareError;
  return isForbidden ? 'forbidden' : undefined;
}
