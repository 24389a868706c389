import { createReadStream, statSync } from 'node:fs';
import { RatebatchError } from '../errors.js';
import { findRunFolder } from '../journal/run-folder.js';
import type { Flags } from '../options/flags.js';
import { placed } from '../options/layers.js';
import { loadSettings, resumedFlags } from '../options/saved-flags.js';
import { type OpenFolder, openFolder, runBatch } from './batch.js';
import { defaultFolder, nearPath, refuseOwnOutput } from './folders.js';
import { type Input, isCopy, locateInput, spool } from './input.js';

export async function resume(target: string, given: Flags): Promise<number> {
  const now = placed(given, process.cwd());
  const isFile = statSync(target, { throwIfNoEntry: false })?.isFile() === true;
  if (isFile) refuseOwnOutput(target);
  // Only these can say where the folder is. The others may make sense only beside the saved ones.
  const {
    flags: { out },
    shard,
  } = await loadSettings({ out: now.out, shard: now.shard, config: isFile ? now.config : undefined });
  if (!isFile && out !== undefined) throw new RatebatchError('With --out, name the input file, and not a folder.');
  const folderPath = findRunFolder(out ?? (isFile && shard ? defaultFolder(target, shard) : target));
  const opened = await openFolder(folderPath, now.dryRun === true);
  try {
    const start = opened.folder.journal.ledger.lastStart;
    if (!start)
      throw new RatebatchError(`The batch in ${nearPath(folderPath)} never began. Start it with "ratebatch run".`);
    const flags = resumedFlags(start, now);
    const settings = await loadSettings(flags, { remembered: now.config === undefined });
    const input = isFile ? { path: target, passing: false } : await savedInput(opened, settings.flags.fresh === true);
    return await runBatch({ input, folderPath, flags, settings, opened });
  } finally {
    opened.folder.close();
  }
}

async function savedInput({ folder }: OpenFolder, fresh: boolean): Promise<Input> {
  const record = folder.journal.ledger.lastStart?.input;
  const path = record && locateInput(folder.path, record);
  if (!path) {
    const way = `ratebatch resume FILE --out ${nearPath(folder.path)}`;
    throw new RatebatchError(
      `The input, ${record?.absolutePath}, is no longer there. Put it back, or say where it is: ${way}`,
    );
  }
  // The copy of standard input is about to be set aside with its folder.
  return fresh && isCopy(record.path) ? spool(createReadStream(path)) : { path: nearPath(path), passing: false };
}
