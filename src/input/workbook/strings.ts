import { Column } from '../../collections/column.js';
import { type Archive, MIB, refuseLongText, tooLarge } from './archive.js';

const MAX_PART_BYTES = 512 * MIB;
/** The texts are held in memory, in this many bytes with their offsets. */
const MAX_HELD_BYTES = 256 * MIB;
const OFFSET_BYTES = Uint32Array.BYTES_PER_ELEMENT;

/** Gathers a text from its `t` elements, one for each run of formatting. */
export class RichText {
  readonly #fileName: string;
  #text = '';
  #isInText = false;
  /** An `rPh` holds the pronunciation that is shown above Japanese text, and is no part of it. */
  #isInPhonetic = false;

  constructor(fileName: string) {
    this.#fileName = fileName;
  }

  open(element: string): void {
    if (element === 'rPh') this.#isInPhonetic = true;
    this.#isInText = element === 't' && !this.#isInPhonetic;
  }

  add(text: string): void {
    if (this.#isInText) this.#text += text;
    refuseLongText(this.#fileName, this.#text.length);
  }

  close(element: string): void {
    if (element === 'rPh') this.#isInPhonetic = false;
    this.#isInText = false;
  }

  take(): string {
    const text = this.#text;
    this.#text = '';
    return unescaped(text);
  }
}

/** `_x000D_` stands for a character that XML cannot hold. In one pass, since `_x005F_` escapes the `_` of such a text. */
export function unescaped(text: string): string {
  if (!text.includes('_x')) return text;
  return text.replace(/_x([\da-fA-F]{4})_/g, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
}

/** The texts that cells refer to by number. They lie in one buffer, since a million strings would take far more. */
export async function readSharedStrings(
  archive: Archive,
  part: string | undefined,
): Promise<(index: number) => string | undefined> {
  if (part === undefined) return () => undefined;
  // Texts are never longer than their XML, and the pages that they do not reach take no memory.
  const bytes = Buffer.allocUnsafeSlow(Math.min(archive.check(part, MAX_PART_BYTES).uncompressedSize, MAX_HELD_BYTES));
  const starts = new Column(Uint32Array);
  const rich = new RichText(archive.name);
  let [count, end] = [0, 0];
  await archive.read(part, MAX_PART_BYTES, {
    open: (element) => rich.open(element),
    text: (text) => rich.add(text),
    close(element) {
      rich.close(element);
      if (element !== 'si') return;
      end += bytes.write(rich.take(), end);
      starts.set(++count, end);
      if (end + count * OFFSET_BYTES > MAX_HELD_BYTES) {
        throw tooLarge(archive.name, 'its texts are over the limit of 256 MiB');
      }
    },
  });
  return (index) =>
    Number.isInteger(index) && index >= 0 && index < count
      ? bytes.toString('utf8', starts.get(index), starts.get(index + 1))
      : undefined;
}
