import { existsSync, lstatSync, readdirSync, realpathSync, renameSync, statSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, relative } from 'node:path';
import { RatebatchError } from '../errors.js';
import type { Listener } from '../journal/journal.js';
import { JournalDamaged } from '../journal/log.js';
import { folderBeside, isRunFolder, lockRunFolder, viewRunFolder } from '../journal/run-folder.js';
import type { Settings } from '../options/settings.js';
import { counted } from '../text/units.js';

/** A path as the user would type it from here. */
export function nearPath(path: string): string {
  const near = relative('.', path);
  return near.startsWith('..') || isAbsolute(near) ? path : near || '.';
}

/** `jobs.ratebatch`, or `jobs.shard-1-of-4.ratebatch`. */
export function defaultFolder(inputPath: string, shard: Settings['shard']): string {
  const whole = folderBeside(inputPath);
  return shard ? whole.replace(/\.ratebatch$/, `.shard-${shard.index}-of-${shard.count}$&`) : whole;
}

interface Begun {
  readonly path: string;
  readonly shardCount: number;
  /** `I/N`, for a shard. */
  readonly begunAs: string | undefined;
}

function batchesBeside(inputPath: string): Begun[] {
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

/** A link's default folder lies beside the link, and knows nothing of one beside the file that it leads to. */
export function refuseLinkToBatch(inputPath: string): void {
  if (!existsSync(inputPath) || !lstatSync(inputPath).isSymbolicLink()) return;
  const file = realpathSync(inputPath);
  const own = batchesBeside(inputPath).map(({ path }) => realpathSync(path));
  const other = batchesBeside(file).find(({ path }) => !own.includes(realpathSync(path)));
  if (!other) return;
  throw new RatebatchError(
    `${inputPath} is a link to ${nearPath(file)}, whose batch began in ${nearPath(other.path)}. ` +
      'A second folder would send its rows again. Run that file instead, or name the folder with --out.',
  );
}

/** Two folders must not own one row. */
export function refuseOwnOutput(inputPath: string): void {
  const path = existsSync(inputPath) ? realpathSync(inputPath) : inputPath;
  if (isRunFolder(path))
    throw new RatebatchError(`${inputPath} is a run folder. To go on with it: ratebatch resume ${inputPath}`);
  if (!/^(failed|unknown|results)\.[a-z]+$/.test(basename(path)) || !isRunFolder(dirname(path))) return;
  const folder = nearPath(dirname(path));
  throw new RatebatchError(
    `The rows of ${inputPath} belong to the batch in ${folder}, and run on their own they could be sent twice. ` +
      `Correct failed rows in the original file, then "ratebatch resume ${folder}". ` +
      `For unknown rows, check with the API, then "ratebatch settle ${folder} --done ROWS --not-done ROWS".`,
  );
}

/** `--fresh`: renames a run folder, and says so. Does nothing if there is none. */
export async function setAside(path: string): Promise<string | undefined> {
  if (!isRunFolder(path) && !existsSync(join(path, 'results.ndjson'))) return undefined;
  if (!isRunFolder(path) && !existsSync(join(path, 'lock'))) return undefined;
  const release = await lockRunFolder(path);
  let held: string;
  try {
    held = await describeChanges(path);
  } finally {
    // Windows cannot rename a folder that has an open file in it.
    if (process.platform === 'win32') release();
  }
  const stamp = statSync(path)
    .mtime.toISOString()
    .replace(/[-:]|\..*/g, '');
  let aside = `${path}.${stamp}`;
  for (let count = 2; existsSync(aside); count++) aside = `${path}.${stamp}-${count}`;
  renameSync(path, aside);
  if (process.platform !== 'win32') release();
  return `The old run folder is now ${nearPath(aside)}. ${held}`;
}

async function describeChanges(path: string): Promise<string> {
  const changes = new Set<number>();
  const listener: Listener = (record) => {
    if (record.type === 'intent') {
      for (const entry of record.entries) changes.add(entry);
    }
  };
  try {
    const folder = await viewRunFolder(path, [listener]);
    const { ledger } = folder.journal;
    folder.close();
    ledger.abandonIntents();
    const count = [...changes].filter((entry) => ledger.outcomeOf(entry) === 'ok' || ledger.mayHaveActed(entry)).length;
    const warning = count > 0 ? ' Those still in the file will be sent again.' : '';
    return `It held ${counted(count, 'change')} that went through, or may have.${warning}`;
  } catch (error) {
    if (error instanceof JournalDamaged) return 'Its journal is damaged, so the changes in it cannot be counted.';
    throw error;
  }
}
