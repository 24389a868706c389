import type { Ledger } from '../journal/ledger.js';
import type { AttemptRecord } from '../journal/records.js';
import type { Attempt, RetriedRow, RowList } from './report.js';

const MAX_ROWS = 10_000;
const MAX_ROW_ATTEMPTS = 20;

type KeptAttempt = Omit<Attempt, 'at'> & { readonly atMs: number };

/** The attempts of the rows that did not succeed at once. */
export class Retries {
  readonly #histories = new Map<number, KeptAttempt[]>();
  /** Rows that fail at once are kept in case of a resume, and must not crowd out those that are being retried. */
  readonly #room = { retrying: MAX_ROWS, ended: MAX_ROWS };

  take(record: AttemptRecord, ledger: Ledger): void {
    let attempt: KeptAttempt | undefined;
    for (const entry of record.entries) {
      const outcome = ledger.outcomeOf(entry);
      const isRetried = ledger.attemptsOf(entry) > 1;
      const wentWrong = record.error !== undefined || record.throttled || (outcome !== 'ok' && record.answers);
      if (!wentWrong && (!isRetried || (record.follows && !record.answers))) continue;
      const history = this.#histories.get(entry) ?? this.#open(entry, isRetried || !record.answers);
      if (!history) continue;
      attempt ??= keep(record);
      history[Math.min(history.length, MAX_ROW_ATTEMPTS - 1)] = attempt;
    }
  }

  list(ledger: Ledger): RowList<RetriedRow> {
    const listed: RetriedRow[] = [];
    let total = 0;
    ledger.layout.forEach((entry, index) => {
      const attempts = ledger.attemptsOf(entry);
      if (attempts < 2) return;
      total += 1;
      const kept = listed.length < MAX_ROWS && this.#histories.get(entry);
      if (!kept) return;
      const history = kept.map(({ atMs, ...attempt }) => ({ at: new Date(atMs).toISOString(), ...attempt }));
      listed.push({ row: index + 1, outcome: ledger.outcomeOf(entry), attempts, history });
    });
    return { total, omitted: total - listed.length, listed };
  }

  #open(entry: number, isRetrying: boolean): KeptAttempt[] | undefined {
    const pool = isRetrying ? 'retrying' : 'ended';
    if (this.#room[pool] === 0) return undefined;
    this.#room[pool] -= 1;
    const history: KeptAttempt[] = [];
    this.#histories.set(entry, history);
    return history;
  }
}

function keep({ atMs, durationMs, status, throttled, error, answers, retry }: AttemptRecord): KeptAttempt {
  // The rows of a pack may each have ended in their own way.
  const fault = error ?? (answers?.length === 1 ? answers[0]?.error : undefined);
  return {
    atMs,
    durationMs,
    status: status ?? null,
    throttled: throttled === true,
    error: fault?.code ?? null,
    waitedMs: retry ? Math.round(retry.waitedMs) : null,
    waitSource: retry?.source ?? null,
  };
}
