import { basename } from 'node:path';
import type { Journal, Listener } from '../journal/journal.js';
import type { EndRecord } from '../journal/records.js';
import type { Pause } from '../pacing/pacer.js';
import { ErrorBodyFinder } from './error-bodies.js';
import { findHeldBack, sumWaits } from './held-back.js';
import { LatencyHistogram } from './latency.js';
import { LimitsSeen, shareLeft } from './limits-seen.js';
import { findProblems } from './problems.js';
import type { Report } from './report.js';
import { Retries } from './retries.js';
import { TimelineRecorder } from './timeline.js';
import { Traffic } from './traffic.js';

export { nextSteps } from './next-steps.js';
export type { Report } from './report.js';

export interface Recorder {
  /** Must hear the journal from its first record. */
  readonly listener: Listener;
  /** `live` says that another process is running the batch. Otherwise an invocation with no end record was killed. */
  report(journal: Journal, live: boolean): Report;
}

/** Gathers the report as records go by, in bounded memory. */
export function createRecorder(): Recorder {
  const traffic = new Traffic({ hosts: 1000, routes: 2000 });
  const latency = new LatencyHistogram();
  const timeline = new TimelineRecorder();
  const limits = new LimitsSeen();
  const retries = new Retries();
  const errorBodies = new ErrorBodyFinder();
  let end: EndRecord | undefined;

  const listener: Listener = (record, ledger) => {
    traffic.take(record, ledger);
    if (record.type === 'attempt') {
      timeline.attempt(record);
      retries.take(record, ledger);
      if (record.status !== undefined) latency.add(record.durationMs);
      if (record.answers) errorBodies.take(record.answers);
    } else if (record.type === 'answers') errorBodies.take(record.answers);
    else if (record.type === 'sample') {
      limits.take(record.limits);
      timeline.sample(record, Math.min(...record.limits.map(shareLeft)));
    } else if (record.type === 'start') {
      timeline.start(record.atMs);
      end = undefined;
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
    const { causes, problemRows } = findProblems(journal);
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
      heldBack: findHeldBack(heldMs, time.runningMs, requests, ledger.lastStart),
      waits: sumWaits(heldMs),
      latencyMs: latency.summary(),
      causes,
      errorBodies: errorBodies.list(journal),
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

  return { listener, report };
}

function pausedUntil(pauses: readonly Pause[], lastActiveAt: string | null): string | null {
  // A wait past the last date that there is gives an invalid one, and so null.
  const until = new Date(pauses.reduce((latest, { untilWallMs }) => Math.max(latest, untilWallMs), 0));
  return lastActiveAt !== null && until > new Date(lastActiveAt) ? until.toISOString() : null;
}
