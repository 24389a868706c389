// The refusals that keep one row from being owned by two run folders, and a download from landing on either.

import { createHash } from 'node:crypto';
import { existsSync, lstatSync, readdirSync, readFileSync, realpathSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import { RatebatchError } from '../errors.js';
import type { Input } from '../input/input.js';
import { folderBeside, isRunFolder } from '../journal/run-folder.js';
import { knownRows } from '../plan/match.js';
import type { RowIndex } from '../plan/row-index.js';
import { isFault, type PreparedRows } from '../request/prepared-row.js';
import { batchesBeside } from './folders.js';
import { isSetAside, ledgerIn, unlessDamaged } from './set-aside.js';

const SECOND_FOLDER = { code: 'second-folder', option: 'input' };
/** Holds the digest of the input's bytes, so that a copy is recognised without reading the journal. */
const INPUT_DIGEST = '.input-digest';

/** A link's default folder lies beside the link, and knows nothing of one beside the file that it leads to. */
export function refuseLinkToBatch(inputPath: string): void {
  if (!existsSync(inputPath) || !lstatSync(inputPath).isSymbolicLink()) return;
  const file = realpathSync(inputPath);
  const own = batchesBeside(inputPath).map(({ path }) => realpathSync(path));
  const other = batchesBeside(file).find(({ path }) => !own.includes(realpathSync(path)));
  if (!other) return;
  throw new RatebatchError(
    `${inputPath} is a link to ${file}, whose batch began in ${other.path}. ` +
      'A second folder would send its rows again. Run that file instead, or name the folder with --out.',
    SECOND_FOLDER,
  );
}

/** The run folder whose results this file is, if it is such a file. */
function folderOfResults(inputPath: string): string | undefined {
  const path = realPath(inputPath);
  const isResults = /^(failed|unknown|results|items)\.[a-z]+$/.test(basename(path));
  return isResults && isRunFolder(dirname(path)) ? dirname(path) : undefined;
}

/** A run folder is no input, and its results are one only for a batch in a folder that `--out` names. */
export function refuseOwnOutput(inputPath: string, out: string | undefined): void {
  if (isRunFolder(inputPath)) {
    const message = `${inputPath} is a run folder. To go on with it: ratebatch resume ${inputPath}`;
    throw new RatebatchError(message, SECOND_FOLDER);
  }
  const folder = folderOfResults(inputPath);
  if (folder === undefined || (out !== undefined && !isWithin(realPath(out), folder))) return;
  throw ownedRows(inputPath, folder, ' To use them for another job, name a folder for it with --out.');
}

/** An earlier batch's results may feed another job, but not the same writes again. */
export async function refuseRepeatedWrites(
  inputPath: string,
  prepared: PreparedRows,
  rowIndex: RowIndex,
): Promise<void> {
  const folder = folderOfResults(inputPath);
  if (folder === undefined) return;
  for (const row of knownRows(await ledgerIn(folder), rowIndex.fingerprints, rowIndex.rowCount)) {
    if (rowIndex.faults.has(row)) continue;
    const requests = prepared.stepsAt(row).map((step) => step.prepare());
    if (requests.some((one) => !isFault(one) && one.request.effect !== 'read')) throw ownedRows(inputPath, folder);
  }
}

function ownedRows(inputPath: string, folder: string, otherWay = ''): RatebatchError {
  return new RatebatchError(
    `The rows of ${inputPath} belong to the batch in ${folder}, and run on their own they could be sent twice. ` +
      `Correct failed rows in the original file, then "ratebatch resume ${folder}". ` +
      `For unknown rows, check with the API, then "ratebatch settle ${folder} --done ROWS --not-done ROWS".${otherWay}`,
    SECOND_FOLDER,
  );
}

/** `jobs (1).csv` would get a folder of its own, which knows nothing of what `jobs.csv` has sent. */
export async function refuseCopy(inputPath: string, input: Input): Promise<void> {
  const own = batchesBeside(inputPath).map(({ path }) => path);
  if (own.length > 0) return;
  const beside = readdirSync(dirname(inputPath)).map((name) => join(dirname(inputPath), name));
  let digest: string | undefined;
  for (const folder of beside.filter((path) => !isSetAside(path) && isRunFolder(path))) {
    digest ??= digestOf(input.chunks());
    if (digest !== inputDigestIn(folder, beside, statSync(inputPath).size) || !(await hasUnfinishedWrites(folder)))
      continue;
    throw new RatebatchError(
      `${inputPath} has the same bytes as the input of the unfinished batch in ${folder}, so its writes would go twice. ` +
        `Go on with that: ratebatch resume ${folder}. If this is meant as a second batch, pass --fresh or --out.`,
      SECOND_FOLDER,
    );
  }
}

export function noteInputDigest(input: Input, folder: string): void {
  writeFileSync(join(folder, INPUT_DIGEST), digestOf(input.chunks()));
}

function inputDigestIn(folder: string, beside: readonly string[], sizeBytes: number): string | undefined {
  if (existsSync(join(folder, INPUT_DIGEST))) return readFileSync(join(folder, INPUT_DIGEST), 'utf8');
  // A folder of format 1 has no digest, so the file that it is named after has to do.
  const file = beside.find((path) => {
    const stats = folderBeside(path) === folder ? statSync(path, { throwIfNoEntry: false }) : undefined;
    return stats?.isFile() && stats.size === sizeBytes;
  });
  return file && digestOf([readFileSync(file)]);
}

async function hasUnfinishedWrites(folder: string): Promise<boolean> {
  const ledger = await ledgerIn(folder).catch(unlessDamaged);
  return !ledger || (ledger.hasWrites && (!ledger.isFinished() || ledger.counts().failed > 0));
}

function digestOf(chunks: Iterable<Uint8Array>): string {
  const hash = createHash('sha256');
  for (const chunk of chunks) hash.update(chunk);
  return hash.digest('hex');
}

/** Gives what is wrong with a path that `--save` would write, by whatever links it leads there. */
export function saveObjection(
  folderPath: string,
  files: readonly (string | undefined)[],
): (path: string) => string | undefined {
  // Many systems ignore letter case.
  const canonical = (path: string): string => realPath(path).toLowerCase();
  const folder = folderPath && canonical(folderPath);
  const kept = files.flatMap((file) => (file === undefined ? [] : canonical(file)));
  return (path) => {
    const target = canonical(path);
    if (kept.includes(target)) return 'would write over the input or the job file. Save into a folder of its own.';
    return folder && isWithin(target, folder) ? 'would write into the run folder. Save into another.' : undefined;
  };
}

/** With the links resolved in as much of the path as exists. */
function realPath(path: string): string {
  if (existsSync(path)) return realpathSync.native(path);
  return dirname(path) === path ? path : join(realPath(dirname(path)), basename(path));
}

function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder + sep);
}
