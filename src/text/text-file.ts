import { readFileSync, statSync } from 'node:fs';
import { codeOf, messageOf, RatebatchError } from '../errors.js';

const REASONS: Readonly<Record<string, string>> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  ERR_ENCODING_INVALID_ENCODED_DATA: 'it has to be saved as UTF-8',
};

/** The text of a small file that an option names. */
export function readTextFile(path: string, maxMiB: number): string {
  try {
    if (statSync(path).size > maxMiB * 2 ** 20) throw new Error(`it is over ${maxMiB} MiB`);
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    throw new RatebatchError(`cannot read ${path}: ${REASONS[codeOf(error) ?? ''] ?? messageOf(error)}.`);
  }
}
