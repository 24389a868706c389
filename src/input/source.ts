import { closeSync, fstatSync, openSync, readFileSync, readSync, type Stats, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { codeOf, messageOf, RatebatchError } from '../errors.js';
import { InputChanged } from './table.js';

const MAX_TRANSCODED_BYTES = 128 * 2 ** 20;
const UTF8_MARK = Buffer.from('\ufeff');

/** A file's text as UTF-8 bytes, readable at any position. */
export interface Source {
  /** Where the text starts, after any byte order mark. */
  readonly start: number;
  readonly size: number;
  /** Whether a copy needs a byte order mark to be read as this file was. */
  readonly marked: boolean;
  /** Shorter than `length` only at the end. It may use `spare`, if that is long enough. */
  read(position: number, length: number, spare?: Buffer): Buffer;
  hasChanged(): boolean;
  close(): void;
}

export function openSource(path: string, encoding: string | undefined): Source {
  const fd = openFile(path);
  try {
    return sourceOf(fd, path, encoding);
  } catch (error) {
    closeSync(fd);
    throw error;
  }
}

function openFile(path: string): number {
  try {
    // Looked at first, since opening a pipe would block.
    if (statSync(path).isFile()) return openSync(path, 'r');
  } catch (error) {
    throw new RatebatchError(`Cannot read ${path}: ${codeOf(error) === 'ENOENT' ? 'no such file' : messageOf(error)}.`);
  }
  throw new RatebatchError(`${path} is not a plain file. Name a file, or pipe the rows in and name it "-".`);
}

function sourceOf(fd: number, path: string, encoding: string | undefined): Source {
  const opened = fstatSync(fd);
  let isOpen = true;
  const close = (): void => {
    if (isOpen) closeSync(fd);
    isOpen = false;
  };
  const hasChanged = (): boolean => differs(path, opened);
  const read = (position: number, length: number, spare?: Buffer): Buffer => {
    const wanted = Math.min(length, opened.size - position);
    const bytes = spare && spare.length >= wanted ? spare.subarray(0, wanted) : Buffer.allocUnsafe(wanted);
    const count = readSync(fd, bytes, 0, bytes.length, position);
    // Asked after the read, so that no byte of a newer version is ever used.
    if (count < bytes.length || hasChanged()) throw new InputChanged(`${path} changed while it was being read.`);
    return bytes;
  };

  const first = read(0, 8);
  refuseOtherKinds(first, path);
  const marked = first.subarray(0, 3).equals(UTF8_MARK);
  const label = encodingOf(first, encoding);
  if (marked || label === 'utf-8') return { start: marked ? 3 : 0, size: opened.size, marked, read, hasChanged, close };

  if (opened.size > MAX_TRANSCODED_BYTES) {
    throw new RatebatchError(
      `${path} is ${label}, which is read only up to 128 MiB. Save it as UTF-8, which has no limit.`,
    );
  }
  const text = Buffer.from(decode(readFileSync(fd), label, path));
  const slice = (position: number, length: number): Buffer => text.subarray(position, position + length);
  return { start: 0, size: text.length, marked: true, read: slice, hasChanged, close };
}

function differs(path: string, opened: Stats): boolean {
  const now = statSync(path, { throwIfNoEntry: false });
  return !now || now.ino !== opened.ino || now.size !== opened.size || now.mtimeMs !== opened.mtimeMs;
}

const OTHER_KINDS = [
  ['504b0304', 'is a workbook (.xlsx, .ods) or a zip archive. Save the sheet as "CSV UTF-8" and run that'],
  ['d0cf11e0', 'is an Excel workbook (.xls). Save the sheet as "CSV UTF-8" and run that'],
  ['1f8b', 'is compressed with gzip. Unpack it first'],
] as const;

function refuseOtherKinds(first: Buffer, path: string): void {
  const kind = OTHER_KINDS.find(([signature]) => first.toString('hex').startsWith(signature));
  if (kind) throw new RatebatchError(`${path} ${kind[1]}.`);
}

/** Loaded on demand: most files are plain UTF-8, and the tables of other encodings slow every start. */
function encodings(): typeof import('@exodus/bytes/encoding.js') {
  return createRequire(import.meta.url)('@exodus/bytes/encoding.js');
}

function encodingOf(first: Buffer, given: string | undefined): string {
  if (given === undefined && (first[0] ?? 0) < 0xfe) return 'utf-8';
  const label = encodings().normalizeEncoding(given ?? 'utf-8');
  if (label === null || label === 'replacement') {
    throw new RatebatchError(`--encoding "${given}" is not known. Try windows-1252, utf-16le, shift_jis or macintosh.`);
  }
  return encodings().getBOMEncoding(first) ?? label;
}

function decode(bytes: Buffer, label: string, path: string): string {
  try {
    return new (encodings().TextDecoder)(label, { fatal: true }).decode(bytes);
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    throw new RatebatchError(`${path} is not valid ${label}. Name its encoding with --encoding, or save it as UTF-8.`);
  }
}
