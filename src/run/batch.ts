import { dirname } from 'node:path';
import { blamed } from '../errors.js';
import { type InputSource, openInput } from '../input/input.js';
import { earlierSends } from '../journal/earlier-sends.js';
import type { StartRecord } from '../journal/records.js';
import { isRunFolder, type RunFolder, viewRunFolder } from '../journal/run-folder.js';
import { isOn } from '../options/conflicts.js';
import type { Flags } from '../options/flags.js';
import { overlay } from '../options/layers.js';
import { flagsToSave } from '../options/saved-flags.js';
import type { Settings } from '../options/settings.js';
import { describeDryRun } from '../output/dry-run.js';
import { createPacer } from '../pacing/create-pacer.js';
import { planBatch } from '../plan/plan.js';
import { invalidRows } from '../plan/problems.js';
import { shardRefusal } from '../plan/reconcile.js';
import { RowIndex } from '../plan/row-index.js';
import { openRows } from '../request/open-rows.js';
import type { PreparedRows } from '../request/prepared-row.js';
import type { CheckedBatch, Context } from './context.js';
import type { Ending } from './ending.js';
import { type OpenFolder, openFolder, rivalFolders } from './folders.js';
import { refuseCopy, refuseRepeatedWrites, saveObjection } from './guards.js';
import { inputRecord } from './input.js';
import { withinOpenFileLimit } from './open-files.js';
import { send } from './send.js';
import { isDueAgain, keepLast, startAgainIfFinished, startFresh, unlessDamaged } from './set-aside.js';

export interface Invocation {
  readonly source: InputSource;
  readonly folderPath: string;
  /** The options to save: the given and the resumed ones, without the job file's. */
  readonly given: Flags;
  readonly settings: Settings;
  /** Nobody named the folder: it is the one beside the input. */
  readonly isBeside: boolean;
  /** The folder, if the saved options had to be read from it. */
  readonly opened?: OpenFolder;
  readonly context: Context;
}

/** What `run` and `resume` share: checks the whole input, and then sends it or shows what would be sent. */
export async function runBatch(invocation: Invocation): Promise<Ending> {
  const { source, folderPath, given, isBeside, opened, context } = invocation;
  const beganMs = context.clock.nowMs();
  const settings = withinOpenFileLimit(invocation.settings, context);
  // Only a source that can keep us waiting is cut short. With any other, a stop leaves a batch that can be resumed.
  const signal = typeof source === 'object' && Symbol.asyncIterator in source ? context.signal : undefined;
  const input = await openInput(source, { ...settings, signal }).catch(blameInput);
  let former: RunFolder | undefined;
  try {
    const rivals = isBeside && typeof source === 'string' ? rivalFolders(source, settings.shard) : [];
    if (rivals[0] && !settings.fresh) throw shardRefusal(rivals[0].begunAs);
    if (isBeside && input.path && !settings.fresh) await refuseCopy(input.path, input);
    const places = {
      cwd: context.cwd,
      inputFolder: settings.flags.relativeTo?.input ?? (input.path ? dirname(input.path) : context.cwd),
      saveObjection: saveObjection(folderPath, [input.path, settings.config]),
    };
    const { prepared, rowIndex } = await openRows(input, { ...settings.flags, ...places }, settings.env)
      .then((rows) => ({ prepared: rows, rowIndex: new RowIndex(rows, settings) }))
      .catch(blameInput);
    if (!settings.skipInvalid) await refuseInvalidRows(prepared, rowIndex, folderPath, settings);
    if (input.path) await refuseRepeatedWrites(input.path, prepared, rowIndex);
    for (const warning of prepared.warnings()) context.say(`Warning: ${warning}`);
    const atMs = context.clock.wallMs();
    const start: StartRecord = {
      type: 'start',
      atMs,
      input: inputRecord(input, folderPath, atMs),
      ...flagsToSave(input.path ? given : overlay(given, { relativeTo: { input: places.inputFolder } })),
      concurrency: settings.concurrency,
      id: settings.flags.id ?? '',
    };
    const batch = { input, prepared, rowIndex, start, settings, folderPath, beganMs, context };
    if (settings.dryRun) return await dryRun(batch, opened);

    return await send(batch, async () => {
      if (opened && !settings.fresh) return opened;
      opened?.folder.close();
      for (const rival of rivals) await startFresh(rival.path, context);
      former = await makeRoom(folderPath, settings, context);
      return { ...(await openFolder(folderPath, false, context)), formerJournal: former?.journal };
    });
  } finally {
    former?.close();
    input.close();
  }
}

function blameInput(error: unknown): never {
  throw blamed(error, { code: 'bad-input' });
}

/** Refuses before any folder is made or set aside. Suspect cells are left to the plan if their rows may be finished. */
async function refuseInvalidRows(
  prepared: PreparedRows,
  rowIndex: RowIndex,
  path: string,
  settings: Settings,
): Promise<void> {
  const startsAnew = async (): Promise<boolean> =>
    settings.fresh || !isRunFolder(path) || (settings.rerun && (await isDueAgain(path)));
  const suspects = prepared.suspects().size > 0 && (await startsAnew()) ? prepared.suspects() : [];
  const faults = new Map([...suspects, ...rowIndex.faults]);
  if (faults.size > 0) throw invalidRows(faults, prepared, settings.dryRun);
}

/** Sets aside what `--fresh` or `--rerun` starts anew. Gives that folder, if its requests count against stated limits. */
async function makeRoom(path: string, settings: Settings, context: Context): Promise<RunFolder | undefined> {
  const start = settings.fresh ? startFresh : settings.rerun ? startAgainIfFinished : undefined;
  const aside = await start?.(path, context);
  const hasLimits = ['limit', 'tokenLimit', 'qps', 'hosts'].some((name) => isOn(settings.flags, name));
  const former = aside && hasLimits ? await viewRunFolder(aside).catch(unlessDamaged) : undefined;
  if (settings.keep !== undefined) await keepLast(settings.keep, path, context);
  return former;
}

async function dryRun(batch: CheckedBatch, opened: OpenFolder | undefined): Promise<Ending> {
  const { prepared, rowIndex, start, settings, folderPath, context } = batch;
  const { folder, recorder } =
    (!settings.fresh && opened) || (await openFolder(settings.fresh ? '' : folderPath, true, context));
  try {
    const { journal } = folder;
    const plan = planBatch({ prepared, rowIndex, journal, folder: folderPath }, start, settings, context);
    const pacer = createPacer(
      { ...settings, pauses: [], onPause() {}, earlierSends: () => earlierSends(journal) },
      context.clock,
      context.random,
    );
    const timeNeededMs = pacer.timeNeededMs(plan.source.lanes, context.clock.nowMs());
    const summary = describeDryRun({ prepared, rowIndex, journal }, plan, timeNeededMs, settings);
    const [counts, report] = [journal.ledger.counts(), recorder.report(journal, false)];
    return { verdict: 'ok', settings, folderPath, counts, stops: [], report, hasResults: false, summary };
  } finally {
    folder.close();
  }
}
