import { createReadStream, statSync } from 'node:fs';
import { RatebatchError } from '../errors.js';
import { type InputSource, isPassing } from '../input/input.js';
import type { StartRecord } from '../journal/records.js';
import type { Flags } from '../options/flags.js';
import { without } from '../options/layers.js';
import { resumedFlags } from '../options/saved-flags.js';
import { readSettings } from '../options/settings.js';
import type { Report } from '../report/report.js';
import { runBatch } from './batch.js';
import { type Context, nearPath, refusing } from './context.js';
import type { Ending } from './ending.js';
import { existingFolder, newFolder, openFolder } from './folders.js';
import { refuseLinkToBatch, refuseOwnOutput } from './guards.js';
import { isCopy, locateInput } from './input.js';
import { type JobTarget, readJob, withJobFile } from './job.js';

/** Sends the rows of an input. If it has been run before, only what is left is sent. */
export function run(target: JobTarget, flags: Flags, context: Context): Promise<Ending> {
  return refusing(context, async () => {
    const job = await readJob(target, flags, context);
    const { source, given } = job;
    return job.locating(() => {
      const settings = readSettings(job.flags, context.env);
      const folderPath = newFolder(job, settings);
      const isBeside = settings.out === undefined && !isPassing(source);
      if (typeof source === 'string') refuseOwnOutput(source, settings.out);
      if (typeof source === 'string' && isBeside) refuseLinkToBatch(source);
      return runBatch({ source, folderPath, given, settings, isBeside, context });
    });
  });
}

/** Goes on with a batch, with the options that it last had under those given now. */
export function resume(target: JobTarget, flags: Flags, context: Context): Promise<Ending> {
  return refusing(context, async () => {
    const named = await readJob(target, flags, context);
    const isFile = typeof named.source === 'string' && statSync(named.source, { throwIfNoEntry: false })?.isFile();
    if (typeof named.source === 'string' && isFile) refuseOwnOutput(named.source, named.flags.out);
    const folderPath = existingFolder(named, context);
    const opened = await openFolder(folderPath, named.flags.dryRun === true, context);
    try {
      const start = opened.folder.journal.ledger.lastStart;
      if (!start) throw new RatebatchError(`The batch in ${folderPath} never began. Start it with "ratebatch run".`);
      const job = await withJobFile(resumedFlags(start, named.given), named.given.config === undefined);
      return await job.locating(() => {
        const settings = readSettings(without(job.flags, ['rerun', 'keep']), context.env);
        const namesRows = isFile || typeof named.source === 'object';
        const source = namesRows ? named.source : savedInput(folderPath, start, settings.fresh);
        return runBatch({ source, folderPath, given: job.given, settings, isBeside: false, opened, context });
      });
    } finally {
      opened.folder.close();
    }
  });
}

/** What happened in a finished, killed or live run. */
export function report(target: JobTarget, flags: Flags, context: Context): Promise<{ report: Report; folder: string }> {
  return refusing(context, async () => {
    const path = existingFolder(await readJob(target, flags, context), context);
    const { folder, recorder } = await openFolder(path, true, context);
    try {
      return { report: recorder.report(folder.journal, folder.live), folder: nearPath(path, context) };
    } finally {
      folder.close();
    }
  });
}

function savedInput(folderPath: string, { input }: StartRecord, fresh: boolean): InputSource {
  const path = locateInput(folderPath, input);
  if (!path) {
    throw new RatebatchError(
      `The input, ${input.absolutePath}, is no longer there. Put it back, or say where it is: ratebatch resume FILE --out ${folderPath}`,
      { code: 'bad-input', option: 'input' },
    );
  }
  // The folder's own copy is about to be set aside with it.
  return fresh && isCopy(input.path) ? createReadStream(path) : path;
}
