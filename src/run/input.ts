import {
  chmodSync,
  copyFileSync,
  createWriteStream,
  existsSync,
  mkdtempSync,
  readdirSync,
  rmSync,
  statSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative, resolve } from 'node:path';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { StartRecord } from '../journal/records.js';

const COPY_PREFIX = 'stdin-';

/** The file that an invocation reads. */
export interface Input {
  readonly path: string;
  /** It is a passing copy of a stream, of which the run folder must get its own. */
  readonly passing: boolean;
}

/** Rows are read more than once, so a stream is first put in a private file, which goes when the process ends. */
export async function spool(stream: Readable): Promise<Input> {
  const folder = mkdtempSync(join(tmpdir(), 'ratebatch-'));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  const path = join(folder, 'stdin');
  await pipeline(stream, createWriteStream(path, { mode: 0o600 }));
  return { path, passing: true };
}

/** Where the journal says that the input is. A copy gets a new name, so that a refused one replaces nothing. */
export function inputRecord({ path, passing }: Input, folder: string): StartRecord['input'] {
  const absolutePath = resolve(passing ? join(folder, `${COPY_PREFIX}${Date.now()}`) : path);
  return { path: relative(folder, absolutePath), absolutePath, stamp: stampOf(path) };
}

/** Puts a passing input where its record says, in place of earlier copies. */
export function keepCopy({ path, passing }: Input, folder: string, record: StartRecord['input']): void {
  if (!passing) return;
  copyFileSync(path, record.absolutePath);
  chmodSync(record.absolutePath, 0o600);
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
