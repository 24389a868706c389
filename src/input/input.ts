import { closeSync, createReadStream, openSync, statSync, writeFileSync } from 'node:fs';
import { chunksOf, type OpenFile, Spool, UserFile } from './bytes.js';
import { chooseFormat, type FormatOptions, isWorkbook } from './format.js';
import { copyInto } from './passing.js';
import { RowFile } from './row-file.js';
import { sourceOf } from './source.js';

/** A path, a stream of bytes, or rows as objects. With none there is one row, of no columns. */
export type InputSource = string | NodeJS.ReadableStream | Iterable<object> | AsyncIterable<object> | undefined;

export interface InputOptions extends FormatOptions {
  readonly encoding?: string;
  readonly allowEmpty?: boolean;
  readonly signal?: AbortSignal;
}

/** Any source of rows, as a file that can be read by position. */
export interface Input {
  /** The user's file. Undefined for a passing source, of which the run folder must get a copy. */
  readonly path: string | undefined;
  /** The header is the first row that has all of `needs`. Without them, it is the row that looks most like one. */
  open(needs?: readonly string[]): RowFile;
  /** The bytes as they came. Objects come as NDJSON. */
  chunks(): Iterable<Buffer>;
  /** Writes those bytes to a private file, which `openInput` reads as it did the source. */
  copyTo(path: string): void;
  close(): void;
}

/** Whether the source can be read only once. */
export function isPassing(source: InputSource): boolean {
  if (typeof source !== 'string') return true;
  try {
    const stats = statSync(source);
    return stats.isFIFO() || stats.isCharacterDevice();
  } catch {
    // Opening it will give the reason.
    return false;
  }
}

export async function openInput(source: InputSource, options: InputOptions): Promise<Input> {
  const path = typeof source === 'string' && !isPassing(source) ? source : undefined;
  const name = path ?? 'The input';
  const file: OpenFile = path === undefined ? new Spool() : new UserFile(path);
  const opened = [file];
  const close = (): void => {
    for (const each of opened.splice(0)) each.close();
  };
  try {
    if (file instanceof Spool)
      await copyInto(file, typeof source === 'string' ? createReadStream(source) : (source ?? [{}]), options.signal);
    const origin = { name, hasChanged: () => file.hasChanged(), allowEmpty: options.allowEmpty === true };
    let open: Input['open'];
    if (isWorkbook(file, name, options)) {
      const rows = new Spool();
      opened.push(rows);
      const { spoolSheet, sheetFormat } = await import('./workbook/workbook.js');
      const sheet = await spoolSheet(file, name, rows, options);
      const text = sourceOf(rows, name, undefined);
      open = (needs) => new RowFile(text, sheetFormat(text, sheet, needs, origin.allowEmpty), origin);
    } else {
      const text = sourceOf(file, name, options.encoding);
      open = (needs) => new RowFile(text, chooseFormat(text, name, options, needs), origin);
    }
    return { path, open, chunks: () => chunksOf(file), copyTo: (target) => copy(file, target), close };
  } catch (error) {
    close();
    throw error;
  }
}

function copy(file: OpenFile, path: string): void {
  const fd = openSync(path, 'w', 0o600);
  try {
    for (const chunk of chunksOf(file)) writeFileSync(fd, chunk);
  } finally {
    closeSync(fd);
  }
}
