import { Column } from '../../collections/column.js';
import { formatCount } from '../../text/units.js';
import type { Spool } from '../bytes.js';
import { ReadAhead } from '../read-ahead.js';
import { type Archive, MAX_PART_BYTES, refuseLongText, tooLarge } from './archive.js';

/** The place of each takes four bytes of memory. */
const MAX_TEXTS = 30_000_000;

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

/** The texts that cells refer to by number. They are kept in `spool`, since they may be most of the workbook. */
export async function readSharedStrings(
  archive: Archive,
  part: string | undefined,
  spool: Spool,
): Promise<(index: number) => string | undefined> {
  if (part === undefined) return () => undefined;
  const starts = new Column(Uint32Array);
  const rich = new RichText(archive.name);
  let count = 0;
  await archive.read(part, MAX_PART_BYTES, {
    open: (element) => rich.open(element),
    text: (text) => rich.add(text),
    close(element) {
      rich.close(element);
      if (element !== 'si') return;
      if (++count > MAX_TEXTS) throw tooLarge(archive.name, `it has over ${formatCount(MAX_TEXTS)} different texts`);
      // The line break keeps two halves of a character, one in each text, from becoming one.
      const line = `${rich.take()}\n`;
      spool.writeText(line);
      starts.set(count, starts.get(count - 1) + Buffer.byteLength(line));
    },
  });
  spool.flush();
  const reader = new ReadAhead(spool);
  return (index) =>
    Number.isInteger(index) && index >= 0 && index < count
      ? reader.text(starts.get(index), starts.get(index + 1) - starts.get(index) - 1)
      : undefined;
}
