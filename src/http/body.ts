import { createWriteStream, mkdirSync, rmSync, type WriteStream } from 'node:fs';
import { dirname } from 'node:path';
import type { Transform } from 'node:stream';
import { constants, createBrotliDecompress, createUnzip } from 'node:zlib';
import { messageOf } from '../errors.js';
import { saveFault } from './faults.js';
import type { SendFault } from './sender.js';

export const ACCEPT_ENCODING = 'gzip, br';
/** Of a download, enough is kept to see whether it is really a refusal. */
const DOWNLOAD_HEAD_BYTES = 64 * 1024;
const UNPACK_OPTIONS = { chunkSize: 4 * constants.Z_DEFAULT_CHUNK };

const DECODERS = new Map<string, () => Transform>([
  ['gzip', () => createUnzip(UNPACK_OPTIONS)],
  ['x-gzip', () => createUnzip(UNPACK_OPTIONS)],
  ['deflate', () => createUnzip(UNPACK_OPTIONS)],
  ['br', () => createBrotliDecompress(UNPACK_OPTIONS)],
]);

interface Source {
  pause(): void;
  resume(): void;
}

/** Takes a body as it arrives: unpacks it, keeps its first bytes, and streams it to a file if asked. */
export class BodyReader {
  truncated = false;
  readonly #chunks: Buffer[] = [];
  readonly #source: Source;
  readonly #encoding: string | undefined;
  readonly #done: (fault?: SendFault) => void;
  #roomBytes: number;
  #decoder: Transform | undefined;
  #file: WriteStream | undefined;

  /** `done` is called when the body is all in, over the limit or at fault. Only its first call counts. */
  constructor(source: Source, encoding: string | undefined, limitBytes: number, done: (fault?: SendFault) => void) {
    this.#source = source;
    this.#encoding = encoding?.trim().toLowerCase();
    this.#roomBytes = limitBytes;
    this.#done = done;
  }

  get bytes(): Buffer {
    const [first] = this.#chunks;
    return first && this.#chunks.length === 1 ? first : Buffer.concat(this.#chunks);
  }

  saveTo(path: string): void {
    this.#roomBytes = DOWNLOAD_HEAD_BYTES;
    try {
      mkdirSync(dirname(path), { recursive: true });
    } catch (error) {
      this.#done(saveFault(error));
      return;
    }
    this.#file = createWriteStream(path, { flush: true, highWaterMark: 1024 * 1024 })
      .on('error', (error) => this.#done(saveFault(error)))
      .on('drain', () => (this.#decoder ?? this.#source).resume());
  }

  write(chunk: Buffer): void {
    // Made at the first byte, because an empty body may still name an encoding.
    if (this.#encoding && !this.#decoder) this.#decoder = this.#startDecoder(this.#encoding);
    if (!this.#decoder) this.#keep(chunk);
    else if (!this.#decoder.write(chunk)) this.#source.pause();
  }

  end(): void {
    if (this.#decoder) this.#decoder.end();
    else this.#finish();
  }

  /** Stops the work on a body that will not be whole. */
  abandon(): void {
    this.#decoder?.destroy();
    const file = this.#file;
    if (!file) return;
    const remove = (): void => rmSync(file.path, { force: true });
    // A file that is still being opened would come back after its removal.
    if (file.pending) file.once('open', remove);
    else remove();
    file.destroy();
  }

  #startDecoder(encoding: string): Transform | undefined {
    return DECODERS.get(encoding)?.()
      .on('data', (chunk: Buffer) => this.#keep(chunk))
      .on('drain', () => this.#source.resume())
      .on('end', () => this.#finish())
      .on('error', (error) =>
        this.#done({ code: 'bad-encoding', message: `the body is not ${encoding}: ${messageOf(error)}` }),
      );
  }

  #keep(chunk: Buffer): void {
    const fits = chunk.length <= this.#roomBytes;
    if (this.#roomBytes > 0) this.#chunks.push(fits ? chunk : chunk.subarray(0, this.#roomBytes));
    this.#roomBytes = Math.max(0, this.#roomBytes - chunk.length);
    this.truncated ||= !fits;
    if (this.#file) {
      if (!this.#file.write(chunk)) (this.#decoder ?? this.#source).pause();
    } else if (!fits) {
      this.#decoder?.destroy();
      this.#done();
    }
  }

  #finish(): void {
    if (this.#file) this.#file.end().once('close', () => this.#done());
    else this.#done();
  }
}
