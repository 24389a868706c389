import { dirname } from 'node:path';
import { RatebatchError } from '../errors.js';
import type { Flags } from './flags.js';
import { placed, without } from './layers.js';
import { dashed, OPTIONS } from './table.js';
import { readOptionsFile } from './yaml-file.js';

export interface JobFile {
  /** With its paths tied to its folder. */
  readonly flags: Flags;
  /** The error with its line in front, if it is about an option that comes from the file and not from `given`. */
  locate(error: RatebatchError, given: Flags): RatebatchError;
}

export function readJobFile(path: string, shownPath = path): JobFile {
  const file = readOptionsFile(without(OPTIONS, ['config']), path, shownPath);
  const flags = placed(file.flags as Flags, dirname(path));
  return {
    flags,
    locate(error, given) {
      const { option = '', step, code, column } = error;
      const columnLine = column && file.lineOfPlaceholder(column);
      if (columnLine) return new RatebatchError(`${columnLine}: ${error.message}`, error);
      const index = given.steps ? -1 : (flags.steps?.findLastIndex(({ name }) => name === step) ?? -1);
      const isOwn = option in (flags.steps?.[index] ?? {});
      const isTop = !isOwn && option in flags && !(option in given);
      if (!isTop && (index < 0 || (option in given && !isOwn))) return error;
      const line = file.lineOf(isTop ? [dashed(option)] : ['steps', index, dashed(option)]);
      return new RatebatchError(`${line}: ${error.message.replace(/^--/, '')}`, { code, option: error.option, step });
    },
  };
}
