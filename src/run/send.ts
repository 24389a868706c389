import { setFlagsFromString } from 'node:v8';
import { EXIT } from '../cli/exit-codes.js';
import { watchSignals } from '../cli/signals.js';
import { systemClock as clock } from '../clock.js';
import { Engine } from '../engine/engine.js';
import type { RunStatus } from '../engine/status.js';
import { diskFailed, INPUT_CHANGED } from '../engine/stops.js';
import { messageOf } from '../errors.js';
import { InputChanged } from '../input/table.js';
import type { Journal } from '../journal/journal.js';
import type { StartRecord, Stop } from '../journal/records.js';
import type { Settings } from '../options/settings.js';
import { printResults } from '../output/print.js';
import { startProgress } from '../output/progress.js';
import { type Blanks, writeResultFiles } from '../output/result-files.js';
import { summarize } from '../output/summary.js';
import { createPacer } from '../pacing/create-pacer.js';
import type { PacingOptions } from '../pacing/pacer.js';
import { type Plan, planBatch } from '../plan/plan.js';
import type { RowIndex } from '../plan/row-index.js';
import type { Report } from '../report/report.js';
import type { PreparedRows } from '../request/prepared-row.js';
import type { Invocation, OpenFolder } from './batch.js';
import { openSender, openWrappers } from './connect.js';
import { keepCopy } from './input.js';

const INPUT_CHECK_INTERVAL_MS = 250;

export interface CheckedBatch extends Invocation {
  readonly prepared: PreparedRows;
  readonly rowIndex: RowIndex;
  readonly start: StartRecord;
}

/** What sends the rows. */
export interface Runner {
  run(): Promise<readonly Stop[]>;
  stop(stop: Stop): void;
  status(): RunStatus;
}

/** Sends a checked batch and writes its results. The folder is opened last, when nothing else can refuse the run. */
export async function send(batch: CheckedBatch, open: () => Promise<OpenFolder>): Promise<number> {
  const { settings, prepared, rowIndex, start, input } = batch;
  // V8 would let garbage reach three times what is live. Set this late, because a flag slows the loading of modules.
  setFlagsFromString('--heap-growing-percent=50');
  const closers: (() => unknown)[] = [];
  let journal: Journal | undefined;
  let runner: Runner | undefined;
  const notice = (code: string, message: string): void =>
    journal?.append({ type: 'notice', atMs: clock.wallMs(), code, message });
  try {
    const sender = openSender(settings);
    closers.push(() => sender.close());
    const wrappers = await openWrappers(settings, clock, notice);
    const { redis } = settings.flags;
    const fleet =
      redis === undefined ? undefined : await (await import('../fleet/connect.js')).connectFleet(redis, settings);
    if (fleet) closers.push(fleet.disconnect);
    const opened = await open();
    closers.push(() => opened.folder.close());
    journal = opened.folder.journal;
    const { ledger } = journal;
    const status = (): RunStatus => runner?.status() ?? IDLE;
    const metrics =
      settings.metrics &&
      (await (await import('../output/metrics.js')).startMetrics({ ...settings.metrics, ledger, status }));
    if (metrics) closers.push(() => metrics.close());
    if (metrics) journal.listen(metrics.listener);
    if (metrics && !settings.flags.quiet) process.stderr.write(`Metrics are at ${metrics.url}\n`);

    const plan = planBatch({ prepared, rowIndex, journal }, start, settings, wrappers);
    keepCopy(input, opened.folder.path, start.input);
    const pacing: PacingOptions = {
      ...settings,
      pauses: ledger.pauses,
      onPause: (pause) => journal?.append({ type: 'pause', ...pause }),
    };
    const { source } = plan;
    const stop = (why: Stop): void => runner?.stop(why);
    const enlisted = fleet?.enlist({ journal, source, pacing, notice, runner: { status, stop } });
    if (enlisted) closers.push(enlisted.leave);
    const ports = enlisted?.ports ?? { pacer: createPacer(pacing, clock, Math.random) };
    runner = new Engine({ source, sender, journal, clock, random: Math.random, ...ports }, settings);
    return await runToEnd(batch, opened, plan, runner);
  } finally {
    for (const close of closers.reverse()) await close();
  }
}

const IDLE: RunStatus = {
  inFlight: 0,
  concurrency: 0,
  queued: 0,
  waiting: undefined,
  limits: [],
  timeNeededMs: 0,
  breakers: [],
  stopping: false,
};

async function runToEnd(
  { settings, prepared }: CheckedBatch,
  { folder, recorder }: OpenFolder,
  plan: Plan,
  runner: Runner,
): Promise<number> {
  const { journal } = folder;
  const { ledger } = journal;
  const { quiet, print } = settings.flags;
  const showsProgress = !quiet && plan.selection.count > 0;
  const progress = showsProgress
    ? startProgress({ ledger, status: () => runner.status(), stream: process.stderr, clock })
    : undefined;
  if (progress) journal.listen(progress.listener);
  if (print) {
    const sharesTerminal = progress && process.stdout.isTTY && process.stderr.isTTY;
    const write = (line: string): unknown =>
      sharesTerminal ? progress.note(line.trimEnd()) : process.stdout.write(line);
    journal.listen(printResults(journal, prepared, settings, write));
  }
  const signals = watchSignals({
    drain(signal) {
      progress?.note(
        'Stopping when the requests in flight have finished. A second signal stops now, and leaves changes in flight unknown.',
      );
      runner.stop({ reason: 'signal', message: `Stopped by ${signal}.` });
    },
    beforeLeaving: () => journal.log.flush(),
  });
  const watch = setInterval(() => prepared.table.hasChanged() && runner.stop(INPUT_CHANGED), INPUT_CHECK_INTERVAL_MS);
  try {
    const stops = await runner.run().finally(() => {
      clearInterval(watch);
      progress?.stop();
    });
    journal.append({ type: 'end', atMs: clock.wallMs(), stops });
    await journal.log.sync();
    const ending = await finish({ folder, recorder }, prepared, settings);
    const counts = ledger.counts(plan.selection.askedRows);
    const unsent = counts.pending > 0 || plan.source.lanes.some((lane) => lane.backlog.requests > 0);
    const stopped = ending.failure !== undefined || (stops.length > 0 && unsent);
    if (ending.report && !quiet) process.stderr.write(summarize(ending.report, folder.path, plan, ending.blanks));
    else if (stopped)
      for (const message of new Set([...stops, ending.failure ?? []].flat().map((stop) => stop.message)))
        process.stderr.write(`${message}\n`);
    const allOk = Object.entries(counts).every(([outcome, count]) => outcome === 'ok' || count === 0);
    return signals.exitCode() ?? (stopped ? EXIT.stopped : allOk ? EXIT.ok : EXIT.notAllOk);
  } finally {
    signals.close();
  }
}

/** Writes the result files, unless the disk or the input has been lost. */
async function finish(
  { folder, recorder }: OpenFolder,
  prepared: PreparedRows,
  settings: Settings,
): Promise<{ report?: Report; blanks?: Blanks; failure?: Stop }> {
  const { journal } = folder;
  if (journal.log.failure) return { failure: diskFailed(journal.log.failure.message) };
  if (prepared.table.hasChanged()) return { failure: INPUT_CHANGED };
  try {
    const report = recorder.report(journal, false);
    const blanks = await writeResultFiles({ folder: folder.path, journal, report, prepared }, settings);
    return { report, blanks };
  } catch (error) {
    if (error instanceof InputChanged) return { failure: INPUT_CHANGED };
    if (error instanceof Error && 'syscall' in error) return { failure: diskFailed(messageOf(error)) };
    throw error;
  }
}
