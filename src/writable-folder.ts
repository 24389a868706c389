import { accessSync, constants, mkdirSync } from 'node:fs';
import { codeOf, RatebatchError } from './errors.js';

/** Makes the folder that a flag names, or refuses the run before any request is spent on it. */
export function makeWritableFolder(flag: string, folder: string, mode?: number): void {
  try {
    mkdirSync(folder, { recursive: true, mode });
    accessSync(folder, constants.W_OK);
  } catch (error) {
    throw new RatebatchError(`${flag}: cannot write to its folder (${codeOf(error)}). Name a folder of your own.`);
  }
}
