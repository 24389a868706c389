import type { Transform } from 'node:stream';
import { constants, createBrotliDecompress, createInflateRaw, createUnzip } from 'node:zlib';
import type { Headers } from '../exchange.js';

const CODINGS = new Set(['gzip', 'x-gzip', 'deflate', 'br']);
const NEVER_OFFERED = new Set(['zstd', 'compress', 'x-compress', 'dcb', 'dcz']);
/** As in curl. Each costs a decoder's memory. */
const MAX_CODINGS = 5;
const DECODER_OPTIONS = { chunkSize: 4 * constants.Z_DEFAULT_CHUNK };
const GZIP_FIRST_BYTE = 0x1f;

/** The `Accept-Encoding` to send in place of the request's own. */
export function acceptEncoding(headers: Headers, isKeptAsServed: boolean): string {
  // A range of a compressed body cannot be unpacked.
  if (headers.range !== undefined) return 'identity';
  const own = headers['accept-encoding'];
  if (own === undefined) return isKeptAsServed ? 'gzip' : 'gzip, br';
  const offers = own.split(',').map((offer) => offer.trim());
  const readable = offers.filter((offer) => {
    const name = offer.replace(/\s*;.*/, '').toLowerCase();
    return CODINGS.has(name) || name === 'identity';
  });
  return readable.length === offers.length ? own : readable.join(', ') || 'identity';
}

/** The codings to undo, outermost first. Other words, such as the `UTF-8` that some servers put there, are passed over. */
export function codingsOf(headers: Headers, isKeptAsServed: boolean): string[] {
  const { 'content-encoding': ofContent = '', 'transfer-encoding': ofTransfer = 'chunked' } = headers;
  if (ofContent === '' && ofTransfer === 'chunked') return [];
  const names = `${isKeptAsServed ? '' : ofContent},${ofTransfer}`.split(',').map((name) => name.trim().toLowerCase());
  return names.filter((name) => CODINGS.has(name) || NEVER_OFFERED.has(name)).reverse();
}

/** Why the coding at this depth, from 0, cannot be undone. */
export function objectionTo(coding: string, depth: number): string | undefined {
  if (NEVER_OFFERED.has(coding)) return 'that coding was not offered';
  return depth === MAX_CODINGS ? `it is packed more than ${MAX_CODINGS} times` : undefined;
}

export function decoderFor(coding: string, firstByte: number): Transform {
  if (coding === 'br') return createBrotliDecompress(DECODER_OPTIONS);
  // Some servers leave out deflate's zlib wrapper, which begins with 0x08 to 0x78 (RFC 9110 8.4.1.2).
  const isRaw = coding === 'deflate' && (firstByte & 0x8f) !== 0x08 && firstByte !== GZIP_FIRST_BYTE;
  return isRaw ? createInflateRaw(DECODER_OPTIONS) : createUnzip(DECODER_OPTIONS);
}
