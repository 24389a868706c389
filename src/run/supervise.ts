import type { Engine } from '../engine/engine.js';
import { INPUT_CHANGED } from '../engine/stops.js';
import type { Stop } from '../journal/records.js';
import type { Plan } from '../plan/plan.js';
import { formatDuration } from '../text/units.js';
import type { CheckedBatch } from './context.js';
import { stopFor } from './ending.js';
import type { OpenFolder } from './folders.js';

const FILE_CHECK_INTERVAL_MS = 250;

/** Runs the engine until it ends, or until something outside it calls a stop. */
export async function supervise(
  batch: CheckedBatch,
  opened: OpenFolder,
  plan: Plan,
  engine: Engine,
): Promise<readonly Stop[]> {
  const { prepared, settings, context } = batch;
  const { journal } = opened.folder;
  const controls = { status: () => engine.status(), holdUntil: (ready: Promise<unknown>) => engine.holdUntil(ready) };
  const cancels = [
    context.watch?.({ settings, prepared, journal, plan, ...controls }),
    stopOnSignal(batch, engine),
    stopAtDeadline(batch, engine),
    context.openFolder ? undefined : stopIfFilesChange(batch, opened, engine),
  ];
  stopAtTotals(batch, opened, engine);
  try {
    return await engine.run();
  } catch (error) {
    return [stopFor(error)];
  } finally {
    for (const cancel of cancels) cancel?.();
  }
}

function stopOnSignal({ context: { signal } }: CheckedBatch, engine: Engine): () => void {
  const stop = (): void => {
    const cause = typeof signal?.reason === 'string' ? signal.reason : 'a signal';
    engine.stop({ reason: 'signal', message: `Stopped by ${cause}.` });
  };
  signal?.addEventListener('abort', stop);
  if (signal?.aborted) stop();
  return () => signal?.removeEventListener('abort', stop);
}

function stopAtDeadline(
  { settings: { maxTimeMs }, beganMs, context: { clock } }: CheckedBatch,
  engine: Engine,
): () => void {
  let cancel = (): void => {};
  const check = (): void => {
    if (maxTimeMs === undefined) return;
    // A timer may fire early: a month is more than Node's longest.
    const leftMs = beganMs + maxTimeMs - clock.nowMs();
    if (leftMs > 0) cancel = clock.after(leftMs, check);
    else engine.stop({ reason: 'max-time', message: `Stopped by --max-time, after ${formatDuration(maxTimeMs)}.` });
  };
  check();
  return () => cancel();
}

function stopIfFilesChange(
  { prepared, context: { clock } }: CheckedBatch,
  { folder }: OpenFolder,
  engine: Engine,
): () => void {
  const check = (): void => {
    const stop = prepared.table.hasChanged() ? INPUT_CHANGED : folder.check();
    if (stop) engine.stop(stop);
    cancel = clock.after(FILE_CHECK_INTERVAL_MS, check);
  };
  let cancel = clock.after(FILE_CHECK_INTERVAL_MS, check);
  folder.onTrouble?.((stop) => engine.stop(stop));
  return () => cancel();
}

function stopAtTotals({ settings: { stopAt } }: CheckedBatch, { folder, recorder }: OpenFolder, engine: Engine): void {
  if (stopAt.length === 0) return;
  const check = (): void => {
    const stop = recorder.totals.stopFor(stopAt);
    if (stop) engine.beginNoMore(stop);
  };
  folder.journal.listen((record) => record.type === 'attempt' && record.amounts && check());
  check();
}
