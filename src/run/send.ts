import type { Engine } from '../engine/engine.js';
import type { RunStatus } from '../engine/status.js';
import { diskFailed, INPUT_CHANGED } from '../engine/stops.js';
import { messageOf, RatebatchError } from '../errors.js';
import type { Input } from '../input/input.js';
import { InputChanged } from '../input/table.js';
import type { Journal } from '../journal/journal.js';
import type { Ledger } from '../journal/ledger.js';
import type { StartRecord, Stop } from '../journal/records.js';
import type { RunFolder } from '../journal/run-folder.js';
import type { Settings } from '../options/settings.js';
import { writeResultFiles } from '../output/result-files.js';
import { summarize } from '../output/summary.js';
import type { Plan } from '../plan/plan.js';
import type { RowIndex } from '../plan/row-index.js';
import type { Report } from '../report/report.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { formatDuration } from '../text/units.js';
import { httpOptions, openWrappers } from './connect.js';
import { type Context, isExplained, nearPath } from './context.js';
import type { OpenFolder } from './folders.js';
import { noteInputDigest } from './guards.js';
import { keepCopy } from './input.js';
import { type Ports, wire } from './wiring.js';
import { makeWritableFolder } from './writable-folder.js';

const FILE_CHECK_INTERVAL_MS = 250;

export interface CheckedBatch {
  readonly input: Input;
  readonly prepared: PreparedRows;
  readonly rowIndex: RowIndex;
  readonly start: StartRecord;
  readonly settings: Settings;
  readonly folderPath: string;
  /** When the invocation began, by `Clock.nowMs`. */
  readonly beganMs: number;
  readonly context: Context;
}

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

/** Sends a checked batch and writes its results. The folder is opened last, when little else can refuse the run. */
export async function send(batch: CheckedBatch, open: () => Promise<OpenFolder>): Promise<Ending> {
  const { input, prepared, rowIndex, start, settings, context } = batch;
  const { clock, random } = context;
  const closers: (() => unknown)[] = [];
  let journal: Journal | undefined;
  const notice = (code: string, message: string): void =>
    journal?.append({ type: 'notice', atMs: clock.wallMs(), code, message });
  const openSender = async (): Promise<Ports['sender']> => {
    const http = new (await import('../http/http-sender.js')).HttpSender(httpOptions(settings, context.env));
    closers.push(() => http.close());
    return http;
  };
  try {
    const sender = context.sender ?? (await openSender());
    for (const folder of prepared.saveFolders) makeWritableFolder('--save', folder);
    const wrappers = await openWrappers(settings, context, notice);
    const { redis } = settings;
    const fleet =
      redis === undefined ? undefined : await (await import('../fleet/connect.js')).connectFleet(redis, settings);
    if (fleet) closers.push(fleet.disconnect);
    const opened = await open();
    closers.push(opened.folder.close);
    journal = opened.folder.journal;
    const status = (): RunStatus => engine.status();
    if (settings.metrics) {
      const { startMetrics } = await import('../output/metrics.js');
      const metrics = await startMetrics({ ...settings.metrics, ledger: journal.ledger, status });
      closers.push(() => metrics.close());
      journal.listen(metrics.listener);
      if (!settings.quiet) context.say(`Metrics are at ${metrics.url}`);
    }
    const join: Ports['join'] =
      fleet &&
      ((source, pacing) => {
        const runner = { status, stop: (stop: Stop) => engine.stop(stop) };
        const enlisted = fleet.enlist({ journal: opened.folder.journal, source, pacing, notice, runner });
        closers.push(enlisted.leave);
        return enlisted.ports;
      });
    const ports = { sender, clock, random, wrappers, join, formerJournal: opened.formerJournal };
    const { plan, engine } = wire({ prepared, rowIndex, journal, folder: batch.folderPath }, start, settings, ports);
    if (!context.openFolder) keepCopy(input, batch.folderPath, start.input);
    if (!context.openFolder && input.path) noteInputDigest(input, batch.folderPath);
    return await finish(batch, opened, plan, await runEngine(batch, opened.folder, plan, engine));
  } finally {
    for (const close of closers.reverse()) {
      // By now requests may have gone, and an error from here would read as a refusal.
      await (async () => close())().catch((error: unknown) => context.say(`Warning: ${messageOf(error)}`));
    }
  }
}

/** Runs the engine until it ends, or until something outside it calls a stop. */
async function runEngine(batch: CheckedBatch, folder: RunFolder, plan: Plan, engine: Engine): Promise<readonly Stop[]> {
  const { prepared, settings, context } = batch;
  const { clock, signal } = context;
  const stopWatching = context.watch?.({
    settings,
    prepared,
    journal: folder.journal,
    plan,
    status: () => engine.status(),
  });
  const onAbort = (): void => {
    const cause = typeof signal?.reason === 'string' ? signal.reason : 'a signal';
    engine.stop({ reason: 'signal', message: `Stopped by ${cause}.` });
  };
  const checkFiles = (): void => {
    const stop = prepared.table.hasChanged() ? INPUT_CHANGED : folder.check();
    if (stop) engine.stop(stop);
    cancelCheck = clock.after(FILE_CHECK_INTERVAL_MS, checkFiles);
  };
  let cancelCheck = context.openFolder ? undefined : clock.after(FILE_CHECK_INTERVAL_MS, checkFiles);
  const { maxTimeMs } = settings;
  const onDeadline = (): void =>
    engine.stop({ reason: 'max-time', message: `Stopped by --max-time, after ${formatDuration(maxTimeMs ?? 0)}.` });
  const cancelDeadline =
    maxTimeMs === undefined ? undefined : clock.after(batch.beganMs + maxTimeMs - clock.nowMs(), onDeadline);
  signal?.addEventListener('abort', onAbort);
  if (signal?.aborted) onAbort();
  try {
    return await engine.run();
  } catch (error) {
    return [stopFor(error)];
  } finally {
    cancelDeadline?.();
    signal?.removeEventListener('abort', onAbort);
    cancelCheck?.();
    stopWatching?.();
  }
}

/** Ends the journal, and writes the result files unless the disk or the input has been lost. */
async function finish(batch: CheckedBatch, opened: OpenFolder, plan: Plan, stops: readonly Stop[]): Promise<Ending> {
  const { prepared, settings, folderPath, context } = batch;
  const { journal } = opened.folder;
  journal.append({ type: 'end', atMs: context.clock.wallMs(), stops });
  await journal.log.sync();
  const report = opened.recorder.report(journal, false);
  const ending = { settings, folderPath, report, counts: journal.ledger.counts() };
  const failed = (failure: Stop): Ending => {
    const messages = new Set([...stops, failure].map(({ message }) => `${message}\n`));
    return {
      ...ending,
      verdict: 'stopped',
      hasResults: false,
      stops: [failure, ...stops],
      summary: [...messages].join(''),
    };
  };
  if (journal.log.failure) return failed(diskFailed(journal.log.failure.message));
  if (prepared.table.hasChanged()) return failed(INPUT_CHANGED);
  try {
    const results = { folder: folderPath, journal, report, prepared };
    const blanks = context.openFolder ? undefined : await writeResultFiles(results, settings);
    const summary = summarize(report, nearPath(folderPath, context), plan, blanks);
    const verdict = verdictOf(journal.ledger, plan, stops);
    return { ...ending, verdict, stops: verdict === 'stopped' ? stops : [], hasResults: true, summary };
  } catch (error) {
    return failed(stopFor(error));
  }
}

/** Once requests may have gone, trouble is a stop and never a refusal, which would say that nothing was sent. */
function stopFor(error: unknown): Stop {
  if (!isExplained(error)) throw error;
  if (error instanceof InputChanged) return INPUT_CHANGED;
  return error instanceof RatebatchError ? { ...INPUT_CHANGED, message: error.message } : diskFailed(error.message);
}

function verdictOf(ledger: Ledger, { selection, source }: Plan, stops: readonly Stop[]): Ending['verdict'] {
  const { ok, pending, ...others } = ledger.counts(selection.askedRows);
  if (pending > 0 || (stops.length > 0 && source.lanes.some((lane) => lane.backlog.requests > 0))) return 'stopped';
  return Object.values(others).some((count) => count > 0) ? 'notAllOk' : 'ok';
}
