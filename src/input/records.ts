import { isUtf8 } from 'node:buffer';
import { RatebatchError } from '../errors.js';
import { type Bytes, CHUNK_BYTES } from './bytes.js';
import { lineAt } from './lines.js';

export const MAX_RECORD_BYTES = 16 * 2 ** 20;
/** How far the end of an oversized record is looked for, so that the rows after it can still be read. */
const MAX_SEARCH_BYTES = 4 * MAX_RECORD_BYTES;
const [LF, CR, SPACE, QUOTE] = [10, 13, 32, 34];

/** How a file is cut into records. One byte stands between each two. */
export interface Syntax {
  /** Where the record at `from` ends: at that byte, at the end of `bytes`, or at -1 inside a quote or a bracket. */
  recordEnd(bytes: Buffer, from: number): number;
  /** The message for a record that stays open, worded to follow its line number. */
  readonly unclosed: string;
}

export interface RawRecord {
  readonly position: number;
  /** In bytes. */
  readonly length: number;
  /** Undefined for a record over the limit. */
  readonly text: string | undefined;
}

const TOO_LONG = 'is over 16 MiB, the limit for a record. Shorten or remove it.';
export const UNCLOSED_QUOTE =
  'opens a quote (") that is not closed at the end of its cell, or within the 16 MiB that a record may take. ' +
  'Close it, and double each quote inside a quoted cell ("").';

/** Each line is a record. */
export const LINES: Syntax = {
  recordEnd(bytes, from) {
    let at = from;
    for (const { length } = bytes; at < length; at++) {
      const byte = bytes[at] ?? 0;
      if (byte <= CR && (byte === LF || byte === CR)) break;
    }
    return at;
  },
  unclosed: TOO_LONG,
};

/** Lines, but a cell in double quotes may span several. An empty delimiter makes each record one cell. */
export function quotedLines(delimiter: string): Syntax {
  const delimiterByte = delimiter ? delimiter.charCodeAt(0) : -1;

  function beginsCell(bytes: Buffer, from: number, quote: number): boolean {
    let at = quote;
    while (at > from && bytes[at - 1] === SPACE) at--;
    return at === from || bytes[at - 1] === delimiterByte;
  }

  function recordEnd(bytes: Buffer, from: number): number {
    const { length } = bytes;
    for (let at = from; at < length; at++) {
      const byte = bytes[at] ?? 0;
      if (byte > QUOTE) continue;
      if (byte === LF || byte === CR) return at;
      if (byte !== QUOTE || !beginsCell(bytes, from, at)) continue;
      // A doubled quote closes the cell and opens it again.
      do {
        at++;
        while (at < length && bytes[at] !== QUOTE) at++;
        if (at >= length) return -1;
        at++;
      } while (at < length && bytes[at] === QUOTE);
      at--;
    }
    return length;
  }

  return { recordEnd, unclosed: UNCLOSED_QUOTE };
}

/** Every record from `start` to `end`, but for empty ones. */
export function* readRecords(source: Bytes, syntax: Syntax, start: number, end = source.size): Generator<RawRecord> {
  let position = start;
  let wanted = CHUNK_BYTES;
  let spare: Buffer | undefined;
  while (position < end) {
    const bytes = source.read(position, Math.min(wanted, end - position), spare);
    if (wanted === CHUNK_BYTES) spare = bytes;
    const isLast = position + bytes.length === end;
    let from = 0;
    while (from < bytes.length) {
      const to = syntax.recordEnd(bytes, from);
      if (to < 0 && (isLast || (from === 0 && wanted >= MAX_SEARCH_BYTES))) {
        throw lineError(source, position + from, syntax.unclosed);
      }
      if (to < 0 || (to === bytes.length && !isLast)) break;
      if (to > from) {
        const text = to - from > MAX_RECORD_BYTES ? undefined : bytes.toString('utf8', from, to);
        // So many lines in one record are likelier to be rows that a stray quote has swallowed.
        if (text === undefined && LINES.recordEnd(bytes, from + 2) < to) {
          throw lineError(source, position + from, syntax.unclosed);
        }
        if (text?.includes('\ufffd') && !isUtf8(bytes.subarray(from, to))) throw notUtf8Error(source, position + from);
        yield { position: position + from, length: to - from, text };
      }
      from = to + 1;
    }
    if (from === 0 && wanted >= MAX_SEARCH_BYTES) throw lineError(source, position, TOO_LONG);
    wanted = from === 0 ? wanted * 4 : CHUNK_BYTES;
    position += from;
  }
}

export function notUtf8Error(source: Bytes, position: number): RatebatchError {
  return new RatebatchError(
    `Line ${lineAt(source, position)} is not UTF-8 text. Name the file's encoding, such as --encoding windows-1252 ` +
      '(Excel on Windows) or --encoding utf-16le, or save it as "CSV UTF-8".',
    { code: 'bad-input', option: 'encoding' },
  );
}

/** Refuses the whole file for what stands at a position. */
export function lineError(source: Bytes, position: number, problem: string): RatebatchError {
  return new RatebatchError(`Line ${lineAt(source, position)} ${problem}`);
}
