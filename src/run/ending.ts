import { diskFailed, INPUT_CHANGED } from '../engine/stops.js';
import { InputChanged, RatebatchError } from '../errors.js';
import type { Ledger } from '../journal/ledger.js';
import type { Stop } from '../journal/records.js';
import type { Settings } from '../options/settings.js';
import { type Written, writeResultFiles } from '../output/result-files.js';
import { summarize } from '../output/summary.js';
import type { Plan } from '../plan/plan.js';
import type { Report } from '../report/report.js';
import { type CheckedBatch, isExplained, nearPath, withNearPaths } from './context.js';
import type { OpenFolder } from './folders.js';

/** How an invocation ended. */
export interface Ending {
  /** Of the rows that this invocation was asked to send. */
  readonly verdict: 'ok' | 'notAllOk' | 'stopped';
  readonly settings: Settings;
  readonly folderPath: string;
  /** Of the whole batch. */
  readonly counts: ReturnType<Ledger['counts']>;
  /** Why it was stopped, if it was. */
  readonly stops: readonly Stop[];
  readonly report: Report;
  /** False after a dry run, and when the disk or the input was lost. */
  readonly hasResults: boolean;
  /** The closing lines, or what a dry run shows. */
  readonly summary: string;
}

/** Ends the journal, and writes the result files unless the disk or the input has been lost. */
export async function finish(
  batch: CheckedBatch,
  opened: OpenFolder,
  plan: Plan,
  stops: readonly Stop[],
): Promise<Ending> {
  const { prepared, settings, folderPath, context } = batch;
  const { journal } = opened.folder;
  journal.append({ type: 'end', atMs: context.clock.wallMs(), stops });
  await journal.log.sync();
  const report = opened.recorder.report(journal, false);
  const facts = { settings, folderPath, report, counts: journal.ledger.counts() };
  const failed = (failure: Stop, summary = stops.map(({ message }) => `${message}\n`).join('')): Ending => {
    const message = withNearPaths(failure.message, context);
    const told = summary.includes(failure.message) ? summary : `${summary}${message}\n`;
    return {
      ...facts,
      verdict: 'stopped',
      hasResults: false,
      stops: [{ ...failure, message }, ...stops],
      summary: told,
    };
  };
  if (journal.log.failure) return failed(diskFailed(journal.log.failure.message));
  if (prepared.table.hasChanged()) return failed(INPUT_CHANGED);
  try {
    const shownFolder = nearPath(folderPath, context);
    const written: Written = context.openFolder
      ? { report, itemCount: undefined, failure: undefined }
      : await writeResultFiles({ folder: folderPath, shownFolder, journal, report, prepared }, settings);
    const summary = summarize({ ...written, folder: shownFolder, journal, plan }, settings);
    if (written.failure) return failed(written.failure, summary);
    const verdict = verdictOf(journal.ledger, plan, stops);
    return {
      ...facts,
      verdict,
      hasResults: true,
      stops: verdict === 'stopped' ? stops : [],
      report: written.report,
      summary,
    };
  } catch (error) {
    return failed(stopFor(error));
  }
}

/** Once requests may have gone, trouble is a stop and never a refusal, which would say that nothing was sent. */
export function stopFor(error: unknown): Stop {
  if (!isExplained(error)) throw error;
  if (error instanceof InputChanged) return INPUT_CHANGED;
  return error instanceof RatebatchError ? { ...INPUT_CHANGED, message: error.message } : diskFailed(error.message);
}

function verdictOf(ledger: Ledger, { selection, source }: Plan, stops: readonly Stop[]): Ending['verdict'] {
  const { ok, pending, ...others } = ledger.counts(selection.askedRows);
  if (pending > 0 || (stops.length > 0 && source.lanes.some((lane) => lane.backlog.requests > 0))) return 'stopped';
  return Object.values(others).some((count) => count > 0) ? 'notAllOk' : 'ok';
}
