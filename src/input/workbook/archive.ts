import { Readable } from 'node:stream';
import { TextDecoder } from 'node:util';
import { crc32 } from 'node:zlib';
import { SaxesParser } from 'saxes';
import yauzl from 'yauzl';
import { messageOf, RatebatchError } from '../../errors.js';
import { formatCount } from '../../text/units.js';
import { type Bytes, chunksOf } from '../bytes.js';

export const MIB = 2 ** 20;
/** For a sheet and for the shared texts. */
export const MAX_PART_BYTES = 1024 * MIB;
const MAX_PARTS = 10_000;
/** Sheets unpack to some 5 to 30 times their size, and a zip bomb to about 1,000 times. */
const MAX_RATIO = 200;
/** Below this size a part is quickly read, whatever its ratio. */
const RATIO_FREE_BYTES = 16 * MIB;
/** For all that lies between two tags, and for a cell's text. One of Excel's has at most 32,767 characters. */
const MAX_TEXT_BYTES = MIB;
const MAX_XML_DEPTH = 32;
const ENCODING_BY_FIRST_BYTE: Readonly<Record<number, string>> = { 255: 'utf-16le', 254: 'utf-16be' };

export type Attributes = Readonly<Record<string, string | undefined>>;

/** Hears a part's XML. Element names come without their prefix. */
export interface XmlListener {
  open(name: string, attributes: Attributes): void;
  text?(text: string): void;
  close?(name: string): void;
  /** Ends the reading early. */
  isDone?(): boolean;
}

/** The zip archive of XML parts that a workbook is. Nothing is unpacked but as a stream, and within a limit. */
export class Archive {
  /** The file's, for messages. */
  readonly name: string;
  readonly sizeBytes: number;
  readonly #zip: yauzl.ZipFile;
  readonly #parts: ReadonlyMap<string, yauzl.Entry>;
  readonly #signal: AbortSignal | undefined;

  private constructor(name: string, zip: yauzl.ZipFile, parts: Map<string, yauzl.Entry>, signal?: AbortSignal) {
    this.name = name;
    this.sizeBytes = zip.fileSize;
    this.#zip = zip;
    this.#parts = parts;
    this.#signal = signal;
  }

  static async open(file: Bytes, name: string, signal: AbortSignal | undefined): Promise<Archive> {
    try {
      const options = { autoClose: false, decodeStrings: false };
      const zip = await yauzl.fromRandomAccessReaderPromise(new ZipBytes(file), file.size, options);
      if (zip.entryCount > MAX_PARTS) throw tooLarge(name, `it has over ${formatCount(MAX_PARTS)} parts`);
      const parts = new Map<string, yauzl.Entry>();
      for await (const entry of zip.eachEntry()) parts.set(partKey(entry.fileNameRaw.toString()), entry);
      return new Archive(name, zip, parts, signal);
    } catch (error) {
      throw error instanceof RatebatchError ? error : damaged(name, 'its zip directory is cut off or broken');
    }
  }

  has(part: string): boolean {
    return this.#parts.has(partKey(part));
  }

  /** Refuses a part that is missing, or that says it unpacks to too much. The reading holds it to what it says. */
  check(part: string, maxBytes: number): yauzl.Entry {
    const entry = this.#parts.get(partKey(part));
    if (!entry) throw damaged(this.name, `its part ${JSON.stringify(part)} is missing`);
    if (entry.isEncrypted()) throw encrypted(this.name);
    const { uncompressedSize: size, compressedSize } = entry;
    const unpacks = `its part ${JSON.stringify(part)} unpacks to ${formatCount(Math.ceil(size / MIB))} MiB`;
    if (size > maxBytes) throw tooLarge(this.name, `${unpacks}, and the limit is ${formatCount(maxBytes / MIB)} MiB`);
    if (size > RATIO_FREE_BYTES && size > MAX_RATIO * compressedSize) {
      throw tooLarge(this.name, `${unpacks}, over the limit of ${MAX_RATIO} times its packed size, as a zip bomb does`);
    }
    return entry;
  }

  async read(part: string, maxBytes: number, listener: XmlListener): Promise<void> {
    const entry = this.check(part, maxBytes);
    let decoder: TextDecoder | undefined;
    const parser = new SaxesParser({ position: false, xmlns: false });
    let [checksum, depth, untaggedBytes] = [0, 0, 0];
    parser.on('opentag', ({ name, attributes }) => {
      if (++depth > MAX_XML_DEPTH) throw new Error('elements are nested too deep');
      untaggedBytes = 0;
      listener.open(localName(name), attributes);
    });
    parser.on('closetag', ({ name }) => {
      depth--;
      listener.close?.(localName(name));
    });
    if (listener.text) for (const event of ['text', 'cdata'] as const) parser.on(event, listener.text);
    try {
      for await (const chunk of await this.#zip.openReadStreamPromise(entry)) {
        this.#signal?.throwIfAborted();
        checksum = crc32(chunk, checksum);
        untaggedBytes += chunk.length;
        refuseLongText(this.name, untaggedBytes);
        // A part may be UTF-16, and then has a byte order mark.
        decoder ??= new TextDecoder(ENCODING_BY_FIRST_BYTE[chunk[0]] ?? 'utf-8', { fatal: true });
        parser.write(decoder.decode(chunk, { stream: true }));
        if (listener.isDone?.()) return;
      }
      parser.close();
      if (checksum !== entry.crc32) throw new Error('the checksum is wrong');
    } catch (error) {
      if (error instanceof RatebatchError || this.#signal?.aborted) throw error;
      const reason = messageOf(error)
        .slice(0, 100)
        .replace(/\p{Cc}|\.$/gu, '');
      throw damaged(this.name, `in its part ${JSON.stringify(part)}, ${reason}`);
    }
  }
}

class ZipBytes extends yauzl.RandomAccessReader {
  readonly #file: Bytes;

  constructor(file: Bytes) {
    super();
    this.#file = file;
  }

  override _readStreamForRange(start: number, end: number): Readable {
    return Readable.from(chunksOf(this.#file, start, Math.min(end, this.#file.size)), { objectMode: false });
  }
}

/** Programs differ in letter case, slashes and escapes. */
function partKey(path: string): string {
  return path.replaceAll('\\', '/').replace(/^\//, '').replaceAll('%20', ' ').toLowerCase();
}

export function localName(name: string): string {
  const colon = name.indexOf(':');
  return colon < 0 ? name : name.slice(colon + 1);
}

export function damaged(name: string, cause: string): RatebatchError {
  return new RatebatchError(
    `${name} is a damaged workbook: ${cause}. Get it again, or open it in your spreadsheet program and save it anew.`,
  );
}

export function tooLarge(name: string, cause: string): RatebatchError {
  return new RatebatchError(
    `${name} is too large a workbook: ${cause}. Save the sheet as "CSV UTF-8", which has no limit.`,
  );
}

export function refuseLongText(name: string, length: number): void {
  if (length > MAX_TEXT_BYTES) throw tooLarge(name, 'a text in it is over the limit of 1 MiB');
}

export function encrypted(name: string): RatebatchError {
  return new RatebatchError(`${name} is encrypted with a password. Open it, and save a copy with no password.`);
}
