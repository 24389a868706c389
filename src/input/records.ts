import { isUtf8 } from 'node:buffer';
import { RatebatchError } from '../errors.js';
import type { Source } from './source.js';

export const MAX_RECORD_BYTES = 16 * 2 ** 20;
/** How far the end of an oversized record is looked for, so that the rows after it can still be read. */
const MAX_SEARCH_BYTES = 4 * MAX_RECORD_BYTES;
const CHUNK_BYTES = 2 ** 16;
const [LF, CR, SPACE, QUOTE] = [10, 13, 32, 34];

/** How a line break can be part of a record. */
export interface Syntax {
  /** Whether a cell in double quotes may span lines. */
  readonly quoting: boolean;
  /** One ASCII character, or empty where a record is one cell. */
  readonly delimiter: string;
}

export interface RawRecord {
  readonly position: number;
  /** In bytes, without the line end. */
  readonly length: number;
  /** Undefined for a record over the limit. */
  readonly text: string | undefined;
}

/** Where the record at `from` ends: at a line end, at the end of `bytes`, or at -1 inside an open quote. */
export function recordEnd(bytes: Buffer, from: number, syntax: Syntax): number {
  const delimiter = syntax.delimiter ? syntax.delimiter.charCodeAt(0) : -1;
  const { length } = bytes;
  let atCellStart = true;
  for (let at = from; at < length; at++) {
    const byte = bytes[at];
    if (byte === LF || byte === CR) return at;
    if (byte === QUOTE && atCellStart && syntax.quoting) {
      // A doubled quote closes the cell and opens it again.
      do {
        at++;
        while (at < length && bytes[at] !== QUOTE) at++;
        if (at >= length) return -1;
        at++;
      } while (at < length && bytes[at] === QUOTE);
      at--;
      atCellStart = false;
    } else atCellStart = byte === delimiter || (atCellStart && byte === SPACE);
  }
  return length;
}

/** Every record from `start` on, but for empty lines. */
export function* readRecords(source: Source, start: number, syntax: Syntax): Generator<RawRecord> {
  let position = start;
  let wanted = CHUNK_BYTES;
  while (position < source.size) {
    const bytes = source.read(position, wanted);
    const isLast = position + bytes.length === source.size;
    let from = 0;
    while (from < bytes.length) {
      const end = recordEnd(bytes, from, syntax);
      if (end < 0 && (isLast || (from === 0 && wanted >= MAX_SEARCH_BYTES)))
        throw unclosedQuote(source, position + from);
      if (end < 0 || (end === bytes.length && !isLast)) break;
      if (end > from) {
        const text = textOf(source, position + from, bytes, from, end);
        yield { position: position + from, length: end - from, text };
      }
      from = end + 1;
    }
    if (from === 0 && wanted >= MAX_SEARCH_BYTES) {
      throw new RatebatchError(
        `Line ${lineAt(source, position)} is over 16 MiB, the limit for a record. Shorten or remove it.`,
      );
    }
    wanted = from === 0 ? wanted * 4 : CHUNK_BYTES;
    position += from;
  }
}

function textOf(source: Source, position: number, bytes: Buffer, from: number, end: number): string | undefined {
  if (end - from > MAX_RECORD_BYTES) {
    const record = bytes.subarray(from, end);
    // So many lines in one record are likelier to be rows that a stray quote has swallowed.
    if (record.includes(LF) || record.includes(CR)) throw unclosedQuote(source, position);
    return undefined;
  }
  const text = bytes.toString('utf8', from, end);
  if (text.includes('\ufffd') && !isUtf8(bytes.subarray(from, end))) throw notUtf8(source, position);
  return text;
}

export function notUtf8(source: Source, position: number): RatebatchError {
  return new RatebatchError(
    `Line ${lineAt(source, position)} is not UTF-8 text. Name the file's encoding, such as --encoding windows-1252 ` +
      '(Excel on Windows) or --encoding utf-16le, or save it as "CSV UTF-8".',
  );
}

export function unclosedQuote(source: Source, position: number): RatebatchError {
  return new RatebatchError(
    `Line ${lineAt(source, position)} opens a quote (") that is not closed at the end of its cell, or within the ` +
      '16 MiB that a record may take. Close it, and double each quote inside a quoted cell ("").',
  );
}

/** Counted only when a message needs it. */
function lineAt(source: Source, position: number): number {
  let line = 1;
  let previous = 0;
  for (let at = 0; at < position; at += CHUNK_BYTES) {
    const bytes = source.read(at, Math.min(CHUNK_BYTES, position - at));
    for (let index = 0; index < bytes.length; index++) {
      const byte = bytes[index] ?? 0;
      if (byte === CR || (byte === LF && previous !== CR)) line++;
      previous = byte;
    }
  }
  return line;
}
