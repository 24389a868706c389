import type { RunStatus } from '../engine/status.js';
import { messageOf } from '../errors.js';
import type { Journal } from '../journal/journal.js';
import type { Stop } from '../journal/records.js';
import { makeWritableFolder } from '../writable-folder.js';
import { httpOptions, openWrappers } from './connect.js';
import type { CheckedBatch } from './context.js';
import { type Ending, finish } from './ending.js';
import type { OpenFolder } from './folders.js';
import { noteInputDigest } from './guards.js';
import { keepCopy } from './input.js';
import { supervise } from './supervise.js';
import { type Ports, wire } from './wiring.js';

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
    opened.recorder.totals.declare(journal, settings);
    if (!context.openFolder) keepCopy(input, batch.folderPath, start.input);
    if (!context.openFolder && input.path) noteInputDigest(input, batch.folderPath);
    return await finish(batch, opened, plan, await supervise(batch, opened, plan, engine));
  } finally {
    for (const close of closers.reverse()) {
      // By now requests may have gone, and an error from here would read as a refusal.
      await (async () => close())().catch((error: unknown) => context.say(`Warning: ${messageOf(error)}`));
    }
  }
}
