import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import type { Input } from '../input/input.js';
import type { StartRecord } from '../journal/records.js';

const COPY_PREFIX = 'stdin-';

/** Where the journal says that the input is. A copy gets a new name, so that a refused one replaces nothing. */
export function inputRecord({ path }: Input, folder: string, atMs: number): StartRecord['input'] {
  const absolutePath = path ?? resolve(folder, `${COPY_PREFIX}${atMs}`);
  return {
    path: relative(folder, absolutePath),
    absolutePath,
    stamp: path === undefined ? randomUUID() : stampOf(path),
  };
}

/** Puts an input that has no file of its own where its record says, in place of earlier copies. */
export function keepCopy(input: Input, folder: string, record: StartRecord['input']): void {
  if (input.path !== undefined) return;
  input.copyTo(record.absolutePath);
  for (const name of readdirSync(folder)) if (isCopy(name) && name !== record.path) rmSync(join(folder, name));
}

export function isCopy(pathInFolder: string): boolean {
  return new RegExp(`^${COPY_PREFIX}\\d+$`).test(pathInFolder);
}

/** The file of a run folder: where it lay from the folder, in case the two have moved together, or else where it was. */
export function locateInput(folder: string, { path, absolutePath }: StartRecord['input']): string | undefined {
  return [resolve(folder, path), absolutePath].find((candidate) => existsSync(candidate));
}

export function stampOf(path: string): string {
  const { size, mtimeMs } = statSync(path);
  return `${size} ${mtimeMs}`;
}
