import { createWriteStream, mkdirSync, rmSync, type WriteStream } from 'node:fs';
import { dirname } from 'node:path';
import type { Transform } from 'node:stream';
import { decoderFor, objectionTo } from './codings.js';
import { encodingFault, saveFault } from './faults.js';
import type { SendFault } from './sender.js';

/** Of a download, enough is kept to see whether it is really a refusal. */
const DOWNLOAD_HEAD_BYTES = 64 * 1024;

interface Pausable {
  pause(): void;
  resume(): void;
}

/** Takes a body as it arrives: unpacks it, keeps its first bytes, and streams it to a file if asked. */
export class BodyReader {
  truncated = false;
  readonly #chunks: Buffer[] = [];
  readonly #source: Pausable;
  readonly #codings: readonly string[];
  /** One for each coding, made at its first byte, because an empty body may still name codings. */
  readonly #decoders: Transform[] = [];
  readonly #done: (fault?: SendFault) => void;
  #roomBytes: number;
  #file: WriteStream | undefined;

  /** `done` is called when the body is all in, over the limit or at fault. Only its first call counts. */
  constructor(source: Pausable, codings: readonly string[], limitBytes: number, done: (fault?: SendFault) => void) {
    this.#source = source;
    this.#codings = codings;
    this.#roomBytes = limitBytes;
    this.#done = done;
  }

  get bytes(): Buffer {
    const first = this.#chunks[0];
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
      .on('drain', () => this.#feeding(this.#codings.length).resume());
  }

  /** `depth` is how many codings have been undone. */
  write(chunk: Buffer, depth = 0): void {
    const coding = this.#codings[depth];
    if (coding === undefined) this.#keep(chunk);
    else if (chunk.length > 0) this.#decode(chunk, coding, depth);
  }

  end(depth = 0): void {
    const decoder = this.#decoders[depth];
    if (decoder) decoder.end();
    else if (this.#file) this.#file.end().once('close', () => this.#done());
    else this.#done();
  }

  /** Stops the work on a body that will not be whole. */
  abandon(): void {
    for (const decoder of this.#decoders) decoder.destroy();
    const file = this.#file;
    if (!file) return;
    const remove = (): void => rmSync(file.path, { force: true });
    // A file that is still being opened would come back after its removal.
    if (file.pending) file.once('open', remove);
    else remove();
    file.destroy();
  }

  #feeding(depth: number): Pausable {
    return this.#decoders[depth - 1] ?? this.#source;
  }

  #decode(chunk: Buffer, coding: string, depth: number): void {
    const objection = objectionTo(coding, depth);
    if (objection) this.#done(encodingFault(coding, objection));
    else {
      this.#decoders[depth] ??= this.#startDecoder(coding, depth, chunk.readUInt8(0));
      if (!this.#decoders[depth].write(chunk)) this.#feeding(depth).pause();
    }
  }

  #startDecoder(coding: string, depth: number, firstByte: number): Transform {
    return decoderFor(coding, firstByte)
      .on('data', (chunk: Buffer) => this.write(chunk, depth + 1))
      .on('drain', () => this.#feeding(depth).resume())
      .on('end', () => this.end(depth + 1))
      .on('error', (error) => this.#done(encodingFault(coding, error.message)));
  }

  #keep(chunk: Buffer): void {
    const fits = chunk.length <= this.#roomBytes;
    if (this.#roomBytes > 0) this.#chunks.push(fits ? chunk : chunk.subarray(0, this.#roomBytes));
    this.#roomBytes = Math.max(0, this.#roomBytes - chunk.length);
    this.truncated ||= !fits;
    if (this.#file) {
      if (!this.#file.write(chunk)) this.#feeding(this.#codings.length).pause();
    } else if (!fits) {
      this.abandon();
      // The body may end within the bytes that have arrived, and then its connection can be kept.
      queueMicrotask(this.#done);
    }
  }
}
