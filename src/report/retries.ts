import type { Ledger } from '../journal/ledger.js';
import type { AttemptRecord } from '../journal/records.js';
import type { RetriedRow, RowList, ShownAttempt } from './report.js';

const MAX_ROWS = 10_000;
const MAX_ROW_ATTEMPTS = 20;

type KeptAttempt = Omit<ShownAttempt, 'at'> & { readonly atMs: number };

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
      if (ledger.attemptsOf(entry) < 2) return;
      // A row with steps has an attempt for each of them, though none is retried.
      const own = ledger.steps.hasAny(entry) ? ledger.steps.of(entry) : [entry];
      const retried = own.filter((one) => ledger.attemptsOf(one) > 1);
      if (retried.length === 0) return;
      total += 1;
      const kept = listed.length < MAX_ROWS ? retried.flatMap((one) => this.#histories.get(one) ?? []) : [];
      if (kept.length === 0) return;
      const history = kept.map(({ atMs, ...attempt }) => ({ at: new Date(atMs).toISOString(), ...attempt }));
      const attempts = ledger.attemptsOf(entry);
      listed.push({ row: ledger.rowNumberAt(index), outcome: ledger.outcomeOf(entry), attempts, history });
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
