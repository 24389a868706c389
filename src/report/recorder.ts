import { basename } from 'node:path';
import type { Journal, Listener } from '../journal/journal.js';
import type { EndRecord, PauseRecord, Warning } from '../journal/records.js';
import { failIfOf } from '../plan/rejudge.js';
import { Totals } from '../plan/totals.js';
import { formatDecimal } from '../text/decimal.js';
import { findHeldBack, sumWaits } from './held-back.js';
import { LatencyRecorder } from './latency.js';
import { LimitsSeen, shareLeft } from './limits-seen.js';
import { findProblems } from './problems.js';
import { ReplyMarks } from './reply-marks.js';
import type { Report } from './report.js';
import { Retries } from './retries.js';
import { countSteps, findSettled } from './steps.js';
import { TimelineRecorder } from './timeline.js';
import { Traffic } from './traffic.js';

export interface Recorder {
  /** Must hear the journal from its first record. */
  readonly listener: Listener;
  readonly totals: Totals;
  /** `live` says that another process is running the batch. Otherwise an invocation with no end record was killed. */
  report(journal: Journal, live: boolean): Report;
}

/** Gathers the report as records go by, in bounded memory. */
export function createRecorder(): Recorder {
  const traffic = new Traffic({ hosts: 1000, routes: 2000 });
  const latency = new LatencyRecorder();
  const timeline = new TimelineRecorder();
  const limits = new LimitsSeen();
  const retries = new Retries();
  const marks = new ReplyMarks();
  const totals = new Totals();
  let resultWarnings: readonly Warning[] = [];
  let end: EndRecord | undefined;

  const listener: Listener = (record, ledger) => {
    traffic.take(record, ledger);
    totals.take(record);
    if (record.type === 'attempt') {
      timeline.attempt(record);
      retries.take(record, ledger);
      if (record.status !== undefined) latency.add(record.durationMs);
      if (record.answers) marks.take(record.answers, ledger.jsonHosts.has(record.host));
    } else if (record.type === 'answers') marks.take(record.answers, false);
    else if (record.type === 'results') resultWarnings = record.warnings ?? [];
    else if (record.type === 'sample') {
      limits.take(record.limits);
      timeline.sample(record, Math.min(...record.limits.map(shareLeft)));
    } else if (record.type === 'start') {
      timeline.start(record.atMs);
      end = undefined;
      resultWarnings = [];
    } else if (record.type === 'end') {
      timeline.reach(record.atMs);
      end = record;
    }
  };

  const report = (journal: Journal, live: boolean): Report => {
    const { ledger } = journal;
    const { heldMs } = traffic;
    const time = timeline.time();
    const requests = traffic.requests();
    const replies = marks.report(journal);
    const latencyMs = latency.summary();
    const { causes, problemRows, unsettled } = findProblems(journal);
    const rows = { total: ledger.rowCount, ...ledger.counts() };
    // A signal that came as the last rows were finishing stopped nothing.
    const stops = end && !live && rows.ok < rows.total ? end.stops : [];
    return {
      format: 1,
      input: basename(ledger.lastStart?.input.path ?? ''),
      state: live ? 'live' : !end ? 'killed' : stops.length > 0 ? 'stopped' : 'finished',
      stops,
      rows,
      requests,
      time: {
        ...time,
        pausedUntil: pausedUntil(ledger.pauses, time.lastActiveAt),
        slotsFullMs: Math.round(heldMs.concurrency ?? 0),
        awaitingRepliesMs: Math.round(heldMs.replies ?? 0),
      },
      heldBack: findHeldBack(
        {
          heldMs,
          runningMs: time.runningMs,
          requests,
          busyShare: traffic.busyShare,
          firstLatencyMs: latency.firstMs,
          medianLatencyMs: latencyMs?.p50,
        },
        ledger.lastStart,
      ),
      waits: sumWaits(heldMs),
      latencyMs,
      causes,
      ...replies,
      failIf: failIfOf(ledger),
      warnings: [...replies.warnings, ...totals.warnings(rows.ok), ...resultWarnings],
      leftOutRows: ledger.omittedCount,
      steps: countSteps(ledger),
      settled: findSettled(ledger),
      unsettled,
      sums: Object.fromEntries([...totals.byName()].map(([name, total]) => [name, Number(formatDecimal(total))])),
      notices: [...traffic.notices].map(([code, notice]) => ({ code, ...notice })),
      savings: traffic.savings(),
      limits: limits.list(),
      hosts: traffic.hosts(),
      routes: traffic.routes(),
      problemRows,
      retriedRows: retries.list(ledger),
      timeline: timeline.timeline(),
    };
  };

  return { listener, totals, report };
}

function pausedUntil(pauses: readonly PauseRecord[], lastActiveAt: string | null): string | null {
  // A wait past the last date that there is gives an invalid one, and so null.
  const until = new Date(pauses.reduce((latest, { untilWallMs }) => Math.max(latest, untilWallMs), 0));
  return lastActiveAt !== null && until > new Date(lastActiveAt) ? until.toISOString() : null;
}
