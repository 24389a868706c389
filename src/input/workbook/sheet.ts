import { formatCount } from '../../text/units.js';
import type { Spool } from '../bytes.js';
import { MAX_RECORD_BYTES } from '../records.js';
import { isBlank } from '../row.js';
import {
  type Archive,
  type Attributes,
  MAX_PART_BYTES,
  MIB,
  refuseLongText,
  tooLarge,
  type XmlListener,
} from './archive.js';
import { isoDateText, type NumberStyle, numberText } from './numbers.js';
import { isTrue } from './parts.js';
import { RichText, unescaped } from './strings.js';

/** Cells that share one long text can make a small file gigabytes of rows. Real ones come to a few times its size. */
const [MAX_TEXT_RATIO, RATIO_FREE_BYTES] = [1000, 64 * MIB];
/** Excel's own limits. */
const [MAX_ROWS, MAX_COLUMNS] = [1_048_576, 16_384];
/** Rows times columns. Each row is as wide as the widest, so a single far cell can make a small sheet a huge table. */
const MAX_CELLS = 100_000_000;
/** A spreadsheet keeps 15 digits of a number, and turns the rest into zeros. */
const ROUNDED_DIGITS = /^-?\d{15}0+$/;

/** A cell's text, or its text and why it cannot be sent. */
export type SheetCell = string | readonly [text: string, fault: string];

/** What the cells of all sheets refer to. */
export interface Shared {
  readonly date1904: boolean;
  stringAt(index: number): string | undefined;
  styleAt(index: number): NumberStyle;
}

/**
 * Writes a sheet's rows to a spool, each as a JSON list of `SheetCell`. A blank row is an empty line, so that lines
 * have the numbers of the sheet's rows.
 */
export class SheetWriter implements XmlListener {
  /** Up to the last filled cell of any row. */
  width = 0;
  /** The numbers of those that are not blank. */
  readonly hiddenRows: number[] = [];
  /** The first such cell, like `B7`. */
  roundedCell: string | undefined;
  /** Whether every formula so far has the stored value 0. Undefined before the first. */
  areFormulasZero: boolean | undefined;

  readonly #archive: Archive;
  readonly #shared: Shared;
  readonly #spool: Spool;
  readonly #inline: RichText;
  #linesWritten = 0;
  #rowsWritten = 0;
  #row = 0;
  #isRowHidden = false;
  #cells: SheetCell[] = [];
  #rowLength = 0;
  #column = -1;
  #cell: Attributes | undefined;
  #value = '';
  #hasValue = false;
  #hasFormula = false;
  #isInValue = false;

  constructor(archive: Archive, shared: Shared, spool: Spool) {
    this.#archive = archive;
    this.#shared = shared;
    this.#spool = spool;
    this.#inline = new RichText(archive.name);
  }

  open(element: string, attributes: Attributes): void {
    if (this.#cell) {
      if (element === 'f') this.#hasFormula = true;
      else if (element === 'v') this.#isInValue = this.#hasValue = true;
      else this.#inline.open(element);
    } else if (element === 'c') {
      this.#cell = attributes;
      this.#column = attributes.r === undefined ? this.#column + 1 : columnOf(attributes.r);
      this.#value = '';
      this.#hasValue = false;
      this.#hasFormula = false;
    } else if (element === 'row') {
      this.#row = attributes.r === undefined ? this.#row + 1 : Number(attributes.r);
      if (this.#row > MAX_ROWS) this.#refuse(`the sheet has over ${formatCount(MAX_ROWS)} rows`);
      this.#isRowHidden = isTrue(attributes.hidden);
      this.#column = -1;
    }
  }

  readonly text = (text: string): void => {
    if (this.#isInValue) this.#value += text;
    else if (this.#cell) this.#inline.add(text);
    refuseLongText(this.#archive.name, this.#value.length);
  };

  close(element: string): void {
    if (element === 'v') this.#isInValue = false;
    else if (element === 'c' && this.#cell) this.#endCell(this.#cell);
    else if (this.#cell) this.#inline.close(element);
    else if (element === 'row') this.#endRow();
  }

  #endCell(attributes: Attributes): void {
    const cell = this.#cellOf(attributes);
    this.#cell = undefined;
    if (this.#hasFormula) this.areFormulasZero = this.areFormulasZero !== false && this.#value === '0';
    if (!(this.#column >= 0 && this.#column < MAX_COLUMNS)) throw new Error(`row ${this.#row} has a cell in no column`);
    if (cell === '') return;
    this.#rowLength += cell.length;
    if (this.#rowLength > MAX_RECORD_BYTES) this.#refuse(`row ${this.#row} is over the limit of 16 MiB`);
    while (this.#cells.length < this.#column) this.#cells.push('');
    this.#cells[this.#column] = cell;
  }

  #cellOf({ t: type, s: style, r: reference }: Attributes): SheetCell {
    const inline = this.#inline.take();
    const stored = this.#value;
    // A formula may well give an empty text.
    if (stored === '' && inline === '' && this.#hasFormula && !(type === 'str' && this.#hasValue)) {
      return ['', 'is a formula with no stored value. Open the workbook in a spreadsheet program, and save it.'];
    }
    if (inline !== '' || stored === '') return inline;
    if (type === 'str' || type === 'inlineStr') return unescaped(stored);
    if (type === 'b') return String(isTrue(stored.trim()));
    if (type === 'e') return errorCell(stored.replace(/[^\w#/!?]/g, '').slice(0, 20));
    if (stored.trim() === '') return '';
    if (type === 's') {
      const text = this.#shared.stringAt(Number(stored));
      if (text === undefined) throw new Error(`a cell of row ${this.#row} refers to a text that is not there`);
      return text;
    }
    const numberStyle = this.#shared.styleAt(Number(style ?? 0));
    if (type === 'd') return isoDateText(stored, numberStyle);
    const text = numberText(stored, numberStyle, this.#shared.date1904);
    if (text === undefined) return [stored, 'holds no real date or number, though its format says so. Correct it.'];
    if (text.length > 15 && ROUNDED_DIGITS.test(text.replace(/^0+/, '')))
      this.roundedCell ??= reference ?? `${this.#row}`;
    return text;
  }

  #endRow(): void {
    const cells = this.#cells;
    this.#cells = [];
    this.#rowLength = 0;
    if (cells.every((cell) => typeof cell === 'string' && isBlank(cell))) return;
    if (!(Number.isInteger(this.#row) && this.#row > this.#linesWritten)) throw new Error('the rows are out of order');
    this.width = Math.max(this.width, cells.length);
    if (++this.#rowsWritten * this.width > MAX_CELLS) {
      this.#refuse(`the sheet is ${formatCount(this.width)} columns wide, and over ${formatCount(MAX_CELLS)} cells`);
    }
    const { size } = this.#spool;
    if (size > MAX_PART_BYTES) this.#refuse("the sheet's text is over the limit of 1 GiB");
    if (size > RATIO_FREE_BYTES && size > MAX_TEXT_RATIO * this.#archive.sizeBytes) {
      this.#refuse(`the sheet's text is over the limit of ${formatCount(MAX_TEXT_RATIO)} times the file's size`);
    }
    if (this.#isRowHidden) this.hiddenRows.push(this.#row);
    this.#spool.writeText(`${'\n'.repeat(this.#row - this.#linesWritten - 1)}${JSON.stringify(cells)}\n`);
    this.#linesWritten = this.#row;
  }

  #refuse(cause: string): never {
    throw tooLarge(this.#archive.name, cause);
  }
}

function errorCell(error: string): SheetCell {
  return [error, `holds the error ${error}. Correct the cell, or read it as a blank with --blank '${error}'.`];
}

/** From 0: `B7` is in column 1. */
function columnOf(reference: string): number {
  let number = 0;
  for (let at = 0; at < reference.length; at++) {
    const letter = (reference.charCodeAt(at) | 32) - 96;
    if (letter < 1) break;
    number = number * 26 + letter;
  }
  return number - 1;
}
