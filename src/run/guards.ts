import { existsSync, lstatSync, realpathSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { RatebatchError } from '../errors.js';
import { isRunFolder } from '../journal/run-folder.js';
import { batchesBeside } from './folders.js';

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
  );
}

/** Two folders must not own one row. */
export function refuseOwnOutput(inputPath: string): void {
  const path = existsSync(inputPath) ? realpathSync(inputPath) : inputPath;
  if (isRunFolder(path))
    throw new RatebatchError(`${inputPath} is a run folder. To go on with it: ratebatch resume ${inputPath}`);
  if (!/^(failed|unknown|results)\.[a-z]+$/.test(basename(path)) || !isRunFolder(dirname(path))) return;
  const folder = dirname(path);
  throw new RatebatchError(
    `The rows of ${inputPath} belong to the batch in ${folder}, and run on their own they could be sent twice. ` +
      `Correct failed rows in the original file, then "ratebatch resume ${folder}". ` +
      `For unknown rows, check with the API, then "ratebatch settle ${folder} --done ROWS --not-done ROWS".`,
  );
}
