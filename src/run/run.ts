import { createReadStream, statSync } from 'node:fs';
import { RatebatchError } from '../errors.js';
import type { Flags } from '../options/flags.js';
import { placed } from '../options/layers.js';
import { loadSettings } from '../options/saved-flags.js';
import { runBatch } from './batch.js';
import { defaultFolder, refuseOwnOutput } from './folders.js';
import { type Input, spool } from './input.js';

export async function run(file: string, given: Flags): Promise<number> {
  const flags = placed(given, process.cwd());
  const settings = await loadSettings(flags);
  const { out, dryRun } = settings.flags;
  const stats = file === '-' ? undefined : statSync(file, { throwIfNoEntry: false });
  const isStream = file === '-' || stats?.isFIFO() || stats?.isCharacterDevice();
  if (isStream && out === undefined && !dryRun) {
    throw new RatebatchError('A stream has no place beside it for the run folder. Name one with --out FOLDER.');
  }
  if (!isStream) refuseOwnOutput(file);
  const input: Input = isStream
    ? await spool(file === '-' ? process.stdin : createReadStream(file))
    : { path: file, passing: false };
  return runBatch({ input, folderPath: out ?? defaultFolder(input.path, settings.shard), flags, settings });
}
