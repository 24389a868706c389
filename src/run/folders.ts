import { readdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { RatebatchError } from '../errors.js';
import { isPassing } from '../input/input.js';
import type { Journal } from '../journal/journal.js';
import {
  folderBeside,
  isRunFolder,
  openRunFolder,
  type RunFolder,
  requireRunFolder,
  viewRunFolder,
} from '../journal/run-folder.js';
import type { Settings } from '../options/settings.js';
import { OPTIONS } from '../options/table.js';
import { readValues } from '../options/values.js';
import { createRecorder, type Recorder } from '../report/recorder.js';
import type { Context } from './context.js';
import type { Job } from './job.js';

export interface OpenFolder {
  readonly folder: RunFolder;
  /** It has heard the whole journal. */
  readonly recorder: Recorder;
  /** That of the folder which was set aside for it. */
  readonly formerJournal?: Journal | undefined;
}

/** An empty path, which can only be looked at, gives an empty journal. */
export async function openFolder(path: string, onlyToLook: boolean, context: Context): Promise<OpenFolder> {
  const recorder = createRecorder();
  const listeners = [recorder.listener];
  if (context.openFolder) return { folder: context.openFolder(path, listeners), recorder };
  return {
    folder: await (onlyToLook ? viewRunFolder(path || undefined, listeners) : openRunFolder(path, listeners)),
    recorder,
  };
}

/** Where `run` keeps its batch. A dry run of rows that have no file needs no such place. */
export function newFolder({ source, flags }: Job, { out, shard, dryRun }: Settings): string {
  if (source === undefined && flags.url === undefined && flags.steps === undefined) {
    throw new RatebatchError('Name a file of rows, a URL, or a job file that has "input:".', { option: 'input' });
  }
  if (out !== undefined) return out;
  if (typeof source === 'string' && !isPassing(source)) return defaultFolder(source, shard);
  if (dryRun) return '';
  const what = source === undefined ? 'With no input file, there is no place' : 'A stream has no place beside it';
  throw new RatebatchError(`${what} for the run folder. Name one with --out FOLDER.`, { option: 'out' });
}

/** The folder that `resume`, `settle` or `report` is to work on. */
export function existingFolder({ source, flags }: Job, context: Context): string {
  const { out, shard } = readValues({ out: OPTIONS.out, shard: OPTIONS.shard }, flags);
  const isFolder = typeof source === 'string' && statSync(source, { throwIfNoEntry: false })?.isDirectory();
  if (isFolder && out !== undefined)
    throw new RatebatchError('With --out, name the input file, and not a folder.', { option: 'out' });
  const path = out ?? (typeof source === 'string' ? (isFolder ? source : defaultFolder(source, shard)) : undefined);
  if (path === undefined) {
    throw new RatebatchError('Name the input file, its job file or its run folder.', { option: 'input' });
  }
  if (!context.openFolder) requireRunFolder(path);
  return path;
}

/** `jobs.ratebatch`, or `jobs.shard-1-of-4.ratebatch`. */
function defaultFolder(inputPath: string, shard: Settings['shard']): string {
  const whole = folderBeside(inputPath);
  return shard ? whole.replace(/\.ratebatch$/, `.shard-${shard.index}-of-${shard.count}$&`) : whole;
}

interface Begun {
  readonly path: string;
  readonly shardCount: number;
  /** `I/N`, for a shard. */
  readonly begunAs: string | undefined;
}

export function batchesBeside(inputPath: string): Begun[] {
  const whole = folderBeside(inputPath);
  const stem = basename(whole, '.ratebatch');
  return readdirSync(dirname(whole)).flatMap((name) => {
    const [found, index, count] = /^(?:\.shard-(\d+)-of-(\d+))?\.ratebatch$/.exec(name.slice(stem.length)) ?? [];
    const path = join(dirname(whole), name);
    if (!found || !name.startsWith(stem) || !isRunFolder(path)) return [];
    return [{ path, shardCount: Number(count ?? 0), begunAs: count && `${index}/${count}` }];
  });
}

/** The folders beside a file that divide its batch another way. */
export function rivalFolders(inputPath: string, shard: Settings['shard']): Begun[] {
  return batchesBeside(inputPath).filter(({ shardCount }) => shardCount !== (shard?.count ?? 0));
}
