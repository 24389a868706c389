import { EXIT } from '../cli/exit-codes.js';
import { systemClock } from '../clock.js';
import { RatebatchError } from '../errors.js';
import type { StartRecord } from '../journal/records.js';
import { openRunFolder, type RunFolder, viewRunFolder } from '../journal/run-folder.js';
import type { Flags } from '../options/flags.js';
import { flagsToSave } from '../options/saved-flags.js';
import type { Settings } from '../options/settings.js';
import { describeDryRun } from '../output/dry-run.js';
import { describeProblems } from '../output/summary.js';
import { createPacer } from '../pacing/create-pacer.js';
import { planBatch, shardRefusal } from '../plan/plan.js';
import { RowIndex } from '../plan/row-index.js';
import { createRecorder, type Recorder } from '../report/recorder.js';
import { openRows } from '../request/open-rows.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { nearPath, refuseLinkToBatch, rivalFolders, setAside } from './folders.js';
import { type Input, inputRecord } from './input.js';

export interface OpenFolder {
  readonly folder: RunFolder;
  /** It has heard the whole journal. */
  readonly recorder: Recorder;
}

export interface Invocation {
  readonly input: Input;
  readonly folderPath: string;
  /** Those to save: the given and the resumed ones, without the config file's. */
  readonly flags: Flags;
  readonly settings: Settings;
  /** The folder, if the saved flags had to be read from it. */
  readonly opened?: OpenFolder;
}

export async function openFolder(path: string, onlyToLook: boolean): Promise<OpenFolder> {
  const recorder = createRecorder();
  return { folder: await (onlyToLook ? viewRunFolder : openRunFolder)(nearPath(path), [recorder.listener]), recorder };
}

/** What `run` and `resume` share: checks the whole file, and then sends it or shows what would be sent. */
export async function runBatch(invocation: Invocation): Promise<number> {
  const { input, folderPath, settings } = invocation;
  const { out, fresh, dryRun, skipInvalid } = settings.flags;
  const isFolderByName = out === undefined && !input.passing && !invocation.opened;
  if (isFolderByName) refuseLinkToBatch(input.path);
  const rivals = isFolderByName ? rivalFolders(input.path, settings.shard) : [];
  if (rivals[0] && !fresh) throw shardRefusal(rivals[0].begunAs);
  const prepared = openRows(input.path, settings.flags, settings.env);
  try {
    const rowIndex = new RowIndex(prepared, settings);
    if (rowIndex.faults.size > 0 && !skipInvalid) throw new RatebatchError(describeProblems(rowIndex.faults));
    for (const warning of prepared.warnings()) process.stderr.write(`Warning: ${warning}\n`);
    if (dryRun) return await showDryRun(invocation, prepared, rowIndex);

    const { send } = await import('./send.js');
    return await send({ ...invocation, prepared, rowIndex, start: startRecord(invocation) }, async () => {
      if (!fresh) return invocation.opened ?? openFolder(folderPath, false);
      invocation.opened?.folder.close();
      for (const path of [folderPath, ...rivals.map((rival) => rival.path)]) {
        const news = await setAside(path);
        if (news) process.stderr.write(`${news}\n`);
      }
      return openFolder(folderPath, false);
    });
  } finally {
    prepared.table.close();
  }
}

async function showDryRun(invocation: Invocation, prepared: PreparedRows, rowIndex: RowIndex): Promise<number> {
  const { settings, folderPath, opened } = invocation;
  const folder = settings.flags.fresh
    ? await viewRunFolder(undefined)
    : (opened?.folder ?? (await viewRunFolder(folderPath)));
  try {
    const batch = { prepared, rowIndex, journal: folder.journal };
    const plan = planBatch(batch, startRecord(invocation), settings);
    const pacer = createPacer({ ...settings, pauses: [], onPause: () => {} }, systemClock, Math.random);
    process.stdout.write(
      describeDryRun(batch, plan, pacer.timeNeededMs(plan.source.lanes, systemClock.nowMs()), settings.keyHeader),
    );
    return EXIT.ok;
  } finally {
    folder.close();
  }
}

function startRecord({ input, folderPath, flags, settings: { concurrency } }: Invocation): StartRecord {
  return {
    type: 'start',
    atMs: systemClock.wallMs(),
    input: inputRecord(input, folderPath),
    ...flagsToSave(flags),
    concurrency,
  };
}
