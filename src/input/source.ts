import { createRequire } from 'node:module';
import { RatebatchError } from '../errors.js';
import type { Bytes } from './bytes.js';

const MAX_TRANSCODED_BYTES = 128 * 2 ** 20;
const UTF8_MARK = Buffer.from('\ufeff');

/** A file's text as UTF-8 bytes. */
export interface TextSource extends Bytes {
  /** Where the text starts, after any byte order mark. */
  readonly start: number;
  /** Whether a copy needs a byte order mark to be read as this file was. */
  readonly marked: boolean;
}

/** `name` is for messages. */
export function sourceOf(file: Bytes, name: string, encoding: string | undefined): TextSource {
  const first = file.read(0, 8);
  const marked = first.subarray(0, 3).equals(UTF8_MARK);
  const label = encodingOf(first, encoding);
  if (marked || label === 'utf-8')
    return { start: marked ? 3 : 0, size: file.size, marked, read: file.read.bind(file) };

  if (file.size > MAX_TRANSCODED_BYTES) {
    throw new RatebatchError(
      `${name} is ${label}, which is read only up to 128 MiB. Save it as UTF-8, which has no limit.`,
    );
  }
  const text = Buffer.from(decode(file.read(0, file.size), label, name));
  const read = (position: number, length: number): Buffer => text.subarray(position, position + length);
  return { start: 0, size: text.length, marked: true, read };
}

/** Loaded on demand: most files are plain UTF-8, and the tables of other encodings slow every start. */
function encodings(): typeof import('@exodus/bytes/encoding.js') {
  return createRequire(import.meta.url)('@exodus/bytes/encoding.js');
}

function encodingOf(first: Buffer, given: string | undefined): string {
  if (given === undefined && (first[0] ?? 0) < 0xfe) return 'utf-8';
  const label = encodings().normalizeEncoding(given ?? 'utf-8');
  if (label === null || label === 'replacement') {
    throw new RatebatchError(
      `--encoding "${given}" is not known. Try windows-1252, utf-16le, shift_jis or macintosh.`,
      { option: 'encoding' },
    );
  }
  return encodings().getBOMEncoding(first) ?? label;
}

function decode(bytes: Buffer, label: string, name: string): string {
  try {
    return new (encodings().TextDecoder)(label, { fatal: true }).decode(bytes);
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    throw new RatebatchError(`${name} is not valid ${label}. Name its encoding with --encoding, or save it as UTF-8.`);
  }
}
